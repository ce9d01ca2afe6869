"""What is different for the agents where the kernel is Helion's: its prompts, its generated code and its pins."""

import ast
import json
import re
from collections.abc import Iterator, Sequence

from kernelopt.agents.consulting import prompt
from kernelopt.jobs.records import Launch, Profile
from kernelopt.llm.records import estimate
from kernelopt.source.essence import needed
from kernelopt.source.helion import HelionKernel, find_helion_kernels
from kernelopt.source.module import Module
from kernelopt.source.pinning import unpinned
from kernelopt.source.project import Project
from kernelopt.targets.triton import TritonTarget

SHARES = (1 / 3, 1 / 8)  # of a request's tokens that generated code may take, by brevity
LONGEST_LINE = 240
FREE_SETTINGS = ("config", "configs")


def dialect(target: TritonTarget, profile: Profile) -> str:
    """That of the kind of kernel that takes the most time."""
    hottest = max(filter(target.owns, profile.launches), key=lambda launch: launch.time_ms or 0.0, default=None)
    return "helion-" if hottest and hottest.helion else ""


def generated(project: Project, profile: Profile, kernels: Sequence[str], tokens: int, brevity: int) -> str | None:
    """The Triton of each of these kernels, at its slowest launch."""
    launches = sorted(profile.launches, key=lambda launch: launch.time_ms or 0.0)
    shown = {each.kernel: each for each in launches if each.kernel in kernels and each.helion and each.helion.triton}
    if not shown or brevity >= len(SHARES):
        return None
    return "\n\n".join(_told(project, each, tokens * SHARES[brevity] / len(shown)) for each in shown.values())


def _told(project: Project, launch: Launch, tokens: float) -> str:
    assert launch.helion is not None
    source = project.module(launch.path).lines if launch.path and launch.path in project.contents else []
    on_device = re.split(rf"^def {re.escape(launch.kernel)}\(", launch.helion.triton, flags=re.MULTILINE)[0]
    lines = [quoted for line in on_device.splitlines() for quoted in _with_source(line, source)]
    kept = len(lines)
    while kept and estimate(code := _without_middle(lines, kept)) > tokens:
        kept -= 1
    config = ", ".join(f"{key}={value}" for key, value in json.loads(launch.helion.config).items())
    return prompt("helion-generated", kernel=launch.kernel, config=config[:600], code=code if kept else "# left out")


def _with_source(line: str, source: Sequence[str]) -> Iterator[str]:
    """The model does not see the file's line numbers, so the lines are quoted."""
    code, _, number = line.partition("  # line ")
    if number.isdigit() and 0 < int(number) <= len(source) and not source[int(number) - 1].lstrip().startswith("@"):
        yield f"{code[: len(code) - len(code.lstrip())]}# {source[int(number) - 1].strip()[:80]}"
    yield code if len(code) <= LONGEST_LINE else f"{code[:LONGEST_LINE]} ..."


def _without_middle(lines: list[str], kept: int) -> str:
    """The end gets the larger share, since the start only works out indices."""
    gap = [f"    # ... {len(lines) - kept} lines left out"] * (kept < len(lines))
    return "\n".join([*lines[: kept // 3], *gap, *lines[len(lines) - (kept - kept // 3) :]])


def without_stale_pins(old: Module, new: Module) -> Module:
    """A config is for the loops and loads that it was measured on, and may not even compile for others."""
    names = {kernel.name for kernel in find_helion_kernels(new)}
    bare = [unpinned(module, names).text for module in (old, new)] if names else []
    changed = [name for name in names if len({tuple(each.essence for each in needed(t, [name])) for t in bare}) > 1]
    return unpinned(new, changed)


def dropped_settings(original: Module, new: Module) -> Iterator[str]:
    after = {kernel.name: _settings(kernel) for kernel in find_helion_kernels(new)}
    for kernel in (each for each in find_helion_kernels(original) if each.name in after):
        for setting in sorted(_settings(kernel) - after[kernel.name]):
            yield f"{kernel.name} has lost its setting `{setting}`, on which other callers may rely; keep it"


def _settings(kernel: HelionKernel) -> set[str]:
    keywords = kernel.decorator.keywords if isinstance(kernel.decorator, ast.Call) else []
    return {ast.unparse(each) for each in keywords if each.arg not in FREE_SETTINGS}
