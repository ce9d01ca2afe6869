"""The variations of a call that gate 2 covers: other shapes, other values and other layouts."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future

from kernelopt.jobs.records import Binary, Edit
from kernelopt.worker import twists
from kernelopt.worker.judge import cases, layouts, shapes, tolerance, values
from kernelopt.worker.judge.baseline import baseline_launches, has_kernels
from kernelopt.worker.judge.cases import Case
from kernelopt.worker.judge.inputs import Change, Inputs
from kernelopt.worker.judge.pairs import roughly_equal
from kernelopt.worker.judge.runners import Fault, Runner
from kernelopt.worker.judge.session import Session, Trace
from kernelopt.worker.judge.survey import UNSOUND, Attempt, Findings, Survey, Variation
from kernelopt.worker.tensors import leaves, tensors_in

FEW = 4
ALL_ONES = "all sizes 1"
LONGEST, NARROW, LONGEST_STEPS = (1040, 272, 80, 33), 16, 320  # one size, while the others are narrow or few
# A dozen variations of value share one shape, so in the interpreter it is a smaller one.
VALUE_STEPS = 160
VALUE_ELEMENTS = 1 << 17
Side = tuple[Runner, Edit]


def coverage(session: Session, call: int, candidate: Side) -> Findings:
    """The first candidate compiles for the variations while the baseline does."""
    found = session.once(f"coverage {call}", lambda: _Plan(session, call).carry_out(candidate))
    precompile(session, [candidate], [case.inputs for case in found.cases])
    return found


def precompile(session: Session, sides: Sequence[Side], inputs: Iterable[Inputs]) -> None:
    """Each shape or layout may need a binary of its own. Faults are left for the real call to find."""
    builds: list[Future[Binary]] = []
    looks = {repr(each.packed.layout): each for each in inputs}
    with concurrent.futures.ThreadPoolExecutor() as threads:
        for each in looks.values() if session.gpu else ():
            with session.leased():
                for trace in _begin_traces(session, threads, sides, each):
                    with contextlib.suppress(Fault):
                        builds += trace.result().builds
    concurrent.futures.wait(builds)


def _begin_traces(
    session: Session, threads: Executor, sides: Sequence[Side], inputs: Inputs
) -> Iterator[Future[Trace]]:
    """Helion takes its time over each new shape, so the baseline's runner and the candidate's work at once."""
    begun: list[Future[Trace]] = []
    apart = len({runner for runner, _ in sides}) == len(sides) and not session.is_large(inputs)
    for runner, edit in sides:
        concurrent.futures.wait(() if apart else begun)
        with contextlib.suppress(Fault):
            session.stage(runner, inputs)  # here, since there is one mailbox
            begun.append(threads.submit(session.trace, runner, edit, inputs))
    yield from begun


def shape_variations(
    session: Session, call: int, size: int, contexts: list[shapes.Sizes], limit: int, tie: shapes.Tie | None = None
) -> list[Variation]:
    """One size changes at a time, since a kernel may take any number of rows and only some widths."""
    width = _width(session, call)
    if size != width:
        contexts = [{old: new for old, new in contexts[-1].items() if old != width}, *contexts]
    kinds = [shapes.RAGGED, shapes.LARGER, shapes.SINGLE, shapes.PAST]
    kinds += [shapes.WHOLE] * (size == width and size.bit_count() > 1)
    # A block that holds a whole dimension of a tl.dot would take the compiler minutes.
    if not any(launch.binary and launch.binary.dots for launch in baseline_launches(session)):
        kinds.append(shapes.FAR)

    def attempt(kind: str, sizes: shapes.Sizes) -> Attempt:
        label = " with ".join(f"{old}→{sizes.get(old, old)}" for old in [size, *([tie.size] if tie else [])])
        return label, cases.recipe(session, call, f"{size} {kind}", sizes)

    return [
        Variation(
            f"{size} {kind}",
            [
                [attempt(kind, sizes) for sizes in cases.affordable(session, call, ladder, limit)]
                for ladder in shapes.ladders(kind, size, contexts, size == width, tie)
            ],
            size,
        )
        for kind in kinds
    ]


def _width(session: Session, call: int) -> int:
    main = values.main_input(session.calls[call].arguments)
    return main.shape[-1] if main is not None else 0


def _same_results(base: Case, case: Case) -> str | None:
    """A baseline that ignores strides, or has a race, runs without a fault and gives other results."""
    return None if roughly_equal(base.expected, case.expected) else UNSOUND


class _Plan:
    def __init__(self, session: Session, call: int) -> None:
        self._session, self._call = session, call
        self._small = cases.small_case(session, call)
        self._survey = Survey(session, self._small)
        self._shapes, self._fixed = session.calls[call].shapes, cases.fixed_sizes(session)
        self._sizes = sorted(shapes.distinct(self._shapes) - self._fixed)
        self._lasts = shapes.last_axes(self._shapes)
        self._contexts = self._find_contexts()

    def carry_out(self, candidate: Side) -> Findings:
        session, survey = self._session, self._survey
        by_size = {size: self._of_size(size) for size in self._sizes}
        plain, extremes = self._plain(), list(self._extremes())
        if session.gpu:
            likely = [
                plain,
                *extremes,
                *itertools.chain(*by_size.values()),
                *self._of_layout(self._small, plain.ladders[0][:1]),
            ]
            sides = [(session.baseline_runner, session.baseline), candidate]
            precompile(session, sides, survey.first_inputs(likely))
        found = {size: [survey.run(each) for each in variations] for size, variations in by_size.items()}
        self._tie_sizes(found)
        base = next(iter(survey.run(plain).cases), self._small)
        ragged = next((each.cases[0] for each in found.get(_width(session, self._call), [])[:1] if each.cases), None)
        others = [*extremes, *self._of_value(base, ragged), *self._of_layout(base, [("", base.inputs.recipe)])]
        others += self._of_schedule([each for findings in found.values() for each in findings[1:2]])
        return Findings().extend([*itertools.chain(*found.values()), *self._reshaped(), *map(survey.run, others)])

    def _find_contexts(self) -> list[shapes.Sizes]:
        """What the other sizes are while one varies: the small case's, and fewer rows if the baseline allows."""
        small = self._small.inputs.recipe.sizes
        if not small and not self._session.gpu:
            return [small]
        few = shapes.shrunk(self._shapes, FEW, cases.ANY, self._fixed)
        few = {old: new for old, new in small.items() if old in self._lasts} | few
        if not self._survey.run(Variation("", [[self._attempt("", few)]], max(few, default=None))).cases:
            return [small]
        return [small, few] if self._session.gpu else [few]

    def _attempt(self, label: str, sizes: shapes.Sizes, change: Change | None = None) -> Attempt:
        """All with one seed, so that a change is all that differs from the plain case."""
        return label, cases.recipe(self._session, self._call, "plain", sizes, change)

    def _of_size(self, size: int, tie: shapes.Tie | None = None) -> list[Variation]:
        return shape_variations(self._session, self._call, size, self._contexts, cases.ANY, tie)

    def _tie_sizes(self, found: dict[int, list[Findings]]) -> None:
        """Where a size cannot change alone, but can both shrink and grow with another, the two are one dimension."""

        def free(findings: list[Findings]) -> bool:
            return all(each.cases for each in findings[:2])

        numbers = {leaf for _, leaf in leaves(self._session.calls[self._call].arguments) if type(leaf) is int}
        for size in self._sizes:
            for tie in shapes.ties(size, {*self._sizes, *numbers}):
                if size in found and tie.size in found and not (free(found[size]) or free(found[tie.size])):
                    together = [self._survey.run(each) for each in self._of_size(size, tie)]
                    if free(together):
                        found[size] = together
                        del found[tie.size]

    def _extremes(self) -> Iterator[Variation]:
        """A kernel may see only the product of the sizes; and one size may pass for another while it is the smaller."""
        if len(self._sizes) < 2:
            return
        yield Variation(ALL_ONES, [[self._attempt(ALL_ONES, dict.fromkeys(self._sizes, 1))]], self._sizes[0])
        for size in sorted(set(self._sizes) - {_width(self._session, self._call)}):
            others = {other: min(other, NARROW if other in self._lasts else FEW) for other in self._sizes}
            ladder = [self._attempt(f"{size}→{new} as the longest", others | {size: new}) for new in LONGEST]
            yield Variation(f"{size} as the longest", [ladder], size, LONGEST_STEPS)

    def _plain(self) -> Variation:
        """The shape on which values and layouts vary: at the workload's own width, if that is affordable."""
        width, small = _width(self._session, self._call), self._small.inputs.recipe.sizes
        steps = [width] if width in self._fixed else shapes.quarters(width)
        attempts = [context | {width: step} for step in steps for context in (small, *self._contexts)]
        limit = cases.ANY if self._session.gpu else VALUE_ELEMENTS
        ladder = [self._attempt("", sizes) for sizes in cases.affordable(self._session, self._call, attempts, limit)]
        return Variation("", [ladder], width, VALUE_STEPS if small else cases.ANY)

    def _of_value(self, base: Case, ragged: Case | None) -> Iterator[Variation]:
        arguments = base.inputs.arguments
        if has_kernels(self._session):
            launches = baseline_launches(self._session)
            integers_are_data = not any(launch.binary and launch.binary.indirect for launch in launches)
        else:
            integers_are_data = not any(tensor.is_floating_point() for tensor in tensors_in(arguments))
        integer_changes = values.integer_changes(arguments) if integers_are_data else ()
        scalars = values.scalar_changes(arguments, self._session.domain.named(base.inputs).values())
        weights = [Change(twists.WEIGHTS)] * (self._session.subject.entry == "Model")
        for change in [*scalars, *weights, *values.float_changes(arguments), *integer_changes]:
            yield self._changed(change.label, base, change)
            # The fill of masked lanes shows only where there are some, and where it is the largest or smallest value.
            if ragged and change.label in (values.LARGE_MEAN, values.NEGATIVE_MEAN):
                yield self._changed(f"{change.label} at {ragged.variation}", ragged, change)

    def _changed(self, label: str, base: Case, change: Change) -> Variation:
        def vet(case: Case) -> str | None:
            results = tensors_in({name: each for name, each in case.expected.items() if name != "inputs"})
            return None if not results or any(map(tolerance.finite_share, results)) else "no result is finite"

        return Variation(label, [[self._attempt(label, base.inputs.recipe.sizes, change)]], None, cases.ANY, vet)

    def _of_layout(self, base: Case, attempts: list[Attempt]) -> Iterator[Variation]:
        gradient = [[Change(twists.GRADIENT)]] * ("gradients" in base.expected)
        for changes in [*layouts.layout_changes(base.inputs.arguments), *gradient]:
            ladders = [
                [(change.label, dataclasses.replace(recipe, change=change)) for _, recipe in attempts]
                for change in changes
            ]
            yield Variation(changes[0].label, ladders, None, cases.ANY, functools.partial(_same_results, base))

    def _of_schedule(self, larger: list[Findings]) -> Iterator[Variation]:
        """On a shape with several programs. A GPU runs them so anyway."""
        shaped = [self._small, *(case for each in larger for case in each.cases)]
        base = max(shaped, key=lambda case: sum(case.inputs.packed.sizes))
        if not self._session.gpu:
            attempt = twists.SIDE_BY_SIDE, dataclasses.replace(base.inputs.recipe, change=Change(twists.SIDE_BY_SIDE))
            yield Variation(attempt[0], [[attempt]], None, cases.ANY, functools.partial(_same_results, base))

    def _reshaped(self) -> Iterator[Findings]:
        small, finite = self._small.inputs, cases.is_finite(self._small.expected)

        def run(change: Change) -> Findings:
            ladder = [self._attempt(change.label, small.recipe.sizes, change)]
            return self._survey.run(Variation(change.label, [ladder], None, cases.ANY, vet))

        def vet(case: Case) -> str | None:
            return UNSOUND if finite and not cases.is_finite(case.expected) else None

        for one, other in layouts.splits(small.arguments, self._shapes, self._fixed):
            if (first := run(one)).cases and (second := run(other)).cases:
                yield first.extend([second])
        # In plain PyTorch a second tensor with a first axis of 1 may be meant to broadcast.
        if (has_kernels(self._session) or len(self._shapes) == 1) and (change := layouts.second_batch(small.arguments)):
            yield run(change)
