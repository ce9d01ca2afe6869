"""Larger tiles and more stages take effect only for the dtypes and sizes at which they are known to fit."""

import pytest

from kernelopt.tuner.render import render
from sites import new_lines, space, with_launcher
from support import IMPORTS, changed, example

# Grouped as in Triton's tutorial, with a bias that may be None.
MATMUL = with_launcher(
    IMPORTS
    + """\
@triton.jit
def k(x_ptr, a_ptr, c_ptr, n, BIAS: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, GROUP_M: tl.constexpr):
    pid = tl.program_id(0)
    per_group = GROUP_M * tl.cdiv(n, BN)
    first = pid // per_group * GROUP_M
    height = min(tl.cdiv(n, BM) - first, GROUP_M)
    pid_m, pid_n = first + pid % per_group % height, pid % per_group // height
    rows = (pid_m * BM + tl.arange(0, BM)) % n
    cols = (pid_n * BN + tl.arange(0, BN)) % n
    ks = tl.arange(0, 64)
    total = tl.dot(tl.load(a_ptr + rows[:, None] * 64 + ks), tl.load(a_ptr + cols * 64 + ks[:, None]))
    if BIAS:
        total += tl.load(x_ptr + cols)
    tl.store(c_ptr + rows[:, None] * n + cols, total)
""",
    """
    k[lambda m: (triton.cdiv(n, m["BM"]) * triton.cdiv(n, m["BN"]),)](
        ctx.bias, x, ctx.out, n, True,
        BM=64, BN=64, GROUP_M=8,
    )
    """,
)
SEEN = {"BM": 64, "BN": 64, "GROUP_M": 8, "dots": ("bf16",), "itemsize": 2}


def matmul(text=MATMUL, **seen):
    return space(text, **SEEN | seen)["as written"]


def grows(family):
    return {name for name in ("BM", "BN", "num_stages") if max(family.knobs[name]) > family.origin[name]}


@pytest.mark.parametrize(
    ("argument", "tensor"),
    [
        ("x", "x"),
        ("x.contiguous()", "x"),
        ("x.view(-1, 64).t().contiguous()", "x"),
        ("x.view(ctx.dtype)", "x.view(ctx.dtype)"),
        ("ctx.tensors[0]", "ctx.tensors[0]"),
    ],
)
def test_the_width_is_that_of_a_tensor_that_is_always_loaded(argument, tensor):
    lines = new_lines(matmul(changed(MATMUL, "bias, x,", f"bias, {argument},")), BM=128)
    assert lines == [f"BM=128 if {tensor}.element_size() <= 2 else 64, BN=64, GROUP_M=8,"]


def test_each_narrow_width_has_its_own_guard():
    family = matmul(changed(MATMUL, "if BIAS:", "if pid > 0:"), itemsizes={"x_ptr": 1})
    assert "ctx.bias.element_size() <= 1 and x.element_size() <= 2" in new_lines(family, BM=128)[0]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("bias, x,", "bias, prepare(x),"),
        ("    pid = tl", "    if BIAS is None:\n        return\n    pid = tl"),
    ],
)
def test_nothing_grows_where_the_width_cannot_be_tested(old, new):
    assert grows(matmul()) == {"BM", "BN", "num_stages"}
    assert grows(matmul(changed(MATMUL, old, new))) == set()


def test_a_loop_is_pipelined_only_under_a_test_of_the_width():
    text, seen = example("column_sum"), {"BLOCK_M": 64, "BLOCK_N": 64}
    assert "x.element_size() <= 4" in "".join(new_lines(space(text, **seen)["as written"], pipelined=3))
    assert "pipelined" not in space(changed(text, "](x,", "](prepare(x),"), **seen)["as written"].knobs


@pytest.mark.parametrize(
    ("decorator", "passed"), [('@triton.heuristics({"BLOCK": pick})\n', ""), ("", ", **settings(n_cols)")]
)
def test_a_block_that_the_launch_does_not_show_is_guarded_by_the_rows_width(decorator, passed):
    text = changed(example("rms_norm"), ", BLOCK=block, num_warps=num_warps", f", num_warps=num_warps{passed}")
    found = space(changed(text, "@triton.jit", f"{decorator}@triton.jit"), BLOCK=128, n_cols=100)
    assert "num_warps=8 if n_cols == 100 else num_warps" in "".join(new_lines(found["as written"], num_warps=8))


