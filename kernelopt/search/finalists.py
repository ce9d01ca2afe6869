"""Which candidates go to the gates, and in what order."""

from kernelopt.jobs.kinds import Playoff
from kernelopt.jobs.records import Edit, Profile, Subject, Trial
from kernelopt.pool.base import Pool
from kernelopt.search.proposer import History

# A little under what gate 4 requires, since these timings only rank.
PROMISING = 1.025
LEADERS = 8
COST_OF_COMPLEXITY = 0.002


def by_time(history: History, subject: Subject, worker: Pool) -> list[int]:
    """The promising attempts, fastest first: the leaders as timed again in turns, then the rest."""
    attempts, baseline_ms = history.attempts, history.profile.time_ms or 0.0

    def ranked(times: dict[int, float], limit_ms: float) -> list[int]:
        promising = [index for index, time_ms in times.items() if time_ms < limit_ms]
        return sorted(promising, key=lambda i: times[i] * (1 + COST_OF_COMPLEXITY * attempts[i].candidate.complexity))

    screened = {index: attempt.time_ms for index, attempt in enumerate(attempts) if attempt.time_ms}
    order = ranked(screened, baseline_ms / 1.015)
    # An autotuner has many ways to spell one binary, and they would take all the places.
    firsts = {screened[index]: index for index in reversed(order)}
    order = [index for index in order if not attempts[index].candidate.proxy or firsts[screened[index]] == index]
    leaders, rest = order[:LEADERS], order[LEADERS:]
    if not leaders:
        return []
    foreign = any(attempts[index].candidate.origin != "own" for index in leaders)
    job = Playoff(subject, (*(attempts[index].ranked_edit for index in leaders), Edit()), foreign)
    times = {trial.index: trial.time_ms for trial in worker.stream(job) if trial.time_ms}
    baseline_ms = times.pop(len(leaders), baseline_ms)
    confirmed = ranked({leaders[place]: time_ms for place, time_ms in times.items()}, baseline_ms / PROMISING)
    return confirmed + [index for index in rest if confirmed and screened[index] < baseline_ms / PROMISING]


def by_evidence(history: History) -> list[int]:
    """With no GPU: the attempts that the compiler speaks for, in the order that they were proposed."""
    found = {
        index: evidence(history.profile, attempt.trial)
        for index, attempt in enumerate(history.attempts)
        if attempt.trial
    }
    return sorted((index for index in found if found[index]), key=lambda index: -len(found[index]))


def evidence(profile: Profile, trial: Trial) -> list[str]:
    if trial.status != "compiled":
        return []
    binaries = {launch.kernel: launch.binary for launch in profile.launches if launch.binary}
    spills = max((launch.binary.spill_bytes for launch in profile.launches if launch.binary), default=0)
    widths = {name: (binaries[name].load_bits, bits) for name, bits in trial.load_bits.items() if name in binaries}
    if any(after < before for before, after in widths.values()):
        return []
    found = [f"{name} loads {new} bits at a time, up from {old}" for name, (old, new) in widths.items() if new > old]
    return found + [f"{spills} bytes of register spills are gone"] * (spills > 0 and trial.spill_bytes == 0)
