"""Questions and replies as OpenAI Batch files, for a machine that reaches no endpoint."""

import codecs
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kernelopt.errors import KernelOptError
from kernelopt.llm import chat
from kernelopt.llm.faults import Fault, mapping
from kernelopt.llm.records import Question, Reply
from kernelopt.llm.secrets import Secrets


def request_lines(run: str, model: str, questions: Iterable[Question]) -> list[str]:
    """The ids name the run, so that the files of several runs can be concatenated."""
    shared = {"method": "POST", "url": "/v1/chat/completions"}
    return [
        json.dumps({"custom_id": f"{run}.{question.id}", **shared, "body": chat.body(question, model)}) + "\n"
        for question in questions
    ]


def read_replies(path: Path, run: str, questions: Mapping[str, Question]) -> tuple[list[Reply], list[str]]:
    """The replies to `questions`, and a warning for each that stays pending although the file has a line for it."""
    secrets = Secrets.known()
    replies: dict[str, Reply] = {}
    warnings: dict[str, str] = {}
    for place, line in _lines(path):
        its_run, _, name = line["custom_id"].rpartition(".")
        if its_run != run or name not in questions:
            continue
        outcome = chat.read(questions[name], *_response(line), secrets)
        if isinstance(outcome, Fault):
            words = chat.quoted(outcome.words, secrets) or f"HTTP {outcome.status}"
            warnings[name] = f"{place}: {name} got no completion and stays pending: {words}"
        elif name not in replies or (replies[name].flaw and not outcome.flaw):
            replies[name] = outcome
    return list(replies.values()), [warning for name, warning in warnings.items() if name not in replies]


def _response(line: dict[str, Any]) -> tuple[int, object]:
    response = mapping(line.get("response"))
    status, error = response.get("status_code"), line.get("error")
    # vLLM puts its error beside the response, and wraps it once more.
    body = response.get("body") or ({"error": mapping(error).get("error") or error} if error else "")
    return status if isinstance(status, int) and status else 200, body


def _lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    # Not splitlines(), which also breaks at characters that a JSON string may hold.
    for number, text in enumerate(_text(path).split("\n"), 1):
        # Each of several concatenated files may bring its own byte-order mark.
        if text := text.lstrip("\ufeff").strip():
            place = f"{path}, line {number}"
            yield place, _parsed(text, place)


def _parsed(text: str, place: str) -> dict[str, Any]:
    try:
        line = mapping(json.loads(text))
    except (ValueError, RecursionError):
        raise KernelOptError(f"{place} is not JSON: a batch's output has one whole JSON object a line") from None
    answered = "response" in line or "error" in line
    if "body" in line and not answered:
        raise KernelOptError(f"{place} is a request, not a reply: give the batch's output file")
    if not answered or not isinstance(line.get("custom_id"), str):
        raise KernelOptError(f"{place} is not a batch's output: it needs a custom_id, and a response or an error")
    return line


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise KernelOptError(f"cannot read the replies in {path}: {error.strerror}") from None
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        number = data[: error.start].decode(encoding, errors="replace").count("\n") + 1
        raise KernelOptError(f"{path}, line {number} is not {encoding.upper()} text: save the file as UTF-8") from None
