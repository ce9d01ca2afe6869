"""`check`: the rules over files and folders. A file that cannot be checked is one finding, and the run goes on."""

import functools
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kernelopt.errors import Aborted, KernelOptError
from kernelopt.lint.engine import TOO_LARGE, about_the_file, check_text, fix_text
from kernelopt.lint.files import python_files
from kernelopt.lint.findings import Finding
from kernelopt.lint.installed import installed_triton
from kernelopt.lint.options import Options, load_options
from kernelopt.lint.rules.unchecked import MAX_BYTES, REFUSED, UNREADABLE
from kernelopt.pool.control import Control
from kernelopt.source.encoding import decode_source, encode_like
from kernelopt.system.janitor import scratch_folder


@dataclass(frozen=True)
class Checked:
    path: str  # as the user would write it
    findings: Sequence[Finding]
    fixed: int = 0


def check(
    paths: Sequence[str], chosen: Mapping[str, object], python: str | None, fix: bool, control: Control
) -> list[Checked]:
    """A file that is named is checked even if git ignores it. `exclude` holds for it too, for a commit hook's sake."""
    if missing := [path for path in paths if not os.path.lexists(path)]:
        raise KernelOptError(f"there is no file or folder {missing[0]!r}")
    if python is not None and not shutil.which(python):
        raise KernelOptError(f"there is no interpreter {python!r}")
    installed = installed_triton(python)
    options_in = functools.cache(lambda folder: load_options(folder, chosen, installed))

    def excluded(path: Path, is_folder: bool) -> bool:
        return options_in(path.parent).excludes(path, is_folder)

    files: dict[Path, tuple[Path, str, OSError | None]] = {}  # by where each really is, so that none is checked twice
    for given in paths:
        top = Path(os.path.normpath(Path(given).absolute()))
        options_in(top if top.is_dir() else top.parent)  # a wrong setting is an error even with no file to check
        found = python_files(top, excluded) if top.is_dir() else [] if excluded(top, False) else [(top, None)]
        for path, error in sorted(found, key=lambda each: each[0]):
            files.setdefault(Path(os.path.realpath(path)), (path, str(Path(given, path.relative_to(top))), error))

    checked = []
    for real, (path, shown, error) in files.items():
        if control.abort.is_set():
            raise Aborted
        options = options_in(path.parent)
        findings, fixed = ([_unreadable(error)], 0) if error else _check_file(real, options, fix)
        checked.append(Checked(shown, [each for each in findings if each.code in options.codes], fixed))
    return checked


def _check_file(path: Path, options: Options, fix: bool) -> tuple[list[Finding], int]:
    try:
        if path.stat().st_size > MAX_BYTES:
            return [about_the_file(REFUSED, TOO_LARGE)], 0
        if not path.is_file():  # reading a pipe would wait for ever
            return [about_the_file(UNREADABLE, "it is not a regular file")], 0
        content = path.read_bytes()
        text = decode_source(content, "the file")
    except OSError as error:
        return [_unreadable(error)], 0
    except (KernelOptError, LookupError) as error:
        return [about_the_file(UNREADABLE, str(error))], 0
    findings = check_text(text, options)
    if not fix or not any(each.fix and each.fix.safe for each in findings):
        return findings, 0
    text, fixed = fix_text(text, options)
    try:
        _replace(path, content, encode_like(content, text))
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        return [about_the_file(UNREADABLE, f"the fixes were not written: {cause}"), *findings], 0
    return check_text(text, options), fixed


def _unreadable(error: OSError) -> Finding:
    return about_the_file(UNREADABLE, f"it cannot be read: {error.strerror or error}")


def _replace(path: Path, old: bytes, new: bytes) -> None:
    """All at once, so that a full disk leaves the old file."""
    status = path.stat()
    if not (os.access(path, os.W_OK) and status.st_mode & 0o222):
        raise OSError("the file is read-only")
    if path.read_bytes() != old:
        raise OSError("the file changed while it was being checked")
    with scratch_folder(path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_bytes(new)
        shutil.copymode(path, draft)
        if status.st_nlink == 1 and (draft.stat().st_uid, draft.stat().st_gid) == (status.st_uid, status.st_gid):
            draft.replace(path)
            return
    path.write_bytes(new)  # in place, which keeps its other names and its owner; the draft showed that there is room
