import ast
import re
from collections.abc import Iterator

from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.values import Value
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule
from kernelopt.source.module import Module, Splice

SIGNS = {"and": "&", "or": "|"}
WRONG = """
    @triton.jit
    def clear(out, low, high, BLOCK: tl.constexpr):
        offs = tl.arange(0, BLOCK)
        tl.store(out + offs, 0.0, mask=offs >= low and offs < high)
"""
RIGHT = WRONG.replace("offs >= low and offs < high", "(offs >= low) & (offs < high)")


@rule("KO205", "boolean-keyword", "warning", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """Blocks are combined with `and` or `or`, or in a chained comparison.

    The compiler has deprecated the keywords for blocks, and Triton's interpreter does not apply them elementwise, so a
    test there checks another mask than the GPU uses. Triton 3.6 cannot compile `a <= x < b` at all.
    `not` on a block is not deprecated, but fails in the interpreter too, and gets a hint.

    The fix writes `&` or `|`, with the brackets that they need. It is safe where every operand is a comparison.
    """
    for _, negation in program.each("not"):
        if negation.is_block and isinstance(negation.node, ast.UnaryOp):
            yield Problem(
                negation.node, "`not` on a block is not elementwise in the interpreter; use ~", severity="hint"
            )
    joins: dict[ast.AST, list[Value]] = {}
    for _, value in program.each(*SIGNS):
        joins.setdefault(value.node, []).append(value)
    for values in joins.values():
        node, op = values[0].node, values[0].op
        operands = [each for value in values for each in value.args if each not in values]
        # A compile-time flag before a block is Python's own short circuit, and means the same everywhere.
        dynamic = [each for each in operands if each.static is False or each.is_block]
        if len(dynamic) < 2 or not any(each.is_block for each in dynamic):
            continue
        if isinstance(node, ast.BoolOp):
            fix = _fix(program.module, node, op, len(dynamic) == len(operands) and all(map(_is_boolean, operands)))
            yield Problem(
                node,
                f"`{op}` on blocks is deprecated, and not elementwise in the interpreter; use {SIGNS[op]}",
                fix=fix,
            )
        else:
            yield Problem(
                node, "a chained comparison of blocks is an `and`, which is not elementwise everywhere; use &"
            )


def _is_boolean(value: Value, fuel: int = 5) -> bool:
    if value.op in ("and", "or", "expand"):
        return fuel > 0 and all(_is_boolean(each, fuel - 1) for each in value.args)
    return value.dtype == "int1"


def _fix(module: Module, node: ast.BoolOp, op: str, is_safe: bool) -> Fix:
    """Edits only the keywords and adds brackets, so that comments and line breaks stay."""
    edges = [
        module.start(node),
        *(end for each in node.values for end in (module.start(each), module.stop(each))),
        module.stop(node),
    ]
    gaps = [
        re.sub(r"#.*", lambda comment: " " * len(comment[0]), module.text[a:b])
        for a, b in zip(edges[::2], edges[1::2], strict=True)
    ]
    splices = []
    for position, operand in enumerate(node.values):
        is_bracketed = gaps[position].rstrip().endswith("(") and gaps[position + 1].lstrip().startswith(")")
        if position:
            start = edges[2 * position] + gaps[position].index(op)
            splices.append(Splice(start, start + len(op), SIGNS[op]))
        if not (is_bracketed or isinstance(operand, ast.Name | ast.Subscript | ast.Call | ast.Attribute)):
            start, stop = module.start(operand), module.stop(operand)
            splices += [Splice(start, start, "("), Splice(stop, stop, ")")]
    return Fix(f"Use {SIGNS[op]}", tuple(splices), is_safe)
