"""Settings, from flags or the editor, then [tool.kernelopt] in pyproject.toml or the user's file, then defaults."""

import ast
import math
import os
import re
import secrets
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Subject, Terms
from kernelopt.system.spelling import split_command

# A repository must not be able to choose what code runs, to make the gates easier to pass, or to have runs removed.
PROJECT_KEYS = ("budget", "timeout", "arch", "memory_gb")
OWN_KEYS = ("python", "worker", "ray", "gpus", "store_mb")  # which the user's own file may set
LOCAL = "local"  # as a worker or a cluster, it sets that file aside
SEEDS = 2**31
ARCHITECTURES = (75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121)
ROOT_MARKS = (".kernelopt", "pyproject.toml", ".git")
BUDGET_S, COMPILING_BUDGET_S, AGENTS_BUDGET_S = 60.0, 300.0, 1800.0
TOKEN_BUDGET = 500_000


@dataclass(frozen=True)
class Effort:
    """How far the agents search."""

    iterations: int = 5
    plans: int = 4  # an iteration
    attempts: int = 4  # a plan
    beam: int = 4
    prompt_tokens: int = 8000  # in one request
    reply_tokens: int = 16_000  # a model that reasons spends most of them on that


@dataclass(frozen=True)
class Settings:
    root: Path
    budget: float | None = None
    timeout: float = 120.0
    arch: int = 90
    python: str = sys.executable
    worker: tuple[str, ...] = ()  # a command that ends in a Python, in the place of that one
    ray: str | None = None  # a cluster's address; `worker` is then run on its nodes
    gpus: int | None = None  # of the cluster's, at most
    seed: int = field(default_factory=lambda: secrets.randbelow(SEEDS))
    assume: tuple[str, ...] = ()
    lower_precision: bool = False
    replace_library_calls: bool = False
    memory_gb: float | None = None
    test_command: str | None = None
    llm: str | None = None
    llm_url: str | None = None  # None for OPENAI_BASE_URL
    llm_timeout: float = 300.0
    llm_batch: bool = False
    token_budget: int | None = None
    effort: Effort = Effort()
    max_calls: int = 8  # of the recorded ones, in a workload
    store_mb: float = 1024.0  # of its runs
    kernels_only: bool = False  # of a model

    def seconds(self, with_model: bool, compiles: bool = False) -> float:
        """`with_model` is for a language model, and `compiles` for a target that goes through torch.compile."""
        return self.budget or (AGENTS_BUDGET_S if with_model else COMPILING_BUDGET_S if compiles else BUDGET_S)

    def of_run(self, subject: Subject) -> "Settings":
        """With what a run's verdicts depend on as it was when the run began."""
        terms = subject.terms
        return replace(
            self,
            timeout=subject.timeout_s,
            arch=subject.arch,
            seed=subject.seed,
            memory_gb=subject.memory_gb,
            assume=terms.assume,
            lower_precision=terms.lower_precision,
            replace_library_calls=terms.replace_library_calls,
        )

    @property
    def terms(self) -> Terms:
        return Terms(self.assume, self.lower_precision, self.replace_library_calls)


EFFORT_KEYS = tuple(each.name for each in fields(Effort))
USER_KEYS = (*(each.name for each in fields(Settings) if each.name not in ("root", "effort")), *EFFORT_KEYS)


def project_root(start: Path) -> Path:
    start = start.resolve()
    marked = (folder for folder in (start, *start.parents) if any((folder / mark).exists() for mark in ROOT_MARKS))
    return next(marked, start)


def load_settings(root: Path, chosen: Mapping[str, object]) -> Settings:
    """`chosen` holds the user's own choices; None means not chosen."""
    chosen, own = {key: value for key, value in chosen.items() if value is not None}, _own_values(own_file())
    if chosen.keys() & {"worker", "ray"}:  # the two name one place, so neither is mixed with the file's
        own = {key: value for key, value in own.items() if key not in ("worker", "ray")}
    values = own | _project_values(root / "pyproject.toml") | chosen
    default = Settings(root)
    return Settings(
        root,
        _positive("budget", values["budget"], "seconds") if "budget" in values else None,
        _positive("timeout", values.get("timeout", default.timeout), "seconds"),
        _arch(values.get("arch", default.arch)),
        os.path.expanduser(str(values.get("python", default.python))),  # noqa: PTH111  (a Path would drop "./")
        _worker(values.get("worker", LOCAL)),
        _word("Ray cluster's address", values["ray"]) if values.get("ray", LOCAL) != LOCAL else None,
        _count("gpus", values["gpus"]) if "gpus" in values else None,
        _seed(values.get("seed", default.seed)),
        _conditions(values.get("assume", default.assume)),
        _switch("lower_precision", values.get("lower_precision", default.lower_precision)),
        _switch("replace_library_calls", values.get("replace_library_calls", default.replace_library_calls)),
        _positive("memory limit", values["memory_gb"], "GB") if "memory_gb" in values else None,
        _command(values["test_command"]) if "test_command" in values else None,
        _word("model", values["llm"]) if "llm" in values else None,
        _word("endpoint", values["llm_url"]) if "llm_url" in values else None,
        _positive("time limit for a reply", values.get("llm_timeout", default.llm_timeout), "seconds"),
        _switch("llm_batch", values.get("llm_batch", default.llm_batch)),
        _count("token_budget", values["token_budget"]) if "token_budget" in values else None,
        Effort(**{name: _count(name, values[name]) for name in EFFORT_KEYS if name in values}),
        _count("max_calls", values.get("max_calls", default.max_calls)),
        _positive("store's limit", values.get("store_mb", default.store_mb), "MB"),
        _switch("kernels_only", values.get("kernels_only", default.kernels_only)),
    )


