"""Writes a launch once for each range of sizes, under `if`, `elif` and `else`."""

import ast
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernelopt.source.kernels import indexed_calls
from kernelopt.source.module import Module
from kernelopt.tuner.arguments import binds_names
from kernelopt.tuner.guards import conditions, size_conditions
from kernelopt.tuner.launch_edit import edit_launch
from kernelopt.tuner.render import COMPLEXITY_OF_A_REWRITE, Draft, Rendered, drafted, texts_with
from kernelopt.tuner.site import Site
from kernelopt.tuner.space import Family, Point


@dataclass(frozen=True)
class Branch:
    site: Site  # with what was seen of its shape
    bound: str | None  # none for the shape's largest sizes
    choice: tuple[Family, Point] | None  # none for the launch as it is written


def fits_in_a_branch(family: Family, point: Point) -> bool:
    """Not if a tile changes that the launcher also lays out a buffer for."""
    changed = {tile.name for tile in family.tiles if point[tile.name] != tile.value}
    return changed <= {tile.name for tile in family.guarded_tiles}


def write_rule(site: Site, branches: Sequence[Branch]) -> Rendered | None:
    """None where one guarded launch says as much, or where the launch cannot be repeated."""
    statement, module = site.statement_of(site.launch.call), site.caller
    drafts = [drafted(*branch.choice) if branch.choice else None for branch in branches]
    tuned = [draft for draft in drafts if draft]
    bodies = {draft.site.module.text: draft.site for draft in tuned if draft.rewrites}
    if not _stands_alone(site, statement) or len(bodies) > 1 or not tuned:
        return None
    sides = _sides(statement, branches, drafts)
    if len(sides) < 2 or (len(tuned) == 1 and not any(branch.bound for branch in branches)):
        return None
    indent = module.indent(statement)
    step, lines = "\t" if "\t" in indent else _step(site), []
    for place, (test, launch) in enumerate(sides):
        lines += [f"{'elif' if place else 'if'} {test}:" if test else "else:", launch]
        lines[-2:] = [indent + lines[-2], textwrap.indent(indent + lines[-1], step)]
    splice = module.replace(statement, "\n".join(lines).lstrip())
    texts = texts_with(site, next(iter(bodies.values()), site), [], [splice])
    changes = [
        f"{change} where {_test(branch, draft) or 'no other test holds'}"
        for branch, draft in zip(branches, drafts, strict=True)
        if draft
        for change in (*draft.rewrites, *draft.settings)
    ]
    added = len(indexed_calls(Module(texts[site.place.path]))) - len(indexed_calls(module))
    return Rendered(texts, tuple(changes), {}, COMPLEXITY_OF_A_REWRITE + sum(each.complexity for each in tuned), added)


def _stands_alone(site: Site, statement: ast.stmt) -> bool:
    rest = site.caller.text[site.caller.stop(statement) :].partition("\n")[0].strip()
    whole = getattr(statement, "value", None) is site.launch.call and site.caller.starts_its_line(statement)
    return whole and rest[:1] in ("", "#") and not binds_names(site)


def _step(site: Site) -> str:
    launcher = site.launch.launcher
    return (launcher and site.caller.indent(launcher.body[0]).removeprefix(site.caller.indent(launcher))) or "    "


def _sides(statement: ast.stmt, branches: Sequence[Branch], drafts: Sequence[Draft | None]) -> list[tuple[str, str]]:
    """Each test with its launch. The last has no test."""
    original = branches[0].site.caller.source(statement)
    sides, later = [("", original)], set[tuple[str, ...]]()
    for branch, draft in reversed(list(zip(branches, drafts, strict=True))):
        launch = _launch(statement, draft) if draft else original
        # Calls that keep the old launch need a branch only if a later one would take them.
        if launch != original or size_conditions(branch.site) in later:
            test = _test(branch, draft)
            sides = [(test, launch), *sides] if test else [("", launch)]
            later.add(size_conditions(branch.site))
    return sides


def _test(branch: Branch, draft: Draft | None) -> str:
    """With a point's own guards, so that it is right for whatever reaches it."""
    guards = draft.change.conditions if draft else conditions(branch.site)
    return " and ".join([*guards, *filter(None, [branch.bound])])


def _launch(statement: ast.stmt, draft: Draft) -> str:
    site, change = draft.family.site, replace(draft.change, conditions=())
    splices = edit_launch(site, change, draft.family.guarded_tiles, alone=True) if change.values else []
    return site.caller.source(statement, splices)
