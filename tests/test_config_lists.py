"""Autotune lists as libraries write them: behind a wrapper of their own, and with guards on some knobs."""

import dataclasses

import pytest

from kernelopt.errors import KernelOptError
from kernelopt.gates.cascade import Cascade
from kernelopt.jobs.records import CallProfile, Machine, Profile
from kernelopt.search.proposer import Done, History
from kernelopt.tuner.render import render
from kernelopt.tuner.tuner import Tuner
from sites import launch_record, space
from support import IMPORTS, SCALE, changed

WRAPPER = """\
from triton.runtime.autotuner import Autotuner


class Remembering(Autotuner):
    def run(self, *args, **kwargs):
        return super().run(*args, **kwargs)


def remembering(configs, key):
    return lambda kernel: Remembering(kernel, kernel.arg_names, configs, key, None, None)
"""
GRID = '[triton.Config({"BLOCK": b}, num_warps=w) for w in WARPS for b in [128, 256]]'
ABOVE = "WARPS = [2, 4] if HOPPER else [2, 4, 8]\n"
CHOSEN = {"BLOCK": 128, "num_warps": 2, "num_stages": 3}
LAUNCH = 'scale_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, out, n, factor)'


def source(configs=GRID, above=ABOVE):
    head = f"from wrapper import remembering\n\nHOPPER = True\n{above}\n\n"
    head += f'@remembering(\n    configs={configs},\n    key=["n"],\n)\n'
    text = changed(SCALE, "@triton.jit", f"{head}@triton.jit")
    return changed(text, "scale_kernel[(triton.cdiv(n, 128),)](x, out, n, factor, BLOCK=128)", LAUNCH)


def family(text):
    return space(text, config=CHOSEN, **CHOSEN).get("as written")


def configs_in(text, **names):
    """What the decorator's list comes to, as (block, warps)."""
    listed = text[text.index("configs=") + len("configs=") : text.index(",\n    key=")]
    triton = type("triton", (), {"Config": lambda kwargs, num_warps, **_: (kwargs["BLOCK"], num_warps)})
    return eval(listed, {"triton": triton, **names})


def test_a_wrappers_list_gains_a_config_that_passes_the_gates(project):
    project.write("wrapper.py", WRAPPER)
    with project.bench(source()) as bench:
        timed = dataclasses.replace(bench.profile, calls=(dataclasses.replace(bench.profile.calls[0], time_ms=1.0),))
        candidates = Tuner(bench.target, pytest.fail).step(History(timed)).candidates
        pins = [each.edit.pins["scale_kernel"] for each in candidates]
        assert {pin["num_warps"] for pin in pins} == {2} and not {128, 256} & {pin["BLOCK"] for pin in pins}
        edit = next(each.edit for each in candidates if each.changes == ("BLOCK 128 → 512",))
        verdict = Cascade(bench.target, bench.profile, bench.worker, print, refuse_unverified=True).judge(edit)
    assert verdict.correct, verdict.obstacle


def test_a_new_config_exists_only_where_the_guards_allow_its_values():
    found = family(source(GRID[:-1].replace("for w in WARPS", "for w in WARPS if not (HOPPER and w == 2)") + "]"))
    assert set(found.knobs) == {"BLOCK"}
    text = render(found, {"BLOCK": 512}).texts["k.py"]
    assert configs_in(text, WARPS=[2, 4], HOPPER=False) == [(128, 2), (256, 2), (128, 4), (256, 4), (512, 2)]
    assert (
        configs_in(text, WARPS=[2, 4], HOPPER=True) == configs_in(text, WARPS=[4], HOPPER=False) == [(128, 4), (256, 4)]
    )


