"""A throwaway server in a child process."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ollaya.util.errors import OllayaError

if TYPE_CHECKING:
    from ollaya.client import Client

# The server stops itself when the tests' end of its input closes, however they ended.
_PROGRAM = """
import os, signal, threading
from ollaya.cli.main import main
stop = lambda: (os.read(0, 1), os.kill(os.getpid(), signal.SIGTERM))
threading.Thread(target=stop, daemon=True).start()
raise SystemExit(main(["serve"]))
"""
# Of the user's own settings, only those about this machine and its downloads carry over.
_INHERITED = (
    "OLLAYA_DEVICE",
    "OLLAYA_THREADS",
    "OLLAYA_REGISTRY",
    "OLLAYA_HF_ENDPOINT",
    "OLLAYA_HF_TOKEN",
)


class ScriptedServer:
    """An Ollaya server for tests, with its own store and the model `scripted`.

    `settings` are the server's environment variables, such as `OLLAYA_API_KEY="secret"`.
    """

    def __init__(self, **settings: str) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="ollaya-"))
        self._standing_in: list[str] = []
        self.models = self._folder / "models"
        self._key = settings.get("OLLAYA_API_KEY", "")
        (script := self._folder / "script.json").write_text(json.dumps(_first_script()))
        environment = {
            k: v for k, v in os.environ.items() if not k.startswith("OLLAYA_") or k in _INHERITED
        }
        environment |= {
            "OLLAYA_HOST": "127.0.0.1:0",
            "OLLAYA_MODELS": str(self.models),
            "OLLAYA_SCRIPT": str(script),
            "OLLAYA_DEFAULT_MODEL": "scripted",
            **settings,
        }
        with (self._folder / "log").open("wb") as log:
            pipe = subprocess.PIPE
            command = [sys.executable, "-P", "-c", _PROGRAM]
            self._process = subprocess.Popen(
                command, env=environment, stdin=pipe, stdout=pipe, stderr=log, text=True
            )
        assert self._process.stdout
        self.url: str = self._process.stdout.readline().strip().rpartition(" ")[2]
        if not self.url:
            reason = (self._folder / "log").read_text().strip()
            self.close()
            raise OllayaError(f"the test server did not start: {reason}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point the TypeSafe SDK at this server."""
        return {
            "TYPESAFE_BASE_URL": self.url,
            "TYPESAFE_API_KEY": self._key or "local",
            "TYPESAFE_DEFAULT_MODEL": _sdk_default() or "scripted",
        }

    def close(self) -> None:
        self._stand_down()
        if self._process.returncode is None:
            try:
                self._process.communicate(timeout=2)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.communicate()
        shutil.rmtree(self._folder, ignore_errors=True)

    def stand_in(
        self, name: str, questions: Mapping[str, object] | None = None, *, taught: bool = True
    ) -> None:
        """Have the script answer for `name` too, on this server and through `ollaya.load`.

        `questions` become that model's own, and it refuses others as a taught model does. For a
        created model, which takes any, give `taught=False`.
        """
        from ollaya.api.model import STAND_INS, as_json
        from ollaya.settings import Settings
        from ollaya.testing.standin import StandIn

        self._call(
            "POST", as_json({"models": [{"name": name, "questions": questions, "taught": taught}]})
        )
        self._standing_in.append(full_name := Settings.from_environment().name(name).full)
        STAND_INS[full_name] = StandIn(self._client())

    def answer(
        self, answers: Mapping[str, object], *, when: str = "", times: int | None = None
    ) -> None:
        """Script answers by question id, for states that contain `when`. A later call wins.

        An answer is a label, a level, True, False or a probability of true, or else the
        probabilities of all options, as a list or by label.
        """
        self._call("POST", {"rules": [{"answers": dict(answers), "when": when, "times": times}]})

    def fail(self, code: str, *, when: str = "", times: int | None = None) -> None:
        """Script an error by its code, such as "QUEUE_FULL"."""
        self._call("POST", {"rules": [{"error": code, "when": when, "times": times}]})

    @property
    def requests(self) -> list[dict[str, Any]]:
        """The bodies of the valid requests that reached the double, oldest first."""
        return list(self._call("GET")["requests"])

    def reset(self) -> None:
        """Forget the script and the requests."""
        self._stand_down()
        self._call("DELETE")

    def use(self, name: str, *, cache: str | os.PathLike[str] | None = None) -> None:
        """Serve a real model from the store `cache` or the user's, pulling it if need be."""
        from attrs import evolve

        from ollaya.models.model_store import ModelStore
        from ollaya.pipeline.local import find_or_pull
        from ollaya.settings import Settings
        from ollaya.store.progress import Progress
        from ollaya.testing.linking import link_model

        settings = Settings.from_environment()
        cached = ModelStore(evolve(settings, models=Path(cache).absolute()) if cache else settings)
        own = ModelStore(evolve(settings, models=self.models, cache=None))
        link_model(cached, find_or_pull(cached, name, Progress()), own)

    def _stand_down(self) -> None:
        while self._standing_in:
            from ollaya.api.model import STAND_INS

            STAND_INS.pop(self._standing_in.pop(), None)

    def _call(self, method: str, body: object = None) -> Any:
        return self._client().call(method, "/api/script", body)

    def _client(self) -> "Client":
        # Imported late, as pytest loads this module for every project that has Ollaya installed.
        from ollaya.client import Client
        from ollaya.settings import Address

        return Client(Address.parse(self.url), self._key)


def _sdk_default() -> str:
    return os.environ.get("TYPESAFE_DEFAULT_MODEL", "").strip()


def _first_script() -> dict[str, object]:
    """Return a script in which the double also answers as the model that the SDK will ask for."""
    from ollaya.core.requests import writable_name
    from ollaya.util.validation import Fault

    try:
        return {"models": [{"name": writable_name(_sdk_default()), "unless_stored": True}]}
    except Fault:
        return {"models": []}
