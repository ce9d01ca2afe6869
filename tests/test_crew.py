"""How a crew shares jobs out, on made-up cards of different speeds."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fake_gpu import FakeGpu, hill
from kernelopt.gates.cascade import Cascade
from kernelopt.jobs.kinds import CheckWhole, Describe, Playoff, ProfileEdit, Screen, TakeProfile
from kernelopt.jobs.records import Edit
from kernelopt.pool.base import JobFailed, WorkerLost
from kernelopt.pool.control import Control
from kernelopt.pool.crew import Crew
from kernelopt.search.budget import Budget
from kernelopt.store.index import Store
from support import SCALE, eventually
from test_search import search

TEXTS = [SCALE.replace("BLOCK=128", f"BLOCK={2**power}") for power in range(8, 14)]


class Card(FakeGpu):
    """It is lost after `lasts` trials."""

    def __init__(self, target, slowness=1.0, lasts=99, **more):
        super().__init__(target, lambda text: slowness * hill(text), **more)
        self.lasts, self.closed = lasts, False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.closed = True

    def stream(self, job, enough=lambda: False):
        for trial in super().stream(job, enough):
            if (lasts := self.lasts) == 0:
                raise WorkerLost("the node has gone")
            self.lasts = lasts - 1
            yield dataclasses.replace(trial, call_ms=(trial.time_ms,))


@pytest.fixture
def target(project):
    return project.target(SCALE)


def crew_of(cards, size, notes):
    waiting, begun = iter(cards), threading.Event()

    def hire(_):
        if (card := next(waiting, None)) is None:
            raise WorkerLost("the cluster has no GPU")
        if card is not cards[0]:
            begun.wait()
        return card

    crew = Crew(hire, size, Control(notes.append))
    crew.run(Describe())
    begun.set()
    crew.run(TakeProfile(cards[0].target.subject))
    return crew


def times(crew, kind, target):
    trials = crew.stream(kind(target.subject, tuple(Edit(target.stitch(text)) for text in TEXTS)))
    return [trial.time_ms for trial in sorted(trials, key=lambda trial: trial.index)]


def test_each_candidate_counts_against_its_own_cards_baseline_and_a_lost_share_is_done_elsewhere(target):
    cards, notes = [Card(target), Card(target, 0.5), Card(target, 1.3, lasts=1)], []
    with crew_of(cards, 3, notes) as crew:
        eventually(lambda: crew.width == 3)
        assert times(crew, Screen, target) == pytest.approx([hill(text) for text in TEXTS])
    assert sorted(len(card.screened) for card in cards) == [2, 2, 3] and all(card.closed for card in cards)
    assert "warning: the node has gone; its job goes to another worker" in notes


def test_a_playoff_starts_again_on_one_other_card(target):
    with crew_of([Card(target, lasts=3), Card(target, 2.0)], 1, []) as crew:
        assert times(crew, Playoff, target) == [2 * hill(text) for text in TEXTS]
        assert crew.run(ProfileEdit(target.subject, Edit(target.stitch(TEXTS[0])))).time_ms == hill(TEXTS[0])


def test_the_time_of_a_lost_share_is_not_the_budgets(target):
    class Hanging(Card):
        def stream(self, job, enough):
            eventually(enough)
            raise WorkerLost("nothing has come")

    budget = Budget(1.5, Control())
    cards = iter([Hanging(target), Card(target)])
    with Crew(lambda _: next(cards), 1, budget.control) as crew:
        job = Screen(target.subject, (Edit(),))
        assert len(list(crew.stream(job, lambda: budget.why_stop_searching() is not None))) == 1


def test_another_model_of_card_neither_joins_nor_takes_over(target):
    cards, notes = [Card(target, lasts=0), Card(target, name="Other"), Card(target, name="Other")], []
    with crew_of(cards, 2, notes) as crew:
        eventually(lambda: notes)
        assert notes[0].startswith("warning: a worker is left out: it has Other") and cards[1].closed
        with pytest.raises(WorkerLost, match="no other worker could go on: it has Other"):
            times(crew, Screen, target)


def test_a_job_that_loses_every_worker_is_given_up(target):
    cards = [Card(target, lasts=0) for _ in range(5)]
    with crew_of(cards, 1, []) as crew, pytest.raises(WorkerLost, match="the node has gone"):
        times(crew, Screen, target)
    assert [bool(card.jobs) for card in cards] == [True] * 3 + [False] * 2


def test_jobs_from_several_threads_get_a_worker_each_and_a_failure_is_not_retried(target):
    both = threading.Barrier(2, timeout=30)

    def wrong(_):
        both.wait()
        raise JobFailed("it does not compile")

    def check():
        with pytest.raises(JobFailed):
            crew.run(CheckWhole(target.subject, Edit()))

    cards = [Card(target, wrong=wrong), Card(target, wrong=wrong)]
    with crew_of(cards, 2, []) as crew:
        eventually(lambda: crew.width == 2)
        (other := threading.Thread(target=check)).start()
        check()
        other.join()
    assert [sum(isinstance(job, CheckWhole) for job in card.jobs) for card in cards] == [1, 1]


def test_a_target_that_waits_for_a_gpu_does_not_stop_one_that_has_it(target):
    waits, freed = threading.Event(), threading.Event()

    class Queued(FakeGpu):
        def run(self, job):
            waits.set()
            assert freed.wait(30)
            return super().run(job)

    profile = FakeGpu(target).run(TakeProfile(target.subject))
    with ThreadPoolExecutor() as threads:
        later = threads.submit(Cascade(target, profile, Queued(target), print).judge, Edit())
        assert waits.wait(30)
        assert Cascade(target, profile, FakeGpu(target), print).judge(Edit()).correct
        freed.set()
        assert later.result().correct


def test_a_run_that_goes_on_with_another_card_of_the_model_scales_its_times(project):
    def on(slowness, folder=None, **more):
        run, _ = search(project, folder=folder)
        card = Card(run.target, slowness, **more)
        card.machine = dataclasses.replace(card.machine, card=f"card {slowness}")
        return dataclasses.replace(run, worker=card)

    first = on(1.0, lasts=2)
    with pytest.raises(WorkerLost):
        first.run()
    result = on(2.0, Store(project.root).folder(first.journal.run)).run()
    assert (result.outcome, result.changes) == ("optimized", ("BLOCK 128 → 4096", "num_warps 4 → 16"))
