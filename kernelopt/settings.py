"""Settings, from flags or the editor, then [tool.kernelopt] in pyproject.toml, then defaults."""

import math
import re
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kernelopt.errors import KernelOptError

# A repository must not be able to choose what program runs, so `python` is not among these.
PROJECT_KEYS = ("budget", "timeout", "arch")
ARCHITECTURES = (75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121)
ROOT_MARKS = (".kernelopt", "pyproject.toml", ".git")


@dataclass(frozen=True)
class Settings:
    root: Path
    budget: float = 60.0
    timeout: float = 120.0
    arch: int = 90
    python: str = sys.executable


def project_root(start: Path) -> Path:
    start = start.resolve()
    marked = (folder for folder in (start, *start.parents) if any((folder / mark).exists() for mark in ROOT_MARKS))
    return next(marked, start)


def load_settings(root: Path, chosen: Mapping[str, object]) -> Settings:
    """`chosen` holds the user's own choices; None means not chosen."""
    values = _project_values(root / "pyproject.toml") | {key: v for key, v in chosen.items() if v is not None}
    default = Settings(root)
    return Settings(
        root,
        _seconds("budget", values.get("budget", default.budget)),
        _seconds("timeout", values.get("timeout", default.timeout)),
        _arch(values.get("arch", default.arch)),
        str(values.get("python", default.python)),
    )


def _project_values(path: Path) -> dict[str, object]:
    if not path.is_file():
        return {}
    try:
        table = dict(tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("kernelopt", {}))
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise KernelOptError(f"cannot read [tool.kernelopt] in {path}: {error}") from error
    if unknown := sorted(set(table) - set(PROJECT_KEYS)):
        raise KernelOptError(f"[tool.kernelopt] in {path} may set {', '.join(PROJECT_KEYS)}, not {unknown[0]}")
    return table


def _seconds(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise KernelOptError(f"the {name} must be a positive number of seconds, not {value!r}")
    return float(value)


def _arch(value: object) -> int:
    match = re.fullmatch(r"(?:sm_)?(\d{2,3})a?", str(value))
    if not match or int(match[1]) not in ARCHITECTURES:
        raise KernelOptError(
            f"the architecture must be one of {', '.join(f'sm_{known}' for known in ARCHITECTURES)}, not {value!r}"
        )
    return int(match[1])
