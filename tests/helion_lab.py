"""What the Helion tests share: small kernels, one real worker, and a made-up clock to put on it."""

import contextlib
import dataclasses
import json
import sys

import pytest

from kernelopt.jobs import kinds, records
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.helion import forcings
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker

IMPORTS = "import helion\nimport helion.language as hl\nimport torch\n\n\n"
STORE = "        out[tile] = x[tile] * factor\n"
KERNEL = f"""\
@helion.kernel()
def scale(x: torch.Tensor, factor: float):
    out = torch.empty_like(x)
    for tile in hl.tile(x.size(0)):
{STORE}    return out
"""
SCALE = f"{IMPORTS}{KERNEL}\n\ndef get_inputs():\n    return [torch.randn(4096), 0.5]\n"
# With static_shapes=False, one compilation serves all the shapes that gate 2 tries.
PRODUCT = f"""\
{IMPORTS}@helion.kernel(dot_precision="ieee", static_shapes=False)
def product(a, b):
    out = torch.empty([a.size(0), b.size(1)], dtype=a.dtype, device=a.device)
    for rows, columns in hl.tile(out.size()):
        total = hl.zeros([rows, columns])
        for inner in hl.tile(a.size(1)):
            total = torch.addmm(total, a[rows, inner].float(), b[inner, columns].to(torch.float32))
        out[rows, columns] = total
    return out


def get_inputs():
    return [torch.randn(32, 32), torch.randn(32, 32)]
"""


def line_of(text, snippet):
    return text[: text.index(snippet)].count("\n") + 1


@pytest.fixture(scope="module")
def lend():
    """Helion takes seconds to import, so many targets have one worker. Yields a stand-in for Worker.local."""
    with Worker.local(sys.executable, Blobs(), Control(), gpu=False) as worker:

        def local(python, blobs, control, gpu=True):
            vars(worker)["_blobs"] = blobs
            return contextlib.nullcontext(worker)

        yield local


@pytest.fixture(autouse=True)
def one_worker(lend, monkeypatch):
    monkeypatch.setattr(Worker, "local", lend)


def hill(config):
    """Fastest with blocks of 2048 and 8 warps."""
    keywords = json.loads(config)
    block, warps = keywords["block_sizes"][0], keywords.get("num_warps", 4)
    return 1 + 0.1 * abs(block.bit_length() - 12) + 0.2 * abs(warps.bit_length() - 4)


class Clocked:
    """A real worker with no GPU, whose launches take the time that their Helion config says.

    Helion's autotuner, the compiler and gate 1 are real. Gates 2 and 3, which take long, are so only on request.
    """

    width = 1

    def __init__(self, worker, real_gates=False, on_trial=lambda count: None):
        self._worker, self._real_gates, self._on_trial = worker, real_gates, on_trial
        self.screened, self.jobs = [], []

    def run(self, job):
        self.jobs.append(job)
        match job:
            case kinds.Describe():
                return self._machine()
            case kinds.TakeProfile() | kinds.ProfileEdit():
                return records.Profile(self._machine(), tuple(map(self._timed, self._worker.run(job).calls)))
            case kinds.RunRace():
                sides = (self._worker.run(kinds.Inspect(job.subject, edit)) for edit in (records.Edit(), job.edit))
                times = (sum(map(self._time, side.launches)) for side in sides)
                baseline, candidate = (records.Laps((ms,) * 25, (0.01,) * 25, (ms,) * 25) for ms in times)
                return records.Race((baseline,), (candidate,), records.Finding("passed", ""))
            case kinds.CheckVariations() | kinds.CheckWhole() if not self._real_gates:
                return records.Finding("passed", "as scripted")
        return self._worker.run(job)

    def stream(self, job, enough=lambda: False):
        known = {}
        for index, edit in enumerate(job.edits):
            if enough():
                return
            if isinstance(job, kinds.Screen):
                self.screened.append(json.dumps([edit.files, edit.pins]))
                self._on_trial(len(self.screened))
            if (key := json.dumps(edit.files)) not in known:
                known[key] = self._worker.run(kinds.ProfileEdit(job.subject, records.Edit(edit.files))).launches
            yield records.Trial(index, "timed", time_ms=sum(self._time(each, edit.pins) for each in known[key]))

    def _machine(self):
        return dataclasses.replace(self._worker.run(kinds.Describe()), gpu="Fake", arch=90)

    def _timed(self, call):
        launches = tuple(dataclasses.replace(each, time_ms=self._time(each)) for each in call.launches)
        return dataclasses.replace(call, launches=launches, time_ms=sum(map(self._time, launches)), launcher_ms=0.01)

    def _time(self, launch, pins=None):
        """A kernel that has "quick" in its code takes half the time."""
        imposed = [each for each in forcings(pins or {}, launch.kernel) if each.applies_to(launch.helion.arguments)]
        return hill(imposed[0].config if imposed else launch.helion.config) / (1 + ("quick" in launch.helion.triton))
