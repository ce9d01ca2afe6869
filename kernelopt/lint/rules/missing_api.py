import ast
import difflib
import functools
import re
from collections.abc import Iterator

from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.values import Value
from kernelopt.lint.api import api_table, known_versions
from kernelopt.lint.findings import Fix, Severity
from kernelopt.lint.installed import Triton
from kernelopt.lint.rule import Problem, rule
from kernelopt.source.module import Splice

INSTEAD = {
    "make_block_ptr": "use tl.make_tensor_descriptor",
    "advance": "use tl.make_tensor_descriptor",
    "libdevice": "import it from triton.language.extra",
    **dict.fromkeys(("tanh", "pow", "log1p", "expm1", "llrint", "round"), "it is in triton.language.extra.libdevice"),
    **dict.fromkeys(("float", "half", "long", "int"), "use `.to(dtype)`"),
    "mean": "divide tl.sum by the count",
}
FORKS = re.compile(r"(?<![a-z])(?:npu|ascend|mlu|musa|gcu)(?![a-z])", re.IGNORECASE)
TORCH_SPELLINGS = {"dim": "axis", "keepdim": "keep_dims", "keepdims": "keep_dims"}
WRONG = """
    @triton.jit
    def total(x, out, BLOCK: tl.constexpr):
        tl.store(out, tl.sum(tl.load(x + tl.arange(0, BLOCK)), dim=0))
"""
RIGHT = WRONG.replace("dim=", "axis=")

Lack = tuple[Value, str, list[str], Fix | None]  # where, what, and the versions that have it


@rule("KO109", "missing-api", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """Your version of Triton has no such function, method or keyword.

    The rule knows Triton 3.6 to 3.9, and is silent with any other, or none. What only some of those have is an error
    if you [named the version](check.md#the-triton-version). It is a hint if that Triton merely lies beside KernelOPT,
    and is passed over under a compile-time `if`, which may be a version guard. Each name is reported once in a kernel.
    A file that tests for the name with `hasattr`, or names hardware with a fork of Triton (NPU, MLU), is left alone,
    and so is a kernel that is defined under an `if`.

    The fix respells torch's `dim` and `keepdim`.
    """
    triton = program.triton
    if triton is None or triton.version not in known_versions():
        return
    for kernel in (each for each in program.kernels if not each.definition.is_conditional):
        told = set()
        for use, what, versions, fix in (*_names(kernel, triton), *_keywords(program, kernel, triton)):
            is_guarded = any(each.static is not False for each, _ in use.place.conditions)
            if (versions and is_guarded) or (what in told and not fix) or _may_be_provided(program.module.text, what):
                continue
            told.add(what)
            severity: Severity = "error" if triton.stated or not versions else "hint"
            others = f" (it is in {', '.join(versions)})" if versions else ""
            yield Problem(use.node, f"Triton {triton.version} has no {what}{others}{_advice(what)}", (), fix, severity)


def _names(kernel: Kernel, triton: Triton) -> Iterator[Lack]:
    table = api_table()
    calls = (each for op, values in kernel.made.items() if op.startswith("tl.") for each in values if each.detail)
    used = [(each, each.detail.replace("triton.language.", "tl.")) for each in (*kernel.all("global"), *calls)]
    used += [(each, f"tensor.{each.detail}") for each in kernel.all("method") if each.args[0].is_block]
    for use, name in used:
        if triton.version not in table.get(name, ()) and name.rpartition(".")[0] in ("tl", "tl.math", "tensor"):
            yield use, name, sorted(table.get(name, ())), None


def _keywords(program: Program, kernel: Kernel, triton: Triton) -> Iterator[Lack]:
    for op, calls in kernel.made.items():
        versions = api_table().get(op, {})
        if not (known := versions.get(triton.version)):
            continue
        taken = known.split()
        for call in (each for each in calls if each.keywords and "libdevice" not in str(each.detail)):
            for keyword in call.node.keywords if isinstance(call.node, ast.Call) else ():
                if keyword.arg and keyword.arg not in taken and not keyword.arg.startswith("_"):
                    having = sorted(v for v, each in versions.items() if each is None or keyword.arg in each.split())
                    start, right = program.module.start(keyword), TORCH_SPELLINGS.get(keyword.arg, "")
                    is_free = right in taken[len(call.args) :] and right not in (call.keywords or ())
                    fix = Fix(f"Write {right}", (Splice(start, start + len(keyword.arg), right),)) if is_free else None
                    yield call, f"keyword {keyword.arg} for {op}", having, fix


def _advice(what: str) -> str:
    if what.startswith("keyword "):
        right = TORCH_SPELLINGS.get(what.split()[1])
        return f"; write {right}" if right else ""
    if advice := INSTEAD.get(what.rpartition(".")[2]):
        return f"; {advice}"
    close = difflib.get_close_matches(what, [name for name in api_table() if name != what], 1, 0.85)
    return f"; did you mean {close[0]}?" if close else ""


@functools.lru_cache(maxsize=16)
def _may_be_provided(text: str, what: str) -> bool:
    """The file asks whether the name exists, or is written for a fork of Triton with names of its own."""
    return bool(
        re.search(rf"""attr\(\s*[\w.]+,\s*["']{re.escape(what.rpartition(".")[2])}["']""", text) or FORKS.search(text)
    )
