"""The tensors that a runner holds: the inputs that it was sent, and the results of its last call."""

import gc
from typing import Any

import torch

from kernelopt.worker.mailbox import Mailbox, Piece
from kernelopt.worker.tensors import Packed, pack, same_bytes, storage_id

NOTHING = Packed(None, [])


class Holdings:
    """Each public method but refilled() is an operation that the judge can ask for."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._mailbox: Mailbox | None = None
        self.pristine = self._working = self._outgoing = NOTHING
        self.observed: Any = None
        self.given = NOTHING  # the copy of the inputs that the last call got

    def expect(self, layout: Any, sizes: list[int], hollow: bool) -> None:
        """Makes room for the next inputs. Hollow ones are not copied, since that would touch all of their pages."""
        # Refilling the same tensors, as a training loop does, exposes results that are cached by address.
        working = self._working if (self._working.layout, self._working.sizes) == (layout, sizes) else NOTHING
        self.pristine = self._working = self._outgoing = self.given = NOTHING
        self.observed = None
        self.pristine = Packed(layout, [torch.empty(size, dtype=torch.uint8, device=self._device) for size in sizes])
        self._working = self.pristine if hollow else working

    def receive(self, address: dict[str, Any], load: list[Piece]) -> None:
        self._open(address).take(self.pristine.storages, load)

    def results(self) -> dict[str, Any]:
        """What there is to fetch. An input that is as it was sent need not go back: its index stands for it."""
        self._outgoing, self.observed = pack(self.observed), None
        inputs = {storage_id(storage): index for index, storage in enumerate(self.given.storages) if storage.numel()}

        def as_sent(storage: torch.Tensor) -> int | None:
            index = inputs.get(storage_id(storage))
            return index if index is not None and same_bytes(storage, self.pristine.storages[index]) else None

        unchanged = [as_sent(storage) for storage in self._outgoing.storages]
        return {"layout": self._outgoing.layout, "sizes": self._outgoing.sizes, "unchanged": unchanged}

    def deliver(self, address: dict[str, Any], load: list[Piece]) -> None:
        self._open(address).put(self._outgoing.storages, load)

    def forget_results(self) -> None:
        self._outgoing, self.given, self.observed = NOTHING, NOTHING, None

    def release(self) -> None:
        """Gives all memory back to the card."""
        self.forget_results()
        self.pristine = self._working = NOTHING
        if self._device == "cuda":
            gc.collect()  # the user's code, or a traceback, may hold tensors in a cycle
            torch.cuda.empty_cache()

    def refilled(self) -> Packed:
        if self._working is NOTHING:
            self._working = self.pristine.copy()
        elif self._working is not self.pristine:
            for working, pristine in zip(self._working.storages, self.pristine.storages, strict=True):
                working.copy_(pristine)
        return self._working

    def _open(self, address: dict[str, Any]) -> Mailbox:
        if self._mailbox is None or self._mailbox.address != address:
            self._mailbox = Mailbox.open(address)
        return self._mailbox