def _project_values(path: Path) -> dict[str, object]:
    if not path.is_file():
        return {}
    try:
        table = dict(tomllib.loads(path.read_text("utf-8-sig")).get("tool", {}).get("kernelopt", {}))
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise KernelOptError(f"cannot read [tool.kernelopt] in {path}: {error}") from error
    table.pop("lint", None)  # kernelopt.lint.options reads it
    if unknown := sorted(set(table) - set(PROJECT_KEYS)):
        advice = f"; that is for your own {own_file()}" * (unknown[0] in OWN_KEYS)
        raise KernelOptError(f"[tool.kernelopt] in {path} may set {', '.join(PROJECT_KEYS)}, not {unknown[0]}{advice}")
    return table


def own_file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "kernelopt", "config.toml")


def _own_values(path: Path) -> dict[str, object]:
    """A relative folder would be the repository's."""
    try:
        path = path.expanduser()
        table = tomllib.loads(path.read_text("utf-8-sig")) if path.is_absolute() and path.is_file() else {}
    except RuntimeError:  # there is no home
        return {}
    except (OSError, ValueError) as error:
        raise KernelOptError(f"cannot read {path}: {error}") from error
    if unknown := sorted(set(table) - set(OWN_KEYS)):
        raise KernelOptError(f"{path} may set {', '.join(OWN_KEYS)}, not {unknown[0]}")
    return table


def _worker(value: object) -> tuple[str, ...]:
    """A list of words needs no quoting."""
    try:
        words = split_command(value) if isinstance(value, str) else value
    except ValueError as error:
        raise KernelOptError(f"cannot read the worker's command: {str(error).lower()}") from error
    if not (isinstance(words, list | tuple) and words and all(isinstance(word, str) for word in words) and words[0]):
        raise KernelOptError(
            f"the worker must be a command that ends in a Python, as `ssh gpu-box python`, not {value!r}"
        )
    return () if list(words) == [LOCAL] else tuple(words)


def _positive(name: str, value: object, unit: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise KernelOptError(f"the {name} must be a positive number of {unit}, not {value!r}")
    return float(value)


def _count(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise KernelOptError(f"{name} must be a whole number from 1 up, not {value!r}")
    return value


def _word(name: str, value: object) -> str:
    """The value is left out of the message, since an address may hold a password."""
    if not isinstance(value, str) or not value.strip() or not value.strip().isprintable():
        raise KernelOptError(f"the {name} must be one line of text that is not empty")
    return value.strip()


def _seed(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < SEEDS:
        raise KernelOptError(f"the seed must be a whole number from 0 to {SEEDS - 1}, not {value!r}")
    return value


def _switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise KernelOptError(f"{name} must be true or false, not {value!r}")
    return value


def _conditions(value: object) -> tuple[str, ...]:
    conditions = tuple(str(each).strip() for each in (value if isinstance(value, list | tuple) else [value]))
    for condition in conditions:
        try:
            compile(ast.parse(condition, mode="eval"), "the condition", "eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise KernelOptError(
                f"cannot assume {condition!r}: it is not a Python expression, such as `x.shape[-1] % 128 == 0`"
            ) from error
    return conditions


def _command(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise KernelOptError(f"the test command must be a shell command, such as `pytest tests`, not {value!r}")
    return value


def _arch(value: object) -> int:
    match = re.fullmatch(r"(?:sm_)?(\d{2,3})a?", str(value))
    if not match or int(match[1]) not in ARCHITECTURES:
        raise KernelOptError(
            f"the architecture must be one of {', '.join(f'sm_{known}' for known in ARCHITECTURES)}, not {value!r}"
        )
    return int(match[1])
