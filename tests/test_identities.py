"""An identity gives what Inductor's spelling does, and is used only where it holds."""

from types import SimpleNamespace

import pytest
import torch

from kernelopt.exports.identities import simplified
from support import changed

# As torch 2.11 writes it.
MISH = """\
def kernel(tmp2):
    tmp3 = tl.full([1, 1], 20.0, tl.float32)
    tmp4 = tmp2 > tmp3
    tmp5 = libdevice.exp(tmp2)
    tmp6 = libdevice.log1p(tmp5)
    tmp7 = tl.where(tmp4, tmp2, tmp6)
    tmp8 = libdevice.tanh(tmp7)
    tmp9 = tmp2 * tmp8
    return tmp9
"""


def run(source, x):
    language = SimpleNamespace(full=lambda _, value, dtype: value, where=torch.where, float32=None)
    exec(source, scope := {"tl": language, "libdevice": torch})
    return scope["kernel"](x)


def test_mish_is_right_to_a_few_units_in_the_last_place_and_at_the_extremes():
    x = torch.cat(
        [torch.linspace(-80, 120, 100_001), torch.tensor([0.0, 1e-30, 3e38, torch.inf, -torch.inf, torch.nan])]
    )
    new = simplified(MISH)
    assert "log1p" not in new
    torch.testing.assert_close(run(new, x).double(), run(MISH, x.double()), atol=0, rtol=5e-7, equal_nan=True)


def test_a_softplus_that_is_needed_elsewhere_stays():
    source, x = changed(MISH, "return tmp9", "return tmp9 + tmp7"), torch.linspace(-5, 30, 50)
    assert simplified(source) != source
    torch.testing.assert_close(run(simplified(source), x), run(source, x))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("20.0", "2.0"),
        ("20.0", "60.0"),
        ("    tmp8 = libdevice.tanh(tmp7)", "    half = tmp7 / tmp3\n    tmp8 = libdevice.tanh(half)"),
        ("tmp2 > tmp3", "tmp2 < tmp3"),
        ("exp(tmp2)", "exp(tmp2 * 2.0)"),
        ("where(tmp4, tmp2,", "where(tmp4, tmp3,"),
        ("tanh(tmp7)", "tanh(tmp7.to(tl.float16))"),
        ("    tmp8 = ", "    tmp5 = tmp5 + 1.0\n    tmp8 = "),
    ],
)
def test_what_only_looks_like_mish_is_left_alone(old, new):
    assert simplified(source := changed(MISH, old, new)) == source
