"""The judge's state for one model: its captures, its runners, and the tensors that its regions get."""

import contextlib
import dataclasses
import gc
import importlib
import json
import threading
from collections.abc import Iterator
from typing import Any

import torch

from kernelopt.errors import KernelOptError
from kernelopt.exports.reading import Export, read_export
from kernelopt.exports.regions import Region, stitched_regions
from kernelopt.exports.writing import regions_text
from kernelopt.jobs.codec import decode, encode
from kernelopt.jobs.model import PLAUSIBLE_SHARE, Capture, Options, Step, unpinned
from kernelopt.jobs.records import Coverage, Edit, Subject
from kernelopt.jobs.wire import digest
from kernelopt.worker.adapters import inductor, roles
from kernelopt.worker.host import Host
from kernelopt.worker.judge import profiling, transfer
from kernelopt.worker.judge.inputs import Inputs, Recipe
from kernelopt.worker.judge.runners import Fault, Runner, Spares
from kernelopt.worker.judge.seat import Seat
from kernelopt.worker.mailbox import Mailbox
from kernelopt.worker.model.extraction import in_float64
from kernelopt.worker.model.instance import Maker, importing
from kernelopt.worker.programs import Programs
from kernelopt.worker.tensors import Packed, pack, storage_id

NO_GPU = "a model needs a GPU, since Inductor writes other code without one; name a machine that has one with --worker"
COMPILING = 10  # times the limit of one call or one kernel's compilation, for a whole model's
NOTHING = Inputs(Recipe(0, 0), Packed(None, []))
WHOLE, REGION = "kernelopt.worker.model.whole_runner.WholeRunner", "kernelopt.worker.model.region_runner.RegionRunner"


