"""The way to a model: the real openai client against a scripted server, batch files, and the parsing of replies."""

import base64
import json
import logging
import os
import socket
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import pytest

from kernelopt.errors import KernelOptError
from kernelopt.llm import batch, chat
from kernelopt.llm.address import locate
from kernelopt.llm.endpoint import IN_FLIGHT, Endpoint
from kernelopt.llm.parsing import json_object, python_code
from kernelopt.llm.records import Message, Question, Reply, Unreachable, Usage
from llm_server import completion, cut_off, delayed, dropped, error, in_turn, refusal, scripted, status

KEY = "sk-proj-Zq81mNb47XcvTy02LkPw9h3D"
SCHEMA = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
COUNTED = Usage(1, 100, 20)
PATIENCE_S = 20


@pytest.fixture(autouse=True)
def only_our_settings(monkeypatch):
    for name in list(os.environ):
        if "OPENAI" in name or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)  # which each client would spend 40 ms loading
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def question(name="q", schema=None, reply_tokens=500):
    return Question(name, "a plan", (Message("system", "Be brief."), Message("user", name)), reply_tokens, schema)


def asked(request):
    return request["messages"][-1]["content"]


def answer(endpoint, asking=None):
    endpoint.ask(asking or question())
    [reply] = endpoint.collect(PATIENCE_S)
    return reply


def exchange(*responses, **options):
    """One question's reply, or why there is none, and the requests that it took."""
    with scripted(in_turn(*responses)) as server, Endpoint("tiny", server.url, **options) as endpoint:
        try:
            return answer(endpoint), server.requests
        except Unreachable as unreachable:
            return unreachable, server.requests


def until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


# Requests and completions


def test_request_has_a_limit_a_strict_schema_and_nothing_else():
    with scripted(in_turn("{}")) as server, Endpoint("tiny", server.url) as endpoint:
        assert answer(endpoint, question(schema=SCHEMA)) == Reply("q", "{}", usage=COUNTED)
    assert server.requests == [
        {
            "model": "tiny",
            "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "q"}],
            "max_completion_tokens": 500,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": True, "schema": SCHEMA},
            },
        }
    ]
    assert (server.paths, server.authorizations) == (["/v1/chat/completions"], [f"Bearer {KEY}"])
    assert "response_format" not in chat.body(question(), "tiny")


@pytest.mark.parametrize(
    ("response", "text", "flaw"),
    [
        (cut_off("def f("), "def f(", "cut off"),
        (cut_off("<think>first, the"), "", "cut off"),
        (completion(None), "", "empty"),
        (completion(" \n"), " \n", "empty"),
        (completion("<think>hm</think>"), "", "empty"),
        ({**completion(""), "choices": []}, "", "empty"),
        ({**completion(""), "choices": [{"message": 3}]}, "", "empty"),
        (refusal(), "", "refused"),
        (completion([{"type": "refusal", "refusal": "No."}]), "", "refused"),
        (completion("so f", "content_filter"), "so f", "refused"),
        (completion([{"type": "thinking", "text": "hm"}, {"type": "text", "text": "a"}, {"text": "b"}]), "ab", None),
        ("\n<think>a {plan}</think>\n\nyes", "yes", None),
        ("a thought that the template opened\n</think>\nyes", "yes", None),
        ("keep <think>this</think>", "keep <think>this</think>", None),
        ("half \ud83d, whole \U0001f600", "half \ufffd, whole \U0001f600", None),
    ],
)
def test_completion_is_read(response, text, flaw):
    reply, requests = exchange(response)
    assert (reply.text, reply.flaw, reply.usage, len(requests)) == (text, flaw, COUNTED, 1)
    assert bool(reply.detail) == bool(flaw)


def test_lone_surrogate_in_a_question_is_sent():
    with scripted(asked) as server, Endpoint("tiny", server.url) as endpoint:
        assert answer(endpoint, Question("q", "", (Message("user", "caf\udce9"),), 50)).text == "caf\ufffd"


@pytest.mark.parametrize("usage", [None, {"prompt_tokens": 0, "completion_tokens": 0}, {"prompt_tokens": "many"}])
def test_missing_usage_is_estimated_with_the_thought(usage):
    reply, _ = exchange({**completion("<think>abcdef</think>yes"), "usage": usage})
    assert reply.usage == Usage(1, question().tokens, 8, estimated=True)


