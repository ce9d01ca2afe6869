"""Decides which calls' values are worth copying, and writes the chosen calls down."""

import collections
from dataclasses import dataclass
from weakref import WeakValueDictionary

from .notes import Note
from .places import Name
from .spool import Spool

MOST_KINDS = 64  # of calls, for one function
MOST_IN_VAIN = 8  # copies of a function's tensors that came to nothing


@dataclass
class Choice:
    note: Note
    kernels: dict[Name, tuple[str, ...]]  # each with the launchers on the way to it
    count: int = 1


class Ledger:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._written: dict[Name, set[str]] = collections.defaultdict(set)
        # Calls with values that may yet be written, once the outermost call around them ends.
        self._pending: dict[Name, WeakValueDictionary[str, Note]] = collections.defaultdict(WeakValueDictionary)
        self._in_vain: collections.Counter[tuple[Name, bool]] = collections.Counter()

    def sample(self, note: Note, is_inner: bool) -> None:
        key, written, pending = note.key, self._written[note.callee], self._pending[note.callee]
        if key in written:
            return
        in_vain = self._in_vain[note.callee, is_inner] - len(pending)
        if earlier := pending.get(key):
            note.samples = earlier.samples
        elif len(written) + len(pending) < MOST_KINDS and in_vain < MOST_IN_VAIN:
            self._in_vain[note.callee, is_inner] += 1
            note.take_samples()
            if note.samples is not None:
                pending[key] = note

    def write(self, key: str, choice: Choice) -> None:
        note, spool = choice.note, self._spool
        written = self._written[note.callee]
        self._in_vain[note.callee, True] = self._in_vain[note.callee, False] = 0
        if key not in written and len(written) >= MOST_KINDS:
            spool.warn(
                f"{note.callee.name}() was called in over {MOST_KINDS} ways; the first {MOST_KINDS} were recorded"
            )
            return
        if key not in written and note.samples is not None:
            written.add(key)
            if not note.write(key, spool):
                spool.warn(f"calls of {note.callee.name}() were left out, as the recordings are at their size limit")
        elif key not in written:
            spool.once(key=key, unread=note.callee.name)
        spool.count(key, choice.count)
        for kernel, launchers in choice.kernels.items():
            spool.once(key=key, kernel=[str(kernel.file), kernel.name], backward=False, launchers=launchers)
