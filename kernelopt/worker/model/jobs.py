"""Hands each job on a model to the part of the judge that does it."""

from typing import Any

from kernelopt.errors import KernelOptError
from kernelopt.jobs import kinds
from kernelopt.worker.model import descent, ranking, region_gates, whole_gates
from kernelopt.worker.model.session import ModelSession


def perform(job: kinds.OnSubject[Any], session: ModelSession) -> object:
    session.make_room()
    match job:
        case kinds.TakeProfile():
            return ranking.take_profile(session)
        case kinds.CaptureModel():
            return session.capture(job.options)
        case kinds.Descend():
            return descent.descend(session, job.options, job.region, job.simplified)
        case kinds.ProfileEdit():
            return ranking.profile_edit(session, job.edit)
        case kinds.ReadCounters():
            return ranking.read_counters(session, job.edits)
        case kinds.Screen():
            return ranking.screen(session, job.edits, job.foreign is not None)
        case kinds.Playoff():
            session.prestart()
            return ranking.playoff(session, job.edits, job.foreign)
        case kinds.Inspect():
            return region_gates.inspect(session, job.edit)
        case kinds.CheckVariations():
            return region_gates.check_regions(session, job.edit)
        case kinds.CheckWhole():
            return whole_gates.check_whole(session, job.edit)
        case kinds.RunRace():
            return whole_gates.run_race(session, job.edit)
    raise KernelOptError(f"a model has no such job: {type(job).__name__}")