def test_nothing_else_grows_beside_a_block_of_unknown_size():
    assert grows(matmul(changed(MATMUL, "BN=64, GROUP_M=8", "GROUP_M=8, **settings(n)"))) == {"BN"}


LONE = 'triton.Config({"BM": 64, "BN": 64, "GROUP_M": 8}, maxnreg=128)'
AUTOTUNED = changed(
    changed(MATMUL, "        BM=64, BN=64, GROUP_M=8,\n", ""),
    "@triton.jit",
    f"@triton.autotune(\n    [\n        {LONE},\n    ],\n    key=[],\n)\n@triton.jit",
)
CONFIG = {"BM": 64, "BN": 64, "GROUP_M": 8, "num_warps": 4, "num_stages": 3}


def test_a_lone_config_of_a_dot_kernel_stays_for_wider_dtypes():
    assert new_lines(matmul(AUTOTUNED, config=CONFIG), BM=128, GROUP_M=16) == [
        'triton.Config({"BM": 128, "BN": 64, "GROUP_M": 16}, num_warps=4, num_stages=3, maxnreg=128),'
    ]
    assert grows(matmul(AUTOTUNED, config=CONFIG)) == {"BM", "BN", "num_stages"}


@pytest.mark.parametrize(
    ("old", "new"), [("tl.store", "tl.atomic_add"), ("tl.store(c_ptr", "tl.store(a_ptr"), ("ctx.out", "x")]
)
def test_a_lone_config_of_a_kernel_with_side_effects_is_replaced_and_does_not_grow(old, new):
    family = matmul(changed(AUTOTUNED, old, new), config=CONFIG)
    text = render(family, family.origin | {"BM": 32}).texts["k.py"]
    assert (grows(family), text.count("triton.Config"), text.count("maxnreg=128")) == (set(), 1, 1)


SWIZZLED = (
    MATMUL[: MATMUL.index("    per_group =")]
    + "    pid_m, pid_n = pid // tl.cdiv(n, BN), pid % tl.cdiv(n, BN)\n"
    + "    pid_m, pid_n = tl.swizzle2d(pid_m, pid_n, tl.cdiv(n, BM), tl.cdiv(n, BN), GROUP_M)\n"
    + MATMUL[MATMUL.index("    rows =") :]
)


@pytest.mark.parametrize("text", [MATMUL, SWIZZLED], ids=["by hand", "swizzle2d"])
def test_the_size_of_a_group_of_tiles_is_a_knob(text):
    assert new_lines(matmul(text, itemsize=4), BM=128, BN=128, GROUP_M=16) == ["BM=128, BN=128, GROUP_M=16,"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("min(tl.cdiv(n, BM) - first, GROUP_M)", "GROUP_M"), ("x_ptr + cols", "x_ptr + cols // GROUP_M")],
)
def test_a_group_that_does_more_than_order_the_tiles_is_no_knob(old, new):
    assert "GROUP_M" not in matmul(changed(MATMUL, old, new)).knobs


def test_a_parameter_named_num_stages_is_tuned_where_it_is_passed():
    text = changed(example("cross_entropy"), "BLOCK: tl.constexpr", "num_stages: tl.constexpr, BLOCK: tl.constexpr")
    text = changed(text, "in range(0, n_classes, BLOCK)", "in tl.range(0, n_classes, BLOCK, num_stages=num_stages)")
    text, seen = changed(text, "n_classes, BLOCK=block", "n_classes, 2, BLOCK=block"), {"BLOCK": 4096, "num_stages": 2}
    family = space(text, itemsize=2, itemsizes={"labels_ptr": 8}, **seen)["as written"]
    assert family.origin["num_stages"] == 2
    assert "4 if block == 4096 and logits.element_size() <= 2 else 2," in new_lines(family, num_stages=4)
    assert "num_stages" not in space(changed(text, "total = 0.0", "total = num_stages"), **seen)["as written"].knobs
