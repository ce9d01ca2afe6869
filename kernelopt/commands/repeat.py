"""The commands that repeat a rejection, and that go on with a run."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from kernelopt.settings import LOCAL, Settings, load_settings

Value = str | Literal[False] | None  # of a flag, which is left out unless it is a string
ABSOLUTE_PATH = re.compile(r"(?<![\w.)\]])/[\w.]")
MAY_HOLD_A_KEY = re.compile("[@?#]")


def repeat_command(
    files: Sequence[str],
    workload: str | None,
    settings: Settings,
    against: str | None = None,
    portable: bool = False,
) -> str:
    """A portable command is for a run's folder: it leaves out the flags that name a path or a worker."""
    usual = load_settings(settings.root, {})
    local = _local_flags(settings, with_worker=not portable)
    options: list[tuple[str, Value]] = [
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
    words += _spelt(options)
    words += ["--allow-lower-precision"] * settings.lower_precision
    words += ["--allow-replacing-library-calls"] * settings.replace_library_calls
    return shlex.join([*words, "--seed", str(settings.seed)])


def resume_command(run: str, settings: Settings) -> str:
    """With the same worker and LLM, or the run would go on with this machine's GPU and the environment's endpoint."""
    flags, url = _local_flags(settings, with_worker=True), settings.llm_url
    if not settings.llm_batch:
        flags |= {"--llm": settings.llm, "--llm-url": "URL" if url and MAY_HOLD_A_KEY.search(url) else url}
    return shlex.join(["kernelopt", "resume", run, *_spelt(flags.items())])


def _local_flags(settings: Settings, with_worker: bool) -> dict[str, Value]:
    """Those that a run's folder does not keep."""
    usual = load_settings(settings.root, {})
    is_here = not (settings.worker or settings.ray)
    flags: dict[str, Value] = {"--python": is_here and settings.python != usual.python and settings.python}
    if with_worker and (settings.worker, settings.ray) != (usual.worker, usual.ray):
        flags |= {"--worker": LOCAL if is_here else shlex.join(settings.worker), "--ray": settings.ray}
    return flags | {"--test-command": settings.test_command}


def _spelt(options: Iterable[tuple[str, Value]]) -> Iterator[str]:
    for flag, value in options:
        if value:
            yield from [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def target_argument(file: object, name: str | None) -> str:
    return f"{file}::{name}" if name else str(file)
