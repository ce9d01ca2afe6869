"""Whether a later turn of a loop could load what an earlier one has stored. Where that cannot be told, it could."""

import ast
import copy
import functools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from kernelopt.source.kernels import call_argument, language_call
from kernelopt.source.module import names_in, stored_names, walk
from kernelopt.tuner.flow import (
    Influence,
    accesses,
    bindings,
    is_constant,
    is_name,
    lane_extent,
    only_definition,
    possible_values,
    without_casts,
)
from kernelopt.tuner.pointers import pointers_into
from kernelopt.tuner.site import Site

MAKERS = ("empty", "zeros", "ones", "full")  # as in torch.empty_like and x.new_empty too
OVERLAPPING = ("expand", "expand_as", "broadcast_to", "as_strided", "unfold")


class _Access(NamedTuple):
    call: ast.Call
    pointer: ast.expr
    tensor: ast.expr  # as the launch passes it


def parameters_of(site: Site, pointer: ast.expr | None) -> set[str]:
    """Those that it may point into. One that was None in the workload may be another caller's tensor."""
    tensors = (name for name in site.kernel.parameters if site.seen.arguments.get(name) is None)
    return {
        name for name in tensors if name not in site.kernel.constexprs and pointers_into(site, name).reaches(pointer)
    }


def reads_nothing_back(site: Site, loop: ast.For) -> bool:
    """Each store goes to a tensor that the launcher has made for it, or to just where this turn has loaded from."""
    loads, stores = list[_Access](), list[_Access]()
    for call, pointer, _ in accesses(site.module, loop):
        given = [site.launch.argument(name) for name in parameters_of(site, pointer)]
        if not (pointer and given and all(given)):
            return False
        side = loads if language_call(site.module, call) == "load" else stores
        side += (_Access(call, pointer, tensor) for tensor in given if tensor)
    return all(_is_apart(site, loop, store, loads) for store in stores)


def _is_apart(site: Site, loop: ast.For, store: _Access, loads: list[_Access]) -> bool:
    launcher = site.launch.launcher
    if not (launcher and isinstance(store.tensor, ast.Name)):
        return False
    overwritten = set(_shared(site, launcher, store.tensor))
    if not overwritten <= {ast.unparse(load.tensor) for load in loads}:
        return False
    shared = set(filter(None, overwritten))
    same = {store.tensor.id, *shared}
    roots = same | _sources(launcher, shared)
    views = Influence(launcher, functools.partial(_is_among, roots), stops=_is_about_a_tensor)
    if not (rereads := [load for load in loads if views.reaches(load.tensor)]):
        return True
    end, address = site.module.stop(store.call), _address(site, store.pointer, same)
    in_place = all(
        site.module.stop(each.call) < end and _address(site, each.pointer, same) == address for each in rereads
    )
    return in_place and _turns_are_apart(site, launcher, loop, store, same)


def _sources(launcher: ast.FunctionDef, names: set[str]) -> set[str]:
    """The variables of which these may be views."""
    values = (value for bound, value in bindings(launcher) if names & set(bound) and not _is_about_a_tensor(value))
    more = {name for value in values for name in names_in(value)} - names
    return _sources(launcher, names | more) if more else names


def _shared(site: Site, launcher: ast.FunctionDef, use: ast.Name) -> Iterator[str | None]:
    """The variables whose tensor it may be, if it is not a new one. None is for memory of unknown origin."""
    if use.id in {each.arg for each in walk(launcher.args, ast.arg)} or use.id not in stored_names(launcher):
        yield use.id
        return
    pending = possible_values(launcher, use)
    yield from [None] * (not pending)
    for value in pending:  # it grows as it is read
        if isinstance(value, ast.IfExp):
            pending += [value.body, value.orelse]
        elif isinstance(value, ast.Name):
            yield value.id
        elif not (_is_new(value) or is_constant(value, None) or value.lineno > site.launch.call.lineno):
            yield None


