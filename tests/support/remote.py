"""A stand-in for another maker's server of `/v1/systemone`, which can misbehave."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answers_to(questions):
    """The last option wins each question, with two decimals."""
    answers = {}
    for key, question in questions.items():
        criteria = question.get("criteria")
        answers[key] = {"type": question["type"], "noul": 0.9}
        if question["type"] != "noul":
            options = list(criteria if question["type"] == "choice" else range(len(criteria)))
            rest = round(0.1 / (len(options) - 1), 2)
            shares = dict.fromkeys(options, rest) | {options[-1]: 0.9}
            answers[key] = {"type": question["type"], "probabilities": shares}
    return answers


class FarServer(ThreadingHTTPServer):
    """Each of `replies` serves one request: a status, headers and a body, or a function."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = []
        self.requests = []
        self.ended = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, asked))
        reply = self.server.replies.pop(0) if self.server.replies else None
        with suppress(ConnectionError):
            if callable(reply):
                reply(self)
                return
            status, headers, body = reply or (200, {}, {"answers": answers_to(asked["questions"])})
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in ({"Content-Length": len(data)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def trickle(handler):
    """Sends a header for ever, a byte at a time."""
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nX: ")
    while not handler.server.ended.wait(0.02):
        handler.wfile.write(b"x")
