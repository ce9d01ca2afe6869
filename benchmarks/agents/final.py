"""Times a finished run's three versions side by side, with none of KernelOPT's timing."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import torch

from benchmarks.compare import load_version, time_in_turns
from benchmarks.items import Item
from kernelopt.jobs.blobs import Blobs
from kernelopt.search.journal import Journal
from kernelopt.search.proposer import BASELINE
from kernelopt.store.runs import RunFolder


def can_time() -> bool:
    return torch.cuda.is_available()


def measure(item: Item, run: Path, result: dict[str, Any]) -> dict[str, Any]:
    """The tuner alone is the run's first selection, which is made before any model is asked."""
    history = Journal(RunFolder(run), Blobs()).history
    winners = {"original": None, "tuner": history.selections[0].winner, "agents": history.selections[-1].winner}
    entries = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, winner in winners.items():
            files = history.candidate(BASELINE if winner is None else winner).edit.files
            source = next((run / "files" / content for content in files.values()), item.source)
            (copy := Path(folder, f"{name}.py")).write_bytes(source.read_bytes())
            _, workload, entries[name] = load_version(item, copy)
        with torch.device("cuda"):
            inputs = workload.get_inputs()
        expected = _outputs(entries["original"](*inputs))
        for name, entry in entries.items():
            for old, new in zip(expected, _outputs(entry(*inputs)), strict=True):
                if not (new - old).norm() < 0.02 * old.norm():
                    raise RuntimeError(f"the version '{name}' of {item.name} does not agree with the original")
        times = time_in_turns({name: functools.partial(entry, *inputs) for name, entry in entries.items()})
    foreign = [attempt for attempt in history.attempts if attempt.candidate.origin == "foreign"]
    return {
        "ms": times | {"floor": history.profile.floor_ms},
        "plans": len({attempt.candidate.plan for attempt in foreign}),
        "attempts": len(foreign),
        "iterations": max((attempt.candidate.iteration for attempt in foreign), default=0),
        "largest_request": max((each.question.tokens for each in history.exchanges.values()), default=0),
        **{name: result[name] for name in ("run", "speedup", "changes", "usage", "rejections", "reason", "diff")},
    }


def _outputs(result: Any) -> list[torch.Tensor]:
    return [each.float() for each in (result if isinstance(result, tuple) else [result])]
