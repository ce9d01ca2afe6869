"""Helion kernels as text: finding them, pinning configs on them, and their generated code."""

import dataclasses
import importlib.util
import inspect
import json
import os
import sys
import types

import pytest
import torch

from benchmarks.helion.contest import KERNELS, until_the_gates
from helion_lab import IMPORTS, KERNEL, PRODUCT, SCALE
from kernelopt.commands.doctor import diagnose
from kernelopt.errors import KernelOptError
from kernelopt.jobs.helion import OPAQUE, Forcing, HelionCall, Suggestions, forcings
from kernelopt.jobs.records import CallProfile, Machine, Profile, Trial
from kernelopt.search.proposer import Attempt, Done, History, Propose
from kernelopt.source import instrument
from kernelopt.source.module import Module
from kernelopt.source.pinning import Pin, pinned, unpinned
from kernelopt.targets.load import regions_in, workload_template
from kernelopt.tuner.both import Tuners
from kernelopt.tuner.helion.seeds import near
from kernelopt.tuner.helion.tuner import Effort
from kernelopt.worker.adapters.helion import generated
from sites import launch_record
from support import changed

X = {"x": "(torch.float32, 4096)"}
PIN = Pin("scale", {"block_sizes": [512]}, (9, 0), X)


@pytest.mark.parametrize(
    ("imports", "decorator"),
    [
        ("import helion", "helion.kernel"),
        ("import helion as h", "h.jit(static_shapes=False)"),
        ("from helion import kernel", "kernel()"),
    ],
)
def test_a_kernel_is_a_region_and_its_own_entry(project, imports, decorator):
    text = changed(changed(SCALE, "import helion\n", f"{imports}\n"), "helion.kernel()", decorator)
    assert [(each.name, each.first_line, each.name_line) for each in regions_in(text)] == [("scale", 6, 7)]
    assert project.target(text).subject.entry == "scale"
    assert "torch.randn(4096, 4096),  # x" in workload_template(text.partition("def get_inputs")[0], "scale")


def test_the_one_function_that_calls_a_kernel_is_the_entry(project):
    assert (
        project.target(f"{SCALE}\n\ndef twice(x, factor):\n    return scale(scale(x, 1.0), factor)\n").subject.entry
        == "twice"
    )
    with pytest.raises(KernelOptError, match=r"several functions .* \(scale, other\)"):
        project.target(SCALE + KERNEL.replace("scale", "other"))


def test_the_float64_version_widens_what_helion_traces_and_no_more():
    text = changed(PRODUCT, "@helion", "KIND = torch.half\nOTHER = torch.half\n\n\n@helion").replace("a.dtype", "KIND")
    wide = instrument.promoted(Module(text))
    assert (
        "KIND = torch.float64\nOTHER = torch.half" in wide and "hl.zeros([rows, columns], dtype=torch.float64)" in wide
    )
    assert "a[rows, inner].to(torch.float64), b[inner, columns].to(torch.float64)" in wide


class Kernel:
    """All that a pin uses of Helion's class."""

    bind = autotune = reset = None

    def __init__(self, fn, config=None, settings=None):
        self.fn, self.config, self.settings, self.signature = fn, config, settings, inspect.signature(fn)

    def __call__(self, *args, **kwargs):
        return self.config


class OnGpu(torch.Tensor):
    is_cuda = True


