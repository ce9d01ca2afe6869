"""What to check: flags, then the nearest [tool.kernelopt.lint] above a file, then defaults."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from kernelopt.errors import KernelOptError
from kernelopt.lint.installed import Triton, stated_triton
from kernelopt.lint.rules import RULES, matching, require_matching

KEYS = ("select", "ignore", "exclude", "triton_version")
ALWAYS = "KO0"  # a file that could not be checked must not pass for a clean one because of `select`


@dataclass(frozen=True)
class Options:
    codes: frozenset[str] = frozenset(each.code for each in RULES)
    triton: Triton | None = None
    exclude: GitIgnoreSpec | None = None
    root: Path | None = None  # of the patterns in `exclude`

    def excludes(self, path: Path, is_folder: bool = False) -> bool:
        if self.exclude is None or self.root is None or not path.is_relative_to(self.root):
            return False
        return self.exclude.match_file(path.relative_to(self.root).as_posix() + "/" * is_folder)


def load_options(folder: Path, chosen: Mapping[str, object], installed: Triton | None) -> Options:
    """`chosen` holds the user's own choices; None means not chosen. Their `ignore` adds to the project's."""
    file, table = _nearest_table(folder)
    try:
        if unknown := sorted(set(table) - set(KEYS)):
            raise KernelOptError(f"it may set {', '.join(KEYS)}, not {unknown[0]}")
        codes = _codes("select", table.get("select", ["ALL"])) - _codes("ignore", table.get("ignore", []))
        skipped = _codes("ignore", table.get("ignore", []))
        triton = stated_triton(table["triton_version"]) if "triton_version" in table else installed
        exclude = GitIgnoreSpec.from_lines(_words("exclude", table["exclude"])) if "exclude" in table else None
    except (KernelOptError, ValueError) as error:
        raise KernelOptError(f"[tool.kernelopt.lint] in {file}: {error}") from error
    if chosen.get("select") is not None:
        codes = _codes("select", chosen["select"])
    if chosen.get("triton_version") is not None:
        triton = stated_triton(chosen["triton_version"])
    codes |= {each.code for each in matching(ALWAYS)} - skipped
    return Options(codes - _codes("ignore", chosen.get("ignore") or []), triton, exclude, file.parent if file else None)


def _nearest_table(folder: Path) -> tuple[Path | None, dict[str, object]]:
    for file in (each / "pyproject.toml" for each in (folder, *folder.parents)):
        try:
            content = file.read_bytes() if file.is_file() else b""
        except OSError:
            continue
        if b"kernelopt" not in content:  # another project's broken file is no concern of ours
            continue
        try:
            table = tomllib.loads(content.decode("utf-8-sig")).get("tool", {}).get("kernelopt", {}).get("lint")
            if table is not None:
                return file, {key.replace("-", "_"): value for key, value in table.items()}
        except (ValueError, AttributeError, RecursionError) as error:
            cause = "it is not a table" if isinstance(error, AttributeError) else error
            raise KernelOptError(f"cannot read [tool.kernelopt.lint] in {file}: {cause}") from error
    return None, {}


def _words(key: str, value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
        raise KernelOptError(f"{key} must be a list of strings, not {value!r}")
    return value


def _codes(key: str, selectors: object) -> frozenset[str]:
    return frozenset(each.code for selector in _words(key, selectors) for each in require_matching(selector))
