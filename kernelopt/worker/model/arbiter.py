"""Decides whether a candidate's results are those of a region or of a model, by the rule of `judge/tolerance.py`."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import torch

from kernelopt.jobs.records import Counterexample, Finding
from kernelopt.worker.judge import tolerance
from kernelopt.worker.judge.comparison import require_none
from kernelopt.worker.judge.pairs import Mismatch, paired
from kernelopt.worker.judge.wide import Exact, NoWideRun, WideRun
from kernelopt.worker.model.session import ModelSession
from kernelopt.worker.tensors import leaves

Results = dict[str, Any]


class Astray(NoWideRun):
    """The baseline itself fails on these values, or is far from float64."""


def require_same(
    session: ModelSession,
    actual: Results,
    references: Sequence[Callable[[], Results]],
    wide: WideRun,
    only_finite: bool = False,
) -> bool:
    """Raises Mismatch or NoWideRun. Each reference is as good as another, and is made only if it is needed.

    Returns whether float64 had to decide.
    """
    noise = tolerance.CONCEDED_NOISE if session.subject.terms.lower_precision else tolerance.NOISE
    doubtful: dict[str, list[torch.Tensor]] | None = None
    unlike: Mismatch | None = None
    for reference in references:
        try:
            pairs = paired(reference(), actual)
        except Mismatch as mismatch:  # eager PyTorch and Inductor differ in which results share memory
            unlike = unlike or mismatch
            continue
        doubtful = {
            name: [*(doubtful[name] if doubtful else [c]), b]
            for name, (b, c) in pairs.items()
            if (doubtful is None or name in doubtful)
            and tolerance.first_beyond_rounding(b, c, noise, only_finite) is not None
        }
        if not doubtful:
            return False
        del pairs
    if doubtful is None:
        raise unlike or ValueError("no reference")
    for name, (c, *_, b) in doubtful.items():
        require_none(tolerance.first_nan(b, c, only_finite), name, b, c)
    session.make_room()
    try:
        exact = Exact("float64", wide, {name: each[-1] for name, each in doubtful.items()}, noise)
        if reason := exact.disagreement():
            raise Astray(reason)
        for name, (c, *bs) in doubtful.items():
            trios = [tolerance.Trio(b, c, exact.values[name], noise, only_finite=only_finite) for b in bs]
            require_none(_first_wrong(name, trios, exact), name, bs[-1], c, exact)
    except (Mismatch, NoWideRun):
        raise
    except Exception as error:
        raise NoWideRun(session.host.files.explain(error)) from None
    return True


def _first_wrong(name: str, trios: list[tolerance.Trio], exact: Exact) -> int | None:
    last = trios[-1]
    if not last.baseline.is_floating_point():
        unexplained = last.candidate != last.exact
        for each in trios:
            unexplained &= last.candidate != each.baseline
        for probe in exact.probed[name] if unexplained.any() else ():
            unexplained &= last.candidate != probe
        return tolerance.first(unexplained)

    if any(each.plainly_fine() for each in trios):
        return None
    (movement,) = exact.probed[name]
    return last.first_wrong(movement, max(each.baseline_error(movement) for each in trios))


def named(results: Results) -> dict[str, torch.Tensor]:
    return {name: leaf for name, leaf in leaves(results) if isinstance(leaf, torch.Tensor)}


def failure(prefix: str, mismatch: Mismatch, example: Counterexample) -> Finding:
    element = dataclasses.asdict(mismatch.element) if mismatch.element else {}
    return Finding("failed", f"{prefix}{mismatch}", dataclasses.replace(example, reason=str(mismatch), **element))
