"""What an endpoint's error means. Servers agree on neither the status nor the shape, so the wording decides first."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

Cause = Literal[
    # Of one request:
    "too long",
    "refused",
    "failed",
    # Passing:
    "rate limit",
    "outage",
    # Lasting until the user mends something:
    "key",
    "permission",
    "model",
    "quota",
    "address",
]

TOO_LONG = re.compile(
    r"context_length_exceeded|string_above_max_length|exceed_context_size"
    r"|max(?:imum)? (?:context|model|prompt) length|context (?:length|size|window) (?:is only|exceeded|has been exc)"
    r"|exceed\w* .{0,40}context (?:length|size|window|limit)|(?:prompt|input) (?:is )?too long"
    r"|request too large|input token count .{0,30}exceeds|input tokens exceed"
    r"|max_(?:\w{3,10}_)?tokens.{0,60}(?:too large|less than or equal|be greater than max|maximum allowed|at most)"
    r"|range of max_tokens|max_tokens must be at least 1, got -",
    re.IGNORECASE,
)
REFUSED = re.compile(
    r"content_filter|content_policy|content management policy|ResponsibleAIPolicy|(?:was|been) flagged", re.IGNORECASE
)
# Not the bare word "quota": Azure and Google use it for a rate limit too.
QUOTA = re.compile(
    r"insufficient[_ ](?:quota|credits|balance)|billing_(?:not_active|hard)|credit balance", re.IGNORECASE
)
KEY = re.compile(r"invalid_api_key|authentication_error|api key not valid|(?:invalid|incorrect) api key", re.IGNORECASE)
MODEL = re.compile(
    r"model_not_found|DeploymentNotFound|not a valid model|(?:invalid|unknown) model|no endpoints found"
    r"|\bmodel\b.{0,200}(?:not found|does not exist)|not a chat model",
    re.IGNORECASE,
)
OPTIONS = {
    "response_format": re.compile(r"response.format|json.schema|structured.output|grammar|guided.", re.IGNORECASE),
    "max_completion_tokens": re.compile("max_completion_tokens"),
    "max_tokens": re.compile("max_tokens"),
}
BY_STATUS: dict[int, Cause] = {
    401: "key",
    402: "quota",
    403: "permission",
    404: "address",
    405: "address",
    407: "permission",
    408: "outage",
    409: "outage",
    410: "address",
    413: "too long",
    429: "rate limit",
    501: "address",
}
# Some servers quote the whole request after the reason, and a prompt may contain any of the wordings above.
TELLING_CHARACTERS = 1000
PAGE = "an HTML page"


@dataclass(frozen=True)
class Fault:
    cause: Cause
    status: int
    words: str  # the endpoint's own, which may hold a key
    named: frozenset[str] = frozenset()  # the request's options that it objects to

    @property
    def passing(self) -> bool:
        return self.cause in ("rate limit", "outage")


def fault_in(status: int, body: object) -> Fault | None:
    """None for a completion. `body` is decoded JSON, or the text where it is not JSON."""
    error = _error(body)
    if 200 <= status < 300:
        if not error:
            complete = isinstance(mapping(body).get("choices"), list)
            return None if complete else Fault("address", status, _words(body))
        status = _implied_status(error)
    error = error or body
    words = _words(error)
    labels = [mapping(error).get(name) for name in ("code", "type", "param", "innererror")]
    evidence = " ".join([*(str(label) for label in labels if label), words])[:TELLING_CHARACTERS]
    cause = _cause(status, evidence, page=words == PAGE)
    may_object = cause == "failed" or (cause in ("outage", "address") and status in (500, 501))
    named = frozenset(name for name, wording in OPTIONS.items() if may_object and wording.search(evidence))
    return Fault(cause, status, words, named)


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def first_choice(body: object) -> dict[str, Any]:
    choices = mapping(body).get("choices")
    return mapping(choices[0]) if isinstance(choices, list) and choices else {}


def _cause(status: int, evidence: str, page: bool) -> Cause:
    if status == 401 or KEY.search(evidence):
        return "key"
    if QUOTA.search(evidence):
        return "quota"
    if TOO_LONG.search(evidence):
        return "too long"
    if status < 500 and REFUSED.search(evidence):
        return "refused"
    if status in (400, 404, 422) and MODEL.search(evidence):
        return "model"
    if status in BY_STATUS:
        return BY_STATUS[status]
    if status >= 500:
        return "outage"
    return "address" if page or status < 400 else "failed"


def _error(body: object) -> object:
    if isinstance(body, list) and len(body) == 1:
        body = body[0]
    choice = first_choice(body)
    unexplained = "the model stopped with an error" if choice.get("finish_reason") == "error" else None
    return mapping(body).get("error") or choice.get("error") or unexplained


def _implied_status(error: object) -> int:
    """Of an error that came without one: inside a 200, or on a line of a batch's error file."""
    code, kind = (str(mapping(error).get(name)) for name in ("code", "type"))
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    if "rate_limit" in code + kind:
        return 429
    about_request = re.search("invalid|bad_?request", code + kind, re.IGNORECASE)
    return 400 if about_request or REFUSED.search(code) or MODEL.search(code) else 500


def _words(error: object) -> str:
    if isinstance(error, str):
        return PAGE if error.lstrip().startswith("<") else error
    fields = mapping(error)
    message = fields.get("message") or fields.get("detail") or error
    # OpenRouter says "Provider returned error", and keeps the reason here.
    reasons = [message, mapping(fields.get("metadata")).get("raw")]
    return ": ".join(item if isinstance(item, str) else json.dumps(item) for item in reasons if item)
