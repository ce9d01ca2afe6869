"""Writing to the user's own files: all or none, and nothing left beside them."""

import contextlib
import os
import secrets
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from kernelopt.system.files import CannotWrite, rename, writing
from kernelopt.system.janitor import Janitor
from kernelopt.system.sweep import remove


def write(file: Path, content: bytes) -> None:
    write_all({file: content})


def write_all(contents: Mapping[Path, bytes], last_check: Callable[[], None] = lambda: None) -> None:
    """Replaces each file in one step, keeping its mode and any symbolic link to it; and none until all are ready.

    `last_check` raises to call it off. Once it has passed, the janitor finishes the job if this process is killed.
    """
    streams = {file: content for file, content in contents.items() if file.exists() and not file.is_file()}
    files = {file.resolve(): content for file, content in contents.items() if file not in streams}
    drafts = {file: file.with_name(f".kernelopt-{secrets.token_hex(6)}") for file in files}
    with Janitor() as janitor:
        janitor.order(remove=[*drafts.values()])
        try:
            for file, draft in drafts.items():
                _prepare(draft, file, files[file])
            last_check()
            for stream, content in streams.items():
                with writing(stream):
                    stream.write_bytes(content)
            _swap(drafts, janitor)
        finally:
            for draft in drafts.values():
                remove(draft)


def _prepare(draft: Path, file: Path, content: bytes) -> None:
    with writing(file):
        old = file.stat() if file.exists() else None
        if old and not (os.access(file, os.W_OK) and old.st_mode & 0o222):
            raise CannotWrite(f"cannot write {file}: it is read-only")
        draft.touch(0o600 if old else 0o666, exist_ok=False)
        with draft.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())  # some file systems report a full disk only now
        if old and sys.platform != "win32":
            with contextlib.suppress(OSError):  # as when root, in a container, edits a user's checkout
                os.chown(draft, old.st_uid, old.st_gid)
        if old:
            draft.chmod(old.st_mode & 0o7777)


def _swap(drafts: Mapping[Path, Path], janitor: Janitor) -> None:
    """A file may refuse, as one does that is a mount point or is open on Windows. Those before it then go back."""
    before = {file: file.read_bytes() if file.exists() else None for file in list(drafts)[:-1]}
    janitor.order(rename=[(draft, file) for file, draft in drafts.items()])
    try:
        for file, draft in drafts.items():
            with writing(file):
                rename(draft, file)
    except BaseException:
        janitor.order(rename=())
        done = [file for file, draft in drafts.items() if not draft.exists()]
        for file in done if len(done) < len(drafts) else ():
            if (content := before[file]) is None:
                file.unlink()
            else:
                _prepare(drafts[file], file, content)
                rename(drafts[file], file)
        raise
