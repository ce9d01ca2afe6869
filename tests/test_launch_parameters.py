"""Each way that a launch parameter is written, and the lines that change it. A test is a launcher and one check."""

import pytest

from sites import new_lines, space, with_launcher
from support import IMPORTS, changed, example

KERNEL = (
    IMPORTS
    + """\
@triton.jit
def k(x_ptr, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x_ptr + at, 0, mask=at < n)


"""
)


def family(launcher, kernel=KERNEL, **seen):
    return space(with_launcher(kernel, launcher), **{"BLOCK": 128, **seen}).get("as written")


@pytest.mark.parametrize(
    ("launcher", "expected"),
    [
        ("k[(triton.cdiv(n, 128),)](x, n, BLOCK=128)", ["k[(triton.cdiv(n, 512),)](x, n, BLOCK=512)"]),
        ("k[(triton.cdiv(n, 128),)](x, 128, 128)", ["k[(triton.cdiv(n, 512),)](x, 128, 512)"]),
        (
            "k[lambda m: (triton.cdiv(n, m['BLOCK']),)](x, n, 128)",
            ["k[lambda m: (triton.cdiv(n, m['BLOCK']),)](x, n, 512)"],
        ),
        ("b = 128  # why\nk[((n + b - 1) // b,)](x, n, b)", ["b = 512  # why"]),
        ("a, b = 128, 128\ncount = triton.cdiv(n, b)\nk[(count,)](x, n, b)", ["a, b = 128, 512"]),
        (
            "grid = (triton.cdiv(n, SIZE),)\nk[grid](x, n, SIZE)",
            ["grid = (triton.cdiv(n, 512),)", "k[grid](x, n, 512)"],
        ),
        # What the launcher returns, saves or gives to another launch stays as it is.
        ("b = 128\nk[(triton.cdiv(n, b),)](x, n, b)\nreturn b", ["k[(triton.cdiv(n, 512),)](x, n, 512)"]),
        ("b = 128\nctx.b = b\nk[(triton.cdiv(n, b),)](x, n, b)", ["k[(triton.cdiv(n, 512),)](x, n, 512)"]),
        ("b = 128\ng = (triton.cdiv(n, b),)\nk[g](x, n, b)\nk[g](x, n, b)", ["k[(triton.cdiv(n, 512),)](x, n, 512)"]),
        # A helper's choice is overridden only for the size that was timed.
        (
            "b = pick(n)\nk[(triton.cdiv(n, b),)](x, n, b)",
            ["tuned = b == 128", "k[(triton.cdiv(n, 512 if tuned else b),)](x, n, 512 if tuned else b)"],
        ),
        (
            "b = pick(n)\nk[((n + b - 1) // b,)](x, n, b)",
            [
                "tuned = b == 128",
                "k[((n + (512 if tuned else b) - 1) // (512 if tuned else b),)](x, n, 512 if tuned else b)",
            ],
        ),
        (
            "k[lambda m: (triton.cdiv(n, m['BLOCK']),)](x, n, **ctx)",
            [
                "k[lambda m: (triton.cdiv(n, m['BLOCK']),)](",
                'x, n, **({**ctx, "BLOCK": 512} if ctx.get("BLOCK") == 128 else ctx)',
                ")",
            ],
        ),
        # Other spellings of the grid and of the size.
        ("k[((n + 127) // 128,)](x, n, 128)", ["k[((n + 511) // 512,)](x, n, 512)"]),
        ("k[((n + 128 - 1) // 128,)](x, n, 128)", ["k[((n + 512 - 1) // 512,)](x, n, 512)"]),
        ("k[(-(-n // 128),)](x, n, 128)", ["k[(-(-n // 512),)](x, n, 512)"]),
        ("k[(triton.cdiv(x=n, y=128),)](x, n, 2**7)", ["k[(triton.cdiv(x=n, y=512),)](x, n, 512)"]),
        ("b: Final[int] = 2**7\nk[(triton.cdiv(n, b),)](x, n, b)", ["b: Final[int] = 512"]),
        ("a = 64\nb = 2 * a\nk[(triton.cdiv(n, b),)](x, n, b)", ["k[(triton.cdiv(n, 512),)](x, n, 512)"]),
        ("a = b = 128\nk[(triton.cdiv(n, b),)](x, a // 2, b)", ["k[(triton.cdiv(n, 512),)](x, a // 2, 512)"]),
        ("b = 128\nk[(count := triton.cdiv(n, b),)](x, n, b)", ["b = 512"]),
        # A variable between the size and the grid changes where it is set, if the condition can be read there.
        (
            "b = pick(n)\ncount = triton.cdiv(n, b)\ngrid = (count,)\nk[grid](x, n, b)",
            [
                "tuned = b == 128",
                "count = triton.cdiv(n, 512 if tuned else b)",
                "k[grid](x, n, 512 if tuned else b)",
            ],
        ),
        (
            "count = (n + SIZE - 1) // SIZE\nctx.grid = grid = (count,)\nk[grid](x, n, SIZE)",
            ["k[(((n + 512 - 1) // 512),)](x, n, 512)"],
        ),
    ],
)
def test_block_size(launcher, expected):
    assert new_lines(family(launcher), BLOCK=512) == expected


