"""Words a question to fit the limit on its size, and asks once more where the reply is of no use."""

import functools
import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from kernelopt.llm.records import Message, Question, Reply, estimate
from kernelopt.search.proposer import History
from kernelopt.settings import Effort

SHORT_REPLY_TOKENS = 2_000  # some servers count the room for the reply against the context
BRIEFEST = 2
# From how brief to be, 0 to BRIEFEST, to the messages.
Wording = Callable[[int], Sequence[Message]]


@functools.cache
def _template(name: str) -> string.Template:
    return string.Template((resources.files(__package__) / "prompts" / f"{name}.md").read_text("utf-8"))


def prompt(name: str, /, **values: object) -> str:
    """A paragraph whose value is None is left out. Values are put in once, and never read as templates."""
    paragraphs = [string.Template(each) for each in _template(name).template.strip().split("\n\n")]
    wanted = (each for each in paragraphs if all(values[key] is not None for key in each.get_identifiers()))
    return "\n\n".join(each.substitute(values) for each in wanted)


def record(**properties: Any) -> dict[str, Any]:
    """An object in a strict JSON schema."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def one_line(value: object, limit: int) -> str:
    """A model's words, made fit for a terminal and for the next prompt."""
    text = " ".join("".join(c if c.isprintable() else " " for c in value).split()) if isinstance(value, str) else ""
    return text if len(text) <= limit else text[: limit - 1] + "…"


@dataclass(frozen=True)
class Ask:
    id: str
    topic: str
    wording: Wording
    schema: dict[str, Any] | None = None
    state: dict[str, Any] = field(default_factory=dict)
    usable: Callable[[str], object] = lambda _: True


@dataclass
class Consulting:
    """Gathers the questions of one step."""

    history: History
    effort: Effort
    questions: list[Question] = field(default_factory=list)

    def reply(self, ask: Ask) -> Reply | None:
        """None while it is awaited. A reply that still has a flaw is final."""
        room = self.effort.reply_tokens
        first = self._reply(ask, ask.id, room, 0, None)
        if first is None or first.flaw == "refused" or (not first.flaw and ask.usable(first.text)):
            return first
        note = {"cut off": "cut-off", None: "unusable"}.get(first.flaw)
        tokens = {"cut off": 2 * room, "too long": min(room, SHORT_REPLY_TOKENS)}.get(first.flaw or "", room)
        return self._reply(ask, f"{ask.id}-again", tokens, BRIEFEST * (first.flaw == "too long"), note)

    def _reply(self, ask: Ask, name: str, reply_tokens: int, brevity: int, note: str | None) -> Reply | None:
        if any(each.id == name for each in self.questions):  # several of the beam may need one answer
            return None
        if exchange := self.history.exchanges.get(name):
            self.questions += [exchange.question] * (exchange.reply is None)
            return exchange.reply
        for level in range(brevity, BRIEFEST + 1):
            *earlier, last = ask.wording(level)
            messages = (*earlier, Message(last.role, f"{last.content}\n\n{prompt(note)}") if note else last)
            if (tokens := estimate("".join(each.content for each in messages))) < self.effort.prompt_tokens:
                self.questions.append(Question(name, ask.topic, messages, reply_tokens, ask.schema, ask.state))
                return None
        return Reply(name, flaw="too long", detail=f"it would take {tokens:,} tokens; see --prompt-tokens")
