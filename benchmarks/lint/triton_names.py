"""Adds the Triton that this interpreter imports to the table of which version has which function.

PYTHONPATH=FOLDER_WITH_THAT_TRITON python -m benchmarks.lint.triton_names
"""

import inspect
import json
import pkgutil
from typing import Any

from kernelopt.lint.api import TABLE, api_table


def _keywords(thing: Any) -> str | None:
    """None where any keyword may do."""
    function = getattr(thing, "fn", thing)
    if not inspect.isfunction(function):
        return None
    parameters = inspect.signature(function).parameters.values()
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return None
    return " ".join(each.name for each in parameters if not each.name.startswith("_"))


def _is_removed(thing: Any) -> bool:
    """Triton leaves a function that only raises in the place of one that it has dropped."""
    source = inspect.getsource(thing) if inspect.isfunction(thing) else ""
    return "raise NotImplementedError" in source and "been removed" in source


def main() -> None:
    import triton
    import triton.language as tl

    version = ".".join(triton.__version__.split(".")[:2])
    names: dict[str, str | None] = {f"tl.{each.name}": None for each in pkgutil.iter_modules(tl.__path__)}
    for prefix, owner in (("tl", tl), ("tl.math", tl.math), ("tensor", tl.tensor)):
        for name, thing in vars(owner).items():
            if not name.startswith("__") and not _is_removed(thing):
                names[f"{prefix}.{name}"] = None if prefix == "tensor" else _keywords(thing)
    table = {name: {v: each for v, each in versions.items() if v != version} for name, versions in api_table().items()}
    for name, keywords in names.items():
        table.setdefault(name, {})[version] = keywords
    lines = []
    for name, versions in sorted(table.items()):
        grouped = {" ".join(sorted(v for v in versions if versions[v] == each)): each for each in versions.values()}
        lines.append(f"{json.dumps(name)}: {json.dumps(grouped, sort_keys=True)}")
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    main()
