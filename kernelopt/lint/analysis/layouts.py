"""The expressions of a launcher that make a view which is not contiguous."""

from dataclasses import dataclass

from kernelopt.lint.analysis.tensors import LIKE
from kernelopt.lint.analysis.values import Value, number

_KEEP_STRIDES = (".detach", ".clone", ".to", ".float", ".half", ".bfloat16", ".cuda", *LIKE)  # of a dense view
EXPANDED = "an expanded"
_SWAPS = ("transpose", "swapaxes", "swapdims")


@dataclass(frozen=True)
class View:
    value: Value  # its first argument is what it is a view of
    kind: str  # with its article
    is_dense: bool  # it has every element of its memory once, in another order
    moves_last_axis: bool  # neighbours along the last axis are not neighbours in memory


def view_of(tensor: Value) -> View | None:
    copied = False
    while tensor.op in _KEEP_STRIDES and tensor.args and not tensor.argument(None, "memory_format"):
        tensor, copied = tensor.args[0], copied or tensor.op != ".detach"
    view = _view(tensor)
    if view is None or (copied and not view.is_dense):
        return None
    inner = _view(view.value.args[0])
    return None if inner and inner.is_dense else view  # a second transposition may undo the first


def _view(value: Value) -> View | None:
    if not value.args or not (value.op in ("attr", "index") or value.op.startswith((".", "torch."))):
        return None
    name = value.detail if value.op == "attr" else value.op.removeprefix("torch").removeprefix(".")
    given = value.args[1].args if len(value.args) == 2 and value.args[1].op == "tuple" else value.args[1:]
    axes = [number(each) for each in given]
    if name in ("t", "T", "mT"):
        return View(value, "a transposed", True, True)
    if name in ("movedim", "moveaxis") and len(axes) == 2 and None not in axes and axes[0] != axes[1]:
        return View(value, "a permuted", True, -1 in axes)
    if name in _SWAPS and len(axes) == 2 and None not in axes and axes[0] != axes[1]:
        return View(value, "a transposed", True, -1 in axes)
    if name == "permute" and axes and None not in axes and axes != list(range(len(axes))):
        return View(value, "a permuted", True, axes[-1] not in (-1, len(axes) - 1))
    if name == "diagonal" or (name in ("narrow", "select") and len(axes) > 1 and axes[0]):
        return View(value, "a sliced", False, False)
    if name in ("expand", "expand_as", "broadcast_to"):
        return View(value, EXPANDED, False, False)
    return _sliced(value, given) if value.op == "index" else None


def _sliced(value: Value, parts: tuple[Value, ...]) -> View | None:
    owner = value.args[0]
    if owner.op in (".chunk", ".split", ".unbind", "torch.chunk", "torch.split"):
        axis = owner.argument(1 if owner.op == ".unbind" else 2, "dim")
        return View(owner, "a sliced", False, False) if axis and number(axis) else None
    if any(each.op not in ("slice", "const") for each in parts):  # an index of another kind may make a copy
        return None
    parts = tuple(each for each in parts if each.op == "slice" or each.detail is not None)
    is_stepped = [each.op == "slice" and number(each.args[2]) not in (None, 1) for each in parts]
    is_whole = [
        each.detail is ...
        or (each.op == "slice" and all(end.op == "const" and end.detail is None for end in each.args))
        for each in parts
    ]
    spans = [position for position, each in enumerate(parts) if each.op == "slice" or each.detail is ...]
    if any(is_stepped) or (spans and not all(is_whole[spans[0] + 1 :])):
        return View(value, "a sliced", False, len(parts) > 1 and is_stepped[-1])
    return None
