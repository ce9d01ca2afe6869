"""The mutants of a file: one small change each, to a kernel or to its launcher."""

import ast
import collections
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from kernelopt.source.kernels import find_kernels, find_launches
from kernelopt.source.module import Module, walk

Swap = tuple[ast.expr | ast.stmt, str]  # a node and its new text
Operator = Callable[[ast.AST, "Scope"], Iterator[Swap]]
MINUS_INFINITY = "float('-inf')"
OTHER_SIGN: dict[type[ast.operator], str] = {ast.Add: "-", ast.Sub: "+", ast.Mult: "/", ast.Div: "*"}
SHIFTED: dict[type[ast.cmpop], str] = {ast.Lt: "<=", ast.GtE: ">"}


@dataclass(frozen=True)
class Mutant:
    kind: str
    name: str  # what changed, which stays the same when lines move
    text: str


@dataclass(frozen=True)
class Scope:
    in_kernel: bool
    siblings: dict[str, str]  # each size or stride of the kernel, to the next of its kind


def _called(node: ast.AST) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def drop_a_mask(node: ast.AST, scope: Scope) -> Iterator[Swap]:
    match node:
        case ast.Call(func=func, args=args, keywords=keywords) if any(each.arg == "mask" for each in keywords):
            yield node, ast.unparse(ast.Call(func, args, []))
        case ast.BinOp(op=ast.BitAnd(), left=left, right=right):
            yield from ((node, f"({ast.unparse(half)})") for half in (left, right))
        case ast.Call(args=[_, one, other]) if _called(node) == "tl.where":
            yield node, f"({ast.unparse(other if isinstance(one, ast.Constant) else one)})"


def change_a_fill(node: ast.AST, scope: Scope) -> Iterator[Swap]:
    if isinstance(node, ast.Call) and ast.unparse(node) == MINUS_INFINITY:
        yield from ((node, fill) for fill in ("0.0", "-1e3"))
    elif isinstance(node, ast.Constant) and repr(node.value) == "0.0":
        yield node, "1.0"
    elif isinstance(node, ast.Call) and _called(node) == "tl.zeros":
        yield node, f"({ast.unparse(node)} + 0.25)"


def swap_strides(node: ast.AST, scope: Scope) -> Iterator[Swap]:
    match node:
        case ast.Name(id=name, ctx=ast.Load()) if scope.in_kernel and name in scope.siblings:
            yield node, scope.siblings[name]
        case ast.Call(args=[ast.Constant(value=0 | 1 as axis)]) if _called(node).endswith(("program_id", ".stride")):
            yield node, f"{_called(node)}({1 - axis})"
        case ast.Call(func=ast.Attribute(attr="contiguous", value=tensor)):
            yield node, ast.unparse(tensor)


def shift_a_bound(node: ast.AST, scope: Scope) -> Iterator[Swap]:
    match node:
        case ast.Compare(left=left, ops=[op], comparators=[right]) if scope.in_kernel and type(op) in SHIFTED:
            one, other = ast.unparse(left), ast.unparse(right)
            yield node, f"{one} {SHIFTED[type(op)]} {other}"
            yield node, f"{one} {'<' if isinstance(op, ast.Lt) else '>='} {other} - 1"
        case ast.Call(args=[start, stop, step]) if _called(node) == "range":
            first, last, stride = map(ast.unparse, (start, stop, step))
            yield node, f"range({first} + 1, {last}, {stride})"
            yield node, f"range({first}, {last} - 1, {stride})"
            yield node, f"range({first}, {last} - {stride} + 1, {stride})"
        case ast.Call(args=[size, tile]) if _called(node) == "triton.cdiv":
            yield node, f"({ast.unparse(size)} // {ast.unparse(tile)})"
            yield node, f"triton.cdiv({ast.unparse(size)} - 1, {ast.unparse(tile)})"
        case ast.Call(args=[size]) if _called(node) == "triton.next_power_of_2":
            yield node, f"triton.next_power_of_2(max({ast.unparse(size)} - 1, 1))"


def narrow_a_type(node: ast.AST, scope: Scope) -> Iterator[Swap]:
    if isinstance(node, ast.Attribute) and ast.unparse(node) == "tl.float32":
        yield from ((node, f"tl.{name}") for name in ("float16", "bfloat16"))
    elif isinstance(node, ast.Attribute) and ast.unparse(node) == "tl.int64":
        yield node, "tl.int32"
    elif isinstance(node, ast.Call) and _called(node) == "tl.sum":
        yield node, f"tl.sum(({ast.unparse(node.args[0])}).to(tl.float16), {ast.unparse(node.keywords[0])})"
    elif isinstance(node, ast.Call) and _called(node) == "tl.dot":
        yield node, f"{ast.unparse(node)}.to(tl.float16)"


def change_arithmetic(node: ast.AST, scope: Scope) -> Iterator[Swap]:
    match node if scope.in_kernel else None:
        case ast.BinOp(left=left, op=op, right=right) as found if type(op) in OTHER_SIGN:
            yield found, f"({ast.unparse(left)})"
            yield found, f"(({ast.unparse(left)}) {OTHER_SIGN[type(op)]} ({ast.unparse(right)}))"
        case ast.AugAssign(target=target, value=value) as found:
            yield found, "pass"
            yield found, f"{ast.unparse(target)} = {ast.unparse(value)}"
        case ast.Attribute(attr="max" | "maximum" as name) as found:
            yield found, f"tl.{name.replace('max', 'min')}"


OPERATORS: tuple[Operator, ...] = (
    drop_a_mask,
    change_a_fill,
    swap_strides,
    shift_a_bound,
    narrow_a_type,
    change_arithmetic,
)


def _siblings(kernel: ast.FunctionDef) -> dict[str, str]:
    names = [parameter.arg for parameter in kernel.args.args]
    groups = (
        [name for name in names if name.endswith("stride")],
        [name for name in names if name.startswith("n_") or name in ("M", "N", "K")],
        [name for name in names if name.startswith("BLOCK_")],
    )
    return {name: after for group in groups for name, after in zip(group, group[1:] + group[:1], strict=True)}


def mutants(text: str) -> Iterator[Mutant]:
    module = Module(text)
    scopes = [(kernel.node, Scope(True, _siblings(kernel.node))) for kernel in find_kernels(module)]
    scopes += [(launch.launcher, Scope(False, {})) for launch in find_launches(module) if launch.launcher]
    seen, uses = {ast.dump(module.tree)}, collections.Counter[str]()
    for operator in OPERATORS:
        for function, scope in scopes:
            for node in (node for statement in function.body for node in walk(statement, ast.AST)):
                for old, new in operator(node, scope):
                    edited = module.edited([module.replace(old, new)])
                    if (essence := ast.dump(edited.tree)) not in seen:
                        seen.add(essence)
                        uses[name := f"{ast.unparse(old)} → {new}"] += 1
                        name += f" #{uses[name]}" * (uses[name] > 1)
                        yield Mutant(operator.__name__.replace("_", " "), name, edited.text)
