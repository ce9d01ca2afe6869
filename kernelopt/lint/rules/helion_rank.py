import ast
from collections import Counter
from collections.abc import Iterator

from kernelopt.lint.analysis.helion import LOOPS, HelionKernel, is_one_size, surely_compiled
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.statements import targets_of
from kernelopt.lint.analysis.tensors import ALLOCATIONS, LIKE
from kernelopt.lint.rule import Problem, rule

WRONG = """
    @helion.kernel
    def row_sums(x):
        rows, cols = x.size()
        out = torch.empty([rows], device=x.device)
        for tile in hl.tile(rows):
            out[tile, :] = x[tile, :].sum(1)
        return out
"""
RIGHT = WRONG.replace("out[tile, :]", "out[tile]")


@rule("KO504", "helion-rank", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A tensor in a Helion tile loop has more indices than axes.

    The number of axes is taken from `m, n = x.size()` and from allocations in the kernel. Fewer indices are fine:
    `x[tile]` is `x[tile, :]`.
    """
    for kernel in program.helion_kernels:
        statements = (*kernel.host, *kernel.loops, *kernel.device)
        counts = Counter(each.id for one in statements for each in targets_of(one) if isinstance(each, ast.Name))
        ranks, tiles = _ranks(kernel, counts), _tiles_of_one_axis(kernel, counts)
        for node in (each for statement in surely_compiled(kernel) for each in kernel.nodes[statement]):
            if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name) and node.value.id in ranks:
                parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
                is_plain = all(isinstance(each, ast.Slice) or getattr(each, "id", None) in tiles for each in parts)
                if is_plain and len(parts) > (rank := ranks[node.value.id]):
                    axes = f"{rank} axes" if rank != 1 else "one axis"
                    yield Problem(node, f"{node.value.id} has {axes}, but is given {len(parts)} indices")


def _ranks(kernel: HelionKernel, assignments: Counter[str]) -> dict[str, int]:
    """Of the tensors that are bound only once."""
    ranks: dict[str, int] = {}
    for statement in (each for each in kernel.definition.node.body if isinstance(each, ast.Assign)):
        target, value = statement.targets[0], statement.value
        if isinstance(target, ast.Tuple) and not any(isinstance(each, ast.Starred) for each in target.elts):
            name, _, asked = ast.unparse(value).partition(".")
            if asked in ("shape", "size()") and not assignments[name]:
                ranks[name] = len(target.elts)
        elif (
            isinstance(target, ast.Name) and assignments[target.id] == 1 and isinstance(value, ast.Call) and value.args
        ):
            function, first = kernel.function(value), value.args[0]
            if function in LIKE and isinstance(first, ast.Name) and first.id in ranks:
                ranks[target.id] = ranks[first.id]
            elif function in ALLOCATIONS and isinstance(first, ast.List | ast.Tuple) and "*" not in ast.unparse(first):
                ranks[target.id] = len(first.elts)
    return ranks


def _tiles_of_one_axis(kernel: HelionKernel, assignments: Counter[str]) -> set[str]:
    """A tile over a whole shape stands for several axes."""
    found = Counter[str]()
    for loop in (each for each in (*kernel.loops, *kernel.device) if isinstance(each, ast.For)):
        if kernel.function(loop.iter) in LOOPS and isinstance(loop.iter, ast.Call) and loop.iter.args:
            is_single = isinstance(loop.target, ast.Tuple) or is_one_size(kernel, loop.iter.args[0])
            is_single = is_single and not any(
                isinstance(each, ast.Starred) for each in getattr(loop.target, "elts", ())
            )
            found.update(each.id for each in targets_of(loop) if is_single and isinstance(each, ast.Name))
    return {name for name, count in found.items() if count == assignments[name]}
