"""An edit can only replace files, so a module that one side lacks has a stand-in there."""

from collections.abc import Iterable
from pathlib import Path

NO_MODULE = b'raise ModuleNotFoundError(f"No module named {__name__!r}", name=__name__)  # only the other side has it\n'
NO_INIT = b"# Only the other side has this file; here the folder is a namespace package.\n"


def stand_in(file: Path, present: Iterable[Path]) -> bytes:
    is_namespace = file.name == "__init__.py" and any(each.is_relative_to(file.parent) for each in present)
    return NO_INIT if is_namespace else NO_MODULE


def is_stand_in(content: bytes) -> bool:
    return content in (NO_MODULE, NO_INIT)
