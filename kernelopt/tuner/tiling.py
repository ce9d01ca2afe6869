"""How a function walks through its data in tiles of one size: by program id, or in a loop."""

import ast
import functools
from dataclasses import dataclass

from kernelopt.source.kernels import call_argument, language_call, language_calls
from kernelopt.source.module import Module, names_in, stored_names, walk
from kernelopt.tuner.arithmetic import divisions
from kernelopt.tuner.flow import (
    Influence,
    accesses,
    is_name,
    lane_extent,
    only_definition,
    program_axis,
    range_call,
    without_casts,
)


@dataclass(frozen=True)
class TileLoop:
    loop: ast.For
    end: ast.expr  # in elements
    counts_tiles: bool  # else its variable is a tile's start


class Tiling:
    def __init__(self, module: Module, function: ast.FunctionDef, size: str) -> None:
        self.module, self.function, self.size = module, function, size

    @functools.cached_property
    def blocks(self) -> list[ast.Call]:
        """The block pointers that have this size in their shape."""
        calls = language_calls(self.module, self.function, "make_block_ptr")
        return [call for call in calls if self.size in names_in(call_argument(call, 4, "block_shape") or call)]

    @functools.cached_property
    def lanes(self) -> Influence:
        return Influence(self.function, lambda node: lane_extent(self.module, node) == self.size)

    @functools.cached_property
    def _sized(self) -> Influence:
        return Influence(self.function, lambda node: is_name(node, self.size))

    @functools.cached_property
    def _products(self) -> dict[ast.BinOp, ast.expr]:
        """Each product of the size and a scalar, with that scalar."""
        lanes = Influence(self.function, lambda node: lane_extent(self.module, node) is not None)
        return {
            product: other
            for product in walk(self.function, ast.BinOp)
            for one, other in ((product.left, product.right), (product.right, product.left))
            if isinstance(product.op, ast.Mult) and is_name(one, self.size) and not lanes.reaches(other)
        }

    @functools.cached_property
    def axes(self) -> set[int]:
        """Those whose program id is multiplied by the size."""
        return {axis for axis in range(3) if any(map(self._from_axis(axis).reaches, self._products.values()))}

    def _from_axis(self, axis: int) -> Influence:
        return Influence(self.function, lambda node: program_axis(self.module, node) == axis)

    @functools.cached_property
    def loops(self) -> list[TileLoop]:
        counts = [each for each in divisions(self.function) if is_name(each.divisor, self.size)]
        found = []
        for loop in walk(self.function, ast.For):
            if (call := range_call(self.module, loop, unrolled=True)) is None:
                continue
            end = call_argument(call, 1, "arg2") or call_argument(call, 0, "arg1")
            if end and self._is_step(call_argument(call, 2, "step")):
                found.append(TileLoop(loop, end, counts_tiles=False))
            found += [
                TileLoop(loop, count.dividend, counts_tiles=True)
                for count in counts
                if Influence(self.function, [count.node].__contains__).reaches(call)
            ]
        return found

    def _is_step(self, step: ast.expr | None) -> bool:
        if isinstance(step, ast.Name) and self._sized.reaches(only_definition(self.function, step.id)):
            return True
        return step is not None and self.size in names_in(step)

    @functools.cached_property
    def numbers(self) -> set[str | int]:
        """The variables, and the axes of program ids, that say which tile a program or an iteration has."""
        counters = {name for each in self.loops if each.counts_tiles for name in stored_names(each.loop.target)}
        ids = Influence(self.function, lambda node: program_axis(self.module, node) is not None)
        factors = [node for factor in self._products.values() for node in ast.walk(factor)]
        names = {
            node.id for node in factors if isinstance(node, ast.Name) and (node.id in counters or ids.reaches(node))
        }
        definitions = filter(None, (only_definition(self.function, name) for name in names))
        calls = [*factors, *(without_casts(self.module, definition) for definition in definitions)]
        axes = {axis for call in calls if (axis := program_axis(self.module, call)) is not None}
        return {*names, *axes, *self._advancing()}

    @functools.cached_property
    def _starts(self) -> set[str]:
        return {name for each in self.loops if not each.counts_tiles for name in stored_names(each.loop.target)}

    def _advancing(self) -> set[str]:
        """What moves on by the same amount with each tile, whatever its size; and a loop's count of those tiles."""
        found: set[str] = set()
        for each in self.loops:
            steps = (step for step in walk(each.loop, ast.AugAssign) if not self._sized.reaches(step.value))
            inner = [loop for loop in walk(each.loop, ast.For) if loop is not each.loop]
            if not inner:
                found.update(name for step in steps for name in stored_names(step.target))
                found.update(stored_names(each.loop.target) if each.counts_tiles else [])
        return found

    def _laneless(self, others: set[str | int]) -> list[ast.expr]:
        """The pointers that move with the tile but have none of its lanes. `others` number the other tiles."""
        own = {*self.numbers, *self._starts}

        def key(node: ast.AST) -> str | int | None:
            return node.id if isinstance(node, ast.Name) else program_axis(self.module, node)

        # A loop that merely begins or ends at the tile sweeps all the data in between.
        moving = Influence(self.function, lambda n: key(n) in own, stops=lambda n: key(n) in others, loops=False)
        blocks = Influence(self.function, self.blocks.__contains__)
        pointers = (pointer for _, pointer, _ in accesses(self.module, self.function) if pointer)
        return [p for p in pointers if moving.reaches(p) and not (self.lanes.reaches(p) or blocks.reaches(p))]

    def shared_by_lanes(self, others: set[str | int]) -> list[ast.expr]:
        """The pointers to a value that is found from the tile's start, such as a group's scale."""
        return [pointer for pointer in self._laneless(others) if self._from_size.reaches(pointer)]

    def one_per_tile(self, others: set[str | int]) -> list[ast.expr]:
        """The pointers into a tensor that has an entry for each tile, and so is laid out for this size."""
        return [pointer for pointer in self._laneless(others) if not self._from_size.reaches(pointer)]

    @functools.cached_property
    def _from_size(self) -> Influence:
        """What is reckoned in elements from the tile's start. A count of tiles is not."""
        counts = [each.node for each in divisions(self.function) if is_name(each.divisor, self.size)]
        return Influence(
            self.function,
            lambda node: node in self._products or (isinstance(node, ast.Name) and node.id in self._starts),
            stops=lambda node: node in counts or language_call(self.module, node) == "load",
            loops=False,
        )
