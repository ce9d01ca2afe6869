"""Writes a point of the search space as source text."""

from collections.abc import Sequence
from dataclasses import dataclass

from kernelopt.jobs.pins import Pins, Scalar
from kernelopt.source.module import Module, Splice, spliced
from kernelopt.source.wrapping import wrap_new_lines
from kernelopt.tuner.autotune_edit import add_configs, placement
from kernelopt.tuner.config_grid import is_listed
from kernelopt.tuner.guards import conditions
from kernelopt.tuner.launch_edit import LaunchChange, edit_launch
from kernelopt.tuner.rewrites import LAYOUTS, REFINEMENTS
from kernelopt.tuner.site import Site
from kernelopt.tuner.space import Family, Point

REWRITES = (*LAYOUTS, *REFINEMENTS)
COMPLEXITY_OF_A_REWRITE = 3  # against 1 for a parameter


@dataclass(frozen=True)
class Draft:
    """A point with its rewrites made, and its launch or its config still to be written."""

    family: Family
    site: Site  # with the kernel's new text
    rewrites: tuple[str, ...]
    values: dict[str, int]  # the knobs that are not as they were
    change: LaunchChange

    @property
    def config(self) -> dict[str, Scalar] | None:
        chosen = self.site.seen.config
        return None if chosen is None else chosen | self.values

    @property
    def settings(self) -> list[str]:
        return [f"{name} {self.family.origin[name]} → {value}" for name, value in self.values.items()]

    @property
    def complexity(self) -> int:
        return COMPLEXITY_OF_A_REWRITE * len(self.rewrites) + len(self.values)


@dataclass(frozen=True)
class Rendered:
    texts: dict[str, str]  # of the kernel's file and the launch's, by path
    changes: tuple[str, ...]
    pins: Pins
    complexity: int
    new_launches: int = 0


def render(family: Family, point: Point) -> Rendered | None:
    """None where the point's rewrites do not combine. Raises if the text would not parse."""
    draft = drafted(family, point)
    return write(draft, [draft.config] if draft.config and draft.values else []) if draft else None


def drafted(family: Family, point: Point) -> Draft | None:
    site = family.site
    change, rewrites = LaunchChange(conditions=conditions(site)), []
    for rewrite in REWRITES:
        if setting := point.get(rewrite.name):
            if setting not in rewrite.choices(site):
                return None
            rewritten = rewrite.apply(site, setting)
            site, change = rewritten.site, change | rewritten.launch
            rewrites.append(rewritten.summary)
    names = [name for name in point if name not in {rewrite.name for rewrite in REWRITES}]
    values = {name: point[name] for name in names if point[name] != family.origin[name]}
    if site.seen.config is None:
        change = LaunchChange(values, {name: family.origin[name] for name in values}) | change
    return Draft(family, site, tuple(rewrites), values, change)


def write(draft: Draft, configs: Sequence[dict[str, Scalar]]) -> Rendered | None:
    """With these new configs, if its kernel is autotuned."""
    family, change, launch = draft.family, draft.change, []
    if change.values:
        tiles = family.guarded_tiles if change.conditions else family.tiles
        if change.values.keys() & ({tile.name for tile in family.tiles} - {tile.name for tile in tiles}):
            return None
        launch = edit_launch(family.site, change, tiles)
    new = [config for config in configs if not is_listed(family.site, config)]
    if configs and not (new or draft.rewrites):
        return None
    listed = add_configs(draft.site, new, placement(family.site)) if new else []
    pins = {draft.site.kernel.name: draft.config} if draft.config and draft.values else {}
    texts = texts_with(family.site, draft.site, listed, launch)
    return Rendered(texts, (*draft.rewrites, *draft.settings), pins, draft.complexity)


def texts_with(original: Site, rewritten: Site, of_kernel: list[Splice], of_launch: list[Splice]) -> dict[str, str]:
    """The launcher is read beside the kernel as it was written, since a rewrite can hide which axis a tile lies on."""
    splices = {original.symbol.path: list(of_kernel)}
    splices.setdefault(original.place.path, []).extend(_moved(each, original, rewritten) for each in of_launch)
    texts = {}
    for path, edits in splices.items():
        old, new = original.project.module(path), rewritten.project.module(path)
        texts[path] = Module(wrap_new_lines(old.text, spliced(new.text, edits)), old.name).text
    return texts


def _moved(splice: Splice, original: Site, rewritten: Site) -> Splice:
    """An edit of the launcher, in the text with the rewritten kernel."""
    after_kernel = original.shares_a_file and splice.start >= original.module.stop(original.kernel.node)
    shift = len(rewritten.module.text) - len(original.module.text) if after_kernel else 0
    return Splice(splice.start + shift, splice.stop + shift, splice.text)
