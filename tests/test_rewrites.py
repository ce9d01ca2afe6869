"""Each rewrite goes through the real gates, at several shapes, and stays away where it would be wrong."""

import pytest

from kernelopt.source.kernels import find_launches
from kernelopt.source.uses import Place
from kernelopt.tuner.render import render
from kernelopt.tuner.site import Site
from kernelopt.tuner.space import families
from sites import new_lines, space
from support import IMPORTS, changed, example

# Constexpr branches, a helper, a store of one value a row, pointers that move, and tabs.
GATED = (
    IMPORTS
    + """\
@triton.jit
def silu(x):
    return x * tl.sigmoid(x)


@triton.jit
def gated_kernel(x_ptr, out_ptr, norm_ptr, n_cols, GATE: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(axis=0)
    x_ptr += row * n_cols
    cols = tl.arange(0, BLOCK)
    # Lanes past the end add nothing.
    x = tl.load(x_ptr + cols, cols < n_cols, 0.0)
    if GATE:
        x = silu(x)
    norm = tl.sqrt(tl.sum(x * x))
    tl.store(norm_ptr + row, norm)
    tl.store(out_ptr + row * n_cols + cols, x / norm, mask=cols < n_cols)


def gated(x):
    out, norm = torch.empty_like(x), x.new_empty(len(x))
    n_cols = x.shape[1]
    block = triton.next_power_of_2(n_cols)
    gated_kernel[(len(x),)](x, out, norm, n_cols, True, block)
    return out, norm, block


def get_inputs():
    return [torch.randn(6, 2500)]
"""
).replace("    ", "\t")
ELEMENTWISE = changed(
    GATED, "\tnorm = tl.sqrt(tl.sum(x * x))\n\ttl.store(norm_ptr + row, norm)\n", "\tnorm = 2\n"
).replace("out, norm, block", "out, block")
# The same kernel in other words, with a cast that only one flag makes.
RESPELLED = GATED
for old, new in [
    ("tl.sum(x * x)", "tl.sum(x * x, axis=-1)"),
    ("(len(x),)", "(len(x), 1, 1)"),
    ("tl.arange(0, BLOCK)", "tl.arange(0, BLOCK).to(tl.int64)\n\ttl.assume(n_cols > 0)\n\ttl.static_assert(BLOCK > 0)"),
    ("BLOCK: tl.constexpr", "BLOCK: tl.constexpr = (4096)"),
    ("silu(x)\n", "silu(x.to(tl.float32))\n"),
]:
    RESPELLED = changed(RESPELLED, old, new)
# As a norm's backward pass is written: a few programs, each of which reads and writes many rows.
PERSISTENT = (
    IMPORTS
    + """\
@triton.jit
def square(x):
    return x * x


@triton.jit
def centre_kernel(x_ptr, out_ptr, total_ptr, extra_ptr, n_rows, n_cols, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for row in range(tl.program_id(0), n_rows, tl.num_programs(0)):
        x = tl.load(x_ptr + row * n_cols + cols, cols < n_cols, 0.0)
        total += square(x)
        tl.store(out_ptr + row * n_cols + cols, x - tl.sum(x) / n_cols, cols < n_cols)
    tl.store(total_ptr + tl.program_id(0) * n_cols + cols, total, cols < n_cols)


def centre(x):
    out, total = torch.empty_like(x), x.new_empty(3, x.shape[1])
    block = triton.next_power_of_2(x.shape[1])
    centre_kernel[(3,)](x, out, total, None, len(x), x.shape[1], BLOCK=block)
    return out, total.sum(0)


def get_inputs():
    return [torch.randn(20, 100)]
"""
)
SMALL_MATMUL = example("matmul").replace("8192, 4096,", "200, 48,").replace("4096, 14336,", "48, 330,")
SMALL_ATTENTION = changed(example("attention"), "1, 32, 4096, 128", "1, 3, 150, 32")


