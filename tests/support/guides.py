"""Runs a page's examples, in order, in one folder.

A comment on the line before a code block says what to do with it:
`<!-- run -->` runs it, `<!-- save NAME -->` writes it to a file, and `<!-- reply -->` holds the
JSON that the previous example printed to the same shape.
"""

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from ollaya.testing.linking import link_model
from tests.support import real
from tests.support.pools import read_rows, write_rows
from tests.support.servers import environment, free_port
from tests.support.stores import store_at

ROOT = Path(__file__).parents[2]
_EXAMPLE = re.compile(r"<!-- (run|save|reply) ?(\S*) -->\n```(\w+)\n(.*?)```", re.DOTALL)


def pages(root=ROOT):
    return [
        page
        for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]
        if _EXAMPLE.search(page.read_text())
    ]


def python_examples():
    return [
        text
        for page in pages()
        for action, _, language, text in _EXAMPLE.findall(page.read_text())
        if (action, language) == ("run", "python")
    ]


def add_users_files(page, folder):
    """What a page supposes that its reader has. Hats and shoes stand in for a garage's door."""
    text = page.read_text()
    if "--label intent" in text or 'label="intent"' in text:
        shutil.copy(real.shared("intents/banking77-train10.csv"), folder / "tickets.csv")
    if "inbox.csv" in text:
        rows = read_rows(real.shared("intents/banking77-pool.csv"))[::5]
        write_rows(folder / "inbox.csv", [{"text": row["text"]} for row in rows])
    if "photo.jpg" in text:
        shutil.copy(min(real.shared("photos/test/hat").iterdir()), folder / "photo.jpg")
        for label, kind in ("open", "hat"), ("closed", "shoes"):
            shutil.copytree(real.shared(f"photos/train/{kind}"), folder / "photos" / label)


def shape(value):
    if isinstance(value, dict):
        return [(key, shape(item)) for key, item in value.items()]
    if isinstance(value, list):
        return list(map(shape, value[:1]))
    return "number" if type(value) in (int, float) else type(value).__name__


def run_page(page, folder, environment):
    # The ports that the page names become free ones, so that no other server is ever reached.
    ports = {"11435": environment["OLLAYA_HOST"].rpartition(":")[2]} | {
        str(port): str(free_port()) for port in (11501, 11502, 11503, 8080, 8443)
    }
    groups, printed = [], ""
    try:
        for action, name, language, text in _EXAMPLE.findall(page.read_text()):
            code = re.sub(
                "|".join(f"(?<=:){port}" for port in ports), lambda match: ports[match[0]], text
            )
            if action == "save":
                (folder / name).write_text(code)
            elif action == "reply":
                assert shape(json.loads(printed)) == shape(json.loads(code)), printed
            else:
                command = (
                    ["bash", "-euo", "pipefail", "-c", code]
                    if language == "sh"
                    else ["python", "-c", code]
                )
                with (folder / ".out").open("w") as out, (folder / ".err").open("w") as err:
                    process = subprocess.Popen(
                        command,
                        cwd=folder,
                        env=environment,
                        stdin=subprocess.DEVNULL,
                        stdout=out,
                        stderr=err,
                        process_group=0,
                    )
                groups.append(process.pid)
                status, printed = process.wait(600), (folder / ".out").read_text()
                assert status == 0, f"{code}\n{printed}\n{(folder / '.err').read_text()}"
    finally:
        subprocess.run(["ollaya", "stop"], env=environment, check=False)
        for group in groups:
            with suppress(ProcessLookupError):
                os.killpg(group, signal.SIGTERM)


PULLED = [
    "nli:small",
    "nli:small-int8",
    "minilm:l6-int8",
    "duo:en",
    "smolvlm:256m-int8",
    "dinov2:small-int8",
    "hf.co/distilbert/distilbert-base-uncased-finetuned-sst-2-english",
]


def user_environment(programs, home):
    store = real.library_store(*PULLED)
    own = store_at(home / ".ollaya/models")
    for name in PULLED:
        link_model(store, store.model(store.settings.name(name)), own)
    return environment(home, host=f"127.0.0.1:{free_port()}") | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"
    }