def _is_new(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Attribute(_, name), _, keywords) if all(each.arg != "out" for each in keywords):
            return name.removeprefix("new_").removesuffix("_like").removesuffix("_strided") in MAKERS
    return False


def _is_about_a_tensor(node: ast.AST) -> bool:
    return _is_new(node) or (
        isinstance(node, ast.Attribute) and node.attr in ("shape", "size", "stride", "dtype", "device")
    )


def _terms(site: Site, node: ast.expr) -> list[list[ast.expr]]:
    """A sum of products, with the kernel's variables written out."""
    value = only_definition(site.kernel.node, node.id) if isinstance(node, ast.Name) else None
    match without_casts(site.module, node):
        case ast.Name(name) if value and name not in names_in(value):
            return _terms(site, value)
        case ast.BinOp(left, ast.Add(), right):
            return _terms(site, left) + _terms(site, right)
        case ast.BinOp(left, ast.Mult(), right):
            return [one + other for one in _terms(site, left) for other in _terms(site, right)]
        case plain:
            return [[plain]]


def _spelled(site: Site, node: ast.expr, same: set[str]) -> str:
    """In the launcher's terms, with `same` as one tensor."""
    if isinstance(node, ast.Name) and node.id not in stored_names(site.kernel.node):
        node = copy.deepcopy(site.launch.argument(node.id) or node)
        for name in (each for each in walk(node, ast.Name) if each.id in same):
            name.id = min(same)
    return ast.unparse(node)


def _address(site: Site, pointer: ast.expr, same: set[str]) -> list[list[str]]:
    return sorted(sorted(_spelled(site, factor, same) for factor in term) for term in _terms(site, pointer))


def _turns_are_apart(site: Site, launcher: ast.FunctionDef, loop: ast.For, store: _Access, same: set[str]) -> bool:
    """Whether it is to one run of lanes, which moves on by its length, its mask's bound or the tensor's stride."""
    terms = _terms(site, store.pointer)
    lanes = Influence(site.kernel.node, lambda node: language_call(site.module, node) == "arange")
    blocks = [factor for term in terms if any(map(lanes.reaches, term)) for factor in term]
    size = lane_extent(site.module, blocks[0]) if len(blocks) == 1 else None
    if not (size and (step := _step(site, loop, terms))):
        return False
    spelled = _spelled(site, step, same)
    if spelled in {_spelled(site, each, same) for each in (ast.Name(size), *_bounds(site, store, blocks[0]))}:
        return True
    is_stride = re.fullmatch(rf"{min(same)}\.stride\(-?\d\)", spelled) is not None
    return is_stride and all(each.attr not in OVERLAPPING for each in walk(launcher, ast.Attribute))


def _step(site: Site, loop: ast.For, terms: list[list[ast.expr]]) -> ast.expr | None:
    """What multiplies the loop's variable in the one term that changes, or else the step of its range."""
    turn, changing = (
        ast.unparse(loop.target),
        Influence(site.kernel.node, functools.partial(_is_among, stored_names(loop))),
    )
    moving = [term for term in terms if any(map(changing.reaches, term))]
    if len(moving) != 1 or stored_names(site.kernel.node).count(turn) != 1:
        return None
    match moving[0]:
        case [only] if is_name(only, turn) and isinstance(loop.iter, ast.Call):
            return call_argument(loop.iter, 2, "step")
        case [one, other] if is_name(one, turn) != is_name(other, turn):
            return other if is_name(one, turn) else one
    return None


def _bounds(site: Site, store: _Access, block: ast.expr) -> Iterator[ast.expr]:
    """The `n` of a mask `lanes < n`."""
    mask = call_argument(store.call, 2, "mask")
    match _terms(site, mask) if mask else None:
        case [[ast.Compare(left, [ast.Lt()], [bound])]] if [block] in _terms(site, left):
            yield bound


def _is_among(names: Collection[str], node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id in names
