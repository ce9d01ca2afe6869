"""Which Triton the user has, from package metadata: neither it nor their interpreter is run."""

import importlib.metadata
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from kernelopt.errors import KernelOptError

DISTRIBUTIONS = ("triton", "pytorch-triton", "triton-windows")


@dataclass(frozen=True)
class Triton:
    version: str  # major and minor
    stated: bool  # false if it only happens to be installed beside KernelOPT, and the kernels may run elsewhere


def stated_triton(version: object) -> Triton:
    found = re.fullmatch(r"(\d+\.\d+)(\.\S*)?", version.strip()) if isinstance(version, str) else None
    if not found:
        raise KernelOptError(f'the Triton version must be text such as "3.6", not {version!r}')
    return Triton(found[1], stated=True)


def installed_triton(python: str | None) -> Triton | None:
    """Of this interpreter, unless another is named. None where there is none, or there are several."""
    folders = sys.path if python is None else _package_folders(python)
    versions = {
        ".".join(distribution.version.split(".")[:2])
        for name in DISTRIBUTIONS
        if (distribution := next(iter(importlib.metadata.distributions(name=name, path=folders)), None))
        and distribution.version
    }
    return Triton(versions.pop(), stated=python is not None) if len(versions) == 1 else None


def _package_folders(python: str) -> list[str]:
    # Not resolved: a virtual environment's interpreter is a link to one outside it.
    folder = Path(shutil.which(python) or python).absolute().parent
    layouts = ("lib/python3*/site-packages", "local/lib/python3*/dist-packages", "Lib/site-packages")
    return [str(each) for prefix in (folder.parent, folder) for layout in layouts for each in prefix.glob(layout)]
