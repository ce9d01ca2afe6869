"""The checks that the gates are compared with: torch.allclose on the workload, in Triton's interpreter.

The interpreter is far too slow for the examples' own sizes, so each has a smaller one that is as ragged, or as
even, as the original. As on a GPU, an access just outside a tensor goes unnoticed, and one far outside it crashes.
"""

import json
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from benchmarks.compare import load_file
from kernelopt.worker.adapters import interpreter, launches, roles
from kernelopt.worker.guards import Fences
from kernelopt.worker.judge.inputs import resized

SIZES = {
    "attention": {32: 2, 4096: 192},
    "column_sum": {32768: 256, 4096: 128},
    "cross_entropy": {8192: 8, 50257: 9297},
    "layer_norm": {16384: 8},
    "matmul": {8192: 128, 4096: 64, 14336: 192},
    "rms_norm": {16384: 2, 32: 8},
    "softmax": {8192: 8},
    "swiglu": {8192: 2},
    "transpose": {8192: 64, 14336: 96},
}
CHECKS = {"allclose": (1, 1e-2), "three_seeds": (3, 1e-3)}  # seeds, and both tolerances
LIMIT_S = 60


def _outputs(name: str, path: Path) -> list[torch.Tensor]:
    module, outputs, fences = load_file(path), [], Fences(0)

    def smaller(function: str) -> Any:
        make = getattr(torch, function)
        return mock.patch.object(torch, function, lambda *args, **kwargs: make(*resized(args, SIZES[name]), **kwargs))

    def padded(value: Any) -> Any:
        return torch.empty_like(value).copy_(value) if isinstance(value, torch.Tensor) else value

    for seed in range(max(seeds for seeds, _ in CHECKS.values())):
        torch.manual_seed(seed)
        with smaller("randn"), smaller("randint"):
            inputs = module.get_inputs()
        with fences, launches.pinned({}):
            outputs.append(getattr(module, name)(*map(padded, inputs)).float())
    return outputs


def _missed(name: str, path: Path, expected: list[torch.Tensor]) -> list[str]:
    """The checks that the mutant passes. It runs in a child, since it may crash."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return [check for bit, check in enumerate(CHECKS) if status > 0 and status >> bit & 1]
    status = 0
    try:
        signal.alarm(LIMIT_S)
        pairs = list(zip(_outputs(name, path), expected, strict=True))
        for bit, (seeds, tolerance) in enumerate(CHECKS.values()):
            status |= all(torch.allclose(*pair, rtol=tolerance, atol=tolerance) for pair in pairs[:seeds]) << bit
    finally:
        os._exit(status)


def main() -> None:
    """Reads an example's name, its text and its mutants' texts, and prints the checks that each mutant passes."""
    name, baseline, texts = json.load(sys.stdin)
    roles.assume("interpreter", 90, has_gpu=False)
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(interpreter, "_check_access"):
        paths = [Path(folder, f"{number}.py") for number in range(len(texts) + 1)]
        for path, text in zip(paths, [baseline, *texts], strict=True):
            path.write_text(text, "utf-8")
        expected = _outputs(name, paths[0])
        itself, *found = (_missed(name, path, expected) for path in paths)
    if itself != list(CHECKS):
        raise SystemExit(f"{name} does not pass the plain checks against itself")
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
