"""A benchmark's one result file, which is saved after each item so that a run can be resumed."""

import json
from pathlib import Path
from typing import Any


def machine_of(answer: dict[str, Any]) -> dict[str, Any]:
    """What a result keeps of the machine in a command's JSON."""
    return {name: answer["machine"][name] for name in ("gpu", "torch", "triton", "cpus")}


def load(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text("utf-8")) if path.exists() else {}


def save(path: Path, results: dict[str, Any]) -> None:
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps(dict(sorted(results.items())), indent=1, ensure_ascii=False) + "\n", "utf-8")
    draft.replace(path)
