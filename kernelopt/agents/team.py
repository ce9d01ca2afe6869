"""The agents' step function. Each step reads the search from its start, as far as the history goes."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from kernelopt.agents import analyst, executor, helion, planner, profiler, summarizer
from kernelopt.agents.beam import Member, beam, shares
from kernelopt.agents.consulting import Consulting, one_line, prompt
from kernelopt.agents.excerpt import Excerpt, excerpt
from kernelopt.agents.planner import Brief, Order
from kernelopt.agents.plans import SUCCESS, Outcome, Plan
from kernelopt.agents.tuning import Tuning, variants_of
from kernelopt.gates.evidence import concessions
from kernelopt.jobs.records import Files, Profile
from kernelopt.llm.records import Reply
from kernelopt.search.proposer import BASELINE, Candidate, Consultation, Done, History, Pending, Propose
from kernelopt.settings import Effort
from kernelopt.store.lessons import Experience, Lesson, Try
from kernelopt.targets.triton import TritonTarget
from kernelopt.tuner.faults import Warn

PROGRESS = 1.01
PATIENCE = 2  # iterations without progress
AGAIN = "`resume --ask-again` repeats the request"


@dataclass(frozen=True)
class Opening:
    """For a search that starts from another proposer's candidate, and not from the tuner's best."""

    start: int
    rules: str  # what the name of its system prompt begins with
    narrowed: Callable[[Profile, Files], Profile]  # a candidate's profile, with only the launches to work on


@dataclass
class _Pass:
    """One reading of the history: what has come of the plans, and what is wanted next."""

    history: History
    consulting: Consulting
    outcomes: list[Outcome] = field(default_factory=list)
    lessons: list[Lesson] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    studies: list[int] = field(default_factory=list)
    consultation: Consultation | None = None
    no_plans: str = "the planner sees nothing more to try"


class Agents:
    def __init__(
        self,
        target: TritonTarget,
        run: str,
        effort: Effort,
        experience: Experience,
        warn: Warn,
        opening: Opening | None = None,
    ) -> None:
        self._target, self._run, self._effort, self._experience = target, run, effort, experience
        self._opening, self._tuning = opening, Tuning(target, warn, opening.narrowed if opening else None)
        self._excerpts: dict[int, Excerpt] = {}

    def step(self, history: History) -> Propose | Pending | Done:
        if not (history.selections or self._opening):
            return self._tuning.first(history) or Pending(selection=True)
        now = self._begin(history)
        reason, questions = self._search(now), tuple(now.consulting.questions)
        if reason:
            if now.outcomes and all(each.failure for each in now.outcomes):
                reason += f"; every plan failed, the last with: {one_line(now.outcomes[-1].failure, 200)}"
            return Done(reason, questions)
        if now.candidates:
            return Propose(tuple(now.candidates))
        return Pending(questions, tuple(dict.fromkeys(now.studies)), consultation=now.consultation)

    def learned(self, history: History) -> Experience:
        now = self._begin(history)
        if history.selections:
            self._search(now)
        return Experience(tuple(now.lessons), self._tries(now))

    def _begin(self, history: History) -> _Pass:
        return _Pass(history, Consulting(history, self._effort))

    def _search(self, now: _Pass) -> str | None:
        """Why it is over, if it is."""
        idle = 0
        for iteration in range(1, self._effort.iterations + 1):
            best_ms = min(member.time_ms for member in self._members(now))
            outcomes = self._iterate(now, iteration)
            if outcomes is None:
                return None
            if not outcomes:
                return now.no_plans
            now.outcomes += outcomes
            now.lessons += [lesson for outcome in outcomes if (lesson := self._lesson(now, outcome))]
            if not now.history.profile.time_ms:
                return "there is no GPU to rank the agents' candidates on"
            idle = 0 if min(member.time_ms for member in self._members(now)) * PROGRESS < best_ms else idle + 1
            if idle == PATIENCE:
                return f"{PATIENCE} iterations of the agents brought no gain"
        return f"the agents finished iteration {self._effort.iterations}, their last"

    def _members(self, now: _Pass) -> list[Member]:
        history, start = now.history, self._opening.start if self._opening else now.history.selections[0].winner
        failed = start is None or (trial := history.attempts[start].trial) is None or trial.status == "failed"
        found = [(BASELINE if failed or start is None else start, "")]
        found += [
            (each.best, each.chain) for each in now.outcomes if each.best is not None and history.time_of(each.best)
        ]
        return [Member(number, history.time_of(number) or 0.0, chain) for number, chain in found]

    def _iterate(self, now: _Pass, iteration: int) -> list[Outcome] | None:
        """None while any of its plans is under way."""
        orders, outcomes = self._orders(now, iteration), list[Outcome | None]()
        briefs = [self._brief(now, order.parent) for order in orders]
        ready = [brief for brief in briefs if brief]
        if len(ready) < len(orders):
            return None
        for order, brief in zip(orders, ready, strict=True):
            if not brief.excerpt.editable:
                now.no_plans = "the agents have nothing to edit, since other code shares the kernel and its launchers"
                continue
            reply = now.consulting.reply(planner.ask_for_plans(order, brief, now.outcomes, self._known(now)))
            if reply is None:
                outcomes.append(None)
                continue
            plans = [] if reply.flaw else planner.plans_in(reply.text, order, now.outcomes)
            outcomes += [self._carry_out(now, plan, brief) for plan in plans]
            if reply.flaw or not planner.is_an_answer(reply.text):
                now.no_plans = f"the planner gave no plan ({reply.flaw or 'not understood'}: {_gist(reply)}); {AGAIN}"
        return None if None in outcomes else [outcome for outcome in outcomes if outcome]

    def _orders(self, now: _Pass, iteration: int) -> list[Order]:
        """Once they have been asked for they stand, even if everything is timed again."""
        asked = [each.question for each in now.history.exchanges.values()]
        first = [each for each in asked if each.state.get("iteration") == iteration and not each.id.endswith("again")]
        if first:
            return [Order(each.id, **each.state) for each in first]
        counts = shares(beam(self._members(now), self._effort.beam), self._effort.plans)
        return [Order(f"i{iteration}-p{place}", iteration, *share) for place, share in enumerate(counts.items(), 1)]

    def _brief(self, now: _Pass, number: int) -> Brief | None:
        profile = now.history.studies.get(number)
        if profile is None:
            now.studies.append(number)
            return None
        dialect = helion.dialect(self._target, now.history.profile)
        system, candidate = self._system(now.history, dialect), now.history.candidate(number)
        profile = self._opening.narrowed(profile, candidate.edit.files) if self._opening else profile
        if number not in self._excerpts:
            self._excerpts[number] = excerpt(self._target, candidate.edit.files, profile.launches)
        if (kernels := profiler.focus(now.consulting, profile, system)) is None:
            return None
        if (strategy := analyst.strategy(now.consulting, profile, kernels, self._excerpts[number], system)) is None:
            return None
        shown = self._excerpts[number]
        generated = functools.partial(helion.generated, shown.project, profile, kernels, self._effort.prompt_tokens)
        return Brief(system, shown, profile, kernels, candidate.changes, strategy, dialect, generated)

    def _system(self, history: History, dialect: str) -> str:
        subject = self._target.subject
        terms = "; ".join(concessions(subject.terms)) or None
        return prompt(
            (self._opening.rules if self._opening else dialect) + "system",
            hardware=profiler.hardware(history.profile.machine, subject.arch),
            terms=terms,
        )

    def _carry_out(self, now: _Pass, plan: Plan, brief: Brief) -> Outcome | None:
        history, failures = now.history, list[executor.Failure]()
        chain = next((each.chain for each in now.outcomes if each.best == plan.parent), plan.id)
        proposed = enumerate(attempt.candidate for attempt in history.attempts)
        made = [number for number, each in proposed if (each.plan, each.origin) == (plan.id, "foreign")]
        for count in range(self._effort.attempts):
            reply = now.consulting.reply(executor.ask_for_code(plan, brief, tuple(failures), self._effort.attempts))
            if reply is None:
                return None
            if reply.flaw:
                return Outcome(plan, chain, failure=f"the model gave no code ({reply.flaw}: {_gist(reply)})")
            if count == len(made):
                parent = history.candidate(plan.parent)
                now.candidates.append(executor.candidate_from(reply, plan, parent, brief.excerpt, self._target))
                return None
            attempt = history.attempts[made[count]]
            if attempt.trial is None:
                return None
            if attempt.profile:
                return self._tuned(now, Outcome(plan, chain, made[count]), made[count])
            failures.append(executor.failure_of(reply, attempt, self._target))
            if attempt.travelled and not (attempt.check and attempt.check.away and attempt.check.obstacle):
                break  # only the GPU showed it, and another attempt would cost another trip there
        return Outcome(plan, chain, failure=failures[-1].error)

    def _tuned(self, now: _Pass, outcome: Outcome, written: int) -> Outcome | None:
        history = now.history
        if (variants := self._tuning.short(history, written)) is not None:
            if isinstance(variants, Consultation):
                now.consultation = now.consultation or variants
            else:
                now.candidates += variants
            return None
        times = {n: time_ms for n in (written, *variants_of(history, written)) if (time_ms := history.time_of(n))}
        parent_ms = history.time_of(outcome.plan.parent)
        if not (times and parent_ms):
            return outcome
        best = min(times, key=lambda number: times[number] * (1 if number == written else 1.005))
        return replace(outcome, best=best, time_ms=times[best], speedup=parent_ms / times[best])

    def _lesson(self, now: _Pass, outcome: Outcome) -> Lesson | None:
        history = now.history

        def sides() -> Iterator[summarizer.Side]:
            assert outcome.written is not None and outcome.best is not None
            after = history.studies.get(outcome.best) or history.attempts[outcome.written].profile
            paths = sorted(
                {path for n in (outcome.plan.parent, outcome.best) for path in history.candidate(n).edit.files}
            )
            for number, profile in ((outcome.plan.parent, history.studies[outcome.plan.parent]), (outcome.best, after)):
                assert profile is not None
                project = self._target.project(history.candidate(number).edit.files)
                text = "".join(project.module(path).text for path in paths)
                yield text, profiler.describe(profile, profiler.by_time(profile)[: profiler.MOST_KERNELS], 2)

        system = prompt("role", hardware=profiler.hardware(history.profile.machine, self._target.subject.arch))
        return summarizer.lesson_from(now.consulting, self._run, outcome, sides, self._known(now), system)

    def _known(self, now: _Pass) -> Experience:
        return self._experience.plus(now.lessons, self._tries(now))

    def _tries(self, now: _Pass) -> tuple[Try, ...]:
        """Only those that were timed, or that no attempt got through the gates."""
        judged = (each for each in now.outcomes if each.speedup or each.failure)
        return tuple(Try(f"{self._run}.{o.plan.id}", o.plan.approach, (o.speedup or 0.0) >= SUCCESS) for o in judged)


def _gist(reply: Reply) -> str:
    return one_line(reply.detail or reply.text, 160)
