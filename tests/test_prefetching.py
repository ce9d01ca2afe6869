"""A generated loop is pipelined only where none of its loads could pass a write or a check."""

import pytest

from kernelopt.exports.prefetching import pipelined
from support import changed

TWO_PASSES = """\
def kernel(in_out_ptr0, R0_BLOCK: tl.constexpr):
    for r0_offset in tl.range(0, r0_numel, R0_BLOCK):
        tmp0 = tl.load(in_out_ptr0 + r0_offset + r0_base)
        _tmp1 += tmp0
    for r0_offset in tl.range(0, r0_numel, R0_BLOCK):
        tmp2 = tl.load(in_out_ptr0 + r0_offset + r0_base)
        tl.store(in_out_ptr0 + r0_offset + r0_base, tmp2 / tl.sum(_tmp1))
"""


@pytest.mark.parametrize("function", ["tl.range", "range"])
def test_only_the_pass_that_reads_is_pipelined(function):
    source = TWO_PASSES.replace("tl.range", function, 1)
    assert pipelined(source) == TWO_PASSES.replace("R0_BLOCK):", "R0_BLOCK, num_stages=3):", 1)


@pytest.mark.parametrize(
    "statement",
    [
        "tl.atomic_add(in_out_ptr0, tmp0)",
        "tl.debug_barrier()",
        "tl.device_assert(tmp0 < 10, 'index out of bounds')",
        "for step in tl.static_range(2): _tmp1 += tmp0",
    ],
)
def test_a_loop_with_an_obstacle_stays(statement):
    assert pipelined(source := changed(TWO_PASSES, "_tmp1 += tmp0", statement)) == source


def test_stages_that_are_set_stay():
    assert pipelined(source := TWO_PASSES.replace("R0_BLOCK):", "R0_BLOCK, num_stages=2):")) == source
