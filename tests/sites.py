"""Launch sites for the tuner's tests, with what a profile would have said of them."""

import difflib
import textwrap

import pytest

from kernelopt.jobs.records import Binary, Launch
from kernelopt.source.kernels import find_launches, indexed_calls
from kernelopt.source.module import Module
from kernelopt.source.project import Project
from kernelopt.source.uses import Place
from kernelopt.tuner.render import render
from kernelopt.tuner.site import Site
from kernelopt.tuner.space import families


def launch_record(kernel, line, path="k.py", grid=(64,), config=None, dots=(), itemsize=4, itemsizes=None, **arguments):
    binary = Binary("", 32, 0, 0, 1 << 16, 128, arguments.get("num_warps", 4), 3, dots)
    facts = {"binary": binary, "time_ms": 1.0, "itemsizes": itemsizes or {"x_ptr": itemsize}}
    return Launch(kernel, path, path, line, grid, arguments, "x_ptr", itemsize, config, **facts)


def space(text, warn=pytest.fail, **seen):
    """The families of the text's first launch, by name. Parameters that end in `_ptr` are its tensors."""
    module = Module(text)
    launch = find_launches(module)[0]
    tensors = [name for name in launch.kernel.parameters if name.endswith("_ptr") and name not in seen]
    seen["itemsizes"] = dict.fromkeys(tensors, seen.get("itemsize", 4)) | seen.get("itemsizes", {})
    place = Place("k.py", [each.call for each in indexed_calls(module)].index(launch.call))
    site = Site(Project({"k.py": text.encode()}), place, launch_record(launch.kernel.name, launch.call.lineno, **seen))
    return {family.name: family for family in families(site, rewrite=True, warn=warn)}


def with_launcher(kernel, launcher):
    return f"{kernel}\n\ndef f(x, n, ctx):\n{textwrap.indent(textwrap.dedent(launcher).strip(), '    ')}\n"


def new_lines(family, **point):
    assert all(setting in family.knobs[knob] for knob, setting in point.items()), family.knobs
    text = render(family, family.origin | point).texts["k.py"]
    lines = difflib.ndiff(family.site.module.text.splitlines(), text.splitlines())
    return [line[2:].strip() for line in lines if line.startswith("+ ")]