def with_old_launch(text, entry):
    """The entry also calls a copy of the launcher that the tuner does not edit, as another file would."""
    launcher = text[
        text.index(f"def {entry}(") : text.index("def reference" if "def reference" in text else "def get_inputs")
    ]
    both = f"\n\ndef run(*args):\n    return {entry}(*args), old(*args)\n"
    return f"{text}\n\n{launcher.replace(f'def {entry}(', 'def old(')}{both}"


@pytest.mark.parametrize(
    ("text", "entry", "points"),
    [
        (example("rms_norm"), "rms_norm", {"rows": [{"rows": 8, "num_warps": 4}]}),
        (
            example("layer_norm"),
            "layer_norm",
            {"looped": [{"looped": 2048, "pipelined": 3, "pipelined_stores": 2}], "two_blocks": [{"two_blocks": 8}]},
        ),
        (changed(example("softmax"), "32000", "5003"), "softmax", {"looped": [{"looped": 1024, "aligned": 1}]}),
        (GATED, "gated", {"rows": [{"rows": 2}], "looped": [{"looped": 1024}], "two_blocks": [{"two_blocks": 8}]}),
        (
            RESPELLED,
            "gated",
            {"rows": [{"rows": 2}], "looped": [{"looped": 1024}], "two_blocks": [{"two_blocks": 8}]},
        ),
        (ELEMENTWISE, "gated", {"split": [{"split": 512}]}),
        (example("column_sum"), "column_sum", {"as written": [{"BLOCK_M": 256, "BLOCK_N": 32, "pipelined": 4}]}),
        (PERSISTENT, "centre", {"as written": [{"pipelined_stores": 3}]}),
        (example("transpose"), "transpose", {"as written": [{"BLOCK_M": 64, "BLOCK_N": 128, "tile_order": 4}]}),
        (SMALL_MATMUL, "matmul", {"as written": [{"BLOCK_M": 32, "BLOCK_N": 128, "tile_order": 4}]}),
        (
            SMALL_ATTENTION,
            "attention",
            {"as written": [{"tile_order": 1}, {"BLOCK_M": 32, "tile_order": 2}]},
        ),
    ],
    ids=[
        "rms_norm",
        "layer_norm",
        "odd_softmax",
        "gated",
        "respelled",
        "elementwise",
        "column_sum",
        "persistent",
        "transpose",
        "matmul",
        "attention",
    ],
)
def test_a_rewrite_passes_the_gates_and_other_launches_keep_working(project, text, entry, points):
    with project.bench(with_old_launch(text, entry)) as bench:
        module = bench.target.module
        assert len(find_launches(module)) == 2
        site = Site(bench.target.project(), Place(bench.target.subject.path, 0), bench.profile.launches[0])
        found = {family.name: family for family in families(site, rewrite=True, warn=pytest.fail)}
        for name, each in points.items():
            for point in each:
                assert all(setting in found[name].knobs[knob] for knob, setting in point.items())
                rendered = render(found[name], found[name].origin | point)
                (new,) = rendered.texts.values()
                verdict = bench.judge(new, rendered.pins)
                assert verdict.correct, (verdict.obstacle, new)
                assert all(line.strip() in new for line in text.splitlines() if line.strip().startswith("#"))


