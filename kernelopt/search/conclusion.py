"""Turns a finished journal into a result, and says why."""

import collections

from kernelopt.errors import KernelOptError
from kernelopt.gates.verdict import all_skipped
from kernelopt.search.finalists import evidence
from kernelopt.search.journal import Journal
from kernelopt.search.proposer import Done, History, Pending
from kernelopt.search.result import Ceiling, Outcome, Rejection, Result
from kernelopt.source.encoding import unified_diff
from kernelopt.targets.base import Target
from kernelopt.targets.snapshot import display_name

NEAR_CEILING = 0.85


def conclude(target: Target, journal: Journal, winner: int | None, end: Done | Pending, seconds: float) -> Result:
    history, verdicts = journal.history, journal.verdicts
    profile, attempts = history.profile, history.attempts
    rejected = tuple(
        Rejection(attempts[index].candidate.changes, verdict.obstacle, attempts[index].candidate.edit.files)
        for index, verdict in verdicts.items()
        if index != winner and verdict.obstacle
    )
    outcome: Outcome
    if isinstance(end, Pending):
        outcome, reason = "waiting", f"{len(end.requests)} requests are waiting for replies"
    elif winner is None:
        _require_handled(target, history, rejected)
        outcome, reason = "kept", _why_kept(history, rejected, end.reason)
    elif profile.machine.gpu:
        outcome, reason = "optimized", end.reason
    else:
        trial = attempts[winner].trial
        outcome, reason = "unmeasured", "; ".join(evidence(profile, trial) if trial else [])

    shown = next(iter(verdicts), None) if winner is None else winner
    verdict = all_skipped("no candidate reached the gates") if shown is None else verdicts[shown]
    speed = verdict.speed if winner is not None else None
    files = attempts[winner].candidate.edit.files if winner is not None else {}
    baseline_ms = speed.baseline_ms if speed else profile.time_ms
    before, after = profile.share(baseline_ms), profile.share(speed.candidate_ms if speed else None)
    return Result(
        outcome=outcome,
        speedup=speed.speedup if speed else None,
        gates=verdict.gates,
        diff="".join(
            unified_diff(display_name(path), target.snapshot.contents[path], target.blobs[name])
            for path, name in files.items()
        ),
        run=journal.run,
        target=target.label,
        reason=reason,
        changes=attempts[winner].candidate.changes if winner is not None else (),
        timing=speed,
        baseline_ms=baseline_ms,
        ceiling=Ceiling(profile.ceiling, profile.floor_ms, before, after) if profile.floor_ms and before else None,
        candidates=dict(collections.Counter(attempt.trial.status for attempt in attempts if attempt.trial)),
        rejected=rejected,
        files=files,
        machine=profile.machine,
        seconds=round(seconds, 1),
        seed=target.subject.seed,
        terms=target.subject.terms,
    )


def _require_handled(target: Target, history: History, rejected: tuple[Rejection, ...]) -> None:
    """ "Kept" says that the baseline was not beaten. It must not stand for "we could not tell"."""
    trials = [attempt.trial for attempt in history.attempts if attempt.trial]
    if len(trials) == len(history.attempts) > 0 and all(trial.status == "failed" for trial in trials):
        raise KernelOptError(f"cannot tune {target.label}: every candidate failed, the first with: {trials[0].detail}")
    if rejected and all(rejection.gate.status == "skipped" for rejection in rejected):
        gate = rejected[0].gate
        raise KernelOptError(
            f"cannot verify an edit of {target.label}: the {gate.name} gate was skipped: {gate.detail}"
        )


def _why_kept(history: History, rejected: tuple[Rejection, ...], stopped: str) -> str:
    profile = history.profile
    tried = sum(attempt.trial is not None for attempt in history.attempts)
    reasons = []
    if (share := profile.share(profile.time_ms)) and share >= NEAR_CEILING:
        reasons.append(f"already at {share:.0%} of {profile.ceiling}")
    launcher_ms = sum(call.launcher_ms or 0.0 for call in profile.calls)
    if profile.time_ms and launcher_ms > profile.time_ms:
        reasons.append(f"launch-bound: the launcher takes {launcher_ms:.3f} ms and the GPU {profile.time_ms:.3f} ms")
    if rejected:
        reasons.append(f"the best candidate did not pass the {rejected[0].gate.name} gate")
    elif tried:
        lack = (
            "is over 3% faster" if profile.machine.gpu else "loses spills or gains wider loads, and nothing was timed"
        )
        reasons.append(f"none of {tried} candidates {lack}")
    elif history.attempts or profile.machine.gpu:
        reasons.append("no candidate was tried")
    return "; ".join([*reasons, stopped])
