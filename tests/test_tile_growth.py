"""A tile grows only where the kernel is then right for every shape, and not just for the one that was timed."""

import pytest

from sites import space, with_launcher
from support import IMPORTS, changed

KERNEL = (
    IMPORTS
    + """\
@triton.jit
def k(x_ptr, scale_ptr, out_ptr, n, chunk, EVEN: tl.constexpr, BLOCK: tl.constexpr):
    total = 0.0
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        mask = at < n
        total += tl.sum(tl.load(x_ptr + at, mask=mask, other=0))
    tl.store(out_ptr + tl.program_id(0), total)
"""
)
LOOP = "for start in range(0, n, BLOCK):"
MASK = "mask = at < n"
GROWS, SHRINKS, STAYS = 32768, 128, None


def counted(iterations):
    return f"for i in {iterations}:\n        start = i * BLOCK"


@pytest.mark.parametrize(
    ("edits", "largest"),
    [
        ({}, GROWS),
        ({LOOP: counted("range(tl.cdiv(x=n, div=BLOCK))")}, GROWS),
        ({LOOP: counted("range((n + BLOCK - 1) // BLOCK)")}, GROWS),
        ({"range(0, n, BLOCK)": "tl.static_range(0, n, BLOCK)"}, GROWS),
        ({"range(0, n, BLOCK)": "tl.range(0, n, step=BLOCK)"}, GROWS),
        ({LOOP: counted("range(n // BLOCK)")}, SHRINKS),
        ({"total = 0.0": "total = 0.0\n    tl.assume(n % BLOCK == 0)"}, SHRINKS),
        # The mask must hold under every flag.
        ({MASK: f"{MASK}\n        if EVEN:\n            mask &= at > 3"}, GROWS),
        ({MASK: "mask = chunk > 0\n        mask = mask & (at < n)"}, GROWS),
        ({MASK: f"{MASK}\n        if EVEN:\n            mask = None"}, SHRINKS),
        ({MASK: "mask = None if EVEN else at < n"}, SHRINKS),
        ({MASK: f"mask = None\n        if not EVEN:\n            {MASK}"}, SHRINKS),
        ({MASK: "mask = (at < n) | EVEN"}, SHRINKS),
        # And it must end where the loop does.
        ({"0, n, BLOCK": "0, tl.minimum(chunk, n), BLOCK", MASK: "mask = (at < n) & (chunk > at)"}, GROWS),
        ({"0, n, BLOCK": "0, tl.minimum(chunk, n), BLOCK"}, SHRINKS),
        ({"0, n, BLOCK": "chunk, 2 * chunk, BLOCK", MASK: "mask = (at < n) & (at >= chunk)"}, SHRINKS),
        ({LOOP: counted("range(tl.cdiv(chunk, BLOCK))")}, SHRINKS),
        # One scale for a group of elements, and one for each tile.
        ({"other=0))": "other=0) * tl.load(scale_ptr + at // chunk, mask=mask))"}, GROWS),
        ({"other=0))": "other=0)) * tl.load(scale_ptr + start // chunk)"}, SHRINKS),
        ({LOOP: counted("range(tl.cdiv(n, BLOCK))"), "=0))": "=0)) * tl.load(scale_ptr + start // chunk)"}, SHRINKS),
        ({LOOP: counted("range(tl.cdiv(n, BLOCK))"), "=0))": "=0)) * tl.load(scale_ptr + i)"}, STAYS),
        ({"other=0))": "other=0)) * tl.load(scale_ptr)\n        scale_ptr += 1"}, STAYS),
    ],
)
def test_how_far_a_loops_tile_may_go(edits, largest):
    text = with_launcher(KERNEL, "k[(1,)](x, ctx.scale, ctx.out, n, ctx.chunk, False, 128)")
    for old, new in edits.items():
        text = changed(text, old, new)
    assert max(space(text, BLOCK=128)["as written"].knobs.get("BLOCK", ()), default=None) == largest


def test_a_programs_tile_stays_within_its_groups_scale():
    kernel = IMPORTS + (
        "@triton.jit\n"
        "def k(x_ptr, scale_ptr, n, group, BLOCK: tl.constexpr):\n"
        "    start = tl.program_id(0) * BLOCK\n"
        "    at = start + tl.arange(0, BLOCK)\n"
        "    tl.store(x_ptr + at, tl.load(scale_ptr + start // group), mask=at < n)\n"
    )
    text = with_launcher(kernel, "k[(triton.cdiv(n, 128),)](x, ctx.scale, n, ctx.group, 128)")
    assert space(text, BLOCK=128)["as written"].knobs["BLOCK"] == (64, 128)
