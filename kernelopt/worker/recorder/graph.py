"""Ties a launch in a backward pass, which may run in autograd's own thread, to the call that built its graph."""

import contextlib
import functools
import sys
import traceback
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

KEY = "kernelopt"
MOST_NODES = 10_000
OP_FUNCTION = "GeneratedBackwardFor_"  # how torch.library names the autograd function of an op


def mark(outputs: Iterable[Any], before: Iterable[Any], call: str) -> None:
    """Marks the nodes between the outputs and those that made the inputs."""
    seen, pending = {None, *before}, [tensor.grad_fn for tensor in outputs]
    while pending and len(seen) < MOST_NODES:
        if (each := pending.pop()) not in seen and each.next_functions:
            seen.add(each)
            each.metadata.setdefault(KEY, []).append(call)
            pending += [following for following, _ in each.next_functions]


def node() -> Any:
    """The one whose backward pass this thread is in, if any."""
    return sys.modules["torch"]._C._current_autograd_node()


def running_for() -> list[str] | None:
    """The calls whose backward pass this thread is in; None outside any."""
    if (running := node()) is None:
        return None
    calls = list(running.metadata.get(KEY, ()))
    return [] if calls and _is_recomputing() else calls


def _is_recomputing() -> bool:
    """A checkpoint runs its whole function again within whichever node first asks for a saved tensor."""
    return any(
        frame.f_code.co_name == "unpack_hook" and frame.f_globals.get("__name__") == "torch.utils.checkpoint"
        for frame, _ in traceback.walk_stack(sys._getframe())
    )


def version(tensor: Any) -> int:
    """Grows when torch changes the tensor in place."""
    return 0 if tensor.is_inference() else int(tensor._version)


@functools.cache
def hide_from_dynamo(*codes: CodeType) -> None:
    """Within torch.compile, it would compile these functions and all that they call."""
    with contextlib.suppress(AttributeError):  # before torch 2.7
        frames = sys.modules["torch"]._C._dynamo.eval_frame
        for code in codes:
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(*[frames._FrameAction.SKIP] * 2))


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """Keeps the recorder's own use of torch from the command's modes, counters and graphs."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad():
        yield
