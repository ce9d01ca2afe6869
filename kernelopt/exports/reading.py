"""Reads an export without running it."""

import ast
import functools
from dataclasses import dataclass

from kernelopt.errors import KernelOptError
from kernelopt.exports.regions import Stitches
from kernelopt.exports.writing import frame
from kernelopt.jobs.model import PADDED, Options, unpinned
from kernelopt.jobs.wire import digest

# They choose between layouts, and leave the library calls as they are. By the convolutions' number of dimensions.
LAYOUTS_BY_RANK: dict[int, dict[str, Options]] = {
    2: {
        "convolutions in the model's own layout": {"layout_optimization": False},
        "convolutions in channels-last layout": {"force_layout_optimization": True},
    },
    3: {"3D convolutions in channels-last layout": {"channels_last_3d": True}},
}
LAYOUTS = {name: options for each in LAYOUTS_BY_RANK.values() for name, options in each.items()}
CUDA_GRAPHS = "CUDA graphs"  # with a layout's name, what a result's changes call the plan


@dataclass(frozen=True)
class Export:
    tree: ast.Module
    options: Options
    cuda_graphs: bool
    stitches: Stitches

    def lines_of(self, name: str) -> range:
        node = next((node for node in self.tree.body if name in _bound(node)), None)
        return range(node.lineno, (node.end_lineno or 0) + 1) if node else range(0)

    def essence(self, name: str) -> str:
        """A hash of a launcher and of all that it uses."""
        wanted, found = {name}, list[ast.stmt]()
        while more := [node for node in self.tree.body if _bound(node) & wanted and node not in found]:
            found += more
            wanted |= {each.id for node in more for each in ast.walk(node) if isinstance(each, ast.Name)}
        return digest(" ".join(sorted(map(ast.dump, found))).encode())


def _bound(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    imported = {(each.asname or each.name).partition(".")[0] for each in ast.walk(node) if isinstance(each, ast.alias)}
    return imported | {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and type(each.ctx) is ast.Store}


@functools.lru_cache(maxsize=32)
def read_export(content: bytes) -> Export:
    """Raises if more than its kernels and launchers have been changed."""
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError) as error:
        raise KernelOptError(f"it is not valid Python: {error}") from error
    try:
        (table,) = (node.value for node in tree.body if _bound(node) == {"PLAN"} and isinstance(node, ast.Assign))
        plan = ast.literal_eval(table)
        stitches = {
            str(key): {int(place): str(call) for place, call in each.items()} for key, each in plan["stitches"].items()
        }
        found = Export(tree, dict(plan["options"]), bool(plan["cuda_graphs"]), stitches)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise KernelOptError("it has no PLAN such as `kernelopt optimize` writes for a model") from error
    if (layout := unpinned(found.options)) and layout not in LAYOUTS.values():
        raise KernelOptError(f"it sets options of Inductor's that may change library calls or precision: {layout}")
    for node in ast.parse(frame()[1]).body:
        if [ast.dump(each) for each in tree.body if _bound(each) & _bound(node)] != [ast.dump(node)]:
            raise KernelOptError(f"its {min(_bound(node))} is not the one that this release of KernelOPT writes")
    if not isinstance(padded := found.options.get(PADDED), list) or padded != sorted(map(str, padded)):
        raise KernelOptError(f"its PLAN's options need {PADDED!r}, a sorted list of matmuls")
    return found
