"""How a grid divides the data, and what a launch says of its sizes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kernelopt.lint.analysis.indexing import Bound
from kernelopt.lint.analysis.kernels import Kernel, Launch
from kernelopt.lint.analysis.tiles import Tile
from kernelopt.lint.analysis.values import CEILINGS, Value, number, parameters_in, sources, uncast

GIVEN = ("param", ".view", ".reshape", ".flatten", ".ravel", ".squeeze", ".unsqueeze", ".t", ".transpose", ".permute")


@dataclass(frozen=True)
class Quotient:
    value: Value
    extent: Value
    divisor: Value
    rounds_up: bool


def quotient(value: Value | None) -> Quotient | None:
    """Reads the usual ways of writing "this many blocks"."""
    if value is None or not value.args:
        return None
    first, last = value.args[0], value.args[-1]
    if value.op in CEILINGS and len(value.args) == 2:
        return Quotient(value, first, last, True)
    if value.op in ("math.ceil", "math.floor", "builtins.int", "builtins.round") and first.op == "/":
        return Quotient(value, first.args[0], first.args[1], value.op == "math.ceil")
    if value.op in ("math.ceil", "builtins.int"):
        return quotient(first)
    if value.op == "builtins.max" and len(value.args) == 2 and 1 in (number(first), number(last)):
        return quotient(last if number(first) == 1 else first)
    if value.op == "+" and first.op == "//" and number(last) == 1:  # a block too many where the size is a round one
        return Quotient(value, first.args[0], first.args[1], True)
    if value.op == "neg" and first.op == "//" and first.args[0].op == "neg":
        return Quotient(value, first.args[0].args[0], first.args[1], True)
    if value.op != "//":
        return None
    if first.op not in ("+", "-"):
        return Quotient(value, first, last, False)
    terms = list(_summands(first))
    constant = sum(sign * each.detail for sign, each in terms if each.op == "const" and isinstance(each.detail, int))
    rest = [(sign, each) for sign, each in terms if each.op != "const" and each.key != last.key]
    is_rounded = constant + 1 == last.detail if last.op == "const" else constant == -1 and len(rest) == len(terms) - 2
    return Quotient(value, rest[0][1], last, True) if is_rounded and len(rest) == 1 and rest[0][0] == 1 else None


def _summands(value: Value, sign: int = 1, fuel: int = 3) -> Iterator[tuple[int, Value]]:
    if value.op in ("+", "-") and fuel:
        yield from _summands(value.args[0], sign, fuel - 1)
        yield from _summands(value.args[1], sign if value.op == "+" else -sign, fuel - 1)
    else:
        yield sign, value


def is_data_size(value: Value, fuel: int = 4) -> bool:
    """A size of a tensor that the launcher was given, or a product of such: the caller decides it."""
    if value.op == "*":
        return fuel > 0 and all(is_data_size(each, fuel - 1) for each in value.args)
    return value.op in ("size", "numel") and (value.args[0].op in GIVEN or _is_saved(value.args[0]))


def _is_saved(tensor: Value) -> bool:
    return tensor.op == "index" and tensor.args[0].op == "attr" and tensor.args[0].detail == "saved_tensors"


def may_be_divisible(launch: Launch, extent: Value) -> bool:
    """Whether the launcher shows any sign of knowing that the size is a round one."""
    tests = [
        each for op in ("%", "&", "builtins.divmod", ".bit_count", "math.gcd") for each in launch.launcher.get(op, ())
    ]
    tests += [each for each in sources(*(each for each, _ in launch.call.place.conditions)) if _pins(each, extent)]
    if extent.op == "numel":  # which `x.view(-1, 256)` would refuse to divide
        reshaped = (each for op in (".view", ".reshape") for each in launch.launcher.get(op, ()))
        tests += [
            each for each in reshaped if each.args[2:] and each.args[-1].op == "const" and each.args[-1].detail != -1
        ]
    return bool(tests) and not parameters_in(extent).isdisjoint(name for each in tests for name in parameters_in(each))


def _pins(test: Value, extent: Value) -> bool:
    is_fixing = test.op == "in" or (test.op in ("==", "!=") and any(map(_is_fixed, test.args)))
    return test.op in ("call", "check") or (is_fixing and any(_is_part(side, extent) for side in test.args))


def _is_part(size: Value, extent: Value) -> bool:
    is_a_factor = size.op == "size" and extent.op == "numel" and size.args[0] is extent.args[0]
    return size.key == extent.key or size.op == "shape" or is_a_factor


def _is_fixed(value: Value) -> bool:
    return value.op in ("const", "triton.next_power_of_2", "*") or (
        value.op == "tuple" and any(each.op in ("const", "*") for each in value.args)
    )


def given_limit(launch: Launch, bound: Bound | None) -> Value | None:
    """What the launch passes for a bound's limit, where that is one parameter."""
    terms = list(bound.limit.items()) if bound else []
    if len(terms) == 1 and terms[0][1] == 1 and len(term := terms[0][0]) == 1 and term[0].value.op == "param":
        return launch.arguments.get(term[0].value.detail)
    return None


