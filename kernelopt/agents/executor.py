"""The executor: from a plan to a candidate, with each error going back into the same conversation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelopt.agents import profiler
from kernelopt.agents.consulting import Ask, one_line, prompt
from kernelopt.agents.excerpt import Excerpt
from kernelopt.agents.guards import dropped_paths
from kernelopt.agents.helion import dropped_settings
from kernelopt.agents.patching import patched
from kernelopt.agents.planner import Brief
from kernelopt.agents.plans import Plan
from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Edit
from kernelopt.llm.parsing import python_code
from kernelopt.llm.records import Message, Reply
from kernelopt.search.proposer import Attempt, Candidate
from kernelopt.source.encoding import decode_source, split_lines
from kernelopt.source.module import Module
from kernelopt.source.project import Project
from kernelopt.source.signatures import broken_signature
from kernelopt.targets.triton import TritonTarget

COMPLEXITY = 5  # in the tuner's units, where a parameter has 1
MOST_QUOTED = 6


@dataclass(frozen=True)
class Failure:
    code: str
    error: str


def ask_for_code(plan: Plan, brief: Brief, failures: Sequence[Failure], most: int) -> Ask:
    """Only the last attempt is repeated in full, so that the request does not grow."""

    def wording(brevity: int) -> list[Message]:
        task = prompt(
            brief.dialect + "executor",
            source=brief.excerpt.text,
            editable=", ".join(sorted(brief.excerpt.editable)),
            read_only=", ".join(brief.excerpt.read_only) or None,
            profile=profiler.describe(brief.profile, brief.kernels, 2) if brevity == 0 else None,
            generated=brief.generated(brevity + 1 if failures else brevity),
            title=plan.title,
            change=plan.change,
        )
        messages = [Message("system", brief.system), Message("user", task)]
        if failures:
            earlier = "\n".join(f"- {one_line(each.error, 300)}" for each in failures[:-1])
            code = f"```python\n{failures[-1].code}\n```" if failures[-1].code and brevity < 2 else "(left out)"
            feedback = prompt("retry", error=failures[-1].error, earlier=earlier or None)
            messages += [Message("assistant", code), Message("user", feedback)]
        return messages

    topic = f"writing: {plan.title}" + f" (attempt {len(failures) + 1} of {most})" * bool(failures)
    return Ask(f"{plan.id}-code{len(failures) + 1}", topic, wording)


def candidate_from(reply: Reply, plan: Plan, parent: Candidate, excerpt: Excerpt, target: TritonTarget) -> Candidate:
    edit, fault = Edit(), None
    try:
        if (code := python_code(reply.text)) is None:
            raise KernelOptError("the reply has no block of Python code")
        modules = patched(excerpt, code, target.project(), generated=target.subject.model)
        edit = Edit(target.overlay(parent.edit.files, {path: module.text for path, module in modules.items()}))
        fault = next(_faults(target.project(), excerpt, modules, other_callers=not target.subject.model), None)
    except KernelOptError as error:
        fault = str(error)
    except UnicodeError:
        fault = "the reply has characters that the file's encoding lacks: keep to ASCII"
    except (ValueError, RecursionError):
        fault = "the reply cannot be merged into the file: put each definition on lines of its own"
    return Candidate(
        edit,
        changes=(*parent.changes, plan.title),
        parent=plan.parent if plan.parent >= 0 else None,
        complexity=parent.complexity + COMPLEXITY,
        plan=plan.id,
        iteration=plan.iteration,
        origin="foreign",
        inherited=len(parent.changes),
        reasoning=f"{plan.change}\n\n{plan.reason}".strip(),
        fault=fault,
    )


def _faults(original: Project, excerpt: Excerpt, modules: dict[str, Module], other_callers: bool) -> Iterator[str]:
    for part in excerpt.parts:
        old, new = original.module(part.path), modules[part.path]
        tuners = set(dropped_paths(old, part.module))
        yield from (each for each in dropped_paths(old, new) if each not in tuners and other_callers)
        yield from dropped_settings(old, new)
        if fault := broken_signature(old, new, set(part.launchers)):
            yield fault


def failure_of(reply: Reply, attempt: Attempt, target: TritonTarget) -> Failure:
    """The gates count lines in the whole file, which the model has not seen, so those lines are quoted."""
    assert attempt.trial is not None
    gate = attempt.check.obstacle if attempt.check else None
    error = f"Gate '{gate.name}': {gate.detail}" if gate else f"When it was timed: {attempt.trial.detail}"
    code = python_code(reply.text) or ""
    files = attempt.candidate.edit.files
    places = [
        (path, int(number))
        for number, name in re.findall(r"line (\d+) of the candidate(?:'s ([^:]+))?", error)
        for path in files
        if f"/{path}".endswith(f"/{name}") or not name
    ]
    places += [(each.path, each.line) for each in gate.coverage.unverified] if gate and gate.coverage else []
    places += [("", int(number)) for number in re.findall(r"the reply:(\d+)", error)]
    texts = {path: decode_source(target.blobs[name], "the candidate") for path, name in files.items()} | {"": code}
    quoted = [
        f"{number}: {line.strip()[:200]}"
        for path, number in sorted(set(places))[:MOST_QUOTED]
        for line in split_lines(texts.get(path, ""))[number - 1 : number]
    ]
    return Failure(code, "\n".join([error[:1200], *quoted]))
