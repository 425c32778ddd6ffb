"""A webhook receiver on loopback, and posts with current times."""

import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.query.corpus import generate_sentence

SECRET = "T000/B000/secret-token"


class Delivery(NamedTuple):
    time: float
    path: str
    headers: dict
    message: dict
    status: int | None


class Receiver(ThreadingHTTPServer):
    """Responds with `choose_status(message)`. None closes the connection without a response."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/{SECRET}"
        self.choose_status, self.response_headers, self.attempts = lambda message: 200, {}, []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    @property
    def accepted(self):
        return [attempt for attempt in self.attempts if attempt.status == 200]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status = self.server.choose_status(message)
        self.server.attempts.append(Delivery(time.time(), self.path, dict(self.headers), message, status))
        if status:
            self.send_response(status)
            for name, value in self.server.response_headers.items():
                self.send_header(name, value)
            self.end_headers()

    do_GET = do_POST  # a followed redirect would arrive as this

    def log_message(self, *_):
        pass


def build_posts(text, count, *, age=0, step=0, **fields):
    """Build posts by distinct authors. The last is `age` seconds old, and they are `step` seconds apart."""
    now = time.time()
    return [
        {
            "id": uuid.uuid4().hex,
            "text": text,
            "created_at": int(1000 * (now - age - step * n)),
            "author": uuid.uuid4().hex,
            **fields,
        }
        for n in reversed(range(count))
    ]


def build_unique_posts(count):
    return [post for _ in range(count) for post in build_posts(generate_sentence(uuid.uuid4().int), 1)]
