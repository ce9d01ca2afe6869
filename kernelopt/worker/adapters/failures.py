"""Where in a kernel Triton's compiler gave up. Its errors count lines from the kernel's `def`, and name no file."""

import sys
from collections.abc import Callable, Iterator
from traceback import FrameSummary
from typing import Any


def compiler_frames(error: Any, is_users: Callable[[str], object]) -> Iterator[FrameSummary]:
    if isinstance(location := getattr(error, "location", None), FrameSummary):  # Helion's compiler does name one
        yield location
    source, line = getattr(error, "src", None), getattr(getattr(error, "node", None), "lineno", None)
    if not isinstance(source, str) or not line:
        return
    for module in list(sys.modules.values()):
        space = getattr(module, "__dict__", {})
        for value in space.values() if is_users(space.get("__file__") or "") else ():
            while type(value).__name__ in ("Autotuner", "Heuristics"):
                value = value.fn
            if type(value).__name__ == "JITFunction" and value.src == source:
                decorators = next(at for at, text in enumerate(value.raw_src) if text.lstrip().startswith("def "))
                first = value.starting_line_number + decorators
                yield FrameSummary(value.fn.__code__.co_filename, first + line - 1, value.fn.__name__)
