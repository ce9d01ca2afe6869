"""What a worker has for as long as it lives."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from kernelopt.jobs.records import Machine
from kernelopt.worker.files import FileStore
from kernelopt.worker.nursery import Nursery


@dataclass
class Host:
    files: FileStore
    nursery: Nursery
    machine: Machine
    note: Callable[[str], None]
    excuse: Callable[[float], None]  # seconds that are not to count against the budget
    cancelled: threading.Event = field(default_factory=threading.Event)  # of the job in hand
