"""Hands each job to the part of the judge that does it."""

import re
from typing import Any, TypeVar

from kernelopt.errors import KernelOptError
from kernelopt.jobs import kinds
from kernelopt.worker.host import Host
from kernelopt.worker.judge import checks, consulting, counting, profiling, race, screening, whole
from kernelopt.worker.judge.session import Session
from kernelopt.worker.model import jobs as models
from kernelopt.worker.model.session import ModelSession

IMPORTS_HELION = re.compile(rb"^(?:import|from) [^#\n]*\bhelion\b", re.MULTILINE)

S = TypeVar("S", Session, ModelSession)

_session: Session | ModelSession | None = None


def perform(job: object, host: Host) -> object:
    if not isinstance(job, kinds.OnSubject):
        raise KernelOptError(f"no such job: {type(job).__name__}")
    if job.subject.model:
        return models.perform(job, _session_for(ModelSession, job, host))
    versions = (job.subject.files, *(edit.files for edit in job.overlays()))
    if any(
        IMPORTS_HELION.search(host.files.read(each[path])) for each in versions if (path := job.subject.path) in each
    ):
        host.nursery.preload("helion", with_gpu=host.machine.gpu is not None)
    session = _session_for(Session, job, host)
    match job:
        case kinds.TakeProfile():
            return profiling.take_profile(session)
        case kinds.ProfileEdit():
            return profiling.profile_edit(session, job.edit)
        case kinds.ReadCounters():
            return counting.read_counters(session, job.edits)
        case kinds.Inspect():
            session.prestart()
            return profiling.inspect(session, job.edit)
        case kinds.AskAutotuner():
            return consulting.ask_autotuner(session, job.edit, job.inquiry)
        case kinds.Screen():
            return screening.screen(session, job.edits, job.foreign)
        case kinds.Playoff() if session.gpu:
            return screening.playoff(session, job.edits, job.foreign)
        case kinds.CheckVariations():
            return checks.check_variations(session, job)
        case kinds.CheckWhole():
            return whole.check_whole(session, job.edit)
        case kinds.RunRace() if session.gpu:
            return race.run_race(session, job.edit)
    raise KernelOptError("timing needs a GPU, and this worker has none")


def _session_for(kind: type[S], job: kinds.OnSubject[Any], host: Host) -> S:
    """A session is only a cache: any job makes the one that it needs."""
    global _session
    if _session is not None and _session.subject != job.subject:
        _session.close()
        _session = None
    _session = session = _session if isinstance(_session, kind) else kind(job.subject, host)
    for edit in job.overlays():
        host.files.lay_out(edit.files)
    return session
