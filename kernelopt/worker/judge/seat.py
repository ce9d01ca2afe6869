"""What the judge has for any kind of subject: the card and its lease, seeds, and a way to start runners."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import torch

from kernelopt.jobs.codec import encode
from kernelopt.jobs.records import Subject
from kernelopt.worker.host import Host
from kernelopt.worker.judge.runners import Runner, default_memory_limit
from kernelopt.worker.lease import lease, lease_file

T = TypeVar("T")
# The shared memory that one block may ask for, by architecture. Consumer and embedded chips have the default.
SHARED_KB = {70: 96, 75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227}
DEFAULT_SHARED_KB = 99
NOTE_EVERY_S = 5.0


def has_gpu(host: Host) -> bool:
    return host.machine.gpu is not None


class Seat:
    def __init__(self, subject: Subject, host: Host) -> None:
        self.subject, self.host = subject, host
        self.gpu = has_gpu(host)
        self.device, self.role = ("cuda", "gpu") if self.gpu else ("cpu", "interpreter")
        card: Any = torch.cuda.get_device_properties(0) if self.gpu else None
        self._lease_file = lease_file(str(card.uuid)) if card else None
        self._leased = False
        self.arch = arch = host.machine.arch or subject.arch
        limit = card.shared_memory_per_block_optin if card else SHARED_KB.get(arch, DEFAULT_SHARED_KB) << 10
        told = dataclasses.replace(subject, seed=0)  # a candidate is not told what inputs are to come
        self._greeting = {"subject": encode(told), "arch": arch, "shared_limit": limit}
        self._memory_limit = int(subject.memory_gb * 2**30) if subject.memory_gb else default_memory_limit()
        self.card_bytes: float = card.total_memory if card else float("inf")
        self._found: dict[str, Any] = {}

    def once(self, key: str, find: Callable[[], T]) -> T:
        """For what is found out about the baseline, which holds for every candidate."""
        if key not in self._found:
            self._found[key] = find()
        return cast(T, self._found[key])

    def seed(self, purpose: str) -> int:
        return int.from_bytes(hashlib.sha256(f"{self.subject.seed} {purpose}".encode()).digest()[:4]) >> 2

    def runner(self, role: str, **more: Any) -> Runner:
        greeting = self._greeting | {"gpu": self.gpu and role != "interpreter"} | more
        return Runner(self.host.nursery, role, greeting, self.subject.timeout_s, self._memory_limit)

    @contextlib.contextmanager
    def leased(self) -> Iterator[None]:
        if self._lease_file is None or self._leased:
            yield
            return
        unnoted_s = 0.0

        def waited(seconds: float) -> None:
            nonlocal unnoted_s
            self.host.excuse(seconds)
            if (unnoted_s := unnoted_s + seconds) > NOTE_EVERY_S:
                unnoted_s = 0.0
                self.host.note("waiting for another KernelOPT run to leave the GPU")

        with lease(self._lease_file, waited):
            self._leased = True
            try:
                yield
            finally:
                self._leased = False
