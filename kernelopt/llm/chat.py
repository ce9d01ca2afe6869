"""The chat-completions format as plain JSON: a question's request, and the reply in a response."""

import re
from typing import Any

from kernelopt.llm.faults import Fault, fault_in, first_choice, mapping
from kernelopt.llm.parsing import encodable
from kernelopt.llm.records import Flaw, Question, Reply, Usage, estimate
from kernelopt.llm.secrets import Secrets

LONGEST_DETAIL = 400
# Some chat templates open the thought themselves, so that the reply only closes it.
END_OF_THOUGHT = re.compile(r"^</think>[ \t\r]*$", re.MULTILINE)


def body(question: Question, model: str) -> dict[str, Any]:
    """With no temperature: reasoning models reject any but their own."""
    request: dict[str, Any] = {
        "model": model,
        "messages": [{"role": message.role, "content": encodable(message.content)} for message in question.messages],
        "max_completion_tokens": question.reply_tokens,
    }
    if question.schema is not None:
        schema = {"name": "reply", "strict": True, "schema": question.schema}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
    return request


def read(question: Question, status: int, response: object, secrets: Secrets) -> Reply | Fault:
    """A Fault where the trouble is not this question's own, so that asking it later may succeed."""
    fault = fault_in(status, response)
    if fault is None:
        return _completion(question, mapping(response), secrets)
    if fault.cause == "too long" or fault.cause == "refused" or fault.cause == "failed":
        detail = quoted(fault.words, secrets) or f"HTTP {fault.status}"
        return Reply(question.id, flaw=fault.cause, detail=detail, usage=Usage(replies=1))
    return fault


def quoted(words: str, secrets: Secrets) -> str:
    """An endpoint's words as one short line. Keys go first, since half of one would not be recognized."""
    line = " ".join(secrets.hide_in_message(words).split())
    shown = "".join(filter(str.isprintable, line[:LONGEST_DETAIL]))
    return shown + "..." if len(line) > LONGEST_DETAIL else shown


def _completion(question: Question, response: dict[str, Any], secrets: Secrets) -> Reply:
    choice = first_choice(response)
    message = mapping(choice.get("message"))
    content = _joined(message.get("content"), "text")
    refusal = _joined(message.get("refusal"), "refusal") or _joined(_parts(message.get("content")), "refusal")
    text = secrets.hide_in_reply(encodable(_without_thought(content)))
    reasoning = _joined(message.get("reasoning_content") or message.get("reasoning"), "text")
    usage = _usage(question, mapping(response.get("usage")), reasoning + content + refusal)
    flaw, detail = _flaw(text, refusal, choice.get("finish_reason"))
    return Reply(question.id, text, flaw, quoted(detail, secrets), usage)


def _flaw(text: str, refusal: str, finish_reason: object) -> tuple[Flaw | None, str]:
    if refusal or finish_reason == "content_filter":
        return "refused", refusal or "a content filter stopped the reply"
    if finish_reason == "length":
        return "cut off", "the reply reached its limit of tokens" + ("" if text.strip() else " before the answer began")
    if not text.strip():
        return "empty", "the reply has no text"
    return None, ""


def _parts(content: object) -> list[dict[str, Any]]:
    return [mapping(part) for part in content] if isinstance(content, list) else []


def _joined(content: object, kind: str) -> str:
    if isinstance(content, str):
        return content
    pieces = (part.get(kind) for part in _parts(content) if part.get("type", kind) in (kind, f"output_{kind}"))
    return "".join(piece for piece in pieces if isinstance(piece, str))


def _without_thought(content: str) -> str:
    if content.lstrip().startswith("<think>"):
        return content.partition("</think>")[2].lstrip("\r\n")
    end = END_OF_THOUGHT.search(content)
    return content[end.end() :].lstrip("\r\n") if end and "<think>" not in content else content


def _usage(question: Question, counts: dict[str, Any], written: str) -> Usage:
    """A count of zero for some text is no count: several gateways send that, and a budget would never run out."""
    prompt, completion, total = (_count(counts.get(f"{name}_tokens")) for name in ("prompt", "completion", "total"))
    if prompt:
        # Some endpoints count reasoning in the total alone.
        completion = max(completion, total - prompt)
    estimated = not prompt or bool(written and not completion)
    return Usage(1, prompt or question.tokens, completion or estimate(written), estimated)


def _count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 2**53 else 0