def layouts(text):
    return set(space(text, n_cols=2500, BLOCK=4096)) - {"as written"}


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        ("x / norm", "x / norm", {"rows", "looped", "two_blocks"}),
        ("x / norm", "tl.cumsum(x, 0)", set()),
        ("x / norm", "elsewhere(x)", set()),
        ("x / norm", "x / BLOCK", set()),
        ("return x * tl.sigmoid(x)", "return x - tl.max(x)", set()),
        ("if GATE:", "if row > 2:", set()),
        ("cols < n_cols, 0.0", "None", set()),
        ("tl.store(norm_ptr + row, norm)", "tl.atomic_add(norm_ptr, norm)", set()),
        ("tl.sum(x * x)", "tl.max(x, 0, return_indices=True)", set()),
        ("\tnorm = ", "\ttl.assume(row >= 0)\n\tnorm = ", {"looped", "two_blocks"}),
        ("\tnorm = ", "\ttl.assume(n_cols <= BLOCK)\n\tnorm = ", set()),
        ("(len(x),)", "(len(x), 2)", set()),
        ("(len(x),)", "(rows := len(x),)", set()),
        ("@triton.jit\ndef gated_", '@triton.heuristics({"BLOCK": pick})\n@triton.jit\ndef gated_', set()),
        # A loop would read the row again after it has moved, or after it has been overwritten.
        ("\tnorm = ", "\tx_ptr += 1\n\tnorm = ", {"rows", "two_blocks"}),
        (
            "\tnorm = ",
            "\ttl.store(x_ptr + cols, x, cols < n_cols)\n\tx += tl.load(x_ptr)\n\tnorm = ",
            {"rows", "two_blocks"},
        ),
    ],
)
def test_layouts_stay_away_from_what_they_would_break(old, new, left):
    assert layouts(changed(GATED, old, new)) == left


WIDEST = "tl.float64 if x_ptr.dtype.element_ty == tl.float64 else tl.float32"


@pytest.mark.parametrize(
    ("old", "new", "dtype"),
    [
        ("tl.sum(x * x)", "tl.sum(x.to(tl.float32))", "tl.float32"),
        ("tl.sum(x * x)", "tl.sum(x.to(tl.float64))", "tl.float64"),
        ("x = silu(x)", "x = x.to(tl.float32)", WIDEST),
        ("tl.sum(x * x)", "tl.sum(x.to(tl.float32) * x)", WIDEST),
        ("x = silu(x)", "x += tl.load(extra_ptr + cols, cols < n_cols)", None),
        ("tl.sum(x * x)", "tl.sum((x > 0).to(tl.int32))", None),
    ],
)
def test_a_loops_accumulator_is_wide_enough_under_every_flag(old, new, dtype):
    text = changed(changed(GATED, old, new), "BLOCK: tl.constexpr", "BLOCK: tl.constexpr, extra_ptr=None")
    looped = space(text, n_cols=2500, BLOCK=4096).get("looped")
    starts = [line for line in new_lines(looped) if "tl.zeros" in line] if looped else []
    assert [line.partition("[BLOCK], ")[2][:-1] for line in starts] == ([dtype] if dtype else [])


def refinements(text, **seen):
    return set(space(text, **seen)["as written"].plain)


def test_refinements_stay_away_from_what_they_would_break():
    text, seen = example("cross_entropy"), {"BLOCK": 4096, "n_classes": 50257}
    loop_end = "        peak = new_peak\n"
    assert refinements(text, **seen) == {"aligned", "pipelined"}
    assert refinements(text, BLOCK=4096, n_classes=32000) == {"pipelined"}
    assert refinements(changed(text, loop_end, f"{loop_end}        total += tl.sum(cols)\n"), **seen) == {"pipelined"}
    assert refinements(changed(text, loop_end, f"{loop_end}        total += tl.argmax(logits, 0)\n"), **seen) == {
        "pipelined"
    }
    assert refinements(changed(text, loop_end, f"{loop_end}        tl.store(logits_ptr, peak)\n"), **seen) == set()
    tiles = {"BLOCK_M": 32, "BLOCK_N": 32, "grid": (8, 8)}
    assert refinements(example("transpose"), **tiles) == {"tile_order"}
    assert refinements(changed(example("transpose"), "tl.store", "tl.atomic_xchg"), **tiles) == set()


SQUARE, BUFFERS, BLOCK = "total += square(x)", "(x, out, total, None,", "    block = "
STEP = {f"{name}_ptr + row * n_cols": f"{name}_ptr + row * n_rows" for name in ("x", "out")}
IN_PLACE = {BLOCK: f"    if IN_PLACE:\n        out = x\n{BLOCK}"}


