"""Each way that a launch parameter is written, and the lines that change it. A test is a launcher and one check."""

import textwrap

import pytest

from sites import new_lines, space
from support import IMPORTS, changed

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
    text = f"{kernel}def f(x, n, ctx):\n{textwrap.indent(textwrap.dedent(launcher).strip(), '    ')}\n"
    return space(text, **{"BLOCK": 128, **seen}).get("as written")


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
            ["""k[lambda m: (triton.cdiv(n, m['BLOCK']),)](x, n, **{**ctx, "BLOCK": 512})"""],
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
        ("b, w = settings(n)\nk[(n,)](x, n, b, num_warps=w)", ["k[(n,)](x, n, b, num_warps=8 if b == 128 else w)"]),
    ],
)
def test_warps(launcher, expected):
    assert new_lines(family(launcher), num_warps=8) == expected


@pytest.mark.parametrize(
    ("launcher", "kernel"),
    [
        ("k[(n,)](x, n, 128)", KERNEL),  # the grid does not follow it
        ("k[((n + 127) // 128,)](x, n, 128)", KERNEL),
        ("b = pick(n)\ncount = triton.cdiv(n, b)\nk[(count,)](x, n, b)", KERNEL),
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
    ],
)
def test_a_tile_that_must_divide_the_size_only_shrinks(launcher, kernel):
    assert family(launcher, kernel).knobs["BLOCK"] == (64, 128)


ONE = 'triton.Config({"BLOCK": 128})'
NEW = 'triton.Config({"BLOCK": 512}, num_warps=4, num_stages=3)'


def autotuned(configs, above=""):
    kernel = changed(KERNEL, "@triton.jit", f"{above}@triton.autotune(\n    {configs},\n    key=[],\n)\n@triton.jit")
    config = {"BLOCK": 128, "num_warps": 4, "num_stages": 3}
    return family("k[lambda m: (triton.cdiv(n, m['BLOCK']),)](x, n)", kernel, config=config)


@pytest.mark.parametrize(
    ("configs", "above", "expected"),
    [
        (f"[\n        {ONE},\n        {ONE},\n    ]", "", [f"{NEW},"]),
        (f"configs=[{ONE}]", "", [f"configs=[{NEW}],"]),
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