@pytest.mark.parametrize(
    ("configs", "above", "knobs"),
    [
        (GRID, "WARPS = [2, 4]\n", {"BLOCK", "num_warps"}),
        (GRID, "from elsewhere import WARPS\n", {"BLOCK"}),
        ("CONFIGS", f"{ABOVE}CONFIGS = {GRID}\n", {"BLOCK"}),
        (changed(GRID, "[128, 256]", "SIZES"), "WARPS = [2]\nSIZES = [128] if HOPPER else [64]\n", {"num_warps"}),
        (changed(GRID, "]]", "] if b * w < LIMIT]"), "WARPS = [2]\n", None),
        (changed(GRID, "num_warps=w", "**EXTRA"), f"{ABOVE}EXTRA = {{}}\n", {"BLOCK"}),
        ("CONFIGS", f"CONFIGS = {GRID}\nif HOPPER:\n    CONFIGS.pop()\n", None),
        ("configs()", f"def configs():\n    {ABOVE}    return {GRID}\n", None),
    ],
)
def test_the_knobs_that_a_list_leaves_open(configs, above, knobs):
    found = family(source(configs, above))
    assert (found and set(found.knobs)) == knobs


def test_a_list_that_its_autotuner_has_searched_is_kept_and_one_that_cannot_be_read_is_explained(project):
    def first_step(text):
        target = project.target(text)
        line = next(number for number, each in enumerate(target.module.lines, 1) if LAUNCH in each)
        call = CallProfile(
            "x", (launch_record("scale_kernel", line, target.subject.path, config=CHOSEN, **CHOSEN),), 1.0
        )
        return Tuner(target, pytest.fail).step(History(Profile(Machine("3", cpus=4, gpu="Fake"), (call,))))

    step = first_step(source(changed(GRID, "[128, 256]", "([128] if HOPPER else [64])")))
    assert isinstance(step, Done) and "its autotuner has timed every config" in step.reason
    with pytest.raises(KernelOptError, match="guarded or imported autotune list"):
        first_step(source("CONFIGS", "from elsewhere import CONFIGS\n"))


def test_a_tile_stays_if_another_launch_counts_on_the_lists_value():
    text = source('[triton.Config({"BLOCK": 128}, num_warps=w) for w in (2, 4)]')
    other = "\n\ndef other(x):\n    scale_kernel[(triton.cdiv(len(x), 128),)](x, x, len(x), 1.0)\n"
    assert (set(family(text).knobs), set(family(text + other).knobs)) == ({"BLOCK", "num_warps"}, {"num_warps"})


COPY = f"""\
{IMPORTS}@triton.jit
def k(source, x_ptr, n, BLOCK: tl.constexpr):
    start = tl.program_id(0) * BLOCK
    at = start + tl.arange(0, BLOCK)
    tl.store(x_ptr + at, source.load([start]), mask=at < n)


def f(x, out, n, given):
    block = 128
    k[(triton.cdiv(n, block),)](TensorDescriptor.from_tensor(x, [block]), out, n, block)
"""


@pytest.mark.parametrize(
    ("descriptor", "follows"),
    [
        ("TensorDescriptor.from_tensor(x, [block])", True),
        ("TensorDescriptor.from_tensor(x, [128])", False),
        ("given", False),
    ],
)
def test_a_tile_changes_only_if_its_host_descriptor_follows(descriptor, follows):
    found = space(changed(COPY, "TensorDescriptor.from_tensor(x, [block])", descriptor), BLOCK=128)["as written"]
    assert ("BLOCK" in found.knobs) == follows
    if follows:
        assert render(found, found.origin | {"BLOCK": 256}).texts["k.py"] == changed(COPY, "= 128", "= 256")


def test_a_config_keeps_the_hook_that_shapes_its_descriptors():
    configs = '[triton.Config({"BLOCK": b}, pre_hook=shape) for b in (128, 256)]'
    text = changed(COPY, "@triton.jit", f"@triton.autotune({configs}, key=[])\n@triton.jit")
    text = text[: text.index("    block =")] + '    k[lambda m: (triton.cdiv(n, m["BLOCK"]),)](given, out, n)\n'
    found = family(text)
    new = render(found, found.origin | {"BLOCK": 512}).texts["k.py"]
    assert 'triton.Config({"BLOCK": 512}, num_warps=2, num_stages=3, pre_hook=shape)' in new
    assert "BLOCK" not in family(changed(text, ", pre_hook=shape", "")).knobs
