"""Triton's cache key has a kernel's line, and lacks some of the constants that the kernel reads.

So an edit would have every kernel below it compiled and autotuned again, and an edit of such a constant would be judged
on the baseline's binary.
"""

import ast
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITCallable

from kernelopt.jobs.wire import digest


def mend(baseline_of: Callable[[str], Path | None]) -> None:
    """`baseline_of` gives the unedited version of one of the user's files. Their kernels keep its lines in the key."""
    owner: Any = JITCallable
    usual = owner.cache_key.fget

    def key(function: Any) -> Any:
        with function._hash_lock:
            if function.hash is None and (file := baseline_of(function.fn.__code__.co_filename)):
                line = function.starting_line_number
                function.starting_line_number = _first_lines(file).get(function.fn.__name__, line)
                try:
                    usual(function)
                finally:
                    function.starting_line_number = line
                if constants := sorted(set(_left_out(function))):
                    function.hash = digest(repr([function.hash, constants]).encode())
            return usual(function)

    owner.cache_key = property(key)


@functools.cache
def _first_lines(file: Path) -> dict[str, int]:
    nodes = (node for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.FunctionDef))
    return {node.name: min([node.lineno, *(each.lineno for each in node.decorator_list)]) for node in nodes}


def _left_out(function: Any) -> Iterator[str]:
    """Triton's key has only the constexprs that are named plainly: no dtype, and nothing from `module.NAME`."""
    scope = function.get_capture_scope()

    def value_of(node: ast.AST) -> Any:
        if isinstance(node, ast.Name):
            return scope.get(node.id)
        owner = value_of(node.value) if isinstance(node, ast.Attribute) else None
        ours = isinstance(owner, ModuleType | type) and not f"{_home(owner)}.".startswith("triton.")
        return vars(owner).get(node.attr) if ours and isinstance(node, ast.Attribute) else None

    for node in ast.walk(function.parse()):
        kinds = (tl.dtype, tl.constexpr, int, float, str) if isinstance(node, ast.Attribute) else tl.dtype
        if isinstance(value := value_of(node), kinds):
            yield f"{ast.unparse(node)} = {value!r}"


def _home(owner: ModuleType | type) -> str:
    return owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