class ModelSession(Seat):
    def __init__(self, subject: Subject, host: Host) -> None:
        if host.machine.gpu is None:
            raise KernelOptError(NO_GPU)
        super().__init__(subject, host)
        host.files.lay_out(subject.files)
        host.nursery.preload(inductor.LIBRARY, with_gpu=self.gpu, interpreters=False)
        self._wholes, self._regions = Spares(self._whole_runner), Spares(lambda: self.region_runner(self.role))
        self._bench = Spares(lambda: self._whole_runner(cached=False)).begin("preload", modules=[])
        self._region_bench = self._regions.begin("preload", modules=[])
        self._importing = threading.Thread(target=importlib.import_module, args=[inductor.LIBRARY])
        self._importing.start()
        roles.assume(self.role, self.arch, self.gpu)
        self._mailbox = Mailbox.create(self.device, host.files.scratch)
        self._programs = Programs(subject, host.files, importing)
        self._maker = Maker(subject, self._programs, self.device)
        self.passed: dict[str, Coverage] = {}  # the regions that gate 2 has seen, by their code
        self.copy_gb_per_s = 0.0  # known from the first capture on

    def close(self) -> None:
        for runner in (self.bench, self.region_bench):
            runner.stop()
        for spares in (self._wholes, self._regions):
            spares.close()
        self._programs.close()

    @property
    def maker(self) -> Maker:
        self._importing.join()  # the user's file may import the same modules
        return self._maker

    @property
    def bench(self) -> Runner:
        """Compiles the model, and runs it with Inductor's own kernels or the tuner's configs of them."""
        return self._bench.result()

    @property
    def region_bench(self) -> Runner:
        """Runs regions as Inductor wrote them."""
        return self._region_bench.result()

    def _whole_runner(self, cached: bool = True) -> Runner:
        runner = self.runner(self.role, kind=WHOLE, cached=cached)
        runner.timeout_s *= COMPILING
        return runner

    def region_runner(self, role: str) -> Runner:
        """It need not import the model."""
        path = self.subject.path
        alone = dataclasses.replace(self.subject, seed=0, entry_path=path, workload=path)
        return self.runner(role, kind=REGION, subject=encode(alone))

    def prestart(self) -> None:
        self._regions.prestart(2, [])
        self._wholes.prestart(3, [])

    def fresh_whole_runner(self) -> Runner:
        return self._wholes.take()

    def fresh_region_runner(self) -> Runner:
        runner = self._regions.take()
        return runner if self.subject.terms.side_effects else runner.instruct("watch_effects", allowed=[])

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        for spares in (self._wholes, self._regions):
            spares.settle()
        with self.leased():
            yield

    def capture(self, options: Options) -> Capture:
        """A padding that is asked for costs another compilation only if Inductor has chosen otherwise here."""
        found = self._captured(unpinned(options))
        return found if options in (found.options, found.pinned) else self._captured(options)

    def _captured(self, options: Options) -> Capture:
        def find() -> Capture:
            runner = self.bench
            with self.timing():
                self._measure_copies()
                try:
                    found = decode(Capture, runner.ask("capture", options=options, seed=self.seed("capture")))
                except Fault as error:
                    raise KernelOptError(f"{self.subject.entry} could not be compiled and run: {error}") from error
                runner.ask("release")
                rate = self._measure_copies()
            graphs = (dataclasses.replace(g, steps=tuple(_with_floor(s, rate) for s in g.steps)) for g in found.graphs)
            return dataclasses.replace(found, graphs=tuple(graphs))

        return self.once(f"capture {json.dumps(options, sort_keys=True)}", find)

    def _measure_copies(self) -> float:
        """The best so far. Just after a model has freed gigabytes, a copy has come out a seventh slower."""
        self.copy_gb_per_s = max(self.copy_gb_per_s, profiling.copy_gb_per_s())
        return self.copy_gb_per_s

    def export(self, edit: Edit) -> tuple[Export, Capture, list[Region]]:
        export = read_export(self.host.files.read(edit.files[self.subject.path]))
        capture = self.capture(export.options)
        return export, capture, stitched_regions(capture, export.stitches)

    def baseline_of(self, region: Region, wide: bool = False) -> Edit:
        text = regions_text([region])
        content = (in_float64(text) if wide else text).encode()
        self.host.files.put(digest(content), content)
        self.host.files.lay_out(files := {self.subject.path: digest(content)})
        return Edit(files)

    def inputs_of(self, options: Options, region: Region, seed: int) -> Inputs:
        """What the region gets when the model runs on inputs from that seed."""
        with self.leased():
            self.bench.ask("hold", options=options, region=region, seed=seed)
            return Inputs(Recipe(0, seed), pack(self.fetch(self.bench)))

    def stage(self, runner: Runner, inputs: Inputs) -> None:
        transfer.stage(runner, self._mailbox, inputs)

    def fetch(self, runner: Runner, inputs: Inputs = NOTHING) -> dict[str, Any]:
        """The runner then gives its memory back, since a model's tensors may each take a tenth of the card."""
        self.make_room()
        found = transfer.fetch(runner, self._mailbox, inputs, self.device)
        self.release(runner)
        return found

    def release(self, runner: Runner) -> None:
        if runner.alive:
            runner.staged = None
            runner.ask("release")

    def make_room(self) -> None:
        if self.gpu and torch.cuda.memory_reserved() > self.card_bytes / 16:
            gc.collect()
            torch.cuda.empty_cache()


def overwritten(region: Region, inputs: Inputs) -> list[int]:
    """The storages that the region writes to."""
    pairs = zip(region.parameters, inputs.arguments, strict=True)
    written = {storage_id(tensor) for each, tensor in pairs if each.written and isinstance(tensor, torch.Tensor)}
    return [index for index, storage in enumerate(inputs.packed.storages) if storage_id(storage) in written]


def _with_floor(step: Step, copy_gb_per_s: float) -> Step:
    moved = {(each.address, each.access): each.nbytes * (1 + (each.access == "update")) for each in step.arguments}
    floor_ms = step.count * sum(moved.values()) / copy_gb_per_s / 1e6
    return dataclasses.replace(
        step, floor_ms=floor_ms if step.kind == "kernel" and floor_ms < PLAUSIBLE_SHARE * step.time_ms else None
    )
