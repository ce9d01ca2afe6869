"""Searches the configs of one generated kernel: Inductor's own coordinate descent, then again from further away."""

import itertools
import math
import random
import statistics
import time
from collections.abc import Iterable, Iterator

from kernelopt.errors import KernelOptError
from kernelopt.exports.identities import with_simplified
from kernelopt.exports.regions import Region, regions_of
from kernelopt.jobs.model import MOST_PROGRAMS, Capture, Config, Descent, Options
from kernelopt.worker.adapters.inductor import CoordinateDescent
from kernelopt.worker.judge.runners import Fault
from kernelopt.worker.model.session import ModelSession, overwritten

SECONDS = 8.0  # after which no wider search begins
NEAR_FLOOR = 1.05
MOST_PER_THREAD = 512  # elements; larger blocks spill, and take minutes to compile
USUAL_PER_THREAD = (2, 64)
FAR_STARTS, LEADERS, ROUNDS = 24, 3, 3
HOPELESS = 1.3
TIMING_MS = 12.0


def descend(session: ModelSession, options: Options, name: str, simplified: bool) -> Descent:
    capture = session.capture(options)
    if simplified:
        capture = with_simplified(capture, [_region(capture, name).kernels[0].name])
    try:
        return _Search(session, capture.options, _region(capture, name)).run()
    finally:
        session.release(session.region_bench)


def _region(capture: Capture, name: str) -> Region:
    if region := next((each for each in regions_of(capture) if each.name == name), None):
        return region
    raise KernelOptError(f"Inductor's code for this model has no {name}")


class _Search:
    def __init__(self, session: ModelSession, options: Options, region: Region) -> None:
        self._session, self._region, (self._kernel,) = session, region, region.kernels
        self._runner, self._inductor = session.region_bench, CoordinateDescent(self._kernel.sizes)
        self._inputs = session.inputs_of(options, region, session.seed("capture"))
        self._repeats = int(min(max(TIMING_MS * region.count / max(region.time_ms, 1e-3), 3), 15))
        self._times: dict[tuple[tuple[str, int], ...], float] = {}
        self._compiled: list[Config] = []
        self._began = time.monotonic()

    def run(self) -> Descent:
        start = self._kernel.config
        self._compile([start, *self._around(start, len(start))])
        best = self._inductor.run(self._time, start)
        for far in (True, False):
            if not self._is_worth_more(best):
                break
            self._compile(configs := self._far(start) if far else self._around(best, len(start)))
            best = self._inductor.run(self._time, min([best, *configs], key=self._time))
        fastest = map(dict, sorted(self._times, key=self._times.__getitem__)[:LEADERS])
        leaders = [start, *(config for config in fastest if config != start)]
        rounds = [[self._measure(config, math.inf) for config in leaders] for _ in range(ROUNDS)]
        times = [statistics.median(each) for each in zip(*rounds, strict=True)]
        if math.isinf(times[0]):
            raise KernelOptError(f"{self._kernel.name} does not run outside Inductor")
        return Descent(leaders[times.index(min(times))], times[0], min(times), len(self._times))

    def _is_worth_more(self, best: Config) -> bool:
        floor_ms = (self._region.steps[0].floor_ms or 0.0) / self._region.steps[0].count
        return time.monotonic() - self._began < SECONDS and self._time(best) > NEAR_FLOOR * floor_ms

    def _per_thread(self, config: Config) -> float:
        whole = (
            size
            for axis, size in self._kernel.sizes.items()
            if axis.startswith("r") and f"{axis.upper()}BLOCK" not in config
        )
        blocks = (value for name, value in config.items() if name.endswith("BLOCK"))
        return math.prod([*whole, *blocks]) / (32 * config["num_warps"])

    def _is_sound(self, config: Config) -> bool:
        within = all(
            self._inductor.allows(name, value) or value == self._kernel.config[name] for name, value in config.items()
        )
        return config == self._kernel.config or (
            within
            and self._per_thread(config) <= MOST_PER_THREAD
            and max(self._kernel.grid(config)[1:], default=0) <= MOST_PROGRAMS
        )

    def _varied(self, config: Config, factors: Iterable[float]) -> Iterator[Config]:
        names = [name for name in config if name != "num_stages"]
        for chosen in itertools.product(factors, repeat=len(names)):
            found = config | {name: int(config[name] * factor) for name, factor in zip(names, chosen, strict=True)}
            if min(found.values()) > 0 and self._is_sound(found):
                yield found

    def _around(self, config: Config, changes: int) -> list[Config]:
        """Not the largest blocks, whose compilation would hold up the others. Inductor's descent may still ask."""
        most = 2 * max(USUAL_PER_THREAD[1], self._per_thread(self._kernel.config))
        near = (each for each in self._varied(config, (0.5, 1, 2)) if self._per_thread(each) <= most)
        return [each for each in near if sum(each[name] != config[name] for name in config) <= changes][
            : FAR_STARTS + 3
        ]

    def _far(self, config: Config) -> list[Config]:
        least, most = USUAL_PER_THREAD
        found = [each for each in self._varied(config, [2.0**power for power in range(-6, 7)]) if each["num_warps"] > 1]
        found = [each for each in found if least <= self._per_thread(each) <= most]
        return random.Random(0).sample(found, min(FAR_STARTS, len(found)))

    def _compile(self, configs: list[Config]) -> None:
        if fresh := [each for each in configs if each not in self._compiled]:
            self._compiled += fresh
            self._seize()
            self._runner.ask("compile_configs", configs=fresh)

    def _seize(self) -> None:
        if self._runner.staged is not self._inputs:
            with self._session.leased():
                self._session.stage(self._runner, self._inputs)
                self._runner.ask("seize_launch", edit=self._session.baseline_of(self._region))

    def _time(self, config: Config) -> float:
        if not self._is_sound(config):
            return math.inf
        if (key := tuple(config.items())) not in self._times:
            if config not in self._compiled:
                self._compile([config, *self._around(config, 1)])
            self._times[key] = self._measure(config, HOPELESS * min(self._times.values(), default=math.inf))
        return self._times[key]

    def _measure(self, config: Config, limit_ms: float) -> float:
        self._seize()
        how = {
            "repeats": self._repeats,
            "limit_ms": min(limit_ms, 1e9),
            "overwritten": overwritten(self._region, self._inputs),
        }
        try:
            with self._session.timing():
                return float(self._runner.ask("time_config", config=config, grid=self._kernel.grid(config), **how))
        except Fault:
            return math.inf
