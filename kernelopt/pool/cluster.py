"""A Ray cluster, reached through `ray_relay.py`."""

import importlib.util
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

from kernelopt.errors import KernelOptError
from kernelopt.pool.connection import POLL_S, Route
from kernelopt.pool.control import Control
from kernelopt.pool.environment import without_model_keys
from kernelopt.system.janitor import APART


def route_to(address: str, python: Sequence[str], gpu: bool = True) -> Route:
    """`python` is the command on a node; none for the interpreter that Ray runs there."""
    return Route([*_relay(address), *(python or [""])], "the Ray cluster", gpu)


def count_gpus(address: str, control: Control) -> int:
    with subprocess.Popen(
        _relay(address), stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, env=without_model_keys(), **APART
    ) as asking:
        while asking.poll() is None and not control.abort.wait(POLL_S):
            pass
        asking.kill()
        answer = asking.communicate()[0].decode(errors="replace").strip().rpartition("\n")[2]
    control.carry_on()
    if not answer.isdigit():
        raise KernelOptError(answer or f"cannot join the Ray cluster at {address}")
    return int(answer)


def _relay(address: str) -> list[str]:
    if importlib.util.find_spec("ray") is None:
        raise KernelOptError("Ray is not installed: `pip install 'ray[client]==VERSION'`, with the cluster's version")
    return [sys.executable, "-P", str(Path(__file__).with_name("ray_relay.py")), address]
