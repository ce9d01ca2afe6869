"""Adds configs to a kernel's @triton.autotune list. The old ones stay, for the shapes that were not timed."""

import ast
import enum
import functools
import json
from collections.abc import Mapping, Sequence

from kernelopt.jobs.pins import OPTIONS, Scalar
from kernelopt.source.kernels import call_argument
from kernelopt.source.module import Splice
from kernelopt.tuner.config_grid import comprehension, guarded_grid
from kernelopt.tuner.config_list import least_length, open_list
from kernelopt.tuner.pointers import has_side_effects
from kernelopt.tuner.site import Site

# What triton.Config takes after its dict, num_warps and num_stages.
LATER_OPTIONS = ("num_ctas", "maxnreg")


class Placement(enum.Enum):
    AMONG_SEVERAL = enum.auto()
    BESIDE_THE_ONLY = enum.auto()
    IN_PLACE_OF_THE_ONLY = enum.auto()


@functools.lru_cache(maxsize=64)
def placement(site: Site) -> Placement | None:
    """Where a new config goes; None if nowhere.

    A second config starts real autotuning, which repeats a kernel's side effects and slows its first call. That is
    worth it with tl.dot, where the old config then serves the dtypes for which the new one is too large.
    """
    configs = open_list(site)
    if configs is None:
        return _placement_under_guards(site)
    if least_length(site.module, configs) > 1:
        return Placement.AMONG_SEVERAL
    repeatable, replaceable = _is_repeatable(site), bool(_only_config(site, configs))
    if repeatable and (site.uses("dot", "dot_scaled") or not replaceable):
        return Placement.BESIDE_THE_ONLY if least_length(site.module, configs) else Placement.AMONG_SEVERAL
    return Placement.IN_PLACE_OF_THE_ONLY if replaceable else None


def _placement_under_guards(site: Site) -> Placement | None:
    grid = guarded_grid(site)
    if grid is None or not grid.is_extensible:
        return None
    if grid.least_length > 1:
        return Placement.AMONG_SEVERAL
    return Placement.BESIDE_THE_ONLY if _is_repeatable(site) else None


def _is_repeatable(site: Site) -> bool:
    return not any(map(has_side_effects, [site, *site.others]))


def _only_config(site: Site, configs: ast.expr) -> ast.Call | None:
    """A lone `triton.Config(...)` that shows all of its options."""
    match configs:
        case ast.List(elts=[ast.Call() as call]) if site.module.origin(call.func) == "triton.Config":
            hidden = any(isinstance(each, ast.Starred) for each in call.args) or not all(k.arg for k in call.keywords)
            return None if hidden or len(call.args) > 3 + len(LATER_OPTIONS) else call
    return None


def add_configs(site: Site, new: Sequence[Mapping[str, Scalar]], where: Placement | None) -> list[Splice]:
    module, configs = site.module, open_list(site)
    if configs is None:
        return _under_guards(site, new)
    only = _only_config(site, configs)
    items = list(dict.fromkeys(_written(site, config, only) for config in new))
    if only and where is Placement.IN_PLACE_OF_THE_ONLY:
        (item,) = items
        return [module.replace(only, item)]
    start, stop = module.start(configs), module.stop(configs)
    if isinstance(configs, ast.List) and configs.elts:
        return [module.append_item(configs.elts[-1], stop - 1, items)]
    if isinstance(configs, ast.ListComp):
        return [Splice(stop, stop, f" + [{', '.join(items)}]")]
    return [Splice(start, start, "[*"), Splice(stop, stop, f", {', '.join(items)}]")]


def _under_guards(site: Site, new: Sequence[Mapping[str, Scalar]]) -> list[Splice]:
    module, grid = site.module, guarded_grid(site)
    configs = call_argument(site.autotune, 0, "configs") if site.autotune else None
    assert grid is not None and configs is not None
    indent = module.indent(configs)
    step = "\t" if "\t" in module.indent(site.kernel.body[0]) else "    "
    lists = ("".join(f"\n{indent}{step}{clause}" for clause in comprehension(module, grid, config)) for config in new)
    stop = module.stop(configs)
    return [Splice(stop, stop, "".join(f" + [{text}\n{indent}]" for text in dict.fromkeys(lists)))]


def _written(site: Site, config: Mapping[str, Scalar], only: ast.Call | None) -> str:
    values = ", ".join(f"{json.dumps(name)}: {value!r}" for name, value in config.items() if name not in OPTIONS)
    options = [*(f"{name}={config[name]}" for name in OPTIONS), *(_other_options(site, only) if only else [])]
    return f"{site.module.spelling('triton.Config')}({{{values}}}, {', '.join(options)})"


def _other_options(site: Site, call: ast.Call) -> list[str]:
    given = [*zip(LATER_OPTIONS, call.args[3:], strict=False), *((each.arg, each.value) for each in call.keywords)]
    return [f"{name}={site.module.source(value)}" for name, value in given if name not in ("kwargs", *OPTIONS)]
