"""The settings, as keyword arguments."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from kernelopt.errors import KernelOptError
from kernelopt.settings import USER_KEYS, Settings, load_settings, project_root

AnyPath = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """For type checkers. Every one of `USER_KEYS` is taken, and None means not chosen."""

    budget: float | None
    timeout: float | None
    arch: int | str | None
    python: AnyPath | None
    worker: str | Sequence[str] | None
    ray: str | None
    gpus: int | None
    seed: int | None
    assume: Sequence[str] | None
    lower_precision: bool | None
    replace_library_calls: bool | None
    memory_gb: float | None
    test_command: str | None
    max_calls: int | None
    store_mb: float | None
    kernels_only: bool | None
    llm: str | None
    llm_url: str | None
    llm_timeout: float | None
    llm_batch: bool | None
    token_budget: int | None
    iterations: int | None
    plans: int | None
    attempts: int | None
    beam: int | None
    prompt_tokens: int | None
    reply_tokens: int | None


def settings_of(project: AnyPath | None, options: Mapping[str, object]) -> Settings:
    for name in sorted(options.keys() - USER_KEYS):
        close = difflib.get_close_matches(name, USER_KEYS, n=1)
        raise TypeError(f"there is no setting {name!r}" + "".join(f"; did you mean {each!r}?" for each in close))
    if project is not None and not Path(project).is_dir():
        raise KernelOptError(f"the project must be a folder, and {os.fspath(project)} is not one")
    return load_settings(project_root(Path.cwd()) if project is None else Path(project).resolve(), options)