@pytest.mark.parametrize(
    ("launcher", "expected"),
    [
        ("k[(n,)](x, n, 128)", ["k[(n,)](x, n, 128, num_warps=8)"]),
        ("k[(n,)](x, n, (64 + 64))", ["k[(n,)](x, n, (64 + 64), num_warps=8)"]),
        ("k[(n,)](\n    x,\n    n,\n    128,  # why\n)", ["num_warps=8,"]),
        ("warps = 4\nk[(n,)](x, n, 128, num_warps=warps)", ["warps = 8"]),
        ("k[(n,)](x, n, 128, **OPTIONS)", ['k[(n,)](x, n, 128, **{**OPTIONS, "num_warps": 8})']),
        ("k[(n,)](x, n, **A, BLOCK=128, **B)", ['k[(n,)](x, n, BLOCK=128, **{**A, **B, "num_warps": 8})']),
        ("[k[(n,)](x, n, b) for b in ctx]", ["[k[(n,)](x, n, b, num_warps=8 if b == 128 else 4) for b in ctx]"]),
        ("b, w = settings(n)\nk[(n,)](x, n, b, num_warps=w)", ["k[(n,)](x, n, b, num_warps=8 if b == 128 else w)"]),
    ],
)
def test_warps(launcher, expected):
    assert new_lines(family(launcher), num_warps=8) == expected


@pytest.mark.parametrize(
    ("launcher", "kernel"),
    [
        ("k[(n,)](x, n, 128)", KERNEL),  # the grid does not follow it
        ("k[((n + 100) // 128,)](x, n, 128)", KERNEL),
        ("b = pick(n)\nctx.count = count = triton.cdiv(n, b)\nk[(count,)](x, n, b)\nreturn count", KERNEL),
        ("k[(count := triton.cdiv(n, 128),)](x, n, 128)\nreturn count", KERNEL),
        ("k[(triton.cdiv(n, b := pick(n)),)](x, n, b)", KERNEL),
        ("grid = (triton.cdiv(n, SIZE),)\nn = n - 1\nk[grid](x, n, SIZE)\nreturn grid", KERNEL),
        ("k[lambda m: (triton.cdiv(n, ctx['BLOCK']),)](x, n, **ctx)", KERNEL),  # the launcher's dict, not Triton's
        ("k[lambda m: (triton.cdiv(n, m['BLOCK']),)](*ctx, 128)", KERNEL),
        (
            "k[lambda m: (triton.cdiv(n, m['BLOCK']),)](x, n)",
            changed(KERNEL, "@triton.jit", '@triton.heuristics({"BLOCK": pick})\n@triton.jit'),
        ),
        (
            "k[lambda m: (triton.cdiv(n, m['BLOCK']),)](x, n)",
            changed(KERNEL, "@triton.jit", "@triton.heuristics(RULES)\n@triton.jit"),
        ),
        ("k[(triton.cdiv(n, 128),)](x, n, 128)", changed(KERNEL, "* BLOCK", "* n")),  # it must hold a whole row
    ],
)
def test_a_size_that_is_not_surely_a_tile_is_left_alone(launcher, kernel):
    assert "BLOCK" not in family(launcher, kernel).knobs


