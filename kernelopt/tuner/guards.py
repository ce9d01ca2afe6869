"""The conditions under which tuned values hold. Where one cannot be written, nothing that takes memory may grow."""

import ast
import functools
import json

from kernelopt.source.kernels import call_argument, language_calls
from kernelopt.source.module import names_in, walk
from kernelopt.tuner.arguments import binds_names, default, may_follow_a_star, set_by_heuristics, unpacked
from kernelopt.tuner.arithmetic import constant_value
from kernelopt.tuner.autotune_edit import Placement, placement
from kernelopt.tuner.flow import lane_extent, only_definition, without_casts
from kernelopt.tuner.options import stages_its_loops
from kernelopt.tuner.pointers import is_required, read_tensors
from kernelopt.tuner.site import Site

# Methods that keep a tensor's dtype. The guard leaves them out, since some would copy the tensor once more.
COPIES = ("contiguous", "clone", "detach", "cuda", "repeat", "reshape", "reshape_as", "flatten", "ravel")
VIEWS = ("t", "transpose", "permute", "movedim", "squeeze", "unsqueeze", "expand", "expand_as", "view_as", "narrow")


def conditions(site: Site) -> tuple[str, ...]:
    """For tuned launch parameters. An autotuner needs none: it times each config itself."""
    if site.autotune:
        return ()
    return size_conditions(site) + ((width_conditions(site) or ()) if _fills_shared_memory(site) else ())


def may_grow(site: Site, name: str) -> bool:
    """Whether a larger tile, or more stages, is sure to fit wherever the edit takes effect."""
    unknown = {extent for extent, guard in _size_guards(site).items() if guard is None} - {name}
    widths = width_conditions(site) if _fills_shared_memory(site) else ()
    if not site.autotune:
        return not unknown and widths is not None
    # An autotuner skips a config that does not fit, but it chooses only once for each dtype and key.
    varying = _size_guards(site).keys()
    if placement(site) is Placement.IN_PLACE_OF_THE_ONLY:
        return not varying and widths == ()
    if placement(site) is Placement.BESIDE_THE_ONLY:
        key = call_argument(site.autotune, 1, "key") or ast.Pass()
        return varying <= {node.value for node in walk(key, ast.Constant)}
    return True


def pipelining_conditions(site: Site) -> tuple[str, ...] | None:
    """Each stage keeps a block in shared memory. None if its size cannot be pinned down."""
    widths = width_conditions(site)
    return None if widths is None or None in _size_guards(site).values() else size_conditions(site) + widths


def _fills_shared_memory(site: Site) -> bool:
    return site.uses("dot", "dot_scaled") or stages_its_loops(site)


def size_conditions(site: Site) -> tuple[str, ...]:
    """Where a block's size follows the input, what was tuned for one size is no guide to another."""
    return tuple(dict.fromkeys(filter(None, _size_guards(site).values())))


@functools.lru_cache(maxsize=64)
def _size_guards(site: Site) -> dict[str, str | None]:
    """Each block size that may differ between calls, with the test that it is as it was timed, if there is one."""
    shaping = {name for call in language_calls(site.module, site.kernel.node, "arange") for name in names_in(call)}
    sizes = [name for name in site.kernel.constexprs if name in {*site.extents, *shaping} and site.number(name)]
    return {name: _size_guard(site, name) for name in sizes if _varies(site, name)}


def _varies(site: Site, name: str) -> bool:
    if set_by_heuristics(site, name) or may_follow_a_star(site, name):
        return True
    if name in (site.seen.config or {}):
        return False
    argument = site.launch.argument(name)
    return not all(map(site.is_fixed, [argument] if argument else [keyword.value for keyword in unpacked(site)]))


def _size_guard(site: Site, name: str) -> str | None:
    if binds_names(site):
        return None
    chosen = set_by_heuristics(site, name)
    for parameter in [*([] if chosen else [name]), *_row_widths(site, name)]:
        if (argument := site.launch.argument(parameter)) and site.number(parameter) is not None:
            return f"{site.caller.operand(argument)} == {site.number(parameter)}"
    match unpacked(site):
        case [ast.keyword(value=ast.Name() | ast.Attribute() as entries)] if not (
            chosen or may_follow_a_star(site, name)
        ):
            usual = constant_value(default(site, name))
            entry = f"get({json.dumps(name)}{f', {usual}' if usual else ''})"
            return f"{site.caller.operand(entries)}.{entry} == {site.number(name)}"
    return None


def _row_widths(site: Site, name: str) -> list[str]:
    """The `n` of `tl.arange(0, BLOCK) < n`, from which such a block's size is made."""
    found = []
    for comparison in walk(site.kernel.node, ast.Compare):
        lanes, bound = comparison.left, comparison.comparators[0]
        lanes = lanes.value if isinstance(lanes, ast.Subscript) else lanes
        lanes = (only_definition(site.kernel.node, lanes.id) if isinstance(lanes, ast.Name) else None) or lanes
        if lane_extent(site.module, without_casts(site.module, lanes)) == name and isinstance(bound, ast.Name):
            found.append(bound.id)
    return found


@functools.lru_cache(maxsize=64)
def width_conditions(site: Site) -> tuple[str, ...] | None:
    """Blocks that fill shared memory with 16-bit values would not fit there with wider ones. None if no test can."""
    read = read_tensors(site)
    sizes = {name: size for name, size in site.itemsizes.items() if name in read}
    narrow = {name: size for name, size in sizes.items() if size < 4}
    if not narrow and not site.uses("dot", "dot_scaled"):  # whose float32 accumulators take no float64
        narrow = {name: size for name, size in sizes.items() if size == 4}
    guards: dict[int, str] = {}
    # Tensors of one width are taken to change together, so one stands for them all.
    for name in sorted(narrow, key=lambda name: name != site.seen.largest):
        tensor = None if binds_names(site) else _same_dtype(site.launch.argument(name))
        if tensor and is_required(site, name):
            guards.setdefault(narrow[name], f"{site.caller.operand(tensor)}.element_size() <= {narrow[name]}")
    complete = bool(sizes) and (not narrow or max(narrow.values()) in guards)
    return tuple(guards.values()) if complete else None


def _same_dtype(node: ast.expr | None) -> ast.expr | None:
    """A tensor with the argument's dtype that costs nothing to name again."""
    match node:
        case ast.Call(func=ast.Attribute(attr="view", value=tensor), args=shape, keywords=[]):
            # A lone name may be a dtype.
            reinterprets = len(shape) == 1 and isinstance(shape[0], ast.Name | ast.Attribute)
            return (node if _same_dtype(tensor) is tensor else None) if reinterprets else _same_dtype(tensor)
        case ast.Call(func=ast.Attribute(attr=method, value=tensor)) if method in (*COPIES, *VIEWS):
            return None if isinstance(tensor, ast.Name) and tensor.id == "torch" else _same_dtype(tensor)
        case ast.Attribute(attr="T" | "mT" | "data", value=ast.Call() as tensor):
            return _same_dtype(tensor)
        case ast.Name() | ast.Attribute() | ast.Subscript() if not any(walk(node, ast.Call)):
            return node
    return None
