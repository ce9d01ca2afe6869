"""A chat-completions server on this machine, whose replies and faults a test scripts."""

import contextlib
import dataclasses
import json
import select
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

PROMPT_TOKENS, COMPLETION_TOKENS = 100, 20
POLL_S = 0.005


@dataclass(frozen=True)
class Response:
    status: int = 200
    body: Any = ""  # text goes as it is, anything else as JSON
    headers: dict[str, str] = field(default_factory=dict)
    delay_s: float = 0
    trickles: bool = False  # whether the headers come at once, and spaces during the delay
    drops: bool = False


def completion(text: Any, finish_reason: str = "stop", **message: Any) -> dict[str, Any]:
    choice = {"index": 0, "message": {"role": "assistant", "content": text, **message}, "finish_reason": finish_reason}
    counts = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": COMPLETION_TOKENS}
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted",
        "choices": [choice],
        "usage": {**counts, "total_tokens": PROMPT_TOKENS + COMPLETION_TOKENS},
    }


def status(code: int, body: Any = "", headers: dict[str, str] | None = None) -> Response:
    """Without `headers`, it asks to be retried at once, so that no test waits for a back-off."""
    return Response(code, body, {"retry-after-ms": "1"} if headers is None else headers)


def error(http_status: int, message: str, headers: dict[str, str] | None = None, **fields: Any) -> Response:
    """In OpenAI's shape; `fields` are such as `code` and `param`."""
    return status(http_status, {"error": {"message": message, **fields}}, headers)


def delayed(seconds: float, then: "Scripted" = "late", trickles: bool = False) -> Response:
    """The delay ends early when the client hangs up or the server stops."""
    return dataclasses.replace(_response(then), delay_s=seconds, trickles=trickles)


def dropped() -> Response:
    return Response(drops=True)


def cut_off(text: str = "") -> Response:
    return Response(body=completion(text, "length"))


def refusal(words: str = "I cannot help with that.") -> Response:
    return Response(body=completion(None, refusal=words))


Scripted = str | dict[str, Any] | Response  # a completion's text, the body of a 200, or any response


def in_turn(*responses: Scripted) -> Callable[[dict[str, Any]], Scripted]:
    """A `respond` that gives these in order, and then the last again."""
    remaining = iter(responses)
    return lambda _: next(remaining, responses[-1])


class Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, respond: Callable[[dict[str, Any]], Scripted]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.url = f"http://127.0.0.1:{self.server_address[1]}/v1"
        self.requests: list[dict[str, Any]] = []
        self.paths: list[str] = []
        self.authorizations: list[str | None] = []
        self.errors: list[Exception] = []
        self.hung_up = threading.Event()
        self.stopping = threading.Event()


@contextlib.contextmanager
def scripted(respond: Callable[[dict[str, Any]], Scripted]) -> Iterator[Server]:
    """`respond` runs in a thread for each request. What it raises is raised again on leaving."""
    with Server(respond) as server:
        threading.Thread(target=server.serve_forever, args=(POLL_S,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
            if server.errors:
                raise server.errors[0]


def _response(given: Scripted) -> Response:
    if isinstance(given, Response):
        return given
    return Response(body=completion(given) if isinstance(given, str) else given)


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        data = self.rfile.read(length)
        if len(data) < length:
            return
        request = json.loads(data)
        self.server.paths.append(self.path)
        self.server.authorizations.append(self.headers["Authorization"])
        self.server.requests.append(request)
        try:
            response = _response(self.server.respond(request))
        except Exception as raised:
            self.server.errors.append(raised)
            response = error(401, f"the test's script raised {raised!r}")
        with contextlib.suppress(ConnectionError):
            self._send(response)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _send(self, response: Response) -> None:
        if response.trickles:
            self._send_headers(response)
        if not self._wait(response) or response.drops:
            return
        if not response.trickles:
            self._send_headers(response)
        self.wfile.write((response.body if isinstance(response.body, str) else json.dumps(response.body)).encode())

    def _send_headers(self, response: Response) -> None:
        self.send_response(response.status)
        self.send_header("Content-Type", "text/html" if isinstance(response.body, str) else "application/json")
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _wait(self, response: Response) -> bool:
        deadline = time.monotonic() + response.delay_s
        while time.monotonic() < deadline and not self.server.stopping.is_set():
            if select.select([self.connection], [], [], POLL_S)[0]:
                self.server.hung_up.set()
                return False
            if response.trickles:
                self.wfile.write(b" ")
        return not self.server.stopping.is_set()