def fits_exactly(kernel: Kernel, bound: Bound) -> bool:
    """Whether the launches make the limit a whole number of blocks, or may."""
    size = bound.lane.value.args[-1]
    if bound.limit == kernel.algebra.length(bound.lane):
        return True
    ends = [atom.value for term in bound.limit for atom in term]
    for setting in kernel.settings(size, *ends):
        length, extent = setting.number(size), setting.polynomial(bound.limit)
        if length and extent is not None:
            if extent % length:
                return False
            continue
        given = [setting.given[each.detail] for each in ends if each.op == "param" and each.detail in setting.given]
        if size.op == "const" and ends and all(each.static for each in ends) and not any(map(is_data_size, given)):
            continue  # a fixed part of a tile, whose own size is chosen elsewhere
        block = setting.given.get(size.detail) if size.op == "param" else None
        part = block.args[0] if block and block.op == "//" else block  # one of several equal parts of it
        is_own = any(each.key == size.key for each in ends) or (part and part.key in {each.key for each in given})
        if not (
            is_own or length == 1 or (setting.launch and any(may_be_divisible(setting.launch, each) for each in given))
        ):
            return False
    return True


def blocks_for(kernel: Kernel, launch: Launch, tile: Tile) -> Quotient | None:
    """The part of the grid that counts this tile's blocks: an axis, or one factor of an axis that holds several."""
    count = launch.axis(tile.axis)
    if tile.is_direct or count is None:
        return _blocks(launch, count)
    limits = [given_limit(launch, each.bound) for each in kernel.tiles]
    limit, factors = given_limit(launch, tile.bound), list(count.args) if count.op == "*" else []
    if limit is None or sum(bool(each and each.key == limit.key) for each in limits) > 1:
        return None
    factors += [inner for each in factors if each.op == "*" for inner in each.args]
    counts = (_blocks(launch, each) for each in factors)
    return next((each for each in counts if each and each.extent.key == limit.key), None)


def _blocks(launch: Launch, count: Value | None) -> Quotient | None:
    """With the argument in the place of `meta["n"]`."""
    found = quotient(count)
    if found and found.extent.op == "meta" and found.extent.detail in launch.arguments:
        return replace(found, extent=launch.arguments[found.extent.detail])
    return found


def looped_over(loop: Value) -> tuple[Value, Value] | None:
    """The size that a kernel's loop goes through in blocks, and the block: `range(0, n, B)` or `range(cdiv(n, B))`."""
    if not loop.args or number(loop.args[0]) != 0:
        return None
    _, stop, step = loop.args
    if number(step) != 1:
        return stop, step
    blocks = quotient(uncast(stop))
    return (blocks.extent, blocks.divisor) if blocks and blocks.rounds_up else None


def divides_by(launch: Launch, blocks: Quotient, size: Value) -> bool:
    """Whether the grid's divisor is what the kernel knows as `size`."""
    if blocks.divisor.op == "meta":
        return size.op == "param" and blocks.divisor.detail == size.detail
    given = launch.arguments.get(size.detail) if size.op == "param" else size
    return given is not None and given.key == blocks.divisor.key


def is_tested(launch: Launch, size: Value) -> bool:
    """Whether an assertion or a branch before the launch looks at the size."""
    tested = sources(*(condition for condition, _ in launch.call.place.conditions))
    return any(
        each.key == size.key or (each.op in ("shape", "check") and size.args[:1] == each.args[:1]) for each in tested
    )
