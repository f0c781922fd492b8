"""A registry, hub or proxy on loopback, which can misbehave in the ways that real ones do."""

import hashlib
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

PREFIX = "application/vnd.ollaya."


class Seen(NamedTuple):
    path: str
    headers: dict


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Registry:
    def __init__(self):
        self.files, self.redirects, self.seen = {}, {}, []
        self.ignores_ranges = False
        # By path, what goes wrong on each next request: a status, ("drop", n) or ("stall", n).
        self.faults = {}
        # By path, more headers for every reply.
        self.headers = {}
        self.released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.registry = self
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.released.set()
        self._server.shutdown()
        self._server.server_close()

    def requests_for(self, path):
        return [seen for seen in self.seen if seen.path == path]

    def blob(self, kind, content, **more):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        path = f"/blobs/{digest(data).replace(':', '-')}"
        self.files[path] = data
        return {
            "mediaType": PREFIX + kind,
            "digest": digest(data),
            "size": len(data),
            "urls": [self.url + path],
            **more,
        }

    def path_of(self, layer):
        return layer["urls"][0].removeprefix(self.url)

    def publish(self, name, config, layers):
        """Returns the name to pull."""
        manifest = {
            "schemaVersion": 2,
            "config": self.blob("config.v1+json", config),
            "layers": layers,
        }
        return self.publish_bytes(name, json.dumps(manifest, indent=2).encode())

    def publish_bytes(self, name, data):
        model, _, tag = name.partition(":")
        for reference in tag or "latest", digest(data):
            self.files[f"/v2/library/{model}/manifests/{reference}"] = data
        return f"{self.url}/library/{name}"

    def layers_of(self, store, name):
        """A stored model's config and layers, served from here."""
        model = store.model(store.settings.name(name))
        layers = [
            self.blob(layer.kind.removeprefix(PREFIX), store.blob_path(layer).read_bytes())
            for layer in model.manifest.layers
        ]
        return json.loads(store.read_blob(model.manifest.config)), layers

    def publish_on_hub(self, repository, files):
        """`files` maps paths to bytes. As on the hub, only large files have their hash listed."""
        commit, tree = "c" * 40, [{"type": "directory", "path": "empty"}]
        for path, data in files.items():
            self.files[f"/{repository}/resolve/{commit}/{path}"] = data
            large = (
                {"lfs": {"oid": digest(data)[7:], "size": len(data)}} if len(data) > 50_000 else {}
            )
            tree.append({"type": "file", "path": path, "size": len(data), **large})
        listings = {
            "revision/main": {"id": repository, "sha": commit},
            f"tree/{commit}?recursive=true": tree,
        }
        for path, listing in listings.items():
            self.files[f"/api/models/{repository}/{path}"] = json.dumps(listing).encode()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        with suppress(ConnectionError):
            self._answer(self.server.registry)

    def _answer(self, registry):
        registry.seen.append(Seen(self.path, dict(self.headers)))
        fault = (registry.faults.get(self.path) or [None]).pop(0)
        if self.path in registry.redirects:
            return self._start(302, 0, Location=registry.redirects[self.path])
        if isinstance(fault, int) or self.path not in registry.files:
            return self._start(fault or 404, 0)
        data = registry.files[self.path]
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if wanted and not registry.ignores_ranges:
            first, last = map(int, wanted.groups())
            self._start(
                206, last + 1 - first, **{"Content-Range": f"bytes {first}-{last}/{len(data)}"}
            )
            data = data[first : last + 1]
        else:
            self._start(200, len(data))
        kind, count = fault or (None, len(data))
        self.wfile.write(data[:count])
        if kind == "stall":
            registry.released.wait()
            self.wfile.write(data[count:])
        return None

    def _start(self, status, length, **headers):
        more = self.server.registry.headers.get(self.path, {})
        self.send_response(status)
        for name, value in {"Content-Length": length, **headers, **more}.items():
            self.send_header(name, str(value))
        self.end_headers()