def test_reasoning_that_only_the_total_counts_is_counted():
    reply, _ = exchange({**completion("a"), "usage": {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 90}})
    assert reply.usage == Usage(1, 10, 80)


# Faults

OF_ONE_REQUEST = {
    "OpenAI context": (error(400, "Too much.", code="context_length_exceeded"), "too long"),
    "OpenAI window": (error(400, "Your input exceeds the context window of this model."), "too long"),
    "OpenAI limit": (error(400, "max_tokens is too large: 500. This model supports at most 99."), "too long"),
    "OpenAI tier": (error(429, "Request too large for tiny on tokens per min", code="rate_limit_exceeded"), "too long"),
    "Azure context": (error(400, "This model's maximum context length is 8192 tokens."), "too long"),
    "vLLM limit": (error(400, "'max_tokens' or 'max_completion_tokens' is too large: 500."), "too long"),
    "vLLM model": (error(400, "max_completion_tokens=500 cannot be greater than max_model_len=99"), "too long"),
    "vLLM flat": (status(400, {"object": "error", "message": "longer than the maximum model length"}), "too long"),
    "llama.cpp": (error(400, "request (9 tokens) exceeds the available context size (8 tokens)"), "too long"),
    "llama.cpp shared cache": (error(500, "Context size has been exceeded.", type="server_error"), "too long"),
    "Ollama": (status(500, {"error": "the input length exceeds the context length"}), "too long"),
    "OpenRouter in a 200": (error(200, "This endpoint's maximum context length is 99 tokens.", code=400), "too long"),
    "OpenRouter provider": (error(400, "Provider returned error", metadata={"raw": "prompt is too long"}), "too long"),
    "proxy": (status(413, "<html>Too large</html>"), "too long"),
    "Azure filter": (error(400, "The response was filtered.", code="content_filter"), "refused"),
    "OpenRouter moderation": (error(403, "tiny requires moderation. Your input was flagged.", code=403), "refused"),
    "other 400": (error(400, "Roles must alternate."), "failed"),
    "422": (status(422, {"detail": [{"msg": "field required"}]}), "failed"),
    "no words": (status(400), "failed"),
}


@pytest.mark.parametrize(("response", "flaw"), OF_ONE_REQUEST.values(), ids=OF_ONE_REQUEST)
def test_fault_of_one_request_is_a_flaw_that_costs_nothing(response, flaw):
    reply, requests = exchange(response)
    assert (reply.flaw, reply.usage, len(requests)) == (flaw, Usage(replies=1), 1)
    assert reply.detail


PASSING = {
    "429": (error(429, "Slow down."), "rate of requests"),
    "Azure 429": (error(429, "Exceeded the token rate limit. Ask for a quota increase."), "rate of requests"),
    "500": (error(500, "Oops."), "keeps failing"),
    "500 about an option not sent": (error(500, "The grammar cache is full."), "keeps failing"),
    "gateway": (status(502, "<html>Bad gateway</html>"), "HTTP 502: an HTML page"),
    "429 in a 200": (error(200, "Limited upstream.", code=429), "rate of requests"),
    "502 in a choice": (status(200, {"choices": [{"error": {"code": 502, "message": "Gone."}}]}), "HTTP 502: Gone."),
    "stopped by an error": (status(200, completion("def", "error")), "keeps failing"),
}


@pytest.mark.parametrize(("response", "message"), PASSING.values(), ids=PASSING)
def test_passing_fault_is_retried_and_then_reported(response, message):
    responses = in_turn(response, response, "yes", response)
    with scripted(responses) as server, Endpoint("tiny", server.url, retries=2) as endpoint:
        assert answer(endpoint).text == "yes"
        with pytest.raises(Unreachable, match=message):
            answer(endpoint, question("b"))
    assert len(server.requests) == 6


def test_retry_after_is_honoured():
    times = []

    def respond(_):
        times.append(time.monotonic())
        return "yes" if times[1:] else error(429, "Slow down.", {"Retry-After": "0.6"})

    with scripted(respond) as server, Endpoint("tiny", server.url) as endpoint:
        assert answer(endpoint).text == "yes"
    assert times[1] - times[0] >= 0.6


