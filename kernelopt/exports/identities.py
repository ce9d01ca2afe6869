"""Cheaper ways to compute, as exactly, what Inductor spells out one operator at a time."""

import ast
import collections
from collections.abc import Collection
from dataclasses import replace

from kernelopt.jobs.model import Capture

# From the first on, tanh is 1 even in float64. Up to the second, exp(x) squared fits in float32.
THRESHOLDS = (20, 40)
Definitions = dict[str, ast.Assign]


def simplified(source: str) -> str:
    """With n = exp(x) * (exp(x) + 2), Mish's tanh(softplus(x)) is n / (n + 2), which takes no logarithm and no tanh."""
    defined, lines = _definitions(tree := ast.parse(source)), source.split("\n")
    for name, statement in defined.items():
        if found := _tanh_of_softplus(defined, name):
            (large, power), indent, product = found, " " * statement.col_offset, f"{name}_n"
            lines[statement.lineno - 1] = (
                f"{indent}{product} = {power} * ({power} + 2.0)  # tanh(softplus(x)), from exp(x) alone\n"
                f"{indent}{name} = tl.where({large}, 1.0, {product} / ({product} + 2.0))"
            )
    return _without_leftovers("\n".join(lines), _uses(tree, ast.Load))


def _uses(tree: ast.AST, kind: type[ast.expr_context]) -> list[str]:
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, kind)]


def _definitions(tree: ast.AST) -> Definitions:
    """Of the names that are given one value, on one line."""
    stores = collections.Counter(_uses(tree, ast.Store))
    return {
        node.targets[0].id: node
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and node.lineno == node.end_lineno
        if stores[node.targets[0].id] == 1
    }


def _without_leftovers(source: str, once_read: list[str]) -> str:
    unread = set(once_read) - set(_uses(tree := ast.parse(source), ast.Load))
    dead = {statement.lineno for name, statement in _definitions(tree).items() if name in unread}
    kept = "\n".join(line for number, line in enumerate(source.split("\n"), 1) if number not in dead)
    return _without_leftovers(kept, once_read) if dead else source


def with_simplified(capture: Capture, kernels: Collection[str]) -> Capture:
    """`kernels` are named as in an export, which sets apart those of different graphs."""
    graphs = []
    for graph in capture.graphs:
        chosen = {name: each for name, each in graph.kernels.items() if each.name in kernels}
        changed = {name: replace(each, source=simplified(each.source)) for name, each in chosen.items()}
        graphs.append(replace(graph, kernels=graph.kernels | changed))
    return replace(capture, graphs=tuple(graphs))


def _tanh_of_softplus(defined: Definitions, name: str) -> tuple[str, str] | None:
    """The names of `x > threshold` and of exp(x)."""
    try:
        (softplus,) = _operands(defined, name, "tanh")
        large, x, logarithm = _operands(defined, _origin(defined, softplus), "where")
        (power,) = _operands(defined, _origin(defined, logarithm), "log1p")
        (exponent,) = _operands(defined, power, "exp")
    except ValueError:
        return None
    match _value(defined, large):
        case ast.Compare(ast.Name(compared), [ast.Gt()], [ast.Name(bound)]):
            threshold = _constant(_value(defined, bound)) or 0.0
            is_one_value = len({_origin(defined, each) for each in (x, exponent, compared)}) == 1
            return (large, power) if is_one_value and THRESHOLDS[0] <= threshold <= THRESHOLDS[1] else None
    return None


def _origin(defined: Definitions, name: str) -> str:
    """Past the steps that change nothing: nn.Softplus's beta of 1, and a cast to float32 in a kernel with no wider."""
    match _value(defined, name):
        case ast.BinOp(ast.Name(inner), ast.Mult() | ast.Div(), ast.Name(by)) if _constant(_value(defined, by)) == 1:
            return _origin(defined, inner)
        case ast.Call(ast.Attribute(ast.Name(inner), "to"), [ast.Attribute(_, "float32")], []):
            is_wide = any("float64" in ast.unparse(each) for each in defined.values())
            return name if is_wide else _origin(defined, inner)
    return name


def _value(defined: Definitions, name: str) -> ast.expr | None:
    return defined[name].value if name in defined else None


def _operands(defined: Definitions, name: str, function: str) -> list[str]:
    """None at all, unless the name stands for a call of that function."""
    match _value(defined, name):
        case ast.Call(ast.Attribute(_, called), given, []) if called == function:
            return [ast.unparse(each) for each in given]
    return []


def _constant(node: ast.expr | None) -> float | None:
    match node:
        case ast.Constant(float(value)) | ast.Call(ast.Attribute(_, "full"), [_, ast.Constant(float(value)), _]):
            return value
    return None
