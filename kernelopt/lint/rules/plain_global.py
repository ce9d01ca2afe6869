import ast
import re
from collections import Counter
from collections.abc import Iterator

from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.tensors import ALLOCATIONS
from kernelopt.lint.analysis.values import ARITHMETIC, COMPARISONS, Value, alternatives
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule
from kernelopt.source.module import Splice

PLAIN_CALLS = (
    *(
        "math.",
        "numpy.",
        "builtins.int",
        "builtins.float",
        "builtins.bool",
        "builtins.len",
        "os.getenv",
        "os.environ.get",
    ),
    *("triton.cdiv", "triton.next_power_of_2", "torch.tensor", "torch.arange", *ALLOCATIONS),
)
CONSTANTS = ("math.pi", "math.e", "math.tau")
WRONG = """
    SLOPE = 0.01

    @triton.jit
    def leak(x):
        tl.store(x, tl.load(x) * SLOPE)
"""
RIGHT = WRONG.replace("0.01", "tl.constexpr(0.01)")


@rule("KO103", "plain-global", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A kernel reads an outer variable that was not made with `tl.constexpr(...)`.

    The annotation `NAME: tl.constexpr = 1` is not enough. The rule is silent in a file that sets
    `TRITON_ALLOW_NON_CONSTEXPR_GLOBALS`.

    The fix wraps the value. It is safe only if no host code in the file uses the name, since that would now get a
    `constexpr` object; other files that import the name are not looked at.
    """
    reads = [(kernel, read) for kernel, read in program.each("read") if all(map(_is_plain, alternatives(read.args[0])))]
    if not reads or "allow_non_constexpr_globals" in program.module.text.lower():
        return
    uses = _host_words(program, {read.detail for _, read in reads})
    definitions = {target.id: each for each in program.module.tree.body for target in _targets(each)}
    told = set()
    for kernel, read in reads:
        name = read.detail
        if (kernel, name) in told:
            continue
        told.add((kernel, name))
        message = f"a kernel cannot read the plain variable {name}; define it as tl.constexpr(...), or pass it in"
        definition = definitions.get(name) if len(kernel.definition.scope.maps) == 2 else None
        fix = _fix(program, name, definition, uses.get(name) == 1) if definition else None
        yield Problem(read.node, message, ((definition or read.args[0].node, f"{name} is defined here"),), fix)


def _is_plain(value: Value, fuel: int = 5) -> bool:
    """Surely a number, a string or a container: not a dtype, and not a constexpr from somewhere else."""
    if value.op == "const":
        return value.detail is not None
    if value.op in COMPARISONS or value.op in ("not", "in", "is"):
        return any(_is_plain(each, fuel - 1) for each in value.args if fuel and each.op != "const")
    if value.op == "call" and value.args[0].op == "class":
        return True
    if value.op == "attr":
        return value.args[0].op in ("torch.finfo", "torch.iinfo")
    if value.op in ARITHMETIC:
        return fuel > 0 and all(_is_plain(each, fuel - 1) for each in value.args)
    return (
        value.op in ("tuple", "dict", "each", "class") or value.op.startswith(PLAIN_CALLS) or value.detail in CONSTANTS
    )


def _targets(statement: ast.stmt) -> list[ast.Name]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
    return [each for each in targets if isinstance(each, ast.Name)]


def _fix(program: Program, name: str, definition: ast.stmt, is_safe: bool) -> Fix | None:
    spelling = program.spelling("triton.language.constexpr", before=definition.lineno)
    if not (spelling and isinstance(definition, ast.Assign | ast.AnnAssign) and definition.value):
        return None
    if isinstance(definition.value, ast.Tuple) or len(_targets(definition)) > 1:
        return None
    start, stop = program.module.start(definition.value), program.module.stop(definition.value)
    return Fix(f"Make {name} a {spelling}", (Splice(start, start, f"{spelling}("), Splice(stop, stop, ")")), is_safe)


def _host_words(program: Program, names: set[str]) -> Counter[str]:
    """How often each of the names occurs outside kernels and comments."""
    lines = list(program.module.lines)
    for kernel in program.kernels:
        start, stop = kernel.node.body[0].lineno - 1, kernel.node.end_lineno or 0
        lines[start:stop] = [""] * (stop - start)
    code = "".join(line for line in lines if not line.lstrip().startswith("#"))
    return Counter(re.findall(rf"(?:{'|'.join(names)})\b" if len(names) < 20 else r"\w+", code))
