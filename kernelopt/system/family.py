"""A command of the user's with all that it starts, none of which outlives a kill of this process."""

import contextlib
import secrets
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelopt.system.janitor import Janitor
from kernelopt.system.sweep import end_family


@dataclass(frozen=True)
class Family:
    process: subprocess.Popen[bytes]
    mark: str  # a variable that its processes inherit, by which even a daemon is found

    def end(self) -> None:
        end_family(self.mark, self.process.pid)
        self.process.wait()


@contextlib.contextmanager
def started(
    command: str | Sequence[str], environment: Mapping[str, str], scratch: Path, **options: Any
) -> Iterator[Family]:
    """`options` are Popen's. After a kill, `scratch` is removed once nothing can write there any more."""
    mark = f"KERNELOPT_COMMAND_{secrets.token_hex(6).upper()}"
    with Janitor() as janitor:
        janitor.order(mark=mark, remove=[scratch])
        family = Family(subprocess.Popen(command, env={**environment, mark: "1"}, **options), mark)
        try:
            janitor.order(leader=family.process.pid)
            yield family
        except BaseException:
            family.end()
            raise
