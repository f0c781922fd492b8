"""python -m fuzz.api: schemathesis, on the OpenAPI document and a server with the tiny models."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.registry import Registry
from tests.support.servers import Server
from tests.support.stores import fill_with_tiny_models

DOCUMENT = Path(__file__).parents[1] / "docs/openapi.json"
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance,negative_data_rejection"
)

with tempfile.TemporaryDirectory() as folder, Registry() as registry:
    fill_with_tiny_models(home := Path(folder))
    with Server(home, registry=registry.url, log="warning") as server:
        server.post("/api/copy", {"source": "nli", "destination": "nli:small"})
        # A generated name could point a pull at any host, and reserved routes are always 501.
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            DOCUMENT,
            "--url",
            server.url,
            "--checks",
            CHECKS,
        ]
        command += [
            "--exclude-path-regex",
            "^/api/(pull|push|blobs|projects/(update|create))",
            "--max-examples",
            "200",
            "--seed",
            "1",
        ]
        status = subprocess.run(command, cwd=home, check=False).returncode
raise SystemExit(status)
