"""What the tests share: a scratch project, real workers on it, and a few small kernels."""

import contextlib
import json
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from kernelopt.gates.cascade import Cascade
from kernelopt.jobs.kinds import TakeProfile
from kernelopt.jobs.records import Edit
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import Settings
from kernelopt.targets.base import Request
from kernelopt.targets.load import load_target

ROOT = Path(__file__).resolve().parent.parent
KERNELOPT = [sys.executable, "-m", "kernelopt"]
IMPORTS = "import torch\nimport triton\nimport triton.language as tl\n\n\n"

# Its loads are 32 bits wide, so that there is something to suggest even with no GPU.
SCALE = (
    IMPORTS
    + '''\
@triton.jit
def scale_kernel(x_ptr, out_ptr, n, factor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    x = tl.load(x_ptr + offsets, mask=mask)
    tl.store(out_ptr + offsets, x * factor, mask=mask)


def scale(x, factor):
    """Größe mal factor."""
    out = torch.empty_like(x)
    n = x.numel()
    scale_kernel[(triton.cdiv(n, 128),)](x, out, n, factor, BLOCK=128)  # the launch
    return out


def get_inputs():
    return [torch.randn(4096), 0.5]
'''
)


LAUNCH = "    n = x.numel()\n"


def doing(code):
    """SCALE with one more statement in its launcher."""
    return changed(SCALE, LAUNCH, f"{LAUNCH}    {code}\n")


def example(name):
    return (ROOT / "examples" / f"{name}.py").read_text()


def changed(text, old, new):
    assert old in text, old
    return text.replace(old, new)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


@contextlib.contextmanager
def running(command, **options):
    """Popen, but a test that fails kills the process instead of waiting for it to end."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        except BaseException:
            process.kill()
            raise


def processes_with(variable):
    """The processes whose environment has this variable, which all that we start inherits."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if variable.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


@dataclass
class Bench:
    """A target with its worker, for judging several candidates."""

    target: object
    worker: Worker
    profile: object

    def judge(self, text, pins=None):
        edit = Edit(self.target.stitch(text), pins or {})
        return Cascade(self.target, self.profile, self.worker, lambda _: None).judge(edit)

    def accepts(self, text):
        """Returns what gate 2 covered."""
        verdict = self.judge(text)
        assert verdict.correct, verdict.obstacle
        return verdict.gates[1].coverage

    def rejects(self, text, gate, message):
        """Returns the counterexample."""
        obstacle = self.judge(text).obstacle
        assert (obstacle.name, obstacle.status) == (gate, "failed"), obstacle
        assert message in obstacle.detail
        return obstacle.counterexample


@dataclass
class Project:
    root: Path

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def run(self, *args, **options):
        return subprocess.run([*KERNELOPT, *map(str, args)], cwd=self.root, capture_output=True, text=True, **options)

    def json(self, *args, status=0):
        done = self.run(*args, "--format", "json")
        assert done.returncode == status, done.stderr + done.stdout
        return json.loads(done.stdout)

    def refusal(self, *args):
        """The one message of a command that could not do its job."""
        done = self.run(*args)
        assert (done.returncode, done.stdout) == (2, ""), done.stderr + done.stdout
        assert "Traceback" not in done.stderr
        return done.stderr[done.stderr.index("kernelopt: ") :]

    def target(self, text, **settings):
        return load_target(Request(self.write("kernel.py", text)), Settings(self.root, **settings))

    @contextlib.contextmanager
    def bench(self, text, **settings):
        target = self.target(text, **settings)
        with Worker.local(sys.executable, target.blobs, Control()) as worker:
            yield Bench(target, worker, worker.run(TakeProfile(target.subject)))
