"""Reads precision and data flow from the text of Triton's IR, after inlining and constant folding."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

VALUE = re.compile(r"%[\w.$-]+")
OPERATION = re.compile(r'\s*(?:(%[^=]+?) = )?"?([a-z]+\.[\w.]+)"?(.*?)(?: loc\(.*)?$')
ELEMENT = re.compile(r"(?:\b|(?<=x))(bf16|f16|f32|f64|f8\w+|i\d+)\b")
CARRIED = re.compile(r"(%[\w.$-]+) = %")
CARRIED_WITH_TYPES = re.compile(r"iter_args\((.*?)\) -> \((.*?)\)")
INPUT_PRECISION = re.compile(r"inputPrecision = (\w+)")
LOADS = ("tt.load", "tt.descriptor_load")
MOVES = ("tt.trans", "tt.reshape", "tt.broadcast", "tt.splat", "tt.expand_dims", "arith.extf")
ADDITIONS = ("arith.addf", "arith.subf", "math.fma", "tt.dot")
ADDRESSING = ("tt.addptr", "tt.int_to_ptr", "tt.advance", "tt.make_tensor_ptr", "tt.descriptor_load", "tt.gather")
DESCRIPTOR_WRITES = ("tt.descriptor_store", "tt.descriptor_reduce")  # their last operand is the data
HALVES = ("f16", "bf16")


@dataclass(frozen=True)
class _Operation:
    name: str
    results: list[str]
    operands: list[str]
    types: list[str]  # element types; the last is the result's
    text: str


def _operations(ttir: str) -> Iterator[_Operation]:
    """In order. A name may be defined again in a later region, so only its latest definition counts."""
    for match in filter(None, map(OPERATION.match, ttir.splitlines())):
        results, name, rest = match.groups("")
        yield _Operation(
            name, VALUE.findall(results), VALUE.findall(rest), ELEMENT.findall(rest.partition(" : ")[2]), rest
        )


def _mark(marked: set[str], operation: _Operation, holds: bool) -> None:
    (marked.update if holds else marked.difference_update)(operation.results)


def _dot_kind(dot: _Operation) -> str:
    mode = INPUT_PRECISION.search(dot.text)
    return mode[1] if mode and dot.types[0] == "f32" else dot.types[0]


def has_atomics(ttir: str) -> bool:
    return any(operation.name.startswith(("tt.atomic_", "tt.descriptor_reduce")) for operation in _operations(ttir))


def dots(ttir: str) -> set[str]:
    """The precision in which each tl.dot multiplies: "bf16", "tf32", "f32"..."""
    return {_dot_kind(operation) for operation in _operations(ttir) if operation.name == "tt.dot"}


def rounding_dots(ttir: str) -> set[str]:
    """Those that may round their operands. One loses nothing on values that were as narrow in memory."""
    as_stored: set[str] = set()
    kinds = set()
    for operation in _operations(ttir):
        if operation.name == "tt.dot" and not as_stored.issuperset(operation.operands[:2]):
            kinds.add(_dot_kind(operation))
        loaded = operation.name in LOADS and operation.types[-1] not in ("f32", "f64")
        _mark(as_stored, operation, loaded or (operation.name in MOVES and operation.operands[0] in as_stored))
    return kinds


def _carried_halves(loop: _Operation) -> list[str]:
    """A half that is made anew in each turn, from wider running values, keeps no sum. If in doubt, all count."""
    listed = CARRIED_WITH_TYPES.search(loop.text)
    names, types = (CARRIED.findall(listed[1]), listed[2].split(", ")) if listed else ([], [])
    if not names or len(names) != len(types):
        return CARRIED.findall(loop.text)
    return [name for name, kind in zip(names, types, strict=True) if set(ELEMENT.findall(kind)) & set(HALVES)]


def half_accumulators(ttir: str) -> set[str]:
    """The half types in which sums are kept: by a dot, a reduction, a scan, an atomic, or from one turn to the next."""
    carried: set[str] = set()
    summed: set[str] = set()
    types: dict[str, str] = {}
    found, last = set(), None
    for operation in _operations(ttir):
        name, operands = operation.name, operation.operands
        if name in ("scf.for", "scf.while"):
            carried.update(_carried_halves(operation))
        elif name == "scf.yield":
            found |= {types[value] for value in operands if value in summed}
        elif name == "tt.dot" or (name == "tt.atomic_rmw" and "fadd" in operation.text):
            found.add(operation.types[-1])
        elif name in ("tt.reduce.return", "tt.scan.return") and last and last.name in ADDITIONS:
            found.add(last.types[-1])
        follows = bool(operation.types) and name not in LOADS and not carried.isdisjoint(operands)
        _mark(summed, operation, follows and (name in ADDITIONS or not summed.isdisjoint(operands)))
        _mark(carried, operation, follows and not name.startswith("scf."))
        types.update((result, operation.types[-1]) for result in operation.results if operation.types)
        last = operation
    return found.intersection(HALVES)


def has_wide_offsets(ttir: str) -> bool:
    return any(operation.name == "tt.addptr" and operation.types[-1] == "i64" for operation in _operations(ttir))


def is_indirect(ttir: str) -> bool:
    """Whether an address or a loop's length comes from an integer that was loaded."""
    loaded: set[str] = set()
    for operation in _operations(ttir):
        if operation.name in ADDRESSING and not loaded.isdisjoint(operation.operands):
            return True
        if operation.name in DESCRIPTOR_WRITES and not loaded.isdisjoint(operation.operands[:-1]):
            return True
        if operation.name in ("scf.for", "scf.condition") and not loaded.isdisjoint(operation.operands[:4]):
            return True
        if operation.name in LOADS:
            _mark(loaded, operation, operation.types[-1].startswith("i"))
        else:
            _mark(loaded, operation, not loaded.isdisjoint(operation.operands))
    return False
