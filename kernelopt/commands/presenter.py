"""Gives a search's result the user's paths, and each rejection the command that repeats it."""

from dataclasses import dataclass, replace
from pathlib import Path

from kernelopt.commands.repeat import repeat_command, target_argument
from kernelopt.gates.evidence import renamed
from kernelopt.gates.verdict import Gate
from kernelopt.jobs.records import Files
from kernelopt.search.result import Rejection, Result
from kernelopt.settings import Settings
from kernelopt.store.runs import RunFolder
from kernelopt.system.spelling import relative_path
from kernelopt.targets.base import Request, Target


@dataclass(frozen=True)
class Presenter:
    """Paths start at the project's root, so that the run's folder holds no absolute one."""

    target: Target
    request: Request
    settings: Settings
    folder: RunFolder

    def result(self, result: Result, portable: bool) -> Result:
        # With no winner, the gates are those of the first finalist.
        shown = result.rejected[0].files if result.rejected and not result.files else {}
        return replace(
            result,
            gates=tuple(self._gate(gate, shown) for gate in result.gates),
            export=result.export and self._name(self.target.subject.path, {}),
            requests=self._relative(self.folder.requests) if self.folder.requests.exists() else None,
            rejected=tuple(self._rejection(each, portable) for each in result.rejected),
        )

    def _rejection(self, rejection: Rejection, portable: bool) -> Rejection:
        request, path = self.request, self.target.subject.path
        files = [target_argument(self._relative(request.file), request.name), self._name(path, rejection.files)]
        workload = self._relative(request.workload) if request.workload else None
        # `verify` takes one candidate file, and without the others it would judge something else.
        whole = rejection.files.keys() == {path}
        repeat = repeat_command(files, workload, self.settings, portable=portable) if whole else None
        return replace(rejection, gate=self._gate(rejection.gate, rejection.files), repeat=repeat)

    def _gate(self, gate: Gate, turned_away: Files) -> Gate:
        return renamed(gate, lambda path: self._name(path, turned_away))

    def _name(self, path: str, turned_away: Files) -> str:
        """The lines of a candidate that was turned away are to be found only in the run's folder."""
        if path in turned_away:
            return self._relative(self.folder.path / "files" / turned_away[path])
        origin = self.target.snapshot.origins.get(path)
        return self._relative(origin) if origin else path

    def _relative(self, file: Path) -> str:
        return relative_path(file.parent.resolve() / file.name, self.settings.root)
