"""Turns a finished journal into a result, and says why."""

import collections
import math
from dataclasses import dataclass

from kernelopt.analysis.bottleneck import NEAR_CEILING
from kernelopt.errors import KernelOptError
from kernelopt.gates.evidence import provisos
from kernelopt.gates.verdict import NAMES, Speed, Verdict, all_skipped
from kernelopt.jobs.plurals import counted
from kernelopt.search.finalists import evidence
from kernelopt.search.journal import Journal
from kernelopt.search.proposer import Attempt, Done, History
from kernelopt.search.result import Ceiling, Factors, Outcome, Rejection, Result
from kernelopt.source.encoding import unified_diff
from kernelopt.targets.base import Target
from kernelopt.targets.snapshot import display_name


@dataclass(frozen=True)
class Waiting:
    """This machine has done what it can."""

    for_replies: int
    for_gpu: bool


def conclude(target: Target, journal: Journal, end: Done | Waiting) -> Result:
    history, verdicts = journal.history, journal.verdicts
    leader = history.selections[-1].winner if history.selections else None
    winner = leader if isinstance(end, Done) else None
    profile, attempts = history.profile, history.attempts
    rejected = tuple(
        Rejection(attempts[index].candidate.changes, verdict.obstacle, attempts[index].candidate.edit.files)
        for index, verdict in verdicts.items()
        if index != winner and verdict.obstacle
    )
    outcome: Outcome
    if isinstance(end, Waiting):
        outcome, reason = "waiting", _why_waiting(end, history, None if leader is None else verdicts[leader].speed)
    elif winner is None:
        _require_handled(target, history, rejected)
        outcome, reason = "kept", _why_kept(history, rejected, end.reason)
    elif profile.machine.gpu:
        outcome, reason = "optimized", end.reason
    else:
        trial = attempts[winner].trial
        outcome, reason = "unmeasured", "; ".join(evidence(profile, trial) if trial else [])
        reason += f"; {end.reason}" * bool(history.exchanges)  # such as an endpoint that stopped answering

    shown = next(iter(verdicts), None) if winner is None and isinstance(end, Done) else winner
    why_none = "no candidate reached the gates" if isinstance(end, Done) else "the search is not over"
    verdict = all_skipped(why_none) if shown is None else verdicts[shown]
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
        seconds=round(journal.seconds, 1),
        seed=target.subject.seed,
        terms=target.subject.terms,
        usage=history.usage if history.exchanges else None,
        rejections=_rejections(history, verdicts),
        waiting_for=_waiting_for(end) if isinstance(end, Waiting) else (),
        export=display_name(target.subject.path) if target.subject.model and files else None,
        factors=_factors(attempts[winner], history, speed.speedup) if winner is not None and speed else None,
        by_agents=_is_foreign(history, winner),
    )


def _is_foreign(history: History, number: int | None) -> bool:
    candidate = None if number is None else history.attempts[number].candidate
    return candidate is not None and (candidate.origin == "foreign" or _is_foreign(history, candidate.parent))


def _factors(winner: Attempt, history: History, speedup: float) -> Factors | None:
    """The measured speed-up, split in the proportions of the estimate."""
    if not (winner.trial and winner.trial.kernels_gain and winner.time_ms and history.profile.time_ms):
        return None
    estimate = math.log(history.profile.time_ms / winner.time_ms)
    share = min(max(math.log(winner.trial.kernels_gain) / estimate, 0.0), 1.0) if estimate > 0 else 0.0
    return Factors(speedup ** (1 - share), speedup**share)


def _waiting_for(end: Waiting) -> tuple[str, ...]:
    return ("replies",) * bool(end.for_replies) + ("gpu",) * end.for_gpu


def _why_waiting(end: Waiting, history: History, best: Speed | None) -> str:
    replies = counted(end.for_replies, "reply", "replies")
    needs = [replies] * bool(end.for_replies) + [f"its GPU ({history.profile.machine.gpu})"] * end.for_gpu
    return f"the run needs {' and '.join(needs)}" + (f"; the best so far is {best.speedup:.2f}x faster" if best else "")


def _rejections(history: History, verdicts: dict[int, Verdict]) -> dict[str, int]:
    """A foreign candidate that fails on the workload when it is timed counts as turned away by gate 2."""
    counts = dict.fromkeys(NAMES, 0)
    for number, attempt in enumerate(history.attempts):
        gate = (attempt.check and attempt.check.obstacle) or (number in verdicts and verdicts[number].obstacle)
        if gate and (gate.status == "failed" or gate.name != NAMES[-1]):
            counts[gate.name] += 1
        elif attempt.candidate.origin == "foreign" and attempt.trial and attempt.trial.status == "failed":
            counts[NAMES[1]] += 1
    return counts


def _require_handled(target: Target, history: History, rejected: tuple[Rejection, ...]) -> None:
    """ "Kept" says that the baseline was not beaten. It must not stand for "we could not tell"."""
    own = [attempt for attempt in history.attempts if attempt.candidate.origin == "own"]
    trials = [attempt.trial for attempt in own if attempt.trial]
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
    launcher_ms = sum(call.weight * (call.launcher_ms or 0.0) for call in profile.calls)
    if profile.time_ms and launcher_ms > profile.time_ms:
        reasons.append(f"launch-bound: the launcher takes {launcher_ms:.3f} ms and the GPU {profile.time_ms:.3f} ms")
    if rejected:
        reasons.append(f"the best candidate did not pass the {rejected[0].gate.name} gate")
    elif tried and not history.contenders:
        reasons.append(f"none of {counted(tried, 'candidate')} could be used")
    elif tried:
        lack = (
            "is over 3% faster" if profile.machine.gpu else "loses spills or gains wider loads, and nothing was timed"
        )
        reasons.append(f"none of {counted(tried, 'candidate')} {lack}")
    elif history.attempts or (profile.machine.gpu and not profile.capture):
        reasons.append("no candidate was tried")
    return "; ".join([*reasons, stopped, *provisos("the baseline", profile.launches)])