def load(tmp_path, monkeypatch, text, capability):
    def kernel(fn=None, **options):
        return Kernel(fn, **options) if fn else lambda fn: Kernel(fn, **options)

    monkeypatch.setitem(sys.modules, "helion", types.SimpleNamespace(kernel=kernel, Config=dict))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    (tmp_path / "pinned.py").write_text(text)
    spec = importlib.util.spec_from_file_location("pinned", tmp_path / "pinned.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.scale


def test_a_pin_serves_its_own_calls_on_its_own_gpu_and_leaves_the_rest(tmp_path, monkeypatch):
    text = "import helion\n\n\n@helion.kernel(config='theirs')\ndef scale(x, bias=None, after=abs):\n    pass\n"
    module = Module(text)
    for block, capability, size in ((1, (9, 0), 8), (2, (9, 0), 16), (3, (8, 0), 8), (4, (9, 0), 8)):
        arguments = {"x": f"(torch.float32, {size})", "bias": "None", "after": "..."}
        module = pinned(module, Pin("scale", {"block_sizes": [block]}, capability, arguments))
    assert module.text.count("@_pinned(") == 3 and module.text.count("def _pinned") == 1
    assert text.partition("\n\n\n")[2] in unpinned(module, ["scale"]).text

    x, longer, odd = (torch.ones(size).as_subclass(OnGpu) for size in (8, 16, 9))
    scale = load(tmp_path, monkeypatch, module.text, (9, 0))
    assert [scale(x), scale(x=x, bias=None), scale(longer)] == [{"block_sizes": [block]} for block in (4, 4, 2)]
    assert {scale(odd), scale(x.half()), scale(x, x), scale(x, after=min), scale(torch.ones(8))} == {"theirs"}
    assert load(tmp_path, monkeypatch, module.text, (8, 0))(x) == {"block_sizes": [3]}
    assert load(tmp_path, monkeypatch, module.text, (10, 0))(x) == "theirs"


def test_a_pin_follows_the_files_style_and_names():
    text = changed(SCALE, IMPORTS, f'"""Mine."""\n{IMPORTS}_pinned = functools = 1\n\n\n# Scales.\n')
    text = text.replace("    ", "\t").replace("import torch", "import torch as th").replace("torch.", "th.")
    new = pinned(Module(text), PIN).text
    assert new.startswith('"""Mine."""\nimport functools as _functools\n\nimport helion\n') and "    " not in new
    assert (
        "# Scales.\n@_pinned_2(\n\thelion.Config(block_sizes=[512]),\n\t(9, 0),\n\tx=(th.float32, 4096),\n)\n@helion"
        in new
    )
    assert "torch." not in new


def test_a_forcing_reaches_smaller_calls_only_where_asked():
    arguments = {"x": "(torch.float16, 64, 128)", "mode": "'a@b c'"}
    (exact,), (stretched,) = (forcings(Forcing("k", arguments, "{}", each).pins, "k") for each in (False, True))
    assert exact.applies_to(arguments | {"seed": "3"}) and not list(forcings(exact.pins, "other"))
    smaller = arguments | {"x": "(torch.float16, 64, 9)"}
    assert stretched.applies_to(smaller) and not exact.applies_to(smaller)
    for other in ("(torch.float16, 4, 129)", "(torch.float32, 4, 4)", "(torch.float16, 4)", "None"):
        assert not stretched.applies_to(arguments | {"x": other})


def test_generated_lines_lead_back_and_a_block_keeps_its_marks_to_itself(tmp_path):
    code = """\
def f():
    # src[k.py:11]: if a:
    # src[k.py:12]:     b
    if a:
        # src[k.py:12]: b
        b
    c
    # src[other.py:3]: d
    d
"""
    file = str(generated.write(tmp_path, code, "f", "/project/k.py", 9))
    assert generated.origin(file).lines == [9, 11, 12, 11, 9]
    assert generated.source_file(file) == "/project/k.py" and generated.source_line("/project/k.py", 3) == 3


def two_sites(project, second=X):
    text = SCALE + "\n\n" + KERNEL.replace("scale", "shift") + "\n\ndef run(x, f):\n    return shift(scale(x, f), f)\n"
    target = project.target(text)
    launches = tuple(
        dataclasses.replace(
            launch_record(name, 1, path=target.subject.path), time_ms=ms, helion=HelionCall(given, "{}", "default")
        )
        for name, ms, given in (("scale", 6.0, X), ("shift", 4.0, second))
    )
    return target, Profile(Machine("3", 4, gpu="Fake", arch=90), (CallProfile("x", launches, 10.0),))


def tune(target, profile, warn=print):
    """Each site is offered blocks of 2, then of 4, and a block of n takes 1/n of the site's time."""
    tuner, attempts, suggestions, told = Tuners(target, warn, Effort()), [], {}, {}
    while not isinstance(step := tuner.step(History(profile, tuple(attempts), suggestions=suggestions)), Done):
        if isinstance(step, Propose):
            (candidate,) = step.candidates
            blocks = [
                next((json.loads(each.config)["block_sizes"][0] for each in forcings(candidate.proxy.pins, name)), 1)
                for name in ("scale", "shift")
            ]
            attempts.append(Attempt(candidate, len(attempts), Trial(0, "timed", time_ms=6 / blocks[0] + 4 / blocks[1])))
        else:
            inquiry = step.consultation.inquiry
            told[inquiry.kernel] = list(inquiry.times.values())
            configs = [json.dumps({"block_sizes": [block]}) for block in (2, 4)]
            suggestions[step.consultation.key] = Suggestions(tuple(configs[len(inquiry.times) :][:1]))
    return attempts, told


def test_kernels_are_tuned_in_turns_and_each_is_told_its_own_share(project):
    target, profile = two_sites(project)
    attempts, told = tune(target, profile)
    assert [each.candidate.state["site"] for each in attempts] == [0, 1, 0, 1]
    assert told == {"scale": [7.0, 5.5], "shift": [8.0, 7.0]}
    assert attempts[-1].candidate.changes == ("scale: block_sizes=[4]", "shift: block_sizes=[4]")
    assert target.blobs[attempts[-1].candidate.edit.files[target.subject.path]].count(b"block_sizes=[4]") == 2


def test_the_search_starts_one_step_from_the_present_config():
    present = {"block_sizes": [1, 64], "indexing": ["pointer", "pointer"], "num_warps": 32}
    others = map(json.loads, near(json.dumps(present)))
    assert [{key: value for key, value in each.items() if present[key] != value} for each in others] == [
        {"num_warps": 8},
        {"num_warps": 16},
        {"indexing": ["tensor_descriptor", "tensor_descriptor"]},
        {"block_sizes": [2, 64]},
        {"block_sizes": [1, 32]},
        {"block_sizes": [1, 128]},
        {"block_sizes": [1, 32], "num_warps": 16},
    ]
    assert '{"block_sizes": [512]}' in near('{"block_sizes": 1024}')
    assert '{"block_sizes": [8, 32]}' in near('{"block_sizes": [[16, 32]]}')
    assert len(near(json.dumps({"block_sizes": [16] * 6}))) == 16


def test_a_call_that_no_pin_could_name_is_explained(project):
    said = []
    attempts, _ = tune(*two_sites(project, X | {"after": OPAQUE}), said.append)
    assert {each.candidate.state["site"] for each in attempts} == {0}
    assert said == ["warning: shift's `after` is not a tensor or a constant, so a pin could not name it"]


def test_a_missing_helion_is_explained(project):
    project.write("absent/helion.py", "raise ModuleNotFoundError(\"No module named 'helion'\", name='helion')\n")
    path = os.pathsep.join([str(project.root / "absent"), os.environ.get("PYTHONPATH", "")])
    done = project.run("profile", project.write("k.py", SCALE), env=os.environ | {"PYTHONPATH": path})
    assert done.returncode == 2 and "k.py:1: this code uses Helion" in done.stderr and "helion==1.5.0" in done.stderr
    for version, status in ((None, "missing"), ("1.4.0", "old"), ("1.5.0", "ok")):
        found = diagnose(Machine("3", 1, "2.11", "3.6", "2.0", helion=version), "python")
        assert found.ready and [each.status for each in found.checks if each.name == "helion"] == [status]


def test_the_benchmark_has_five_kernels_and_counts_our_time_up_to_the_gates():
    assert [[each.name for each in regions_in(path.read_text())] for path in KERNELS.values()] == [[n] for n in KERNELS]
    progress = "[  9.0s] baseline: 1 ms\n[ 21.5s] verifying: a\n[ 30.0s] verifying: b\n"
    assert (len(KERNELS), until_the_gates(progress), until_the_gates("")) == (5, 21.5, None)