@pytest.mark.parametrize("response", [dropped(), delayed(60)], ids=["dropped", "silent"])
def test_lost_request_is_sent_again(response):
    assert exchange(response, "yes", timeout_s=0.3)[0].text == "yes"


@pytest.mark.parametrize(
    ("response", "timeout_s", "message"),
    [
        (dropped(), PATIENCE_S, "could not be reached"),
        (delayed(60), 0.1, "did not answer within 0.1 s"),
        (delayed(60, trickles=True), 0.1, "did not answer within 0.1 s"),
    ],
)
def test_lost_request_is_reported(response, timeout_s, message):
    assert message in str(exchange(response, timeout_s=timeout_s, retries=0)[0])


def test_server_that_does_not_listen_is_reported():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{ours.getsockname()[1]}/v1"
        with Endpoint("tiny", url, retries=0) as endpoint, pytest.raises(Unreachable, match="could not be reached"):
            answer(endpoint)


LASTING = {
    "key": (error(401, "Incorrect API key provided.", code="invalid_api_key"), "Set OPENAI_API_KEY"),
    "key in a 200": (error(200, "No auth credentials found", code=401), "did not accept the key"),
    "key in a list": (status(400, [{"error": {"message": "API key not valid."}}]), "did not accept the key"),
    "permission": (error(403, "Not in your region."), "denied access"),
    "OpenAI model": (error(404, "No.", code="model_not_found"), "does not serve the model tiny"),
    "Azure model": (error(404, "No.", code="DeploymentNotFound"), "the deployment"),
    "Ollama model": (error(404, 'model "tiny" not found, try pulling it first'), "try pulling it first"),
    "OpenRouter model": (error(400, "tiny is not a valid model ID", code=400), "does not serve the model tiny"),
    "quota": (error(429, "You exceeded your current quota.", type="insufficient_quota"), "quota is used up"),
    "credits": (error(402, "This requires more credits, or fewer max_tokens."), "Add credit"),
    "a wait of hours": (error(429, "Daily limit.", {"Retry-After": "7200"}), "Try again later"),
    "path": (status(404, "404 page not found"), "ends in /v1"),
    "page": (status(200, "<!DOCTYPE html><title>Sign in</title>"), "no chat completion (HTTP 200: an HTML page)"),
    "other JSON": ({"status": "ok"}, "no chat completion"),
    "nothing": (status(200), "no chat completion"),
    "redirect": (status(307, "", {"Location": "/elsewhere?token=abc"}), "a redirect to /elsewhere)"),
}


@pytest.mark.parametrize(("response", "message"), LASTING.values(), ids=LASTING)
def test_lasting_fault_is_reported_with_no_retry(response, message):
    unreachable, requests = exchange(response)
    assert isinstance(unreachable, Unreachable)
    assert message in str(unreachable)
    assert len(requests) == 1


def test_long_error_becomes_one_short_plain_line():
    reply, _ = exchange(error(400, "bad\n\x1b[31m\ud800 " * 5000))
    assert reply.detail.isprintable()
    assert len(reply.detail) < 500
    assert reply.detail.endswith("...")


# Dialects


@pytest.mark.parametrize("code", [400, 422, 500])
def test_rejected_options_are_given_up_for_good(code):
    def respond(request):
        unknown = sorted({"max_completion_tokens", "response_format"} & request.keys())
        return error(code, f"Unrecognized request argument supplied: {unknown[0]}") if unknown else "yes"

    with scripted(respond) as server, Endpoint("tiny", server.url) as endpoint:
        assert [answer(endpoint, question(name, SCHEMA)).text for name in "ab"] == ["yes", "yes"]
    assert [asked(request) for request in server.requests] == ["a", "a", "a", "b"]
    assert server.requests[-1]["max_tokens"] == 500


def test_objection_to_every_form_ends():
    reply, requests = exchange(error(400, "Unsupported: max_tokens, max_completion_tokens, response_format"))
    assert (reply.flaw, len(requests)) == ("failed", 2)


def test_ignored_limit_is_sent_by_its_old_name_unless_that_is_rejected():
    responses = in_turn("too many", error(400, "Unsupported parameter: 'max_tokens'"), "yes")
    with scripted(responses) as server, Endpoint("tiny", server.url) as endpoint:
        assert [answer(endpoint, question(name, reply_tokens=5)).flaw for name in "abc"] == [None] * 3
    assert ["max_tokens" in request for request in server.requests] == [False, True, False, False]
    assert locate("http://localhost:11434/v1").looks_like_ollama


