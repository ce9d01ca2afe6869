"""The strategy analyst. Each kernel's class follows from its counters; a model decides whether several should fuse."""

from collections.abc import Sequence

from kernelopt.agents import profiler
from kernelopt.agents.consulting import Ask, Consulting, one_line, prompt, record
from kernelopt.agents.excerpt import Excerpt
from kernelopt.jobs.records import Profile
from kernelopt.llm.parsing import json_object
from kernelopt.llm.records import Message

ADVICE = {"fuse": "Fuse the kernels.", "tune": "Keep the kernels apart, and improve each."}
SCHEMA = record(reason={"type": "string"}, decision={"type": "string", "enum": list(ADVICE)})


def strategy(
    consulting: Consulting, profile: Profile, kernels: Sequence[str], excerpt: Excerpt, system: str
) -> str | None:
    """Empty where there is nothing to decide, and None while the model is being asked."""
    if len(kernels) < 2:
        return ""

    def wording(brevity: int) -> list[Message]:
        text = prompt("analyst", source=excerpt.text, profile=profiler.describe(profile, kernels, brevity))
        return [Message("system", system), Message("user", text)]

    topic = f"deciding whether to fuse {', '.join(kernels)}"
    reply = consulting.reply(Ask(f"strategy-{profiler.key_of(kernels)}", topic, wording, SCHEMA))
    if reply is None:
        return None
    answer = json_object(reply.text) or {}
    advice = ADVICE.get(one_line(answer.get("decision"), 10).lower())
    return f"{advice} {one_line(answer.get('reason'), 400)}" if advice else ""
