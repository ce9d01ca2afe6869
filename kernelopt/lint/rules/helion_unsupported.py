import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.helion import HelionKernel, surely_compiled
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.statements import targets_of
from kernelopt.lint.rule import Problem, rule

REFUSED: dict[type, str] = {
    ast.Break: "`break`",
    ast.Continue: "`continue`",
    ast.Return: "`return`",
    ast.Assert: "`assert`",
    ast.Raise: "`raise`",
    ast.Try: "`try`",
}
HOST_ONLY = ("hl.specialize", "hl.register_block_size")
DEVICE_ONLY = ("hl.full", "hl.static_range")
WRONG = """
    @helion.kernel
    def evens(x):
        out = x.new_empty([x.size(0) // 2])
        for tile in hl.tile(out.size(0)):
            out[tile] = x[tile * 2]
        return out
"""
RIGHT = WRONG.replace("tile * 2", "tile.index * 2")


@rule("KO503", "helion-unsupported", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A Helion kernel has a statement or a call on the wrong side of its tile loop, or computes with a tile.

    Inside the loop there is no `break`, `continue`, `return`, `assert`, `raise`, `try` or `hl.specialize`. A tile is
    an index, not a number: compare or multiply `tile.index`.
    """
    for kernel in program.helion_kernels:
        for statement in surely_compiled(kernel):
            if what := REFUSED.get(type(statement)):
                yield Problem(statement, f"Helion cannot compile {what} inside a tile loop")
            elif isinstance(statement, ast.Assign) and statement.targets[1:]:
                yield Problem(statement, "Helion cannot compile an assignment with several targets inside a tile loop")
        for statements, names, side in ((kernel.device, HOST_ONLY, "before"), (kernel.host, DEVICE_ONLY, "inside")):
            for node in (each for statement in statements for each in kernel.nodes[statement]):
                if (name := kernel.function(node)) in names:
                    yield Problem(node, f"{name} belongs {side} the tile loop")
        yield from _arithmetic(kernel)


def _arithmetic(kernel: HelionKernel) -> Iterator[Problem]:
    tiles, others = set[str](), set[str]()
    for statement in (*kernel.loops, *kernel.device):
        is_tiling = isinstance(statement, ast.For) and kernel.function(statement.iter) == "hl.tile"
        (tiles if is_tiling else others).update(each.id for each in targets_of(statement) if isinstance(each, ast.Name))
    for node in (each for statement in kernel.device for each in kernel.nodes[statement]):
        if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            tile, other = node.left, node.comparators[0]
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            tile, other = node.left, node.right
        else:
            continue
        if isinstance(tile, ast.Name) and tile.id in tiles - others and isinstance(other, ast.Constant):
            yield Problem(node, f"{tile.id} is a tile, not a number; use {tile.id}.index")
