"""A scripted OpenAI-compatible server on loopback: a test double, never a model."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


class Raw(NamedTuple):
    """Any HTTP answer. Status 0 drops the connection."""

    status: int
    body: object = ""
    headers: dict = {}  # noqa: RUF012


def error(status, message="it failed", **headers):
    return Raw(status, {"error": {"message": message}}, {k.replace("_", "-"): v for k, v in headers.items()})


def completion(text=None, calls=(), *, finish=None, usage=USAGE, model="scripted", **fields):
    """`calls` are pairs of a tool's name and its arguments, as a dict or as raw text."""
    message = {"role": "assistant", "content": text, **fields}
    if calls:
        message["tool_calls"] = [
            {
                "id": f"call_{number}",
                "type": "function",
                "function": {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)},
            }
            for number, (name, given) in enumerate(calls)
        ]
    choice = {"index": 0, "message": message, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    body = {"id": "x", "object": "chat.completion", "created": 0, "model": model, "choices": [choice]}
    return Raw(200, body | ({"usage": usage} if usage else {}))


def in_turn(*answers):
    """Give each answer once, and the last from then on."""
    waiting = list(answers)
    return lambda _: waiting.pop(0) if len(waiting) > 1 else waiting[0]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        cookie = {"cookie": self.headers["Cookie"]} if "Cookie" in self.headers else {}
        self._answer(request | cookie | {"key": self.headers.get("Authorization")})

    def do_GET(self):
        self._answer({"path": self.path, "key": self.headers.get("Authorization")})

    def _answer(self, request):
        self.server.requests.append(request)
        self.server.headers.append({**self.headers, "path": self.path})
        answer = self.server.script(request)
        status, body, headers = answer if isinstance(answer, Raw) else completion(answer, model=request["model"])
        if not status:
            self.close_connection = True
            return
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        with suppress(ConnectionError):
            raise


@contextmanager
def serving(script):
    """`script(request)` returns text or a `Raw`. The server has `url`, `requests`, `headers` and that `script`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.script, server.requests, server.headers = script, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
