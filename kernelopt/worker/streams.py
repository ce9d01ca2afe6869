"""Finds out whether work on other streams is ordered with the caller's, by making any lack of order show."""

from typing import Any

import torch

from kernelopt.worker.adapters import cuda
from kernelopt.worker.timer import stamp

DELAY_MS = 40.0
MOST_STEPS = 16  # that are each followed by a delay; later ones are only stamped


class Streams:
    """Made before a call, on the caller's stream. With `probing`, that stream is first held up."""

    def __init__(self, probing: bool) -> None:
        self._callers, self._probing = torch.cuda.current_stream(), probing
        self._steps: list[tuple[Any, Any]] = []
        self.others_used = False
        if probing:
            cuda.idle(DELAY_MS)
            self._inputs_ready = stamp()

    def after_step(self) -> None:
        """To be called after each launch and each torch operation that moves data."""
        if torch.cuda.current_stream() == self._callers:
            return
        self.others_used = True
        if self._probing:
            began = stamp()
            cuda.idle(DELAY_MS if len(self._steps) < MOST_STEPS else 0.0)
            self._steps.append((began, stamp()))

    def disorder(self) -> str | None:
        if torch.cuda.current_stream() != self._callers:
            torch.cuda.set_stream(self._callers)
            return "it leaves another stream current than the caller's"
        if not self._probing:
            return None
        returned = stamp()
        torch.cuda.synchronize()
        if any(returned.elapsed_time(ended) > 0 for _, ended in self._steps):
            return "it works on another stream that the caller's stream does not wait for"
        if any(began.elapsed_time(self._inputs_ready) > 0 for began, _ in self._steps):
            return "it works on another stream that does not wait for the caller's, so its inputs may not be ready"
        return None
