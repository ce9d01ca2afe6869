import math
import random

import pytest
import torch

from kernelopt.worker.judge import tolerance

FLOATS = [torch.float16, torch.bfloat16, torch.float32]


def passes(baseline, candidate, exact):
    still = torch.zeros_like(exact)
    trio = tolerance.Trio(baseline, candidate, exact)
    return tolerance.first_beyond_rounding(baseline, candidate) is None or (
        tolerance.first_nan(baseline, candidate) is None
        and (trio.plainly_fine() or trio.first_wrong(still, trio.baseline_error(still)) is None)
    )


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_an_ulp_is_the_step_to_the_next_value(dtype):
    values = torch.cat([torch.rand(1000) * 100, torch.tensor([0.0, 1.0, 2.0, 1e-7])]).to(dtype)
    step = torch.nextafter(values, torch.tensor(float("inf"), dtype=dtype)).double() - values.double()
    assert torch.equal(tolerance.ulp(values.double(), dtype), step)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e3])
def test_rounding_passes_and_two_percent_does_not_at_any_scale(dtype, scale):
    exact = torch.randn(8, 256, dtype=torch.float64) * scale
    baseline = exact.to(dtype)
    assert passes(baseline, torch.nextafter(baseline, baseline * 2), exact)
    assert not passes(baseline, (exact * 1.02).to(dtype), exact)
    assert not passes(baseline, torch.zeros_like(baseline), exact)


def test_a_mask_fill_hides_no_error_beside_it():
    exact = torch.randn(4, 64, dtype=torch.float64)
    exact[:, 32:] = -1e9
    candidate = exact.float()
    candidate[2, 5] += 0.01
    assert tolerance.first_beyond_rounding(exact.float(), candidate) == 2 * 64 + 5
    assert not passes(exact.float(), candidate, exact)


def test_a_candidate_may_be_as_inexact_as_the_baseline_but_not_far_more():
    exact = torch.randn(8, 256, dtype=torch.float64)
    baseline, alike, worse = ((exact + torch.randn_like(exact) * error).float() for error in (1e-3, 1e-3, 5e-2))
    assert passes(baseline, alike, exact) and passes(baseline, exact.float(), exact)
    assert not passes(baseline, worse, exact)


@pytest.mark.parametrize("special", [float("nan"), float("inf"), float("-inf")])
def test_special_values_must_stay_where_they_are(special):
    plain = torch.ones(2, 4)
    marked = plain.index_put((torch.tensor(1), torch.tensor(2)), torch.tensor(special))
    assert passes(marked, marked.clone(), marked.double())
    assert not passes(plain, marked, plain.double()) and not passes(marked, plain, marked.double())


def test_the_place_is_right_across_chunks(monkeypatch):
    monkeypatch.setattr(tolerance, "CHUNK", 16)
    baseline = torch.ones(10, 8)
    candidate = baseline.clone()
    candidate[7, 3] = 2
    assert tolerance.first_beyond_rounding(baseline, candidate) == 59


def drawn(seed):
    """Exact results of any shape, scale, offset and type."""
    draw = random.Random(seed)
    torch.manual_seed(seed)
    dtype = draw.choice(FLOATS)
    scale = 10 ** draw.uniform(*((-2, 2) if dtype == torch.float16 else (-12, 12)))
    shape = [draw.randint(1, 5) for _ in range(draw.randint(0, 2))] + [draw.randint(2, 300)]
    return (torch.randn(shape, dtype=torch.float64) + draw.choice([0, 0, 5])) * scale, dtype, draw


SEEDS = range(200)


def test_property_a_reordered_sum_and_a_more_exact_one_pass():
    for seed in SEEDS:
        exact, dtype, draw = drawn(seed)
        terms = (torch.randn(*exact.shape, 64, dtype=torch.float64) * exact.std() + exact[..., None]).float() / 8
        forward, backward = (each.cumsum(-1)[..., -1].to(dtype) for each in (terms, terms.flip(-1)))
        exact = terms.double().sum(-1)
        assert passes(forward, backward, exact) and passes(forward, exact.to(dtype), exact), seed
        sloppy = (exact * (1 + draw.uniform(0, 0.03))).to(dtype)
        assert passes(sloppy, exact.to(dtype), exact), seed


def test_property_one_wrong_element_is_found_where_it_is():
    for seed in SEEDS:
        exact, dtype, draw = drawn(seed)
        baseline, candidate, index = exact.to(dtype), exact.clone(), draw.randrange(exact.numel())
        candidate.view(-1)[index] += draw.choice([-0.05, 0.05, math.nan, math.inf]) * exact.abs().max()
        assert tolerance.first_beyond_rounding(baseline, candidate.to(dtype)) == index, seed
        assert not passes(baseline, candidate.to(dtype), exact), seed


def test_property_the_verdict_depends_on_neither_scale_nor_the_order_of_rows():
    verdicts = []
    for seed in SEEDS:
        exact, _, draw = drawn(seed)
        exact = exact.reshape(-1, exact.shape[-1])
        candidate = exact + torch.randn_like(exact) * exact.std() * 10 ** draw.uniform(-8, -3)
        trio = (exact.float(), candidate.float(), exact)
        order, factor = torch.randperm(len(exact)), -(2.0 ** draw.randint(-30, 30))
        verdicts.append(passes(*trio))
        assert passes(*(each[order] * factor for each in trio)) == verdicts[-1], seed
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8
