"""python -m fuzz.sockets SECONDS [FIRST_SEED]

Sends bytes to a real socket of a server of its own. The one rule: afterwards `GET /` answers and
the server's descriptors are back.
"""

import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fuzz.conversations import hold, invent
from tests.support.servers import Server, wait_until
from tests.support.stores import fill_with_tiny_models

_ROUND = 1000


def survives(server, seeds):
    """`server` has `nli` preloaded, so that its runner's pipes count before and after."""
    wait_until(lambda: server.get("/api/ready").status == 200)
    wait_until(lambda: server.connections == 0)
    before = len(server.descriptors)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda seed: hold(server.port, invent(seed)), seeds))
    assert server.get("/").status == 200
    wait_until(lambda: len(server.descriptors) == before)
    assert "Traceback" not in server.log
    assert "hit a bug" not in server.log


def main(seconds, first_seed):
    with tempfile.TemporaryDirectory() as folder:
        fill_with_tiny_models(home := Path(folder))
        with Server(home, log="warning", preload="nli") as server:
            deadline, seed = time.monotonic() + seconds, first_seed
            while time.monotonic() < deadline:
                try:
                    survives(server, range(seed, seed + _ROUND))
                except (AssertionError, OSError):
                    print(f"{server.log[-3000:]}\nA finding in the {_ROUND} seeds from {seed}")
                    raise
                seed += _ROUND
    print(f"{seed - first_seed:,} conversations from seed {first_seed}, and no finding")


if __name__ == "__main__":
    main(float(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else random.randrange(10**9))
