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
OF_BLOCK_POINTERS = ("tl.advance", "keyword boundary_check", "keyword padding_option")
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
    kernels = (each for each in program.kernels if not each.definition.is_conditional)
    lacks = [(each, lack) for each in kernels for lack in (*_names(each, triton), *_keywords(program, each, triton))]
    if not lacks or (probed := _probed(program.module.text)) is None:
        return
    told = set()
    for kernel, (use, what, versions, fix) in lacks:
        is_guarded = versions and any(each.static is not False for each, _ in use.place.conditions)
        if is_guarded or what.rpartition(".")[2] in probed or ((kernel, what) in told and not fix):
            continue
        if what.startswith(OF_BLOCK_POINTERS) and (kernel, "tl.make_block_ptr") in told:
            continue
        told.add((kernel, what))
        severity: Severity = "error" if triton.stated or not versions else "hint"
        others = f" (it is in {', '.join(versions)})" if versions else ""
        yield Problem(use.node, f"Triton {triton.version} has no {what}{others}{_advice(what)}", (), fix, severity)


def _names(kernel: Kernel, triton: Triton) -> Iterator[Lack]:
    used = {each.detail: each for op, values in kernel.made.items() if op[:3] == "tl." for each in reversed(values)}
    used |= {each.detail: each for each in reversed(kernel.made.get("global", ()))}
    used |= {f"tensor.{each.detail}": each for each in kernel.all("method") if each.args[0].is_block}
    for origin, use in used.items():
        if origin and (lack := _lack(origin, triton.version)):
            yield use, *lack, None


@functools.lru_cache(maxsize=1024)
def _lack(origin: str, version: str) -> tuple[str, list[str]] | None:
    name = origin.replace("triton.language.", "tl.")
    versions = sorted(api_table().get(name, ()))
    return (
        (name, versions) if name.rpartition(".")[0] in ("tl", "tl.math", "tensor") and version not in versions else None
    )


def _keywords(program: Program, kernel: Kernel, triton: Triton) -> Iterator[Lack]:
    table = api_table()
    for op, calls in kernel.made.items():
        versions = table.get(op)
        if not (versions and (known := versions.get(triton.version))):
            continue
        taken = known.split()
        doubtful = [each for each in calls if each.keywords and each.keywords.keys() - taken]
        for call in (each for each in doubtful if "libdevice" not in str(each.detail)):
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
    close = difflib.get_close_matches(
        what, [name for name in api_table() if name != what and name[:4] == what[:4]], 1, 0.85
    )
    return f"; did you mean {close[0]}?" if close else ""


def _probed(text: str) -> set[str] | None:
    """The names that the file tests for or sets. None if it is written for a fork, with names of its own."""
    return None if FORKS.search(text) else set(re.findall(r"""attr\(\s*[\w.]+,\s*["'](\w+)""", text))
