"""What this machine and this interpreter have."""

import importlib
import importlib.metadata
import os
import platform
import shutil
import subprocess
from pathlib import Path
from typing import Any

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Machine
from kernelopt.worker import ncu

BUSY_PERCENT = 30


def describe() -> Machine:
    modules: dict[str, Any] = {}
    errors: dict[str, str] = {}

    def version(name: str) -> str | None:
        try:
            modules[name] = importlib.import_module(name)
        except Exception as error:
            errors[name] = str(error)
            return None
        return str(modules[name].__version__)

    torch_version, numpy_version = version("torch"), version("numpy")
    torch = modules.get("torch")
    card = torch.cuda.get_device_properties(0) if torch and torch.version.cuda and torch.cuda.is_available() else None
    if card is None:
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it is imported
    return Machine(
        python=platform.python_version(),
        cpus=len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1,
        torch=torch_version,
        triton=version("triton"),
        numpy=numpy_version,
        cuda=torch.version.cuda if torch else None,
        gpu=card.name if card else None,
        arch=card.major * 10 + card.minor if card else None,
        ncu=ncu.find(),
        c_compiler=shutil.which(os.environ.get("CC") or "gcc") or shutil.which("clang"),
        nvidia_driver=Path("/dev/nvidiactl").exists(),
        import_errors=errors,
        multiprocessors=card.multi_processor_count if card else None,
        l2_bytes=card.L2_cache_size if card else None,
        helion=_installed("helion"),
        card=str(card.uuid) if card else None,
    )


def _installed(name: str) -> str | None:
    """Its version, without the seconds that importing it would take."""
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def is_busy() -> bool:
    """Background work would slow another program down, and could take the memory that it is about to ask for."""
    card = importlib.import_module("torch").cuda.get_device_properties(0)
    query = ["--query-gpu=utilization.gpu,memory.used,memory.total", "--format=csv,noheader,nounits"]
    try:
        report = subprocess.check_output(["nvidia-smi", f"--id=GPU-{card.uuid}", *query], text=True, timeout=10)
        percent, used, total = map(float, report.split(","))
    except (OSError, ValueError, subprocess.SubprocessError):
        return False
    return percent >= BUSY_PERCENT or used >= total / 2


def require_stack(machine: Machine) -> None:
    for name, error in machine.import_errors.items():
        raise KernelOptError(
            f"the worker's Python cannot import {name} ({error}). Install it with `pip install {name}`, "
            "or name another with --python or --worker; `kernelopt doctor` lists what is missing"
        )
