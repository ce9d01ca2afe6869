"""The float64 run, which decides where baseline and candidate differ by more than rounding."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from kernelopt.jobs.records import Files
from kernelopt.worker.adapters import launches, roles
from kernelopt.worker.entry import bind_entry, observe
from kernelopt.worker.guards import Interceptor
from kernelopt.worker.judge.inputs import Inputs
from kernelopt.worker.judge.session import Session
from kernelopt.worker.judge.tolerance import NOISE, relative_distance
from kernelopt.worker.tensors import leaves, map_leaves

NARROW = (torch.float16, torch.bfloat16, torch.float32)
PROBES = 2
# A wider run that is this far from the baseline computes something else, and would make any candidate look good.
AGREEMENT = 0.05
NUDGES = 1000  # the error, in nudges of the inputs, that a baseline may have beside that


class NoWideRun(Exception):
    """The comparison cannot be made."""


@dataclass(frozen=True)
class Exact:
    source: str
    values: dict[str, torch.Tensor]
    probes: list[dict[str, torch.Tensor]]  # the same on slightly nudged inputs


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


def exact_results(session: Session, inputs: Inputs, baseline: dict[str, torch.Tensor]) -> Exact:
    """A wider run's version of these results of the baseline."""
    keep_ties = any(not tensor.is_floating_point() for tensor in baseline.values())
    reasons = []
    for method in _methods(session, list(baseline.values())):
        try:
            values = _run(session, method, inputs, None)
            probes = [_run(session, method, inputs, _nudge(draw, keep_ties)) for draw in range(PROBES)]
            if (reason := _disagreement(baseline, exact := Exact(method.name, values, probes))) is None:
                return exact
        except Exception as error:
            reason = session.host.files.explain(error)
        reasons.append(f"{method.name}: {reason}")
    raise NoWideRun("; ".join(reasons))


def _methods(session: Session, results: list[torch.Tensor]) -> Iterator[_Method]:
    subject = session.subject
    if session.programs.run({}, lambda: session.programs.lookup(subject.workload, "reference")):
        yield _Method("reference() in float64", torch.float64, {}, reference=True)
    yield _Method("the baseline in float64", torch.float64, subject.promoted)
    if all(result.is_floating_point() and result.element_size() <= 2 for result in results):
        yield _Method("the baseline in float32", torch.float32, {})


def _disagreement(baseline: dict[str, torch.Tensor], exact: Exact) -> str | None:
    wide = exact.values
    for name, tensor in baseline.items():
        if name not in wide or wide[name].shape != tensor.shape:
            return f"it has no {name} of shape {list(tensor.shape)}"
        if tensor.is_floating_point():
            distance = relative_distance(tensor, wide[name]) - torch.finfo(tensor.dtype).eps
            if distance > AGREEMENT:  # a sum that cancels is far from its exact value in any precision
                distance -= NUDGES * max(
                    relative_distance(tensor, tensor + (p[name] - wide[name])) for p in exact.probes
                )
        else:
            distance = float((tensor != wide[name]).double().mean())
        if distance > AGREEMENT:
            return f"its {name} is far from the baseline's"
    return None


def _nudge(draw: int, keep_ties: bool) -> Callable[[torch.Tensor], torch.Tensor]:
    def nudged(values: torch.Tensor) -> torch.Tensor:
        # As a function of the value alone, equal inputs stay equal, and an argmax keeps its ties.
        noise = (values * 12345.678 + draw).sin().nan_to_num() if keep_ties else torch.rand_like(values) * 2 - 1
        return values * noise.mul_(NOISE).add_(1)

    return nudged


def _run(
    session: Session, method: _Method, inputs: Inputs, nudge: Callable[[torch.Tensor], torch.Tensor] | None
) -> dict[str, torch.Tensor]:
    programs, subject = session.programs, session.subject

    def widen(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor) or not leaf.is_floating_point():
            return leaf
        values = leaf.detach().to(method.dtype)
        return (nudge(values) if nudge else values).requires_grad_(leaf.requires_grad)

    def run() -> dict[str, Any]:
        given = inputs.packed.copy().unpack()
        entry = programs.lookup(subject.workload, "reference") if method.reference else None
        entry = entry or bind_entry(programs, subject, given["init"], session.device)
        entry = entry.to(method.dtype) if isinstance(entry, torch.nn.Module) else entry
        arguments = map_leaves(widen, given["inputs"])
        # Wider tiles need more shared memory, which a pipeline of one stage gives back.
        watch = launches.Watch(programs.place, session.baseline.pins, options={"num_stages": 1})
        with watch, _default_dtype(method.dtype), _Widen(method.dtype):
            return observe(entry, arguments)

    with roles.surroundings(), session.leased():
        observed = programs.run(method.overlay, run)
    numbers = {
        name: torch.tensor(leaf, dtype=torch.float64) for name, leaf in leaves(observed) if isinstance(leaf, float)
    }
    return numbers | {name: leaf.detach() for name, leaf in leaves(observed) if isinstance(leaf, torch.Tensor)}


@contextlib.contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(usual)
