"""On a GPU, Triton's interpreter follows the candidate too, on small shapes and beside the GPU's own work.

Fences show only a stray write that lands near, or a stray read whose value is used. The interpreter checks every
access, knows its line, and sees which lines of a kernel run.
"""

import contextlib
import dataclasses
import queue
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from kernelopt.jobs.codec import decode
from kernelopt.jobs.records import Edit
from kernelopt.worker.judge import cases, enlarged, shapes, transfer
from kernelopt.worker.judge.cases import Case
from kernelopt.worker.judge.coverage import FEW, shape_variations
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.rulings import Ruling, ruling_on
from kernelopt.worker.judge.runners import Fault, Runner
from kernelopt.worker.judge.session import Session
from kernelopt.worker.lines import Goal
from kernelopt.worker.mailbox import Mailbox

STEPS = 300
ELEMENTS = 1 << 19
ROW_CAP = 128
Ladder = list[tuple[str, Inputs]]


@dataclass(frozen=True)
class Outcome:
    stray: Ruling | None
    shapes_followed: int
    obstacle: str | None  # why the interpreter could not follow the candidate on some shape
    unmet: set[Goal]
    enlarged: set[str]  # the labels of those checks that were made


def _ladders(session: Session, call: int) -> list[Ladder]:
    original, fixed = session.calls[call].shapes, cases.fixed_sizes(session)
    context = shapes.shrunk(original, FEW, ROW_CAP, fixed)
    own = cases.affordable(session, call, [{}, context], ELEMENTS)
    attempts = [[("shrunk" * bool(sizes), cases.recipe(session, call, "bounds", sizes)) for sizes in own]]
    for size in sorted(shapes.distinct(original) - fixed):
        attempts += [each.ladders[0] for each in shape_variations(session, call, size, [context], ELEMENTS)[:3]]
    ladders: list[Ladder] = []
    for ladder in attempts:
        ladders.append([])
        for label, recipe in ladder:
            with contextlib.suppress(Fault), session.leased():
                inputs = cases.make_inputs(session, recipe)
                on_host = inputs.packed.copy(lambda storage: storage.cpu())
                ladders[-1].append((label, dataclasses.replace(inputs, packed=on_host)))
    return [ladder for ladder in ladders if ladder]


class Follower(contextlib.AbstractContextManager["Follower"]):
    """Works in the background from its creation until outcome() is asked for."""

    def __init__(self, session: Session, edit: Edit, goals: list[Goal]) -> None:
        self._session, self._edit, self._goals = session, edit, goals
        self._stop, self._todo = threading.Event(), queue.SimpleQueue[Ladder]()
        for call in range(len(session.calls)):
            for ladder in session.once(f"bounds {call}", lambda: _ladders(session, call)):  # noqa: B023
                self._todo.put(ladder)
        runners = session.fresh_interpreters()
        self._threads = ThreadPoolExecutor(len(runners))
        self._enlarged = enlarged.enlarged_calls(session)
        self._own_size = [enlarged.without_memory(session, call, {}) for call in range(len(session.calls))]
        self._parts = [self._threads.submit(self._work, each, each is runners[0]) for each in runners]

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._threads.shutdown()

    def outcome(self) -> Outcome:
        parts = [part.result() for part in self._parts]
        return Outcome(
            next((part.stray for part in parts if part.stray), None),
            sum(part.shapes_followed for part in parts),
            next((part.obstacle for part in parts if part.obstacle), None),
            set(self._goals).intersection(*(part.unmet for part in parts)),
            set().union(*(part.enlarged for part in parts)),
        )

    def _work(self, starting: Future[Runner], samples: bool) -> Outcome:
        runner, mailbox = starting.result(), Mailbox.create("cpu", self._session.host.files.scratch)
        stray, followed, obstacle, unmet, far = None, 0, None, set(self._goals), set[str]()
        runner.abandon = self._stop.is_set
        with runner, self._session.runner("interpreter") as witness:
            try:
                runner.ask("watch_lines", goals=self._goals)
                while stray is None and (ladder := self._next()):
                    whole, stray, trouble = self._follow(runner, witness, mailbox, ladder)
                    followed, obstacle = followed + whole, obstacle or trouble
                unmet = {decode(Goal, goal) for goal in runner.ask("unmet_goals")} if runner.alive else unmet
                if samples and stray is None:
                    unmet -= self._repeated_on_the_gpu(runner, {goal for goal in unmet if goal.loop_first})
                    far = enlarged.check_enlarged(self._session, runner, self._edit, self._enlarged)
            except Fault as error:
                obstacle = str(error)
            except Ruling as ruling:
                stray = ruling
        return Outcome(stray, followed, obstacle, unmet, far)

    def _repeated_on_the_gpu(self, runner: Runner, loops: set[Goal]) -> set[Goal]:
        """Those that go round twice at the workload's own size and on the real card, but not on the small shapes."""
        runner.ask("watch_lines", goals=list(loops))
        for inputs in self._own_size if loops else ():
            enlarged.sample(runner, self._edit, inputs, self._session.host.machine.multiprocessors)
        return loops - {decode(Goal, goal) for goal in runner.ask("unmet_goals")} if runner.alive else set()

    def _next(self) -> Ladder | None:
        with contextlib.suppress(queue.Empty):
            return None if self._stop.is_set() else self._todo.get_nowait()
        return None

    def _follow(
        self, runner: Runner, witness: Runner, mailbox: Mailbox, ladder: Ladder
    ) -> tuple[bool, Ruling | None, str | None]:
        """Whether a call ran to its end, a stray access that the baseline does not share, and any other obstacle."""
        for label, inputs in ladder:
            try:
                transfer.stage(runner, mailbox, inputs)
                runner.ask("call", edit=self._edit, step_limit=STEPS)
                return True, None, None
            except Fault as error:
                if error.kind == cases.TOO_LARGE:
                    continue
                if error.kind != "out of bounds":
                    return False, None, str(error)
                if not self._is_sound(witness, mailbox, inputs):
                    return False, None, None
                return False, ruling_on(self._session, Case(inputs, {}, label or None), error), None
        return False, None, None

    def _is_sound(self, witness: Runner, mailbox: Mailbox, inputs: Inputs) -> bool:
        witness.abandon = self._stop.is_set
        try:
            transfer.stage(witness, mailbox, inputs)
            witness.ask("call", edit=self._session.baseline, step_limit=16 * STEPS)
            return cases.is_finite(transfer.fetch(witness, mailbox, inputs, "cpu"))
        except Fault:
            return False
