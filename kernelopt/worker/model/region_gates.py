"""The evidence for gates 1 and 2 of a model: each region alone, on the tensors that it gets within the model."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.exports.regions import Region
from kernelopt.jobs.codec import decode
from kernelopt.jobs.model import Capture
from kernelopt.jobs.plurals import counted
from kernelopt.jobs.records import Binary, Counterexample, Coverage, Edit, Finding, Inspection, Launch
from kernelopt.worker.guards import OTHER_POISON, POISON
from kernelopt.worker.judge.inputs import Inputs, Recipe, seeded
from kernelopt.worker.judge.pairs import Mismatch
from kernelopt.worker.judge.runners import NOT_ITS_FAULT, Fault, Runner
from kernelopt.worker.judge.wide import NoWideRun, Nudge
from kernelopt.worker.model import arbiter, variations
from kernelopt.worker.model.region_runner import is_whole
from kernelopt.worker.model.session import ModelSession, overwritten
from kernelopt.worker.tensors import pack, raw_bytes, same_bytes, storage_id, view_of

SEEDS = ("region 0", "region 1", "variations")
LIBRARY_CALLS = {"cuDNN": "convolution", "cuBLAS": "mm", "attention kernels": "scaled_dot_product_attention"}


def inspect(session: ModelSession, edit: Edit) -> Inspection:
    if not edit.files:
        return Inspection(torch_calls=_library_calls(session.capture({})), partial=True)
    try:
        _, capture, regions = session.export(edit)
    except KernelOptError as error:
        return Inspection(error=str(error))
    launches, calls, disorder = list[Launch](), _library_calls(capture), None
    try:
        with session.fresh_region_runner() as runner:
            runner.ask("load", edit=edit)
            for region in regions:
                with session.leased():
                    session.stage(runner, session.inputs_of(capture.options, region, session.seed("capture")))
                    found = runner.ask("trace", edit=edit, every_config=True)
                    session.release(runner)
                for launch, order in found["launches"]:
                    binary = order.get("binary") or runner.ask("compile", edit=edit, order=order)
                    launches.append(dataclasses.replace(decode(Launch, launch), binary=decode(Binary, binary)))
                calls |= {f"{name} in {region.name}": count for name, count in found["torch_calls"].items()}
                disorder = disorder or found["disorder"]
            runner.ask("effects")
    except Fault as error:
        if error.kind in NOT_ITS_FAULT:
            raise KernelOptError(f"{NOT_ITS_FAULT[error.kind]}: {error}") from error
        return Inspection(error=str(error), path=error.path, line=error.line)
    return Inspection(tuple(launches), calls, disorder=disorder, partial=True)


def _library_calls(capture: Capture) -> dict[str, int]:
    counts = collections.Counter[str]()
    for step in (step for step in capture.steps if step.kind == "library"):
        counts[LIBRARY_CALLS[step.library]] += step.count
    return dict(counts)


def check_regions(session: ModelSession, edit: Edit) -> Finding:
    export, capture, regions = session.export(edit)
    covered, left_out = dict[str, None](), list[str]()
    with contextlib.ExitStack() as stack:
        runner: Runner | None = None
        for region in regions:
            if (key := f"{region.graph.key} {region.name} {export.essence(region.name)}") not in session.passed:
                runner = runner or stack.enter_context(session.fresh_region_runner())
                check = _Check(session, runner, edit, capture, region)
                try:
                    if finding := check.objection(export.lines_of(region.name).start):
                        return finding
                except Fault as error:  # of the model itself, on another seed
                    return Finding("skipped", f"{region.name} has no inputs to be checked on: {error}")
                session.passed[key] = Coverage(tuple(check.covered), tuple(check.left_out))
            covered |= dict.fromkeys(session.passed[key].covered)
            left_out += session.passed[key].not_covered
    if not regions:
        return Finding("passed", "it changes no kernel")
    real = f"{counted(len(regions), 'region')} on the model's own tensors, from {len(SEEDS)} seeds"
    detail = f"{real}; {counted(len(covered), 'variation')} of their values"
    return Finding("passed", detail, coverage=Coverage(tuple(covered), tuple(left_out)))


@dataclasses.dataclass
class _Check:
    session: ModelSession
    runner: Runner
    edit: Edit
    capture: Capture
    region: Region
    covered: list[str] = dataclasses.field(default_factory=list)
    left_out: list[str] = dataclasses.field(default_factory=list)

    def objection(self, line: int) -> Finding | None:
        """Its counterexample has the line of the region, which is then the one to blame."""
        name, shapes = self.region.name, "; ".join(each.first.shape for each in self.region.parameters)
        for number, (variation, inputs) in enumerate(self._cases()):
            example = Counterexample(shapes, variation, path=self.session.subject.path, line=line)
            place = f"{name}{f' ({variation})' if variation else ''}: "
            try:
                with self.session.leased():
                    self._compare(inputs, variation, OTHER_POISON if number == 1 else POISON)
                self.covered += [variation] if variation else []
            except Mismatch as mismatch:
                return arbiter.failure(place, mismatch, example)
            except NoWideRun as error:
                if not (variation and isinstance(error, arbiter.Astray)):
                    return Finding(
                        "skipped",
                        f"{place}it differs by more than rounding, and float64 cannot decide: {error}",
                        example,
                    )
                self.left_out.append(f"{variation} in {name} ({error})")
            except Fault as error:
                if error.kind in NOT_ITS_FAULT:
                    return Finding("skipped", f"{place}{NOT_ITS_FAULT[error.kind]}", example)
                return Finding("failed", f"{place}{error}", dataclasses.replace(example, reason=str(error)))
            del inputs
        return None

    def _cases(self) -> Iterator[tuple[str | None, Inputs]]:
        first, second, third = SEEDS
        yield None, (inputs := self._inputs(first))
        with self.session.leased():
            earlier = variations.fingerprints(self.region, inputs)
        del inputs
        yield from self._varied(second, lambda given: variations.of_the_fixed(self.region, given, earlier))
        yield from self._varied(third, lambda given: variations.of_the_largest(self.region, given))

    def _varied(self, seed: str, find: Callable[[Inputs], variations.Changes]) -> Iterator[tuple[str | None, Inputs]]:
        """That seed's inputs as they are, and then after each change."""
        yield None, (inputs := self._inputs(seed))
        with self.session.leased():
            changes = find(inputs)
        for label, change in changes.items():
            with self.session.leased(), seeded(self.session.seed(label)):
                change()
            yield label, dataclasses.replace(inputs)

    def _inputs(self, seed: str) -> Inputs:
        return self.session.inputs_of(self.capture.options, self.region, self.session.seed(seed))

    def _compare(self, inputs: Inputs, variation: str | None, poison: int) -> None:
        session = self.session
        try:
            expected, gaps = self._run(session.region_bench, session.baseline_of(self.region), inputs, poison)
        except Fault as error:
            raise arbiter.Astray(f"Inductor's own kernels fail there: {error}") from error
        actual, its_gaps = self._run(self.runner, self.edit, inputs, poison)
        for name in gaps:
            if not same_bytes(gaps[name], its_gaps[name]):
                raise Mismatch(f"it writes between or beside the elements of {name}")
        del gaps, its_gaps
        arbiter.require_same(
            session, actual, [lambda: expected], lambda nudge: self._wide(inputs, nudge), bool(variation)
        )

    def _run(self, runner: Runner, edit: Edit, inputs: Inputs, poison: int) -> tuple[arbiter.Results, arbiter.Results]:
        self.session.make_room()
        self.session.stage(runner, inputs)
        runner.ask("call", edit=edit, poison=poison)
        found, written = self.session.fetch(runner, inputs), overwritten(self.region, inputs)
        stores = [storage_id(each) for each in inputs.packed.storages]
        for each, before, after in zip(self.region.parameters, inputs.arguments, found["inputs"], strict=True):
            only_read = isinstance(before, torch.Tensor) and stores.index(storage_id(before)) not in written
            if only_read and not same_bytes(raw_bytes(before), raw_bytes(after)):
                raise Mismatch(f"it writes to {each.name}, which Inductor's kernels leave unchanged")
        return dict(found["output"]), dict(self._gaps(found["inputs"]))

    def _gaps(self, given: list[Any]) -> Iterator[tuple[str, torch.Tensor]]:
        """The rest of each allocation that the region writes a part of."""
        pairs = zip(self.region.parameters, given, strict=True)
        written = {each.name: tensor for each, tensor in pairs if each.written and isinstance(tensor, torch.Tensor)}
        for name in {storage_id(each): name for name, each in written.items() if not is_whole(each)}.values():
            rest = raw_bytes(written[name]).clone()
            for each in (each for each in written.values() if storage_id(each) == storage_id(written[name])):
                view_of(rest, each.dtype, int(each.storage_offset()), each.shape, each.stride()).zero_()
            yield name, rest

    def _wide(self, inputs: Inputs, nudge: Nudge | None) -> dict[str, torch.Tensor]:
        stores: dict[int, torch.Tensor] = {}

        def widen(each: Any) -> Any:
            if isinstance(each, dict):
                return each | {"type": torch.float64} if each["type"].is_floating_point else each
            if not each.is_floating_point():
                return each
            if storage_id(each) not in stores:
                stores[storage_id(each)] = raw_bytes(each).view(each.dtype).to(torch.float64, copy=True)
                if nudge:
                    nudge(stores[storage_id(each)])
            return view_of(stores[storage_id(each)], torch.float64, each.storage_offset(), each.shape, each.stride())

        session, runner, given = self.session, self.session.region_bench, inputs.packed.unpack()
        session.stage(runner, Inputs(Recipe(0, 0), pack(given | {"inputs": list(map(widen, given["inputs"]))})))
        runner.staged = None
        stores.clear()
        session.make_room()
        runner.ask("call_once", edit=session.baseline_of(self.region, wide=True))
        return dict(session.fetch(runner)["output"])
