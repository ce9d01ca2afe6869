"""The float64 run, which decides where baseline and candidate differ by more than rounding."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from kernelopt.jobs.pins import in_call
from kernelopt.jobs.records import Files
from kernelopt.worker.adapters import launches, roles
from kernelopt.worker.adapters.helion.steering import steered
from kernelopt.worker.entry import bind_entry, observe
from kernelopt.worker.guards import Interceptor
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.session import Session
from kernelopt.worker.judge.tolerance import CHUNK, NOISE, relative_distance, rows
from kernelopt.worker.tensors import leaves, map_leaves

NARROW = (torch.float16, torch.bfloat16, torch.float32)
PROBES = ((0, 1), (0, -1), (1, 1), (1, -1))  # two draws, each both ways
# A wider run that is this far from the baseline computes something else, and would make any candidate look good.
AGREEMENT = 0.05
NUDGES = 1000  # the error, in nudges of 2^-17, that a baseline may have beside that
Nudge = Callable[[Tensor], None]
WideRun = Callable[[Nudge | None], dict[str, Tensor]]


class NoWideRun(Exception):
    """The comparison cannot be made."""


class BaselineAstray(Exception):
    """On this variation the baseline is far from a wider run that it agrees with on the workload."""


@dataclass(frozen=True)
class _Method:
    name: str
    dtype: torch.dtype
    overlay: Files
    reference: bool = False


class _Widen(Interceptor):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def intercept(self, name: str, func: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        if name in ("float", "half", "bfloat16"):
            return args[0].to(self._dtype)

        def widen(value: Any) -> Any:
            return self._dtype if isinstance(value, torch.dtype) and value in NARROW else value

        return func(*map(widen, args), **{key: widen(value) for key, value in kwargs.items()})


class Exact:
    """A wider run's version of some of the baseline's results. Its probes run only if they are asked for."""

    def __init__(self, source: str, run: WideRun, baseline: dict[str, Tensor], noise: float):
        self.source, self._run, self._baseline, self._noise = source, run, baseline, noise
        self.values = self._run(None)

    @functools.cached_property
    def probed(self) -> dict[str, list[Tensor]]:
        """On slightly nudged inputs: each result of an integer output; and the largest movement of a float one."""
        floats = [name for name, tensor in self._baseline.items() if tensor.is_floating_point()]
        found: dict[str, list[Tensor]] = {name: [] for name in self._baseline}
        for name in floats:  # its range matters, and its precision does not
            found[name].append(self.values[name].new_zeros(self.values[name].shape, dtype=torch.bfloat16))
        for draw, sign in PROBES:
            probe = self._run(_nudge(draw, sign * self._noise, keep_ties=len(floats) < len(found)))
            for name in found:
                if name in floats:
                    _note_movement(found[name][0], self.values[name], probe.pop(name))
                else:
                    found[name].append(probe.pop(name))
        return found

    def disagreement(self) -> str | None:
        for name, tensor in self._baseline.items():
            if name not in self.values or self.values[name].shape != tensor.shape:
                return f"it has no {name} of shape {list(tensor.shape)}"
        far = (name for name in self._baseline if self._distance(name) > AGREEMENT)
        return next((f"its {name} is far from the baseline's" for name in far), None)

    def _distance(self, name: str) -> float:
        tensor, wide = self._baseline[name], self.values[name]
        if not tensor.is_floating_point():
            return float((tensor != wide).sum()) / max(tensor.numel(), 1)
        distance = relative_distance(tensor, wide) - torch.finfo(tensor.dtype).eps
        if distance > AGREEMENT:  # a sum that cancels is far from its exact value in any precision
            distance -= NUDGES * NOISE / self._noise * _norm(self.probed[name][0]) / (_norm(tensor) or math.ulp(1))
        return distance


def _exact(session: Session, method: _Method, inputs: Inputs, baseline: dict[str, Tensor], noise: float) -> Exact:
    return Exact(method.name, functools.partial(_run, session, method, inputs, set(baseline)), baseline, noise)


def _norm(tensor: Tensor) -> float:
    return math.sqrt(sum(float(chunk.nan_to_num(0.0, 0.0, 0.0).square().sum()) for _, (chunk,) in rows(tensor)))


def _note_movement(largest: Tensor, exact: Tensor, probe: Tensor) -> None:
    for offset, (r, moved) in rows(exact, probe):
        part = largest.view(-1)[offset : offset + r.numel()]
        part.copy_(torch.maximum(part, (moved - r).abs_().nan_to_num_(0.0, 0.0, 0.0).flatten().to(part.dtype)))


def exact_results(
    session: Session, inputs: Inputs, baseline: dict[str, Tensor], noise: float, trusted: Callable[[str], bool]
) -> Exact:
    """`trusted` says of a wider run's name whether the fault is the baseline's if the two are far apart."""
    reasons = []
    for method in _methods(session, list(baseline.values())):
        try:
            exact = _exact(session, method, inputs, baseline, noise)
            reason = exact.disagreement()
        except Exception as error:
            reasons.append(f"{method.name}: {session.host.files.explain(error)}")
            continue
        if reason is None:
            return exact
        del exact
        if trusted(method.name):
            raise BaselineAstray(f"it is far from {method.name}")
        reasons.append(f"{method.name}: {reason}")
    raise NoWideRun("; ".join(reasons))


def agrees(session: Session, source: str, inputs: Inputs, expected: dict[str, Any]) -> bool | None:
    """Whether that wider run gives the baseline's outputs; None if it cannot be had."""
    outputs = {name: leaf for name, leaf in leaves(expected) if isinstance(leaf, Tensor)}
    for method in (method for method in _methods(session, []) if method.name.startswith(source)):
        with contextlib.suppress(Exception):
            exact = _exact(session, method, inputs, outputs, NOISE)
            if all(name in exact.values for name in outputs):
                return exact.disagreement() is None
    return None


