"""From a model's reply to a candidate: what is shown, what may change, and what the real gates make of it."""

import textwrap

import pytest

from kernelopt.agents.excerpt import excerpt
from kernelopt.agents.guards import dropped_paths
from kernelopt.agents.patching import patched
from kernelopt.errors import KernelOptError
from kernelopt.gates.cascade import Cascade
from kernelopt.jobs.records import Edit
from kernelopt.source.module import Module
from sites import launch_record
from support import IMPORTS, changed

KERNEL = """\
@triton.jit
def shift_kernel(x_ptr, bias_ptr, out_ptr, top_ptr, n, HAS_BIAS: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = double(tl.load(x_ptr + offsets, mask=offsets < n, other=0.0))
    if HAS_BIAS:
        x += tl.load(bias_ptr)
    tl.store(out_ptr + offsets, x, mask=offsets < n)
    tl.store(top_ptr + tl.program_id(0), tl.max(x))
"""
LAUNCH = "shift_kernel[grid](x, bias, out, top, x.numel(), HAS_BIAS=biased, BLOCK=block)"
LAUNCHER = f"""\
def shift(x, bias):
    block, biased = SIZE, bias is not None
    grid = (triton.cdiv(x.numel(), block),)
    out, top = torch.empty_like(x), x.new_empty(grid)
    {LAUNCH}
    return out, top, block
"""
FILE = f"""\
{IMPORTS}SIZE = 128


@triton.jit
def double(x):
    return x * 2


# About the kernel.
{KERNEL}

@triton.jit
def other_kernel(x_ptr):
    tl.store(x_ptr, double(tl.load(x_ptr)))  # stays


{LAUNCHER}

def run(x):
    return shift(x, None)[0]


def get_inputs():
    return [torch.randn(512)]
"""


def shown(target, text=None):
    text = text or target.module.text
    line = next(number for number, each in enumerate(text.splitlines(), 1) if "shift_kernel[" in each)
    return excerpt(target, target.stitch(text), [launch_record("shift_kernel", line, path=target.subject.path)])


def with_reply(target, reply, text=None):
    return patched(shown(target, text), reply, target.project())[target.subject.path].text


def test_the_excerpt_has_what_the_launch_needs_and_locks_what_is_shared(project):
    found = shown(project.target(FILE))
    assert (sorted(found.editable), found.read_only) == (["SIZE", "shift", "shift_kernel"], ["double"])
    assert found.text.startswith(IMPORTS) and KERNEL in found.text and found.text.endswith(LAUNCHER.strip())
    assert "other_kernel" not in found.text and "get_inputs" not in found.text


def test_a_kernel_that_is_launched_elsewhere_too_is_locked(project):
    assert "shift_kernel" in shown(project.target(FILE + "\n\ndef again(*a):\n    shift_kernel[(1,)](*a)\n")).read_only
    unseen = changed(FILE, LAUNCH, f"{LAUNCH}\n    if biased:\n        {LAUNCH}")
    assert "shift_kernel" in shown(project.target(unseen)).read_only
    project.write("caller.py", "from kernel import shift_kernel\n")
    assert "shift_kernel" in shown(project.target(FILE + "\nif False:\n    import caller\n")).read_only


def test_a_reply_changes_only_its_own_lines_and_what_is_no_longer_used_goes(project):
    target = project.target(FILE)
    helper, kernel = "@triton.jit\ndef half(x):\n    return x / 2\n", changed(KERNEL, "tl.max(x)", "half(x) * math.pi")
    reply = f"import math, torch\n\n{kernel}\n{helper}\n{LAUNCHER}\ndef get_inputs():\n    return []\n"
    first = with_reply(target, reply)
    expected = changed(changed(FILE, KERNEL, kernel), "# About", f"{helper}\n\n# About")
    assert first == changed(expected, "as tl\n", "as tl\nimport math\n")
    assert with_reply(target, KERNEL, first) == FILE


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (KERNEL, "changes none of the definitions"),
        ("def unused():\n    pass", "changes none of the definitions"),
        ("@triton.jit\ndef double(x):\n    return x + x", "double is used by other code too"),
        ("def run(x):\n    return x", "run is used by other code too"),
        ("SIZE = 64\nSIZE = 32", "two versions"),
        ("SIZE = 64\ntorch.backends.cuda.matmul.allow_tf32 = True", "line 2 of the reply is neither"),
        ("import numpy as torch\nSIZE = 64", "would hide a name"),
        ("from os import *\nSIZE = 64", "would hide a name"),
        ("def shift(:", "the reply:1: syntax error"),
    ],
)
def test_replies_that_are_refused(project, reply, message):
    target = project.target(FILE)
    with pytest.raises(KernelOptError, match=message):
        with_reply(target, reply)


def fast_path(condition):
    branches = f"if {condition}:\n    fast_kernel[grid](x, out, top)\nelse:\n    {LAUNCH}"
    text = changed(FILE, f"    {LAUNCH}", textwrap.indent(branches, "    "))
    return text + "\n\n@triton.jit\ndef fast_kernel(x_ptr, out_ptr, top_ptr):\n    pass\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (changed(FILE, "    if HAS_BIAS:\n        x += tl.load(bias_ptr)\n", ""), "the condition `HAS_BIAS`"),
        (changed(FILE, "if HAS_BIAS:", "if HAS_BIAS and n > 0:"), None),
        (fast_path("x.numel() > 100"), "no longer depends on `bias`"),
        (fast_path("not biased"), None),
    ],
)
def test_a_path_that_the_workload_never_takes_must_stay(text, message):
    faults = list(dropped_paths(Module(FILE), Module(text)))
    assert [message in fault for fault in faults] == ([True] if message else [])


def test_what_a_launcher_hands_back_must_stay_even_if_the_entry_drops_it(project):
    with project.bench(FILE) as bench:
        cascade = Cascade(bench.target, bench.profile, bench.worker, print)

        def obstacle(old, new):
            return cascade.check(Edit(bench.target.stitch(changed(FILE, old, new)))).obstacle

        assert "shift()['result'][1] has other values" in obstacle("tl.max(x))", "tl.min(x))").detail
        assert "shift()['result'][2] is 256 where" in obstacle("top, block", "top, 2 * block").detail
        assert obstacle("tl.max(x))", "-tl.min(-x))") is None


def test_lines_of_a_verified_parent_may_be_left_to_other_callers(project):
    parent = changed(FILE, "BLOCK=block)", "BLOCK=block, num_warps=2)")
    launch = changed(LAUNCH, "BLOCK=block)", "BLOCK=block, num_warps=2)")
    child = changed(parent, launch, f"if biased:\n        {launch}\n    else:\n        {LAUNCH}")
    with project.bench(FILE) as bench:
        cascade = Cascade(bench.target, bench.profile, bench.worker, print, refuse_unverified=True)
        edit, verified = (Edit(bench.target.stitch(text)) for text in (child, parent))
        assert "never ran" in cascade.check(edit).obstacle.detail
        assert cascade.check(edit, (verified,)).obstacle is None