@pytest.mark.parametrize(
    ("launcher", "kernel"),
    [
        ("k[(triton.cdiv(n, 128),)](x, n, 128)", changed(KERNEL, ", mask=at < n", "")),
        ("b = 128\nk[(n // b,)](x, n, b)", KERNEL),
        ("b = 128\nassert n % b == 0\nk[(triton.cdiv(n, b),)](x, n, b)", KERNEL),
    ],
)
def test_a_tile_that_must_divide_the_size_only_shrinks(launcher, kernel):
    assert family(launcher, kernel).knobs["BLOCK"] == (64, 128)


@pytest.mark.parametrize(
    "use",
    [
        "ctx.grid = grid",
        "ctx['count'] = grid[0] + 1",
        "ctx.save(grid)",
        "return grid",
        "assert grid[0] > 0",
        "if b > n:\n    return",
        "twice = 2 * b\nk[(1,)](x, twice, 64)",
        "def later():\n    return b\nctx.later = later",
    ],
)
def test_a_variable_stays_when_what_is_made_from_it_is_used_elsewhere(use):
    lines = new_lines(family(f"b = 128\ngrid = (triton.cdiv(n, b),)\nk[grid](x, n, b)\n{use}"), BLOCK=64)
    grid = "(triton.cdiv(n, 64),)"
    assert lines == ([f"k[{grid}](x, n, 64)"] if "grid" in use else [f"grid = {grid}", "k[grid](x, n, 64)"])


PARTIAL_SUMS = (
    IMPORTS
    + """\
@triton.jit
def k(x_ptr, parts_ptr, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(parts_ptr + tl.program_id(0), tl.sum(tl.load(x_ptr + at, mask=at < n, other=0)))
"""
)
FIRST_STAGE = "b = 128\nparts = x.new_empty(triton.cdiv(n, b))\nk[(triton.cdiv(n, b),)](x, parts, n, b)\n"


def test_a_buffer_of_partial_results_follows_the_variable():
    assert new_lines(family(f"{FIRST_STAGE}return parts.sum()", PARTIAL_SUMS), BLOCK=512) == ["b = 512"]


@pytest.mark.parametrize(
    "launcher",
    [
        f"{FIRST_STAGE}k[(1,)](parts, x, len(parts), 1024)",
        f"{FIRST_STAGE}return parts",
        changed(FIRST_STAGE, "b = 128", "b = SIZE"),
        "k[(triton.cdiv(n, 128),)](x, ctx.parts, n, 128)",
    ],
)
def test_a_tile_stays_when_a_buffer_is_laid_out_for_it(launcher):
    assert "BLOCK" not in family(launcher, PARTIAL_SUMS).knobs


def test_a_tile_is_not_overridden_when_another_argument_is_made_from_it():
    assert "BLOCK" not in family("k[(triton.cdiv(n, SIZE),)](x, n - n % SIZE, SIZE)").knobs


def test_two_sizes_from_one_chained_assignment_change_apart():
    text = changed(example("column_sum"), "block_m, block_n = 64, 64", "block_m = block_n = 64")
    assert new_lines(space(text, BLOCK_M=64, BLOCK_N=64)["as written"], BLOCK_M=256, BLOCK_N=32) == [
        "grid = (triton.cdiv(n_cols, 32),)",
        "column_sum_kernel[grid](x, out, n_rows, n_cols, BLOCK_M=256, BLOCK_N=32)",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("@triton.jit", "@triton.heuristics(dict(num_warps=pick))\n@triton.jit"),
        ("constexpr):", "constexpr, num_warps: tl.constexpr):\n    x_ptr += num_warps"),
    ],
)
def test_warps_that_are_not_the_launchs_to_choose_are_no_knob(old, new):
    assert set(family("k[(triton.cdiv(n, 128),)](x, n, 128)", changed(KERNEL, old, new)).knobs) == {"BLOCK"}


ONE = 'triton.Config({"BLOCK": 128})'
NEW = 'triton.Config({"BLOCK": 512}, num_warps=4, num_stages=3)'


