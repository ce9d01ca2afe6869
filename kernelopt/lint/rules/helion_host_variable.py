import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.helion import HelionKernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.statements import assigned_names, targets_of
from kernelopt.lint.analysis.tensors import ALLOCATIONS, LIKE
from kernelopt.lint.rule import Problem, rule

COMPUTING = (
    "sum",
    "mean",
    "amax",
    "amin",
    "exp",
    "log",
    "sqrt",
    "abs",
    "relu",
    "sigmoid",
    "tanh",
    "matmul",
    "addmm",
    "where",
)
WRONG = """
    @helion.kernel
    def double(x):
        out = torch.empty_like(x)
        for tile in hl.tile(x.size(0)):
            out = x[tile] * 2
        return out
"""
RIGHT = WRONG.replace("out = x", "out[tile] = x")


@rule("KO502", "helion-host-variable", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A value crosses the edge of a Helion tile loop without going through a tensor's index.

    Inside the loop, a variable from outside cannot be assigned, and a tensor from outside is read as `x[tile]`. A value
    made inside is no tensor in memory: it takes no item assignment, and ends with the loop.
    """
    for kernel in program.helion_kernels:
        yield from _assignments(kernel)
        yield from _whole_tensors(kernel)
        inner = assigned_names(kernel.loops).keys() - kernel.host_names.keys()
        for statement in (each for each in kernel.host if kernel.loops and each.lineno > kernel.loops[0].lineno):
            nodes = [each for each in kernel.nodes[statement] if isinstance(each, ast.Name)]
            bound = {each.id for each in nodes if isinstance(each.ctx, ast.Store)}  # by a comprehension
            for name in (each for each in nodes if each.id in inner and each.id not in bound):
                yield Problem(name, f"{name.id} is made inside a tile loop and ends with it; store it in a tensor")


def _assignments(kernel: HelionKernel) -> Iterator[Problem]:
    made: set[str] = set()
    for statement in kernel.device:
        for target in targets_of(statement) if not isinstance(statement, ast.For) else ():
            if isinstance(target, ast.Name):
                binding = kernel.host_names.get(target.id)
                if binding and binding.lineno < statement.lineno:
                    message = f"{target.id} is the host's; a tile loop can assign only to a tensor's items"
                    yield Problem(target, message, ((binding, "it is defined here"),))
                elif _is_computed(kernel, getattr(statement, "value", None)):
                    made.add(target.id)
                else:
                    made.discard(target.id)
            elif isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name) and target.value.id in made:
                yield Problem(
                    target,
                    f"{target.value.id} is made inside the tile loop, and takes no item assignment; use torch.where",
                )


def _is_computed(kernel: HelionKernel, node: ast.expr | None) -> bool:
    """Not so a tensor that is picked from a list, which can be stored to."""
    is_load = isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple)
    is_arithmetic = isinstance(node, ast.BinOp) and not any(
        isinstance(each, ast.List | ast.ListComp) for each in (node.left, node.right)
    )
    return is_load or is_arithmetic or bool(node and kernel.function(node) in ("hl.zeros", "hl.full"))


def _whole_tensors(kernel: HelionKernel) -> Iterator[Problem]:
    tensors = {name for name, binding in kernel.host_names.items() if _is_tensor(kernel, binding)}
    nodes = [node for statement in kernel.device for node in kernel.nodes[statement]]
    tensors |= {
        each.value.id
        for each in nodes
        if isinstance(each, ast.Subscript) and isinstance(each.value, ast.Name) and isinstance(each.slice, ast.Tuple)
    } & kernel.host_names.keys()
    tensors -= assigned_names(kernel.loops).keys()
    for node in nodes:
        operands: list[ast.expr] = []
        if isinstance(node, ast.BinOp):
            operands = [node.left, node.right]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in COMPUTING:
            operands = [node.func.value, *node.args]
        for each in operands:
            if isinstance(each, ast.Name) and each.id in tensors:
                yield Problem(
                    each, f"a tile loop cannot compute with the whole tensor {each.id}; index it, as {each.id}[tile]"
                )


def _is_tensor(kernel: HelionKernel, binding: ast.arg | ast.stmt) -> bool:
    if isinstance(binding, ast.arg):
        measured = (f"{binding.arg}.size(", f"{binding.arg}.shape", f"_like({binding.arg})")
        is_annotated = binding.annotation is not None and ast.unparse(binding.annotation) in ("torch.Tensor", "Tensor")
        return is_annotated or any(
            f" {each}" in kernel.text or f"({each}" in kernel.text or (each[0] == "_" and each in kernel.text)
            for each in measured
        )
    return isinstance(binding, ast.Assign) and kernel.function(binding.value) in (*ALLOCATIONS, *LIKE)
