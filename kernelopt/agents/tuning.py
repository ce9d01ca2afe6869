"""The tuner's two parts in a search with agents: first on the user's code, then briefly on each of theirs."""

from collections.abc import Callable
from dataclasses import replace

from kernelopt.agents.excerpt import kernels_in
from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Edit, Files, Profile
from kernelopt.search.proposer import BASELINE, Candidate, Consultation, Done, History, Pending, Propose
from kernelopt.source.encoding import decode_source
from kernelopt.source.module import Module
from kernelopt.targets.triton import TritonTarget
from kernelopt.tuner.both import Tuners
from kernelopt.tuner.faults import Warn
from kernelopt.tuner.helion.tuner import Effort

# Of Helion's autotuner, which left alone would take the agents' whole budget.
FIRST_BATCHES, SHORT_BATCHES = 8, 3


def version(target: TritonTarget, edit: Edit) -> TritonTarget:
    """The target as if the user had made this edit."""
    files, name = target.subject.files | edit.files, target.module.name
    module = Module(decode_source(target.blobs[files[target.subject.path]], name), name)
    return replace(
        target, subject=replace(target.subject, files=files), module=module, kernels=kernels_in(target, module)
    )


def variants_of(history: History, number: int) -> list[int]:
    found = enumerate(attempt.candidate for attempt in history.attempts)
    return [place for place, candidate in found if candidate.origin == "variant" and candidate.parent == number]


class Tuning:
    """Each tuner sees a history of its own candidates alone."""

    def __init__(self, target: TritonTarget, warn: Warn, narrowed: Callable[[Profile, Files], Profile] | None) -> None:
        self._narrowed = narrowed or (lambda profile, _: profile)
        self._target, self._warn, self._tuner = target, warn, Tuners(target, warn, Effort(FIRST_BATCHES))
        self._short: dict[int, Tuners] = {}
        self._finished: set[int] = set()

    def first(self, history: History) -> Propose | Pending | None:
        """None once it is over. What the tuner cannot edit, the agents may still."""
        own = [number for number, attempt in enumerate(history.attempts) if attempt.candidate.origin == "own"]
        try:
            step = self._tuner.step(_seen_by_tuner(history, history.profile, own))
        except KernelOptError:
            return None
        if isinstance(step, Propose):
            return Propose(
                tuple(
                    replace(each, parent=None if each.parent is None else own[each.parent]) for each in step.candidates
                )
            )
        return None if isinstance(step, Done) else step

    def short(self, history: History, number: int) -> list[Candidate] | Consultation | None:
        """More variants of a measured foreign attempt; none while some are untried, and None once it is over."""
        attempt = history.attempts[number]
        if number in self._finished or not (attempt.profile and attempt.profile.time_ms):
            return None
        if number not in self._short:
            effort, edited = Effort(SHORT_BATCHES, seeds=_configs_before(history, number)), attempt.edit
            self._short[number] = Tuners(version(self._target, edited), self._warn, effort, True, edited.files)
        profile = self._narrowed(attempt.profile, attempt.edit.files)
        try:
            step = self._short[number].step(_seen_by_tuner(history, profile, variants_of(history, number)))
        except KernelOptError as error:
            step = Done(str(error))
        if isinstance(step, Done):
            self._finished.add(number)
            return None
        if isinstance(step, Pending) and step.consultation:
            return step.consultation
        parent = attempt.candidate
        return [
            replace(
                each,
                edit=Edit(parent.edit.files | each.edit.files, each.edit.pins),
                changes=(*parent.changes, *each.changes[_shared(each.changes, parent.changes) :]),
                parent=number,
                complexity=parent.complexity + each.complexity,
                origin="variant",
                plan=parent.plan,
                iteration=parent.iteration,
                inherited=parent.inherited,
            )
            for each in (step.candidates if isinstance(step, Propose) else ())
        ]


def _seen_by_tuner(history: History, profile: Profile, own: list[int]) -> History:
    return History(profile, tuple(history.attempts[number] for number in own), suggestions=history.suggestions)


def _configs_before(history: History, number: int) -> dict[str, tuple[str, ...]]:
    """Of the Helion kernels that an attempt was made from. They are where to start, if they still apply."""
    parent = history.attempts[number].candidate.parent
    launches = history.studies.get(BASELINE if parent is None else parent, history.profile).launches
    configs = dict.fromkeys((each.kernel, each.helion.config) for each in launches if each.helion)
    return {kernel: tuple(config for name, config in configs if name == kernel) for kernel, _ in configs}


def _shared(changes: tuple[str, ...], inherited: tuple[str, ...]) -> int:
    """A variant for a second launch builds on one for the first, whose changes already start with the parent's."""
    return len(inherited) if changes[: len(inherited)] == inherited else 0