def reference_disagrees(session: Session, inputs: Inputs, expected: dict[str, Any]) -> bool:
    """Of outputs alone, since a reference need not update its inputs as the kernel does."""
    return agrees(session, "reference()", inputs, {"output": expected["output"]}) is False


def _methods(session: Session, results: list[Tensor]) -> Iterator[_Method]:
    subject = session.subject
    if session.programs.run({}, lambda: session.programs.of_workload("reference")):
        yield _Method("reference() in float64", torch.float64, {}, reference=True)
    yield _Method("the baseline in float64", torch.float64, subject.promoted)
    if all(result.element_size() <= 2 for result in results):
        yield _Method("the baseline in float32", torch.float32, {})


def _nudge(draw: int, size: float, keep_ties: bool) -> Nudge:
    def nudge(tensor: Tensor) -> None:
        generator = torch.Generator(tensor.device).manual_seed(draw + tensor.numel() + next(serial))
        for values in torch.split(tensor.as_strided([tensor.numel()], [1]), CHUNK):  # a new tensor has no gaps
            if keep_ties:  # as a function of the value alone, equal inputs stay equal, and an argmax keeps its ties
                noise = (values * 12345.678 + draw).sin().nan_to_num()
            else:
                noise = torch.empty_like(values).uniform_(-1, 1, generator=generator)
            values.mul_(noise.mul_(size).add_(1))

    serial = iter(range(0, 1 << 30, 2))
    return nudge


def _run(session: Session, method: _Method, inputs: Inputs, names: set[str], nudge: Nudge | None) -> dict[str, Tensor]:
    programs, subject = session.programs, session.subject

    def widen(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        values = leaf.detach().to(method.dtype if leaf.is_floating_point() else leaf.dtype, copy=True)
        if nudge and leaf.is_floating_point():
            nudge(values)
        return values.requires_grad_(leaf.requires_grad)

    def run() -> dict[str, Any]:
        given = inputs.packed.unpack()
        entry = programs.of_workload("reference") if method.reference else None
        entry = entry or bind_entry(programs, subject, given, session.device)
        entry = entry.to(method.dtype) if isinstance(entry, torch.nn.Module) else entry
        arguments = map_leaves(widen, given["inputs"])
        # Wider tiles need more shared memory, which a pipeline of one stage gives back.
        pins = in_call(session.baseline.pins, inputs.recipe.call)
        watch = launches.Watch(programs.place, pins, options={"num_stages": 1})
        with watch, steered(wide=True), widened(method.dtype):
            return observe(entry, arguments)

    with roles.surroundings(), session.leased():
        session.make_room(inputs)
        observed = {name: leaf for name, leaf in leaves(programs.run(method.overlay, run)) if name in names}
    numbers = {name: torch.tensor(leaf, dtype=torch.float64) for name, leaf in observed.items() if type(leaf) is float}
    tensors = {name: leaf.detach().to(session.device) for name, leaf in observed.items() if isinstance(leaf, Tensor)}
    return numbers | tensors


@contextlib.contextmanager
def widened(dtype: torch.dtype) -> Iterator[None]:
    """Here torch makes and casts to `dtype` where it is asked for a narrower float."""
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        with _Widen(dtype):
            yield
    finally:
        torch.set_default_dtype(usual)
