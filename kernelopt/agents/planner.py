"""The planner: from a kernel, its profile and what has been tried, to plans."""

import collections
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kernelopt.agents import profiler
from kernelopt.agents.consulting import Ask, one_line, prompt, record
from kernelopt.agents.excerpt import Excerpt
from kernelopt.agents.plans import APPROACHES, Outcome, Plan
from kernelopt.jobs.plurals import counted
from kernelopt.jobs.records import Profile
from kernelopt.llm.parsing import json_object
from kernelopt.llm.records import Message
from kernelopt.store.lessons import Experience

RECENT_PLANS, FEW_APPROACHES = 6, 2
AVOID_AFTER, AVOID_UNDER = 3, 0.3  # tries, and the share of them that succeeded
TEXT = {"type": "string"}
PLAN = record(reason=TEXT, approach={"type": "string", "enum": list(APPROACHES)}, title=TEXT, change=TEXT)


@dataclass(frozen=True)
class Brief:
    """What the planner and the executor are told of the kernel that they start from."""

    system: str
    excerpt: Excerpt
    profile: Profile
    kernels: Sequence[str]
    changes: tuple[str, ...]  # that led to it
    strategy: str = ""
    dialect: str = ""  # what the names of its own prompts start with
    generated: Callable[[int], str | None] = lambda _: None  # the code that it compiles to, by brevity


@dataclass(frozen=True)
class Order:
    """So many plans for one parent."""

    id: str
    iteration: int
    parent: int
    count: int


def exhausted(outcomes: Sequence[Outcome]) -> set[str]:
    """The approaches to leave for now, if recent plans have had hardly any others."""
    recent = [outcome.plan.approach for outcome in outcomes[-RECENT_PLANS:]]
    return set(recent) if len(recent) > FEW_APPROACHES >= len(set(recent)) else set()


def to_avoid(experience: Experience) -> list[str]:
    tries = collections.Counter(each.approach for each in experience.tries)
    wins = collections.Counter(each.approach for each in experience.tries if each.succeeded)
    return sorted(name for name, count in tries.items() if count >= AVOID_AFTER and wins[name] < AVOID_UNDER * count)


def ask_for_plans(order: Order, brief: Brief, outcomes: Sequence[Outcome], experience: Experience) -> Ask:
    def wording(brevity: int) -> list[Message]:
        tried = [f"- [{each.plan.approach}] {each.plan.title}: {one_line(str(each), 200)}" for each in outcomes]
        lessons = [f"- [{each.approach}, {each.speedup:.2f}x] {each.text}" for each in experience.lessons]
        text = prompt(
            "planner",
            count=order.count,
            source=brief.excerpt.text,
            read_only=", ".join(brief.excerpt.read_only) or None,
            changes="; ".join(brief.changes) or None,
            profile=profiler.describe(brief.profile, brief.kernels, brevity),
            generated=brief.generated(brevity),
            strategy=brief.strategy or None,
            tried="\n".join(tried[-(16 >> brevity) :]) or None,
            lessons="\n".join(lessons[-(8 >> brevity) :]) or None if brevity < 2 else None,
            avoid=", ".join(to_avoid(experience)) or None,
            exhausted=", ".join(sorted(exhausted(outcomes))) or None,
            approaches="; ".join(f'"{name}" ({meaning})' for name, meaning in APPROACHES.items()),
            ideas=prompt(brief.dialect + "ideas") if brevity == 0 else None,
        )
        return [Message("system", brief.system), Message("user", text)]

    state = {"iteration": order.iteration, "parent": order.parent, "count": order.count}
    topic = f"iteration {order.iteration}: asking for {counted(order.count, 'plan')}"
    schema = record(plans={"type": "array", "items": PLAN, "maxItems": order.count})
    return Ask(order.id, topic, wording, schema, state, usable=is_an_answer)


def is_an_answer(text: str) -> bool:
    return _listed(text) is not None


def plans_in(text: str, order: Order, outcomes: Sequence[Outcome]) -> list[Plan]:
    """Diversity is enforced as well as asked for, unless no plan would be left."""
    plans = []
    for number, item in enumerate(_listed(text) or [], 1):
        approach, change = one_line(item.get("approach"), 40).lower(), one_line(item.get("change"), 2000)
        title, reason = one_line(item.get("title") or change, 80), one_line(item.get("reason"), 600)
        known = approach if approach in APPROACHES else "other"
        plans.append(Plan(f"{order.id}-{number}", order.iteration, order.parent, known, title, change or title, reason))
    return ([plan for plan in plans if plan.approach not in exhausted(outcomes)] or plans)[: order.count]


def _listed(text: str) -> list[dict[str, object]] | None:
    """Empty where the model sees nothing to gain, and None where it has not answered the question."""
    answer = json_object(text) or {}
    items = answer.get("plans", answer.get("items", [answer]))
    if not isinstance(items, list):
        return None
    found = [each for each in items if isinstance(each, dict) and one_line(each.get("change") or each.get("title"), 9)]
    return found if found or not items else None
