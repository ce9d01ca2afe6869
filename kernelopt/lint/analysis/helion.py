"""A Helion kernel's statements, sorted into those that run on the host and those inside its tile loops."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernelopt.lint.analysis.host import Definition
from kernelopt.lint.analysis.signatures import parameters_of
from kernelopt.lint.analysis.statements import nested, targets_of
from kernelopt.source.module import walk

LOOPS = ("hl.tile", "hl.grid")


@dataclass(frozen=True)
class HelionKernel:
    definition: Definition
    host: Sequence[ast.stmt]  # nested ones too, in order
    loops: Sequence[ast.For]  # the outermost tile loops
    device: Sequence[ast.stmt]  # what is inside those, nested ones too
    nodes: Mapping[ast.stmt, Sequence[ast.expr]]  # of each statement itself, without the statements inside it
    text: str
    host_names: Mapping[str, ast.arg | ast.stmt]  # each with its first binding

    def function(self, node: ast.AST) -> str | None:
        """ "hl.tile" or "torch.empty" for a call of that, however it was imported."""
        return _function(self.definition, node)


def _function(definition: Definition, node: ast.AST) -> str | None:
    if not isinstance(node, ast.Call):
        return None
    head, rest = node.func, ""
    while isinstance(head, ast.Attribute):
        rest, head = f".{head.attr}{rest}", head.value
    found = definition.scope.get(head.id) if isinstance(head, ast.Name) else None
    return f"{found.detail}{rest}".replace("helion.language.", "hl.") if found and found.op == "global" else None


def _expressions(statement: ast.stmt) -> list[ast.expr]:
    children = (each for each in ast.iter_child_nodes(statement) if isinstance(each, ast.expr))
    return [node for child in children for node in walk(child, ast.expr)]


def helion_kernel(definition: Definition, text: str) -> HelionKernel:
    host, loops, device = [], [], list[ast.stmt]()
    names: dict[str, ast.arg | ast.stmt] = {each.arg: each for each in parameters_of(definition.node)}
    inside: set[ast.stmt] = set()
    for statement in nested(definition.node.body):
        if statement in inside:
            device.append(statement)
        elif isinstance(statement, ast.For) and _function(definition, statement.iter) in LOOPS:
            loops.append(statement)
            inside.update(nested(statement.body))
        else:
            host.append(statement)
            for target in targets_of(statement):
                if isinstance(target, ast.Name):
                    names.setdefault(target.id, statement)
    nodes = {each: _expressions(each) for each in (*host, *loops, *device)}
    return HelionKernel(definition, host, loops, device, nodes, text, names)


def is_one_size(kernel: HelionKernel, node: ast.expr) -> bool:
    binding = kernel.host_names.get(node.id) if isinstance(node, ast.Name) else None
    if isinstance(binding, ast.Assign):
        target, node = binding.targets[0], binding.value
        if isinstance(target, ast.Tuple):
            is_flat = not any(isinstance(each, ast.Starred) for each in target.elts)
            return is_flat and ast.unparse(node).endswith((".shape", ".size()"))
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.attr == "numel" or (node.func.attr == "size" and bool(node.args))
    if isinstance(node, ast.Subscript):
        return isinstance(node.slice, ast.Constant) and ast.unparse(node.value).endswith(".shape")
    return isinstance(node, ast.Constant)


def surely_compiled(kernel: HelionKernel) -> list[ast.stmt]:
    """The statements in its tile loops that are under no flag."""
    optional = {inner for each in kernel.device if _is_a_flag(kernel, each) for inner in nested([each])}
    return [each for each in kernel.device if each not in optional]


def _is_a_flag(kernel: HelionKernel, statement: ast.stmt) -> bool:
    """An `if` on the host's values alone, whose other side Helion may never look at."""
    if not isinstance(statement, ast.If):
        return False
    return all(each.id in kernel.host_names for each in kernel.nodes[statement] if isinstance(each, ast.Name))
