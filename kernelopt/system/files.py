"""Writing to the store, so that a reader finds the old content or the new."""

import contextlib
import errno
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from kernelopt.errors import KernelOptError

DRAFT = ".part"


class CannotWrite(KernelOptError):
    """It says nothing about the user's code."""


class NewerFormat(KernelOptError):
    """What it names must be neither read, changed nor removed."""


def require_format(found: int, known: int, what: object) -> None:
    if found > known:
        raise NewerFormat(
            f"{what} was written by a newer KernelOPT (format {found}, and this one reads {known}): upgrade it"
        )


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        remedy = "; free some space, as with `kernelopt clean`" * (error.errno == errno.ENOSPC)
        raise CannotWrite(f"cannot write {path}: {error.strerror or error}{remedy}") from error


def replace_file(path: Path, content: bytes) -> None:
    """The caller holds a lock, since the draft's name is fixed. So a draft that a kill left is used up next time."""
    draft = path.with_name(path.name + DRAFT)
    with writing(path):
        try:
            draft.unlink(missing_ok=True)
            draft.write_bytes(content)
            rename(draft, path)
        finally:
            draft.unlink(missing_ok=True)


def rename(draft: Path, path: Path) -> None:
    """Windows refuses while another process, such as a second editor or a virus scanner, reads either file."""
    for wait_s in (0.01, 0.05, 0.2, 1.0) if sys.platform == "win32" else ():
        with contextlib.suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(wait_s)
    draft.replace(path)
