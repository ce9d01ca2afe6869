"""Puts together what the command's processes have written (worker/recorder/spool.py)."""

import collections
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelopt.jobs.codec import decode
from kernelopt.jobs.recording import KernelUse, RecordedCall
from kernelopt.recordings.shelf import Missed, Recording, stored_path

UNREAD = "a call of {}() was left out, as its values were not read; make it once by itself, outside any CUDA graph"


def collect(spool: Path, project: Path) -> tuple[Recording, list[str]]:
    """With the recorder's warnings."""
    calls: dict[str, RecordedCall] = {}
    counts: collections.Counter[str] = collections.Counter()
    kernels: dict[str, dict[KernelUse, None]] = collections.defaultdict(dict)
    missed, warnings = dict[Missed, None](), dict[str, None]()
    with_backward, unread = set[str](), dict[str, str]()
    for entry in _entries(spool):
        match entry:
            case {"key": key, "call": call}:
                files = [stored_path(project, file) for file in call["files"]]
                calls.setdefault(key, decode(RecordedCall, call | {"files": files}))
            case {"key": key, "count": count}:
                counts[key] += count
            case {"key": key, "kernel": [file, name], "backward": backward, "launchers": launchers}:
                kernels[key][KernelUse(stored_path(project, file), name, backward, tuple(launchers))] = None
            case {"key": key, "backward": True}:
                with_backward.add(key)
            case {"key": key, "unread": function}:
                unread[key] = function
            case {"missed": [file, name], "reason": reason}:
                missed[Missed(stored_path(project, file), name, reason)] = None
            case {"warning": warning}:
                warnings[warning] = None
    with_backward |= {key for key, uses in kernels.items() if any(each.backward for each in uses)}
    warnings |= {UNREAD.format(function): None for key, function in unread.items() if key not in calls}
    found = [
        replace(call, count=counts[key] or 1, kernels=(*uses,), backward=key in with_backward)
        for key, call in calls.items()
        if (uses := kernels[key])
    ]
    return Recording(tuple(sorted(found, key=str)), tuple(missed)), list(warnings)


def _entries(spool: Path) -> list[dict[str, Any]]:
    """A process that was killed, or still runs, may have written half a line."""
    lines = (line for file in sorted(spool.glob("*.jsonl")) for line in file.read_bytes().split(b"\n")[:-1])
    return [json.loads(line) for line in lines]
