"""Reads a list of configs knob by knob: which values it has, and which knobs a guard has a say over.

`for num_warps in ([2, 4] if HOPPER else [2, 4, 8]) for num_stages in [2, 3]` guards the warps and leaves the stages
open. A new config may have other stages, if it takes its warps from the same loop.
"""

import ast
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from kernelopt.jobs.pins import Scalar
from kernelopt.source.kernels import call_argument
from kernelopt.source.module import Module, names_in, stored_names, walk
from kernelopt.tuner.arithmetic import constant_value
from kernelopt.tuner.config_list import definition, is_unconditional, least_length, open_list
from kernelopt.tuner.site import Site

DEFAULTS = {"num_warps": 4, "num_stages": 3}  # of triton.Config, in the order that it takes them
Listed = dict[str, set[int]]  # each combination of these values is a config


@dataclass(frozen=True)
class ConfigGrid:
    """A comprehension over `triton.Config(...)`."""

    call: ast.Call
    entries: dict[str, ast.expr]  # by knob
    loops: list[ast.comprehension]  # those that a new config must come out of
    guarded: set[str]
    listed: Listed  # of the open knobs, where the text shows their values
    least_length: int
    is_extensible: bool  # not where its guards are variables of a function


@functools.lru_cache(maxsize=64)
def guarded_grid(site: Site) -> ConfigGrid | None:
    """None for a list that is open, or that cannot be read in this way."""
    configs = call_argument(site.autotune, 0, "configs") if site.autotune else None
    if configs is None or open_list(site):
        return None
    node, hidden = definition(site.module, configs)
    return _grid(site.module, node, hidden) if isinstance(node, ast.ListComp) else None


def guarded_knobs(site: Site) -> set[str]:
    grid = guarded_grid(site)
    return grid.guarded if grid else set()


def is_listed(site: Site, config: Mapping[str, Scalar]) -> bool:
    """Whether the autotuner is sure to have timed it. Its guarded knobs must be as in the chosen config."""
    knobs = config.keys() - guarded_knobs(site)
    return any(all(config[knob] in listed.get(knob, ()) for knob in knobs) for listed in _listed(site))


@functools.lru_cache(maxsize=64)
def _listed(site: Site) -> list[Listed]:
    if grid := guarded_grid(site):
        return [grid.listed]
    configs = open_list(site)
    parts = [definition(site.module, configs)[0]] if configs else []
    found = []
    for part in parts:  # it grows as it is read
        if isinstance(part, ast.BinOp) and isinstance(part.op, ast.Add):
            parts += [part.left, part.right]
        elif isinstance(part, ast.List):
            parts += part.elts
        elif isinstance(part, ast.Call | ast.ListComp):
            whole = part if isinstance(part, ast.ListComp) else ast.ListComp(part, [])
            found += [grid.listed] if (grid := _grid(site.module, whole, set())) else []
    return found


def _grid(module: Module, node: ast.ListComp, hidden: set[str]) -> ConfigGrid | None:
    """`hidden` are the variables of the function that returns it."""
    call = node.elt
    if not isinstance(call, ast.Call) or (entries := _entries(module, call)) is None:
        return None
    variables = {name for loop in node.generators for name in stored_names(loop.target)}

    def is_open(part: ast.expr) -> bool:
        return not names_in(part) & (variables | hidden) and is_unconditional(module, part)

    plain = [entry.id for entry in entries.values() if isinstance(entry, ast.Name)]
    uses = [name.id for name in walk(node, ast.Name) if isinstance(name.ctx, ast.Load)]
    # A loop is open if its variable is one knob's value and nothing else, not even part of a filter.
    free = {
        loop.target.id: loop
        for loop in node.generators
        if isinstance(loop.target, ast.Name) and not loop.ifs and is_open(loop.iter)
        if plain.count(loop.target.id) == uses.count(loop.target.id) == 1
    }
    unpacks = not all(keyword.arg for keyword in call.keywords)
    guarded = DEFAULTS.keys() - entries.keys() if unpacks else set()
    listed = {knob: {value} for knob, value in DEFAULTS.items() if knob not in {*entries, *guarded}}
    for knob, entry in entries.items():
        if isinstance(entry, ast.Name) and entry.id in free:
            values = definition(module, free[entry.id].iter)[0]
            items = values.elts if isinstance(values, ast.List | ast.Tuple) else []
        elif is_open(entry):
            items = [definition(module, entry)[0]]
        else:
            guarded.add(knob)
            continue
        listed[knob] = {value for item in items if (value := constant_value(item)) is not None}
    loops = [loop for loop in node.generators if loop not in free.values()]
    filtered = any(loop.ifs for loop in loops)
    counted = free.values() if filtered else node.generators
    length = math.prod(max(least_length(module, loop.iter), 1) for loop in counted)
    copied = [*loops, *(entries[knob] for knob in guarded & entries.keys()), *other_options(call)]
    extensible = not any(names_in(each) & hidden - variables for each in copied)
    return ConfigGrid(call, entries, loops, guarded, listed, length, extensible)


def _entries(module: Module, call: ast.Call) -> dict[str, ast.expr] | None:
    values = call_argument(call, 0, "kwargs")
    plain = len(call.args) <= 1 + len(DEFAULTS) and not any(isinstance(each, ast.Starred) for each in call.args)
    if module.origin(call.func) != "triton.Config" or not plain or not isinstance(values, ast.Dict):
        return None
    pairs = zip(values.keys, values.values, strict=True)
    found = {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}
    options = {name: value for place, name in enumerate(DEFAULTS, 1) if (value := call_argument(call, place, name))}
    return found | options if len(found) == len(values.keys) else None


def other_options(call: ast.Call) -> list[ast.keyword]:
    return [keyword for keyword in call.keywords if keyword.arg not in ("kwargs", *DEFAULTS)]


def comprehension(module: Module, grid: ConfigGrid, config: Mapping[str, Scalar]) -> list[str]:
    """The clauses of a list that has this config wherever the guards allow its values, and is empty elsewhere."""
    texts = {knob: repr(value) for knob, value in config.items() if knob not in grid.guarded}
    texts |= {knob: ast.unparse(entry) for knob, entry in grid.entries.items() if knob in grid.guarded}
    values = ", ".join(f'"{knob}": {text}' for knob, text in texts.items() if knob not in DEFAULTS)
    options = [f"{knob}={texts[knob]}" for knob in DEFAULTS if knob in texts]
    options += map(ast.unparse, other_options(grid.call))
    clauses = [f"{ast.unparse(grid.call.func)}({', '.join([f'{{{values}}}', *options])})"]
    for loop in grid.loops:
        own = (knob for knob in grid.entries if texts.get(knob) in stored_names(loop.target))
        tests = [*(f"{texts[knob]} == {config[knob]!r}" for knob in own), *map(module.operand, loop.ifs)]
        clause = f"for {module.source(loop.target)} in {module.operand(loop.iter)}"
        clauses.append(f"{clause} if {' and '.join(tests)}" if tests else clause)
    return clauses
