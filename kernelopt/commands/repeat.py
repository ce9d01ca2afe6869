"""The command that repeats a rejection."""

import re
import shlex
from collections.abc import Sequence

from kernelopt.settings import LOCAL, Settings, load_settings

ABSOLUTE_PATH = re.compile(r"(?<![\w.)\]])/[\w.]")


def repeat_command(
    files: Sequence[str],
    workload: str | None,
    settings: Settings,
    against: str | None = None,
    portable: bool = False,
) -> str:
    """A portable command is for a run's folder: it leaves out the flags that name a path or a worker."""
    usual = load_settings(settings.root, {})
    elsewhere = (settings.worker, settings.ray) != (usual.worker, usual.ray)
    worker = shlex.join(settings.worker) or (not settings.ray and LOCAL)
    local = {"--python": settings.python != usual.python and settings.python, "--test-command": settings.test_command}
    local |= {"--worker": worker, "--ray": settings.ray} if elsewhere and not portable else {}
    options = [
        ("--against", against),
        ("--workload", workload),
        *(("--assume", condition) for condition in settings.assume),
        ("--arch", settings.arch != usual.arch and f"sm_{settings.arch}"),
        ("--timeout", settings.timeout != usual.timeout and f"{settings.timeout:g}"),
        ("--memory-limit", settings.memory_gb != usual.memory_gb and f"{settings.memory_gb:g}"),
        ("--max-calls", settings.max_calls != usual.max_calls and str(settings.max_calls)),
        *((flag, value) for flag, value in local.items() if not (portable and ABSOLUTE_PATH.search(value or ""))),
    ]
    words = ["kernelopt", "verify", *(f"./{file}" if file.startswith("-") else file for file in files)]
    for flag, value in options:
        if value:
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    words += ["--allow-lower-precision"] * settings.lower_precision
    words += ["--allow-replacing-library-calls"] * settings.replace_library_calls
    return shlex.join([*words, "--seed", str(settings.seed)])


def target_argument(file: object, name: str | None) -> str:
    return f"{file}::{name}" if name else str(file)
