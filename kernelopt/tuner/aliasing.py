"""Whether a later turn of a loop could load what an earlier one has stored. Where that cannot be told, it could."""

import ast
import copy
import functools
from collections.abc import Collection, Iterator
from typing import NamedTuple

from kernelopt.source.kernels import language_call
from kernelopt.source.module import names_in, stored_names, walk
from kernelopt.tuner.flow import Influence, accesses, bindings, is_constant, is_name, only_definition, possible_values
from kernelopt.tuner.pointers import pointers_into
from kernelopt.tuner.site import Site

MAKERS = ("empty", "zeros", "ones", "full")  # as in torch.empty_like and x.new_empty too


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
    same = {store.tensor.id, *filter(None, overwritten)}
    roots = same | _sources(launcher, set(filter(None, overwritten)))
    views = Influence(launcher, functools.partial(_is_among, roots), stops=_is_about_a_tensor)
    written = _address(site, loop, store.pointer, same)

    def is_in_place(load: _Access) -> bool:
        comes_first = site.module.stop(load.call) < site.module.stop(store.call)
        return comes_first and written is not None and written == _address(site, loop, load.pointer, same)

    return all(is_in_place(load) for load in loads if views.reaches(load.tensor))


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


def _address(site: Site, loop: ast.For, pointer: ast.expr, same: set[str]) -> str | None:
    """In the launcher's terms, with `same` as one tensor. None unless it moves on by a fixed step in each turn."""
    moving = Influence(site.kernel.node, functools.partial(_is_among, stored_names(loop)))
    turn, turns = ast.unparse(loop.target), 0

    def spelled(node: ast.expr) -> str:
        nonlocal turns
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
            return f"({spelled(node.left)} {type(node.op).__name__} {spelled(node.right)})"
        if (
            isinstance(node, ast.Name)
            and (value := only_definition(site.kernel.node, node.id))
            and node.id not in names_in(value)
        ):
            return spelled(value)
        if is_name(node, turn) and stored_names(site.kernel.node).count(turn) == 1:
            turns += 1
        elif moving.reaches(node):
            turns += 2
        elif isinstance(node, ast.Name) and node.id not in stored_names(site.kernel.node):
            node = copy.deepcopy(site.launch.argument(node.id) or node)
            for name in (each for each in ast.walk(node) if isinstance(each, ast.Name) and each.id in same):
                name.id = min(same)
        return ast.unparse(node)

    text = spelled(pointer)
    return text if turns == 1 else None


def _is_among(names: Collection[str], node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id in names