# Several questions at once


def test_four_are_in_flight_and_the_rest_wait():
    release = threading.Event()
    with scripted(lambda request: release.wait(PATIENCE_S) and asked(request)) as server:
        with Endpoint("tiny", server.url) as endpoint:
            for name in "abcdefaa":
                endpoint.ask(question(name))
            until(lambda: len(server.requests) >= IN_FLIGHT)
            assert (endpoint.collect(0.1), endpoint.waiting, len(server.requests)) == ([], 6, 4)
            release.set()
            replies = []
            while endpoint.waiting:
                replies += endpoint.collect(PATIENCE_S)
            endpoint.ask(question("a"))
            assert (endpoint.waiting, endpoint.collect(float("inf"))) == (0, [])
        assert sorted((reply.id, reply.text) for reply in replies) == [(name, name) for name in "abcdef"]


def test_replies_in_flight_are_handed_over_before_the_failure():
    def respond(request):
        until(lambda: len(server.requests) == 2)
        return delayed(0.2, "paid for") if asked(request) == "a" else error(402, "No credits.")

    with scripted(respond) as server, Endpoint("tiny", server.url) as endpoint:
        endpoint.ask(question("a"))
        assert answer(endpoint, question("b")).text == "paid for"
        for name in "cd":
            with pytest.raises(Unreachable, match="quota"):
                answer(endpoint, question(name))
    assert len(server.requests) == 2


def test_on_reply_comes_before_collect():
    journal, release = [], threading.Event()

    def on_reply(reply):
        journal.append(reply)
        release.wait(PATIENCE_S)

    with scripted(asked) as server, Endpoint("tiny", server.url, on_reply=on_reply) as endpoint:
        endpoint.ask(question())
        until(lambda: journal)
        assert endpoint.collect() == []
        release.set()
        assert endpoint.collect(PATIENCE_S) == journal


def test_error_in_on_reply_reaches_the_caller_after_the_reply():
    def on_reply(_):
        raise OSError("disk full")

    with scripted(asked) as server, Endpoint("tiny", server.url, on_reply=on_reply) as endpoint:
        assert answer(endpoint).text == "q"
        with pytest.raises(OSError, match="disk full"):
            endpoint.collect(PATIENCE_S)


def test_close_hangs_up_at_once_and_sends_no_more():
    with scripted(in_turn(delayed(60))) as server:
        with Endpoint("tiny", server.url) as endpoint:
            for name in "abcdef":
                endpoint.ask(question(name))
            until(lambda: len(server.requests) == IN_FLIGHT)
            started = time.monotonic()
        assert endpoint.collect(PATIENCE_S) == []
        assert time.monotonic() - started < 2
        assert server.hung_up.wait(PATIENCE_S)
        endpoint.close()
        until(lambda: all(thread.name != "kernelopt-llm" for thread in threading.enumerate()))
    assert len(server.requests) == IN_FLIGHT


EXITS = """
import socket, sys, threading
from kernelopt.llm import batch, chat, parsing
assert "openai" not in sys.modules
from kernelopt.llm.endpoint import Endpoint
from kernelopt.llm.records import Question

Endpoint("tiny", sys.argv[1]).ask(Question("never-closed", "", (), 5))
sys.stdin.readline()
looking = threading.Event()
socket.getaddrinfo = lambda *_, **__: looking.set() or threading.Event().wait()
with Endpoint("tiny", sys.argv[1].replace("127.0.0.1", "localhost")) as endpoint:
    endpoint.ask(Question("never-resolved", "", (), 5))
    assert looking.wait(20)
"""


