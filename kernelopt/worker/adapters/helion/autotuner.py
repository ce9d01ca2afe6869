"""Helion's own search, turned inside out: it says which configs it wants timed, and is told their times.

So its configs are compiled, checked and timed like any candidate, and a crash among them does not end the search.
Told what an earlier search was told, it takes the same steps, so a run can resume without timing anything twice.
"""

import copy
import json
import math
import queue
import random
import threading
from collections.abc import Mapping
from typing import Any

import helion
from helion.autotuner import LFBOTreeSearch
from helion.autotuner.benchmark_provider import BenchmarkProvider, BenchmarkResult

from kernelopt.jobs.helion import Inquiry, Suggestions

# Helion's own effort is for ten minutes or more: 100 random configs, and five searches from the best of them.
BRIEF = {"initial_population": 32, "copies": 2}
Times = Mapping[str, float | None]


class _Search(LFBOTreeSearch):  # type: ignore[misc]
    def rebenchmark(self, *_: Any, **__: Any) -> None:
        """The playoff times the leaders again."""

    def _finalize(self) -> Any:
        return self.best.config


class _Relay(BenchmarkProvider):  # type: ignore[misc]
    mutated_arg_indices = ()

    def __init__(self, search: "Autotuner") -> None:
        self._search = search

    def benchmark(self, configs: list[Any], **_: Any) -> list[Any]:
        pairs = zip(configs, self._search.await_times(configs), strict=True)
        return [
            BenchmarkResult(each, lambda: None, ms or math.inf, "ok" if ms else "error", None) for each, ms in pairs
        ]

    def setup(self) -> None:
        """Nothing is measured here."""

    def cleanup(self) -> None:
        """Nor is there anything to clear away."""


class Autotuner:
    """The search has a thread of its own, which runs only while suggest() waits for it."""

    def __init__(self, bound: Any, listed: list[Any], inquiry: Inquiry, seed: int) -> None:
        self._spec, own = bound.config_spec, bound.settings.autotune_seed_configs or []
        given = [*listed, *(helion.Config(**json.loads(each)) for each in inquiry.seeds)]
        self._search = _Search(bound, (), **({} if inquiry.thorough else BRIEF))
        # The user's overrides and filter stay in force.
        self._search.settings = bound.settings.copy(
            autotune_seed_configs=[*(own if isinstance(own, list | tuple) else [own]), *filter(self._is_valid, given)],
            autotune_random_seed=seed,
            autotune_budget_seconds=None,
            autotune_log=None,
        )
        self._search._benchmark_provider_cls = lambda **_: _Relay(self)
        self._times: Times = {}
        self._told, self._asked = queue.SimpleQueue[Times](), queue.SimpleQueue[Suggestions]()
        self._end: Suggestions | None = None
        threading.Thread(target=self._run, daemon=True).start()

    def suggest(self, times: Times) -> Suggestions:
        if self._end is None:
            self._told.put(times)
            if (asked := self._asked.get()).configs:
                return asked
            self._end = asked
        return self._end

    def await_times(self, configs: list[Any]) -> list[float | None]:
        texts = [json.dumps(self._shortest(config), sort_keys=True) for config in configs]
        while unknown := tuple(dict.fromkeys(text for text in texts if text not in self._times)):
            state = random.getstate()  # other searches in this process draw from the same generator
            self._asked.put(Suggestions(unknown))
            self._times = self._told.get()
            random.setstate(state)
        return [self._times[text] for text in texts]

    def _run(self) -> None:
        self._times = self._told.get()
        try:
            self._search.autotune(skip_cache=True)
            self._asked.put(Suggestions())
        except Exception as error:
            self._asked.put(Suggestions(obstacle=" ".join(f"{type(error).__name__}: {error}".split())[:300]))

    def _is_valid(self, config: Any) -> bool:
        return self._in_full(config.config) is not None

    def _shortest(self, config: Any) -> dict[str, Any]:
        """Without the keys that Helion would fill in as they are."""
        kept, full = dict(config.config), self._in_full(config.config)
        for key in sorted(kept.keys() - {"block_sizes"}) if full else ():
            if self._in_full(rest := {name: value for name, value in kept.items() if name != key}) == full:
                kept = rest
        return kept

    def _in_full(self, keywords: dict[str, Any]) -> dict[str, Any] | None:
        try:
            return dict(self._spec.normalized_config(helion.Config(**copy.deepcopy(keywords))).config)
        except (helion.exc.BaseError, ValueError, TypeError, AssertionError):
            return None