@pytest.mark.parametrize(
    ("edits", "pipelined"),
    [
        ({}, True),
        ({BUFFERS: "(x, x, total, None,"}, True),  # each row is read before it is written
        (IN_PLACE, True),
        ({BUFFERS: "(x[1:], out, total, None,"}, True),
        ({SQUARE: "tl.store(total_ptr + row, triton.cdiv(row, 2) + x.gather(cols, 0))"}, True),
        (IN_PLACE | {"out_ptr + row *": "out_ptr + (row + 3) *"}, False),
        (IN_PLACE | {"out_ptr + row *": "out_ptr + row % 2 *", "x_ptr + row *": "x_ptr + row % 2 *"}, False),
        (IN_PLACE | {"out_ptr + row * n_cols": "out_ptr", "x_ptr + row * n_cols": "x_ptr"}, False),
        (IN_PLACE | {"x = tl.load": "tl.store(out_ptr + row * n_cols + cols, 1.0)\n        x = tl.load"}, False),
        (
            {
                BLOCK: f"    x, before = h[3:], h[:-3]\n{BLOCK}",
                BUFFERS: "(x, x, total, before,",
                SQUARE: "total += tl.load(extra_ptr + row)",
            },
            False,
        ),
        (
            IN_PLACE
            | {"x_ptr + row * n_cols": "x_ptr + row * BLOCK", "out_ptr + row * n_cols": "out_ptr + row * BLOCK"},
            True,
        ),
        (IN_PLACE | STEP | {"len(x),": "x.stride(0),"}, True),
        (
            IN_PLACE | STEP | {"len(x),": "x.stride(0),", "    out, total": "    x = x.expand(5, -1)\n    out, total"},
            False,
        ),
        (IN_PLACE | STEP, False),  # as in overlap-add, where the step may be under the block's length
        ({"def centre(x)": "def centre(x, given)", BUFFERS: "(x, given, total, None,"}, False),
        ({BLOCK: f"    out = pool.take()\n{BLOCK}"}, False),
        ({BLOCK: f"    first, out = x.split(3)\n{BLOCK}"}, False),
        ({BLOCK: f"    if x is None:\n        x = torch.narrow(out, 0, 0, 17)\n{BLOCK}"}, False),
        ({BLOCK: f"    before = out[:-1] if x is None else x\n{BLOCK}", BUFFERS: "(before, out, total, None,"}, False),
        ({BUFFERS: "(x, x[3:], total, None,"}, False),
        ({"return x * x": "tl.debug_barrier()"}, False),
        ({SQUARE: "tl.inline_asm_elementwise(CODE, '=r', [], tl.int32, False, 1)"}, False),
        ({"tl.store(out_ptr + row": "tl.store(x_ptr + 3 * n_cols + row"}, False),
        ({SQUARE: "tl.store(extra_ptr + row + 3, tl.load(extra_ptr + row))"}, False),
        ({SQUARE: "tl.store(tl.load(x_ptr).to(tl.pointer_type(tl.float32)), 1.0)"}, False),
        ({SQUARE: "tl.debug_barrier()"}, False),
        ({SQUARE: "tl.atomic_add(total_ptr, 1.0)"}, False),
        ({SQUARE: "extra_ptr.store([row], x)"}, False),
        ({SQUARE: "elsewhere(x_ptr + row)"}, False),
        ({"return x * x": "return tl.load(x.to(tl.pointer_type(tl.float32)))"}, False),
        ({"cols < n_cols, 0.0": "cols < n_cols, 0.0, volatile=True"}, False),
    ],
)
def test_a_loop_that_stores_is_pipelined_only_if_it_cannot_read_that_back(edits, pipelined):
    text = PERSISTENT
    for old, new in edits.items():
        text = changed(text, old, new)
    assert ("pipelined_stores" in refinements(text, n_rows=20, n_cols=100, BLOCK=128, extra_ptr=None)) is pipelined
