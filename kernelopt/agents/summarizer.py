"""The summarizer: from a clear gain or loss to a lesson."""

import difflib
from collections.abc import Callable, Iterable

from kernelopt.agents.consulting import Ask, Consulting, one_line, prompt, record
from kernelopt.agents.plans import SETBACK, SUCCESS, Outcome
from kernelopt.llm.parsing import json_object
from kernelopt.llm.records import Message
from kernelopt.store.lessons import Experience, Lesson

SCHEMA = record(
    action={"type": "string", "enum": ["add", "replace", "skip"]},
    replaces={"type": "integer"},
    lesson={"type": "string"},
)
DIFF_CHARACTERS = 9000
# A version's text, and its profile in words.
Side = tuple[str, str]


def lesson_from(
    consulting: Consulting,
    run: str,
    outcome: Outcome,
    sides: Callable[[], Iterable[Side]],
    experience: Experience,
    system: str,
) -> Lesson | None:
    plan, speedup = outcome.plan, outcome.speedup
    if speedup is None or SETBACK < speedup < SUCCESS:
        return None

    def wording(brevity: int) -> list[Message]:
        (old, before), (new, after) = sides()
        diff = "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), n=2))
        text = prompt(
            "summarizer",
            title=plan.title,
            result=outcome,
            diff=diff[: DIFF_CHARACTERS >> 2 * brevity],
            before=before,
            after=after,
            lessons="\n".join(f"{n}. {each.text}" for n, each in enumerate(experience.lessons, 1)) or "(none yet)",
        )
        return [Message("system", system), Message("user", text)]

    state = {"lessons": [each.id for each in experience.lessons]}
    reply = consulting.reply(Ask(f"{plan.id}-lesson", f"drawing a lesson from: {plan.title}", wording, SCHEMA, state))
    answer = (reply and json_object(reply.text)) or {}
    if not reply or answer.get("action") not in ("add", "replace") or not (text := one_line(answer.get("lesson"), 400)):
        return None
    # The numbers are those of the question as it was asked.
    listed = consulting.history.exchanges[reply.id].question.state["lessons"]
    number = answer.get("replaces") if answer["action"] == "replace" else None
    replaces = listed[number - 1] if isinstance(number, int) and 0 < number <= len(listed) else None
    return Lesson(f"{run}.{plan.id}", plan.approach, text, round(speedup, 2), replaces)
