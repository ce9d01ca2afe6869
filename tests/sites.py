"""Launch sites for the tuner's tests, with what a profile would have said of them."""

import difflib

from kernelopt.jobs.records import Binary, Launch
from kernelopt.source.kernels import find_launches
from kernelopt.source.module import Module
from kernelopt.tuner.render import render
from kernelopt.tuner.site import Site
from kernelopt.tuner.space import families


def launch_record(kernel, line, path="k.py", grid=(64,), config=None, dots=(), itemsize=4, **arguments):
    binary = Binary("", 32, 0, 0, 1 << 16, 128, arguments.get("num_warps", 4), 3, dots)
    return Launch(kernel, path, path, line, grid, arguments, "x_ptr", itemsize, config, binary=binary, time_ms=1.0)


def space(text, **seen):
    """The families of the text's first launch, by name."""
    module = Module(text)
    launch = find_launches(module)[0]
    site = Site(module, 0, launch_record(launch.kernel.name, launch.call.lineno, **seen))
    return {family.name: family for family in families(site, rewrite=True)}


def new_lines(family, **point):
    text = render(family, family.origin | point).text
    lines = difflib.ndiff(family.site.module.text.splitlines(), text.splitlines())
    return [line[2:].strip() for line in lines if line.startswith("+ ")]
