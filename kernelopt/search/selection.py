"""Takes the finalists through all four gates, until one passes."""

import collections

from kernelopt.gates.cascade import Cascade
from kernelopt.gates.own_tests import OwnTests
from kernelopt.pool.base import Pool
from kernelopt.search import finalists
from kernelopt.search.budget import Budget
from kernelopt.search.journal import Journal
from kernelopt.search.proposer import History, Selection
from kernelopt.targets.base import Target

# Candidates with a change that has been turned away this often are passed over, to reach those without it.
STRIKES = 2


def standing(history: History) -> Selection | None:
    """The last selection, unless a candidate has come since that could beat it."""
    return next((each for each in history.selections[-1:] if each.among == history.contenders), None)


def select(target: Target, worker: Pool, journal: Journal, budget: Budget, tests: OwnTests | None) -> None:
    history = journal.history
    timed = history.profile.machine.gpu is not None
    order = finalists.by_time(history, target.subject, worker) if timed else finalists.by_evidence(history)
    cascade = Cascade(target, history.profile, worker, budget.control.progress, tests=tests, refuse_unverified=True)
    winner = _first_to_pass(order, cascade, journal, budget)
    # An earlier winner is never lost to candidates that then fail.
    earlier = history.selections[-1].winner if history.selections else None
    if winner is None or (earlier is not None and _speedup(journal, earlier) > _speedup(journal, winner)):
        winner = earlier
    journal.add_selection(Selection(winner, history.contenders))


def _speedup(journal: Journal, number: int) -> float:
    speed = journal.verdicts[number].speed
    return speed.speedup if speed else 1.0


def _first_to_pass(order: list[int], cascade: Cascade, journal: Journal, budget: Budget) -> int | None:
    """The best one always gets its turn, and the others while the budget lasts."""
    history, say = journal.history, budget.control.progress
    strikes: collections.Counter[str] = collections.Counter()
    last_took, too_slow = None, 0
    for number in order:
        attempt = history.attempts[number]
        candidate = attempt.candidate
        if any(strikes[change] >= STRIKES for change in candidate.changes):
            continue
        if number not in journal.verdicts:
            if last_took is not None and not budget.allows(last_took):
                break
            say(f"verifying: {', '.join(candidate.changes)}")
            began = budget.elapsed
            verified = journal.verified_ancestors(number)
            journal.add_verdict(number, cascade.judge(attempt.edit, candidate.origin != "own", verified))
            last_took = budget.elapsed - began
        verdict = journal.verdicts[number]
        if verdict.faster if history.profile.machine.gpu else verdict.correct:
            return number
        strikes.update(candidate.changes[candidate.inherited :])
        if gate := verdict.obstacle:
            say(f"turned away by the {gate.name} gate: {gate.detail}")
        if (too_slow := too_slow + verdict.correct) >= STRIKES:
            break  # right but too slow, and the rest are slower still
    return None
