import difflib
from collections.abc import Iterator

from kernelopt.jobs.plurals import counted
from kernelopt.lint.analysis.kernels import Kernel, Launch, config_entries
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.signatures import Binding, bind
from kernelopt.lint.analysis.values import CEILINGS, Value, alternatives
from kernelopt.lint.rule import Problem, rule

NUMBERS = ("size", "numel", "//", *CEILINGS)
WRONG = """
    @triton.jit
    def fill(out, value, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(0, BLOCK), value)

    def ones(out):
        fill[(1,)](out, 1.0, BLOCK_SIZE=64)
"""
RIGHT = WRONG.replace("BLOCK_SIZE", "BLOCK")


@rule("KO301", "launch-mismatch", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A launch, or a call of a helper, does not match the function's signature.

    An argument is missing, surplus, misspelt, given twice or also set by the autotuner; a number stands where the
    kernel loads or stores; the grid is absent, or not a tuple of integers; or `num_warps` is not a power
    of two. Arguments may be missing where `**kwargs`, or configs from elsewhere, could supply them.
    """
    for kernel in program.kernels:
        tuned = {name for each in kernel.tuning.configs for name in config_entries(each)}
        for launch in kernel.launches:
            supplied = tuned | set(kernel.tuning.heuristics)
            if kernel.is_plain:
                yield from _arguments(launch.call, kernel.name, launch.binding, supplied, kernel.tuning.is_whole)
                for name in sorted(tuned & launch.arguments.keys()):
                    yield Problem(
                        launch.call.node, f"{name} is set by the autotuner's configs, so the launch must not pass it"
                    )
                yield from _pointers(program, kernel, launch)
                yield from _grid(program, launch)
        for call in (*(each.call for each in kernel.launches), *kernel.tuning.configs):
            warps = call.argument(1 if call.op == "triton.Config" else None, "num_warps")
            for each in alternatives(warps) if warps else ():
                if each.op == "const" and isinstance(each.detail, int) and each.detail.bit_count() != 1:
                    yield Problem(each.node, f"num_warps must be a power of two, not {each.detail}")
        for call in kernel.all("helper"):
            helper = call.detail.node
            yield from _arguments(call, helper.name, bind(helper, call.args, call.keywords or {}), set(), True)
    entries = {kernel.definition for kernel in program.kernels if kernel.is_entry and kernel.is_plain}
    for call in (each for host in program.hosts for each in host.get("call", ())):
        if call.args[0].op == "function" and call.args[0].detail in entries:
            yield Problem(call.node, f"a kernel is launched with a grid: {call.args[0].detail.node.name}[grid](...)")


def _arguments(call: Value, name: str, binding: Binding, supplied: set[str], is_whole: bool) -> Iterator[Problem]:
    missing = [each for each in binding.missing if each not in supplied]
    # Each backend has options of its own, in lower case. So such a word is wrong only if it looks like a parameter.
    for keyword in binding.unknown:
        close = difflib.get_close_matches(keyword, [*missing, *binding.defaulted], 1, 0.6)
        is_option = (
            keyword.islower()
            and call.op == "launch"
            and (keyword.startswith("num_") or not (close and close[0] in missing and is_whole))
        )
        if not is_option:
            yield Problem(
                call.node, f"{name} has no parameter {keyword}" + (f"; did you mean {close[0]}?" if close else "")
            )
    if binding.surplus:
        yield Problem(call.node, f"{name} is given {counted(len(binding.surplus), 'argument')} more than it takes")
    elif binding.repeated:
        yield Problem(call.node, f"{name} is given {binding.repeated[0]} twice, by position and by name")
    elif missing and is_whole and not binding.is_open:
        yield Problem(call.node, f"{name} is not given {', '.join(missing)}")


def _pointers(program: Program, kernel: Kernel, launch: Launch) -> Iterator[Problem]:
    numbers = {
        name
        for name, each in launch.arguments.items()
        if each.op in NUMBERS or (each.op == "const" and isinstance(each.detail, int | float))
    }
    for access in (each for each in kernel.accesses if each.pointer.base in numbers and not each.call.place.conditions):
        alone = [term[0].value for term in access.address if len(term) == 1 and not term[0].is_lane]
        if all(each.op == "param" and each.detail in numbers for each in alone):
            name = access.pointer.base or ""
            message = f"{name} is used as a pointer, but is given {program.quote(launch.arguments[name])}"
            yield Problem(launch.call.node, message, ((access.call.node, "it is used here"),))


def _grid(program: Program, launch: Launch) -> Iterator[Problem]:
    grid = launch.grid
    if grid.op in NUMBERS or (grid.op == "const" and isinstance(grid.detail, int)):
        yield Problem(grid.node, f"a grid is a tuple: write ({program.quote(grid)[1:-1]},)")
    elif grid.op == "tuple":
        yield from (
            Problem(each.node, "`/` gives a float, and a grid needs integers; use triton.cdiv")
            for each in grid.args
            if each.op == "/"
        )
