"""Asks an OpenAI-compatible endpoint, several questions at a time, while the caller does other work."""

import asyncio
import json
import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import openai

from kernelopt.llm import chat, remedies
from kernelopt.llm.address import locate
from kernelopt.llm.background import Background
from kernelopt.llm.dialect import Dialect
from kernelopt.llm.faults import Fault, fault_in
from kernelopt.llm.records import Question, Reply, Unreachable

if TYPE_CHECKING:
    from httpx2 import Request, Response

IN_FLIGHT = 4
RETRIES = 5  # about 15 s of waiting, where the endpoint names no time itself
CONNECT_S = 10.0
# These log addresses and response headers, if the application lets them.
LOGGERS = ("httpx2", "httpcore2.http11", "openai._base_client")


class Endpoint:
    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        timeout_s: float = 300,
        *,
        on_reply: Callable[[Reply], None] | None = None,
        retries: int = RETRIES,
    ) -> None:
        """`on_reply` is called in the background, for one reply at a time, and never once `close` has returned."""
        self._model, self._timeout_s, self._on_reply = model, timeout_s, on_reply
        self._address = locate(base_url)
        self._dialect = Dialect(ignores_limit=self._address.looks_like_ollama)
        self._client = self._connect(retries)
        self._slots = asyncio.Semaphore(IN_FLIGHT)
        self._changed = threading.Condition()
        self._delivering = threading.RLock()
        self._asked: set[str] = set()
        self._arrived: list[Reply] = []
        self._collected = self._unfinished = 0
        self._failure: Exception | None = None
        self._closed = False
        for name in LOGGERS:
            logging.getLogger(name).addFilter(self._hide_secrets)
        self._background = Background(self._disconnect)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def waiting(self) -> int:
        with self._changed:
            return len(self._asked) - self._collected

    def ask(self, question: Question) -> None:
        with self._changed:
            if self._closed:
                raise RuntimeError("the endpoint is closed")
            if question.id not in self._asked:
                self._asked.add(question.id)
                self._unfinished += 1
                self._background.start(self._attend(question))

    def collect(self, wait_s: float = 0) -> list[Reply]:
        """Raises only once the requests in flight have ended and their replies are handed over: they are paid for."""
        with self._changed:
            wait_s = min(wait_s, threading.TIMEOUT_MAX)
            self._changed.wait_for(lambda: self._arrived or not self._unfinished or self._closed, wait_s)
            replies, self._arrived = self._arrived, []
            self._collected += len(replies)
            if self._failure and not replies and not self._unfinished:
                raise self._failure
            return replies

    def close(self) -> None:
        with self._delivering, self._changed:
            if self._closed:
                return
            self._closed = True
            self._changed.notify_all()
        self._background.stop()

    def _connect(self, retries: int) -> openai.AsyncOpenAI:
        hooks: dict[str, list[Callable[..., Any]]] = {"request": [self._hold_back], "response": [self._steer_retries]}
        try:
            return openai.AsyncOpenAI(
                api_key="none",  # the package insists on one, but each request sets the header itself
                base_url=self._address.url,
                default_query=self._address.query,
                timeout=openai.Timeout(self._timeout_s, connect=min(self._timeout_s, CONNECT_S)),
                max_retries=retries,
                # A redirect would send the user's source to a host that they did not name.
                http_client=openai.DefaultAsyncHttpxClient(event_hooks=hooks, follow_redirects=False),
            )
        except Exception as error:  # from a proxy or certificate variable, of whatever type its parser raises
            raise remedies.of_setup(self._address, error) from None

    async def _disconnect(self) -> None:
        await self._client.close()
        for name in LOGGERS:
            logging.getLogger(name).removeFilter(self._hide_secrets)

    async def _attend(self, question: Question) -> None:
        try:
            async with self._slots:
                self._deliver(await self._answer(question))
        except Exception as error:
            self._failure = self._failure or error
        finally:
            with self._changed:
                self._unfinished -= 1
                self._changed.notify_all()

    def _deliver(self, reply: Reply) -> None:
        with self._delivering:
            if self._closed:
                return
            try:
                if self._on_reply:
                    self._on_reply(reply)
            finally:
                with self._changed:
                    self._arrived.append(reply)

    async def _answer(self, question: Question) -> Reply:
        request = chat.body(question, self._model)
        while True:
            sent = self._dialect.adapt(request)
            status, response = await self._post(sent)
            fault = fault_in(status, response)
            if fault is None or not self._dialect.learn(sent, fault):
                break
        reply = chat.read(question, status, response, self._address.secrets)
        if isinstance(reply, Fault):
            raise remedies.of_fault(self._address, self._model, reply)
        if not reply.usage.estimated and reply.usage.completion_tokens > question.reply_tokens:
            self._dialect.ignores_limit = True
        return reply

    async def _post(self, request: dict[str, Any]) -> tuple[int, object]:
        headers = {"Authorization": self._address.authorization or openai.omit}
        failure: Unreachable
        try:
            raw = await self._client.chat.completions.with_raw_response.create(**request, extra_headers=headers)
            return raw.status_code, _decoded(raw.http_response)
        except openai.APIStatusError as error:
            return error.status_code, _decoded(error.response)
        except (openai.APITimeoutError, TimeoutError):
            failure = remedies.of_silence(self._address, self._timeout_s)
        except openai.APIError as error:
            failure = remedies.of_connection(self._address, error)
        # Raised out here, so that no traceback shows the package's error, from which no key was removed.
        raise failure

    async def _hold_back(self, _: "Request") -> None:
        if self._failure:
            raise openai.OpenAIError("not sent, since another request has failed for good")

    async def _steer_retries(self, response: "Response") -> None:
        """The package retries by status alone. It would retry a used-up quota, and not an outage inside a 200."""
        # Its time-out is for each read, and OpenRouter sends spaces while the model works.
        async with asyncio.timeout(self._timeout_s):
            await response.aread()
        if fault := fault_in(response.status_code, _decoded(response)):
            response.status_code = fault.status
            objects = fault.named & json.loads(response.request.content).keys()
            if not fault.passing or objects or self._failure:
                response.headers["x-should-retry"] = "false"

    def _hide_secrets(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._address.secrets.hide_in_message(record.getMessage()), None
        return True


def _decoded(response: "Response") -> object:
    if response.has_redirect_location:
        return f"a redirect to {response.headers['location'].partition('?')[0]}"
    text = response.content.decode("utf-8-sig", errors="replace")
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
