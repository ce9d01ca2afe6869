import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from kernelopt.lint.analysis.kernels import Kernel, Launch, Setting
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.tensors import ALLOCATIONS
from kernelopt.lint.analysis.tiles import program_axis
from kernelopt.lint.analysis.values import DEPTH, Value, sources, uncast
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule
from kernelopt.source.module import Splice

LIMIT = 2**31
MAX_SETTINGS = 4  # configs change the steps, and hardly how far they go
WRONG = """
    @triton.jit
    def clear(table, WIDTH: tl.constexpr):
        row = tl.program_id(0)
        tl.store(table + row * WIDTH + tl.arange(0, WIDTH), 0.0)

    def clear_table(table):
        clear[(524288,)](table, WIDTH=8192)
"""
RIGHT = WRONG.replace("id(0)", "id(0).to(tl.int64)")


@rule("KO204", "offset-overflow", "warning", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """An offset is computed in 32 bits, and the sizes in the file take it past 2**31.

    Program ids, `tl.arange` and integer arguments below 2**31 are int32, and wrap silently. The sizes come from the
    launcher's constants, allocations and assertions, and from its calls and `get_inputs()` in the file; where they are
    unknown the rule is silent. A stride's product that is cast to int64 too late gets a hint, whatever the sizes.

    The fix casts the program id to int64. It is safe unless the kernel has a loop, a branch, a helper or a block
    pointer, whose types may depend on it.
    """
    for kernel in program.kernels:
        launches = filter(_is_large, (*kernel.launches, *kernel.examples))
        found = [problem for each in launches for problem in _overflows(program, kernel, each)]
        yield from found
        for cast in kernel.all("tl.cast") if not found else ():
            if cast.dtype == "int64" and _is_late(cast.args[0]):
                message = f"{program.quote(cast.args[0])} is computed in 32 bits, and only then cast to int64"
                yield Problem(cast.node, message, severity="hint")


def _is_large(launch: Launch) -> bool:
    """A quick test that spares most launches the work: is any size known, and large?"""
    facts, given = launch.facts, (*launch.arguments.values(), *(launch.grid.args if launch.grid.op == "tuple" else ()))
    if not (facts.equal or facts.shapes):  # then only constants and allocations can say
        given = tuple(each for each in given if each.op in ("const", "numel", "triton.cdiv", *ALLOCATIONS))
    return any(abs(facts.number(each) or facts.elements(each) or 0) >= 2**13 for each in given)


def _is_late(value: Value) -> bool:
    return (
        value.op == "*"
        and any(each.op == "tl.program_id" for each in value.args)
        and any(each.op == "param" and each.static is False for each in value.args)
    )


@dataclass(frozen=True)
class _Reach:
    """The greatest value that an int32 expression surely takes under one setting."""

    setting: Setting
    tensor: float  # the elements of the tensor addressed, or 0
    wrapped: list[tuple[Value, int]] = field(default_factory=list)
    _found: dict[Value, int | None] = field(default_factory=dict)

    def of(self, value: Value, fuel: int = DEPTH) -> int | None:
        """None for what is wider, or may be."""
        if value not in self._found:
            found = self._compute(value, fuel - 1) if fuel else None
            if found is not None and found >= LIMIT:
                if value.op in ("+", "*") and not value.static:
                    self.wrapped.append((value, found))
                found = None
            self._found[value] = found
        return self._found[value]

    def _compute(self, value: Value, fuel: int) -> int | None:
        known, launch = self.setting.number(value), self.setting.launch
        if isinstance(value.node, ast.arg) and value.node.annotation and "64" in ast.unparse(value.node.annotation):
            return None
        if known is not None and (value.static or value.op in ("param", "tensor")):
            return known if isinstance(known, int) and known >= 0 else None
        if (axis := program_axis(value)) is not None:
            return self._below(launch.axis(axis) if launch else None)
        if value.op == "tl.arange" and len(value.args) == 2:
            return self._below(value.args[1])
        if value.op == "counter" and value.args:
            start, stop, step = (self.of(each, fuel) for each in value.args)
            return None if start is None or not stop or not step else max(start, (stop - 1) // step * step)
        if value.op not in ("+", "*", "//", "%", "expand", "tl.cast", "carried") or not value.args:
            return None
        parts = [self.of(each, fuel) for each in (value.args[:1] if value.op == "tl.cast" else value.args)]
        a, b = parts[0], parts[-1]
        if value.op == "*" and (gathered := self._gathered(value, a, b)):
            return gathered
        if a is None or b is None or (value.op == "tl.cast" and value.dtype != "int32"):
            return None
        if value.op in ("//", "%"):
            return None if not b else a // b if value.op == "//" else min(a, b - 1)
        return a + b if value.op == "+" else a * b if value.op == "*" else a

    def _gathered(self, product: Value, a: int | None, b: int | None) -> int | None:
        """An int32 row number that was loaded may be the table's last."""
        row, width = (product.args[0], b) if a is None else (product.args[1], a)
        is_loaded = uncast(row.args[0] if row.op == "expand" else row).op == "tl.load"
        return int(self.tensor) - width if is_loaded and row.dtype == "int32" and width and self.tensor else None

    def _below(self, count: Value | None) -> int:
        known = self.setting.number(count) if count else None
        return known - 1 if isinstance(known, int) and known > 0 else 0


def _overflows(program: Program, kernel: Kernel, launch: Launch) -> Iterator[Problem]:
    for setting in kernel.settings(*kernel.made.get("param", ()), launch=launch)[:MAX_SETTINGS]:
        reaches: dict[float, _Reach] = {}
        for access in kernel.accesses:
            tensor = launch.arguments.get(access.pointer.base or "")
            elements = (launch.facts.elements(tensor) if tensor else None) or 0
            if not 0 < elements <= LIMIT and setting.reaches(access.call.place):
                reaches.setdefault(elements, _Reach(setting, elements)).of(access.pointer)
        for value, top in (each for reach in reaches.values() for each in reach.wrapped):
            message = f"{program.quote(value)} reaches {top:,} in int32, so it wraps; cast to tl.int64 first"
            yield Problem(value.node, message, ((launch.call.node, "with this launch"),), _fix(program, kernel, value))


def _fix(program: Program, kernel: Kernel, value: Value) -> Fix | None:
    parts = list(sources(value))
    ids = [each.node for each in parts if each.op == "tl.program_id" and all(part.op != "tl.load" for part in parts)]
    spelling = program.spelling("triton.language.int64")
    if not (spelling and ids and isinstance(ids[0], ast.Call)):
        return None
    place = program.module.stop(ids[0])
    is_safe = not (
        kernel.all(
            "loop",
            "either",
            "helper",
            "unknown",
            "descriptor",
            "tl.make_block_ptr",
            "tl.rand",
            "tl.randn",
            "tl.randint",
        )
    )
    is_safe = is_safe and not any(each.dtype == "int32" for each in kernel.all("tl.cast"))
    return Fix("Cast the program id to int64", (Splice(place, place, f".to({spelling})"),), is_safe)
