"""The end of gate 3: the user's own test command, on a mirror of the project with the candidate in it."""

import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from kernelopt.errors import Aborted
from kernelopt.jobs.records import Edit, Finding
from kernelopt.pool.control import Control
from kernelopt.pool.environment import without_secrets
from kernelopt.pool.shell import run_shell
from kernelopt.settings import Settings
from kernelopt.system.janitor import scratch_folder
from kernelopt.targets.base import Target
from kernelopt.targets.mirror import Mirror
from kernelopt.targets.snapshot import display_name

TIMEOUTS = 5  # a suite makes many calls, so it gets this many times the limit for one
TAIL_LINES = 20
FOLDERS = re.compile(r"(?<![\w./:~])/(?:[\w.+@-]+/)+")
COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
# Every Python that the command starts imports this first. It notes that the file ran, even as a script.
WITNESS = """\
import os, sys

def _witness(event, arguments, realpath=os.path.realpath):
    if event == "exec":
        name = getattr(arguments[0], "co_filename", "")
        if name.endswith({name!r}) and realpath(name) == {file!r}:
            open({mark!r}, "w").close()

sys.addaudithook(_witness)
sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
_ours = sys.modules.pop(__name__)
try:
    import sitecustomize  # the one that this hides
except ImportError:
    sys.modules[__name__] = _ours
"""


@dataclass(frozen=True)
class _Outcome:
    failure: str | None
    imported: bool


class OwnTests:
    def __init__(self, target: Target, settings: Settings, control: Control) -> None:
        self._target, self._project, self._control = target, settings.root, control
        self._command, self._limit_s = settings.test_command or "", TIMEOUTS * settings.timeout
        self._baseline: _Outcome | None = None  # no cached_property, for the reason that Cascade gives

    def judge(self, edit: Edit) -> Finding:
        try:
            self._control.progress("gate 3: the test command")
            candidate = self._run(edit)
            if candidate.failure and (failure := self._on_baseline().failure):
                return Finding("skipped", f"the test command fails on the baseline too: it {failure}")
        except OSError as error:
            return Finding("skipped", f"the test command could not be run: {error.strerror or error}")
        if candidate.failure:
            return Finding(
                "failed", f"the test command passes on the baseline; on the candidate it {candidate.failure}"
            )
        if not candidate.imported:
            name = display_name(self._target.subject.path)
            return Finding(
                "skipped",
                f"the test command never imported the candidate, which is {name} in a copy of the project; "
                "give the command paths from the project's root",
            )
        return Finding("passed", "the test command passes")

    def _on_baseline(self) -> _Outcome:
        if self._baseline is None:
            self._control.progress("gate 3: the test command, on the baseline")
            self._baseline = self._run(Edit())
        return self._baseline

    def _run(self, edit: Edit) -> _Outcome:
        with scratch_folder() as scratch:
            mirror, mark = self._mirror(scratch, edit), scratch / "imported"
            file = mirror.of(self._target.snapshot.origins[self._target.subject.path]).resolve()
            for name in ("witness", "tmp"):
                (scratch / name).mkdir()
            witness = WITNESS.format(name=file.name, file=str(file), mark=str(mark))
            (scratch / "witness/sitecustomize.py").write_text(witness, "utf-8")
            root, environment = mirror.of(self._project), self._environment(mirror, scratch)
            done = run_shell(self._command, root, scratch, environment, self._limit_s, self._control)
            # A command that sets its own PYTHONPATH loses the witness, but an import still leaves bytecode.
            bytecode = (each.name.rsplit(".", 2)[0] for each in file.parent.glob("__pycache__/*.pyc"))
            imported = mark.exists() or file.stem in bytecode
        if done.status == 0:
            return _Outcome(None, imported)
        how = f"did not finish in {self._limit_s:g} s" if done.status is None else f"exits with status {done.status}"
        # A run's folder keeps this text, and names no absolute path.
        output = COLOUR.sub("", done.output).replace(f"{root}/", "").replace(str(root), ".")
        tail = [line for line in FOLDERS.sub(".../", output).splitlines() if line.strip()][-TAIL_LINES:]
        return _Outcome("\n".join([how + ":" * bool(tail), *tail]), imported)

    def _mirror(self, scratch: Path, edit: Edit) -> Mirror:
        deadline = time.monotonic() + self._limit_s

        def carry_on() -> None:
            if self._control.abort.is_set():
                raise Aborted
            if time.monotonic() > deadline:
                raise TimeoutError(f"copying the project took over {self._limit_s:g} s")

        target, mirror = self._target, Mirror(scratch / "mirror")
        mirror.copy(self._project, carry_on)
        origins, files = target.snapshot.origins, target.subject.files | edit.files
        # The project's own data is in the copy already.
        wanted = [path for path in files if path.endswith(".py") or not mirror.of(origins[path]).exists()]
        mirror.lay({origins[path]: target.blobs[files[path]] for path in {*wanted, target.subject.path}})
        return mirror

    def _environment(self, mirror: Mirror, scratch: Path) -> dict[str, str]:
        environment = without_secrets()
        for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):
            environment.pop(name, None)
        environment.setdefault("HELION_AUTOTUNE_EFFORT", "none")  # or each new shape of a test would take minutes
        theirs = [Path(each).resolve() for each in environment.get("PYTHONPATH", "").split(os.pathsep) if each]
        folders = [scratch / "witness", *map(mirror.of, self._target.snapshot.roots.values())]
        folders += [mirror.of(each) if each.is_relative_to(self._project) else each for each in theirs]
        return environment | {"PYTHONPATH": os.pathsep.join(map(str, folders)), "TMPDIR": str(scratch / "tmp")}


def own_tests(target: Target, settings: Settings, control: Control) -> OwnTests | None:
    return OwnTests(target, settings, control) if settings.test_command else None
