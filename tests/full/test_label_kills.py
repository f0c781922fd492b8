"""Two clients label at once, while the server and its worker are killed at random."""

import http.client
import os
import random
import signal
import threading
from contextlib import suppress

import pytest

from tests.support.servers import Server, free_port
from tests.support.stores import QUESTIONS, varied_rows

LABELS = list(QUESTIONS["team"]["criteria"])


class Client(threading.Thread):
    """Labels its own rows again and again. A row may have its last label, or any sent since."""

    def __init__(self, name, server, project, rows):
        super().__init__(name=name)
        self.server, self.body, self.rows = server, {"project": project, "client": name}, rows
        self.allowed = {row: {None} for row in rows}
        self.acknowledged = threading.Semaphore(0)

    def run(self):
        chance = random.Random(self.name)
        while True:
            row, label = chance.choice(self.rows), chance.choice(LABELS)
            self.allowed[row].add(label)
            body = self.body | {"row": row, "question": "team", "label": label}
            try:
                status = self.server.post("/api/projects/label", body).status
            except (OSError, http.client.HTTPException):
                return
            assert status == 200
            self.allowed[row] = {label}
            self.acknowledged.release()


@pytest.mark.parametrize("kills", [6, pytest.param(200, marks=pytest.mark.slow)])
def test_no_acknowledged_label_is_lost(store, tmp_path, kills):
    chance, settings = random.Random(0), {"host": f"127.0.0.1:{free_port()}"}
    with Server(tmp_path, **settings) as server:
        data = "\n".join(row["text"] for row in varied_rows(60)).encode()
        named = {"project": server.post("/api/projects/create?name=a.txt", data).json["id"]}
        asked = {"text_columns": ["text"], "questions": QUESTIONS, "encoder": "encoder"}
        server.post("/api/projects/update", named | asked)
    allowed = {}
    for _ in range(kills + 1):
        with Server(tmp_path, **settings) as server:
            page = server.post("/api/projects/rows", named | {"count": 100}).json
            found = {row["id"]: row["labels"].get("team") for row in page["rows"]}
            assert [key for key in allowed if found[key] not in allowed[key]] == []
            assert page["labelled"] == sum(page["counts"]["team"]) == sum(map(bool, found.values()))
            keys = sorted(found)
            clients = [Client("ab"[n], server, named["project"], keys[n::2]) for n in range(2)]
            picking = server.begin("POST", "/api/projects/estimates", named)
            for client in clients:
                client.allowed = {key: {found[key]} for key in client.rows}
                client.start()
            for _ in range(chance.randrange(1, 30)):
                assert chance.choice(clients).acknowledged.acquire(timeout=60)
            for worker in server.runners:
                with suppress(ProcessLookupError):
                    os.kill(worker, signal.SIGKILL)
            assert all(client.acknowledged.acquire(timeout=60) for client in clients)
        picking.close()
        for client in clients:
            client.join()
            allowed |= client.allowed
