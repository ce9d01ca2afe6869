"""Writes a point of the search space as source text."""

from dataclasses import dataclass

from kernelopt.jobs.pins import Pins
from kernelopt.source.module import Module, Splice, spliced
from kernelopt.source.wrapping import wrap_new_lines
from kernelopt.tuner.autotune_edit import add_config, placement
from kernelopt.tuner.guards import conditions
from kernelopt.tuner.launch_edit import LaunchChange, edit_launch
from kernelopt.tuner.rewrites import LAYOUTS, REFINEMENTS
from kernelopt.tuner.site import Site
from kernelopt.tuner.space import Family, Point

REWRITES = (*LAYOUTS, *REFINEMENTS)
COMPLEXITY_OF_A_REWRITE = 3  # against 1 for a parameter


@dataclass(frozen=True)
class Rendered:
    texts: dict[str, str]  # of the kernel's file and the launch's, by path
    changes: tuple[str, ...]
    pins: Pins
    complexity: int


def render(family: Family, point: Point) -> Rendered | None:
    """None where the point's rewrites do not combine. Raises if the text would not parse."""
    site, original = family.site, family.site
    change, changes = LaunchChange(conditions=conditions(site)), []
    for rewrite in REWRITES:
        if setting := point.get(rewrite.name):
            if setting not in rewrite.choices(site):
                return None
            rewritten = rewrite.apply(site, setting)
            site, change = rewritten.site, change | rewritten.launch
            changes.append(rewritten.summary)
    complexity = COMPLEXITY_OF_A_REWRITE * len(changes)

    names = [name for name in point if name not in {rewrite.name for rewrite in REWRITES}]
    values = {name: point[name] for name in names if point[name] != family.origin[name]}
    changes += [f"{name} {family.origin[name]} → {value}" for name, value in values.items()]
    splices: dict[str, list[Splice]] = {site.symbol.path: [], site.place.path: []}
    pins = {}
    if original.seen.config is not None:
        pins = {site.kernel.name: original.seen.config | values}
        splices[site.symbol.path] += add_config(site, pins[site.kernel.name], placement(original)) if values else []
    else:
        change = LaunchChange(values, {name: family.origin[name] for name in values}) | change
    if change.values:
        tiles = family.guarded_tiles if change.conditions else family.tiles
        if change.values.keys() & ({tile.name for tile in family.tiles} - {tile.name for tile in tiles}):
            return None
        splices[site.place.path] += [_moved(each, original, site) for each in edit_launch(original, change, tiles)]
    texts = {}
    for path, edits in splices.items():
        old, new = original.project.module(path), site.project.module(path)
        texts[path] = Module(wrap_new_lines(old.text, spliced(new.text, edits)), old.name).text
    return Rendered(texts, tuple(changes), pins, complexity + len(values))


def _moved(splice: Splice, original: Site, rewritten: Site) -> Splice:
    """An edit of the launcher, in the text with the rewritten kernel.

    The launcher is read beside the kernel as it was written, since a rewrite can hide which axis a tile lies on.
    """
    after_kernel = original.shares_a_file and splice.start >= original.module.stop(original.kernel.node)
    shift = len(rewritten.module.text) - len(original.module.text) if after_kernel else 0
    return Splice(splice.start + shift, splice.stop + shift, splice.text)