def test_process_exits_while_a_request_and_a_name_lookup_hang():
    with scripted(in_turn(delayed(600))) as server:
        command = [sys.executable, "-c", EXITS, server.url]
        child = subprocess.Popen(command, cwd=Path(__file__).parents[1], stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            until(lambda: server.requests or child.poll() is not None)
            assert (child.communicate(b"\n", PATIENCE_S)[1], child.returncode) == (b"", 0)
        finally:
            child.kill()


# Addresses and keys


def test_local_endpoint_needs_no_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    with scripted(in_turn("yes", error(401, "Who?"))) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/chat/completions")
        with Endpoint("tiny") as endpoint:
            assert answer(endpoint).text == "yes"
            with pytest.raises(Unreachable, match="needs a key"):
                answer(endpoint, question("b"))
    assert (server.paths[0], server.authorizations[0]) == ("/v1/chat/completions", None)


def test_azure_key_goes_only_to_azure(monkeypatch):
    with scripted(asked) as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("v1"))
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", "0123456789abcdef\n")
        for url in (None, server.url):
            with Endpoint("tiny", url) as endpoint:
                answer(endpoint)
    assert server.paths == ["/openai/v1/chat/completions", "/v1/chat/completions"]
    assert server.authorizations == ["Bearer 0123456789abcdef", f"Bearer {KEY}"]


def test_key_alone_means_openai_and_nothing_means_a_remedy(monkeypatch):
    assert locate(None).url == "https://api.openai.com/v1"
    monkeypatch.setenv("OPENAI_API_KEY", " ")
    with pytest.raises(Unreachable, match=r"OPENAI_API_KEY.*OPENAI_BASE_URL"):
        Endpoint("tiny")