def autotuned(configs, above="", kernel=KERNEL):
    kernel = changed(kernel, "@triton.jit", f"{above}@triton.autotune(\n    {configs},\n    key=[],\n)\n@triton.jit")
    config = {"BLOCK": 128, "num_warps": 4, "num_stages": 3}
    return family("k[lambda m: (triton.cdiv(n, m['BLOCK']),)](x, n)", kernel, config=config)


@pytest.mark.parametrize(
    ("configs", "above", "expected"),
    [
        (f"[\n        {ONE},\n        {ONE},\n    ]", "", [f"{NEW},"]),
        (f"configs=[{ONE}]", "", [f"configs=[{NEW}],"]),
        (
            "[triton.Config({'BLOCK': 128}, 4, 3, 2, maxnreg=64)]",
            "",
            [f"[{NEW[:-1]}, num_ctas=2, maxnreg=64)],"],
        ),
        ("some()", f"from typing import List\ndef some() -> List:\n    return [{ONE}] * 2\n", [f"[*some(), {NEW}],"]),
        ("SHARED", f"SHARED = [{ONE}, {ONE}]\n", [f"[*SHARED, {NEW}],"]),
        ("[make(b) for b in (1, 2)]", "", [f"[make(b) for b in (1, 2)] + [{NEW}],"]),
    ],
)
def test_an_autotune_list_gains_a_config(configs, above, expected):
    assert new_lines(autotuned(configs, above), BLOCK=512) == expected


@pytest.mark.parametrize(
    ("configs", "above"),
    [
        ("[make(b) for b in (1, 2) if not (HOPPER and b == 2)]", ""),
        ("[make(w) for w in WARPS]", "WARPS = [2, 4] if HOPPER else [2, 4, 8]\n"),
        ("[make(w) for w in WARPS]", "WARPS = [2]\nif not HOPPER:\n    WARPS.append(8)\n"),
        ("configs()", f"def configs():\n    if HOPPER:\n        return [{ONE}]\n"),
        ("CONFIGS", "from elsewhere import CONFIGS\n"),
    ],
)
def test_a_guarded_autotune_list_stays_in_force(configs, above):
    assert autotuned(configs, above) is None


BY_BACKEND = f"""\
def is_cuda():
    return triton.runtime.driver.active.get_current_target().backend == "cuda"

def cuda_configs():
    return [
        {ONE},
        {ONE},
    ]

def hip_configs():
    return [{ONE}]

def configs():
    if is_cuda():
        return cuda_configs()
    else:
        return hip_configs()
"""


@pytest.mark.parametrize(
    "above",
    [
        BY_BACKEND,
        changed(changed(BY_BACKEND, '== "cuda"', '== "hip"'), "if is_cuda()", "if not is_cuda()"),
        BY_BACKEND.split("    if is_cuda")[0] + "    return hip_configs() if torch.version.hip else cuda_configs()\n",
    ],
)
def test_a_list_that_is_chosen_by_backend_gains_a_config_for_cuda_alone(above):
    assert new_lines(autotuned("configs()", above), BLOCK=512) == [f"{NEW},"]


@pytest.mark.parametrize(
    "above",
    [
        changed(BY_BACKEND, "if is_cuda():", "if is_cuda() and HOPPER:"),
        changed(BY_BACKEND, '.backend == "cuda"', ".arch >= 90"),
        changed(BY_BACKEND, "def cuda_configs():\n", "def cuda_configs():\n    if OLD:\n        return []\n"),
        f"{BY_BACKEND}other = triton.autotune(configs(), key=[])\n",
    ],
)
def test_a_list_that_is_chosen_by_more_than_the_backend_or_shared_stays(above):
    assert autotuned("configs()", above) is None


def test_a_kernel_with_side_effects_never_gets_a_second_config():
    kernel = changed(KERNEL, "tl.store", "tl.atomic_add")
    assert autotuned("LONE", f"LONE = [{ONE}]\n", kernel) is None
    assert new_lines(autotuned("BOTH", f"BOTH = [{ONE}, {ONE}]\n", kernel), BLOCK=512) == [f"[*BOTH, {NEW}],"]
