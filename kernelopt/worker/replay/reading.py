"""A subject's recorded calls."""

import functools
import json

from kernelopt.jobs.codec import decode
from kernelopt.jobs.recording import CALLS, Replay
from kernelopt.jobs.records import Subject
from kernelopt.worker.files import FileStore


def replay_of(subject: Subject, files: FileStore) -> Replay | None:
    return _read(files, subject.recording[CALLS]) if subject.recording else None


@functools.lru_cache(maxsize=4)
def _read(files: FileStore, name: str) -> Replay:
    return decode(Replay, json.loads(files.read(name)))