@pytest.mark.parametrize(
    "url",
    [
        "localhost:8080/v1",
        "ftp://me:hunter2@localhost",
        "http://",
        "http://me:hunter2/x@localhost",
        "http://me:12#hunter2@localhost",
        "http://[::1",
        "http://local host",
        "http://local..host",
        "http://localhost:99999",
    ],
)
def test_malformed_address_is_refused_without_quoting_it(url):
    with pytest.raises(Unreachable, match="not a usable URL") as raised:
        Endpoint("tiny", url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("key", [f"Bearer {KEY}", f'"{KEY}"', f"{KEY}\u200b", f"{KEY}\nmore"])
def test_malformed_key_is_refused_without_quoting_it(monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with scripted(asked) as server, pytest.raises(Unreachable, match="OPENAI_API_KEY holds") as raised:
        Endpoint("tiny", server.url)
    assert KEY not in str(raised.value)


def test_malformed_proxy_is_explained(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "gopher://me:hunter2@localhost")
    with scripted(asked) as server, pytest.raises(Unreachable, match="HTTP_PROXY") as raised:
        Endpoint("tiny", server.url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "echo", [KEY, f"{KEY[:12]}{'*' * 16}{KEY[-4:]}", f"sk-...{KEY[-4:]}", f"****{KEY[-4:]}", "x " * 192 + KEY]
)
def test_echoed_key_is_hidden(echo, caplog):
    caplog.set_level(logging.DEBUG)
    headers = {"x-request-id": echo}
    for response in (echo, refusal(echo), error(400, echo, headers), error(401, f"Wrong key: {echo}.", headers)):
        outcome, _ = exchange(response)
        shown = "".join(traceback.format_exception(outcome)) if isinstance(outcome, Exception) else repr(outcome)
        assert "[hid" in shown
        assert KEY[8:12] not in shown + caplog.text
        assert KEY[-4:] not in shown + caplog.text


def test_credentials_in_the_address_are_sent_and_hidden(caplog):
    caplog.set_level(logging.DEBUG)
    token = base64.b64encode(b"me:p@ss").decode()
    with scripted(in_turn(error(403, f"No: p@ss, p%40ss, {token}, open-sesame"))) as server:
        url = server.url.replace("//", "//me:p%40ss@") + "?code=open-sesame"
        with Endpoint("tiny", url) as endpoint, pytest.raises(Unreachable, match=server.url) as raised:
            answer(endpoint)
    assert (server.paths, server.authorizations) == (["/v1/chat/completions?code=open-sesame"], [f"Basic {token}"])
    assert not [secret for secret in ("p@ss", "p%40ss", token, "sesame") if secret in f"{raised.value}{caplog.text}"]


def test_stand_in_key_does_not_damage_code(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "x")
    code = "y = x ** 2 + x[..., None]  # ***fast***, and more..."
    assert exchange(code)[0].text == code


# Batch files

QUESTIONS = {name: question(name) for name in "abcdef"}


def line(name, body=None, code=200, error=None, run="run.1"):
    response = None if error else {"status_code": code, "request_id": "r", "body": body}
    fields = {"id": "batch_req_1", "custom_id": f"{run}.{name}", "response": response, "error": error}
    return json.dumps(fields, ensure_ascii=False) + "\n"


def read(tmp_path, content):
    path = tmp_path / "replies.jsonl"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return batch.read_replies(path, "run.1", QUESTIONS)


def test_request_lines_are_batch_input():
    [text] = batch.request_lines("run.1", "tiny", [question(schema=SCHEMA)])
    assert text.index("\n") == len(text) - 1
    body = chat.body(question(schema=SCHEMA), "tiny")
    assert json.loads(text) == {"custom_id": "run.1.q", "method": "POST", "url": "/v1/chat/completions", "body": body}


def test_only_this_runs_unanswered_lines_are_read(tmp_path):
    others = line("a", completion("no"), run="run") + line("a", {}, 500, run="run.1.1") + line("z", completion("no"))
    replies = [Reply("b", "B", usage=COUNTED), Reply("a", "A", usage=COUNTED)]
    assert read(tmp_path, line("b", completion("B")) + others + line("a", completion("A"))) == (replies, [])


def test_flaws_in_a_batch_are_replies(tmp_path):
    replies, warnings = read(
        tmp_path,
        line("a", completion("so", "length"))
        + line("b", {"error": {"message": "No.", "code": "context_length_exceeded"}}, 400)
        + line("c", error={"code": "content_filter", "message": "No."})
        + line("d", error={"code": "invalid_request", "message": "No."})
        + json.dumps({"custom_id": "run.1.e", "response": {"status_code": 400}, "error": "prompt is too long"}),
    )
    assert ([reply.flaw for reply in replies], warnings) == (
        ["cut off", "too long", "refused", "failed", "too long"],
        [],
    )


def test_passing_failures_in_a_batch_stay_pending(tmp_path):
    replies, warnings = read(
        tmp_path,
        line("a", error={"code": "batch_expired", "message": "The window expired."})
        + line("b", {"error": {"message": "Slow down."}}, 429)
        + line("c", None, 500)
        + line("d", {"error": {"message": f"Wrong key: {KEY}"}}, 401)
        + line("e", {"not": "a completion"}),
    )
    assert (replies, len(warnings)) == ([], 5)
    assert warnings[0].endswith("line 1: a got no completion and stays pending: The window expired.")
    assert KEY not in warnings[3]


def test_best_of_repeated_lines_counts_once(tmp_path):
    attempts = [line("a", {}, 500), *(line("a", completion(text)) for text in ("", "first", "second"))]
    assert read(tmp_path, "".join(attempts)) == ([Reply("a", "first", usage=COUNTED)], [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_files_from_windows_are_read(tmp_path, encoding):
    files = [f"\ufeff{line(name, completion(chr(0x2028) + 'é'))}\n \n".replace("\n", "\r\n") for name in "ab"]
    replies, _ = read(tmp_path, "".join(files).encode(encoding))
    assert [reply.text for reply in replies] == ["\u2028é"] * 2


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (b'{"custom_id": "run.1.b", "resp', "is not JSON"),
        (b"[" * 100_000, "is not JSON"),
        (b"[1]", "is not a batch's output"),
        (b'{"custom_id": 1, "response": {}}', "is not a batch's output"),
        (b"caf\xe9", "is not UTF-8"),
        (batch.request_lines("run.1", "tiny", [question()])[0].encode(), "is a request, not a reply"),
    ],
    ids=["cut off", "deep", "a list", "no id", "latin-1", "a request"],
)
def test_wrong_file_is_refused_with_its_line(tmp_path, second, message):
    with pytest.raises(KernelOptError, match=f"replies.jsonl, line 2 {message}"):
        read(tmp_path, line("a", completion("A")).encode() + second)


@pytest.mark.parametrize("name", ["missing.jsonl", "."])
def test_unreadable_file_is_named(tmp_path, name):
    with pytest.raises(KernelOptError, match=f"cannot read the replies in {tmp_path / name}"):
        batch.read_replies(tmp_path / name, "run.1", QUESTIONS)


# Parsing


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a": {"b": [1]}}', {"a": {"b": [1]}}),
        ("{}", {}),
        ('Here:\n```json\n{"a": 1}\n```\nDone {really}, see [1] and {}.', {"a": 1}),
        ('It\'s 5" wide { so: {"a": "} {"} and [0, n', {"a": "} {"}),
        ('Like {"a": 1}, but {"a": 2}', {"a": 2}),
        ('{"a": 1} and then {"a": {"b": 2}, "c', {"a": 1}),
        ('```json\n{"a": [1\n```\nAgain:\n```json\n{"a": 2}\n```', {"a": 2}),
        ('{"a": 1}\n```python\ntriton.Config({"BLOCK": 64})\n```', {"a": 1}),
        ('```python\n{"a": True, "b": None}\n```', {"a": True, "b": None}),
        ('{"a": "```python\nx = {}\n```"}', {"a": "```python\nx = {}\n```"}),
        ('{"a": [1, 2,], "b": ",]",\n}', {"a": [1, 2], "b": ",]"}),
        ('{ // why\n "a": "http://x", // "quoted\n "b": 1}', {"a": "http://x", "b": 1}),
        (r'{"a": "num\_warps \\ \"\n"}', {"a": 'num\\_warps \\ "\n'}),
        (r'{"a": "\ud800", "b": NaN, "c": 1e999}', {"a": "\ufffd", "b": None, "c": None}),
        ('Plans: [{"a": 1}, {"a": 2},]', {"items": [{"a": 1}, {"a": 2}]}),
        ('```\n["a", "b"]\n```', {"items": ["a", "b"]}),
        ("[]", {"items": []}),
        ('{"plans": [{"a": 1}, {"a": ', None),
        ('[{"a": 1}, {"a": ', None),
        ('{"a": oops, "b": {"c": 1}}', None),
        ('{"a": ' + "9" * 5000 + "}", None),
        ("See [1].", None),
        ("3", None),
        ("", None),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_json_is_found(text, expected):
    assert json_object(text) == expected


F, G = "def f(x):\n    return x\n", "def g():\n    pass\n"
DOCUMENTED = 'def f():\n    """\n    ```\n    f()\n    ```\n    """\n'


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"Here:\n```python\n{F}```\nDone.", F),
        (f"```\n{F}```", F),
        (f"~~~Py title=a.py\n{F}~~~".replace("\n", "\r\n"), F),
        (f"Use ```x``` so: ```python\n{F}```", F),
        (f"```x``` is inline.\nSo: ```python\n{F.rstrip()}```\nDone.", F),
        ("1. This:\n     ```python\n     def f(x):\n         return x\n     ```\n2. That", F),
        ("1. ```python\n    def f(x):\n        return x\n    ```\n2. That", F),
        (f"```python\nimport a\n```\nand\n```\n{F}```\n```triton\n{G}```", f"import a\n\n\n{F}\n\n{G}"),
        (f"```diff\n-{G}```\n```text\n{G}```\n```python\n{F}```\n```\n1.2 ms, so faster\n```", F),
        (f'```\n{{"a": 1}}\n```\n```python\nfor k in range(K):\n```\n```python\n{F}```', F),
        (f"```python\n{DOCUMENTED}```", DOCUMENTED),
        (DOCUMENTED, DOCUMENTED),
        (f"    ~~~~^^\n```python\n{F}```", F),
        (F, F),
        (f"Here it is:\n\n@jit\n{F}", f"@jit\n{F}"),
        (f"```python\n{F}", F),
        ("```python\ndef f(:\n```", "def f(:\n"),
        ("def f(:", "def f(:\n"),
        (f"```python\n{G}```\n```\ndef f(:\n```", f"{G}\n\ndef f(:\n"),
        ("```python\ndef f():\n    '\0\\d\ud800'\n```", "def f():\n    '\0\\d\ufffd'\n"),
        (f"```diff\n{F}```", None),
        (f"```\n@@ -1 +1 @@\n {F}```", None),
        ("```python\n```", None),
        ("Sorry", None),
        ("", None),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_python_is_found(text, expected):
    assert python_code(text) == expected


@pytest.mark.parametrize(
    "unit", ["{", "[", '{"a":', '{"a":x}', '{"', '"\\', "{//", "[ ", "`", "```\nx\n", "~~~ ", " ", "\n", "(", "-", "a+"]
)
def test_hostile_text_takes_linear_time(unit):
    flood = unit * (30_000 // len(unit))
    started = time.process_time()
    for text in (flood, '{"a":' + flood, f"```python\ndef f(): {flood}1"):
        json_object(text)
        python_code(text)
    assert time.process_time() - started < 1.5
