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
    tree = ast.parse(source)
    names = collections.Counter((node.id, type(node.ctx)) for node in ast.walk(tree) if isinstance(node, ast.Name))
    defined = {
        node.targets[0].id: node
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name) and node.lineno == node.end_lineno
        if names[node.targets[0].id, ast.Store] == 1
    }
    lines: list[str | None] = [*source.split("\n")]
    for name, statement in defined.items():
        if found := _tanh_of_softplus(defined, name):
            large, power, *unneeded = found
            indent, product = " " * statement.col_offset, f"{name}_n"
            lines[statement.lineno - 1] = (
                f"{indent}{product} = {power} * ({power} + 2.0)  # tanh(softplus(x)), from exp(x) alone\n"
                f"{indent}{name} = tl.where({large}, 1.0, {product} / ({product} + 2.0))"
            )
            for each in unneeded:
                if names[each, ast.Load] > 1:
                    break
                lines[defined[each].lineno - 1] = None
    return "\n".join(line for line in lines if line is not None)


def with_simplified(capture: Capture, kernels: Collection[str]) -> Capture:
    graphs = []
    for graph in capture.graphs:
        chosen = (each for name, each in graph.kernels.items() if name in kernels)
        changed = {each.name: replace(each, source=simplified(each.source)) for each in chosen}
        graphs.append(replace(graph, kernels=graph.kernels | changed))
    return replace(capture, graphs=tuple(graphs))


def _tanh_of_softplus(defined: Definitions, name: str) -> tuple[str, str, str, str] | None:
    """The names of `x > threshold`, exp(x), the softplus and the logarithm."""
    try:
        (softplus,) = _operands(defined, name, "tanh")
        large, x, logarithm = _operands(defined, softplus, "where")
        (power,) = _operands(defined, logarithm, "log1p")
    except ValueError:
        return None
    match _value(defined, large):
        case ast.Compare(ast.Name(compared), [ast.Gt()], [ast.Name(bound)]) if compared == x:
            threshold = _constant(_value(defined, bound))
            if _operands(defined, power, "exp") == [x] and threshold and THRESHOLDS[0] <= threshold <= THRESHOLDS[1]:
                return large, power, softplus, logarithm
    return None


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
