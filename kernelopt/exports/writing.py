"""Writes an export: Inductor's kernels as plain Triton, a launcher for each region, the plan, and the runtime."""

import ast
import functools
import json
import pprint
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from kernelopt.exports.regions import Parameter, Region, stitches_of
from kernelopt.jobs.model import GRIDS, MOST_PROGRAMS, OVERFLOWING, Capture, Config, Kernel
from kernelopt.jobs.records import Machine

MARK = "Written by KernelOPT"
RUNTIME_BEGINS = "# What follows is the same in every export."
RUNTIME_PARTS = ("signature", "stitching", "replay", "backend", "optimized")
KERNEL_IMPORTS = """\
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers  # noqa: F401
from torch._inductor.runtime.triton_helpers import libdevice  # noqa: F401
from torch._inductor.runtime.triton_helpers import math as tl_math  # noqa: F401
"""
DOCSTRING = '''\
"""{mark}: a faster torch.compile for {label}.

    from {module} import optimize

    model = optimize(model.eval())  # in place of torch.compile(model); call it under torch.no_grad()

It holds no weights. Wherever PLAN does not apply, it warns once and is plain torch.compile.
"""
'''
ENTRY = '''\
@functools.cache
def _planned() -> Planned:
    return Planned(PLAN, globals())


def optimize(model: torch.nn.Module) -> Optimized:
    """Use it in place of torch.compile(model)."""
    return Optimized(model, _planned())
'''
Configs = Mapping[str, Config]  # by kernel, where it is not Inductor's


@functools.cache
def frame() -> tuple[str, str]:
    """An export's imports and its ending. The runtime needs torch, so here it is only text."""
    folder = Path(__file__).parent.parent / "worker/model/runtime"
    modules, taken, bodies = set[str](), dict[str, set[str]](), []
    for part in RUNTIME_PARTS:
        text = (folder / f"{part}.py").read_text("utf-8")
        imports = [node for node in ast.parse(text).body if isinstance(node, ast.Import | ast.ImportFrom)]
        for node in imports:
            names = {each.name for each in node.names}
            if isinstance(node, ast.Import):
                modules |= names - {"torch"}
            elif node.module and not node.module.startswith("kernelopt."):
                taken.setdefault(node.module, set()).update(names)
        bodies.append("\n".join(text.splitlines()[imports[-1].end_lineno :]).strip())
    head = [f"import {module}" for module in sorted(modules)]
    head += (f"from {module} import {', '.join(sorted(taken[module]))}" for module in sorted(taken))
    return "\n".join([*head, "", "import torch", KERNEL_IMPORTS]), "\n\n\n".join([RUNTIME_BEGINS, *bodies, ENTRY])


def export_text(
    label: str,
    module: str,
    machine: Machine,
    capture: Capture,
    cuda_graphs: bool,
    regions: Sequence[Region],
    configs: Configs,
) -> str:
    plan = {
        "made_for": {"GPU": machine.gpu, "torch": machine.torch, "Triton": machine.triton},
        "inputs": list(capture.signature),
        "options": capture.pinned,
        "cuda_graphs": cuda_graphs,
        "stitches": stitches_of(capture, regions),
    }
    imports, ending = frame()
    docstring = DOCSTRING.format(mark=MARK, label=json.dumps(label)[1:-1], module=json.dumps(module)[1:-1])
    table = "PLAN = " + pprint.pformat(plan, width=110, sort_dicts=False).replace("\n", "\n" + " " * len("PLAN = "))
    comment = "# The stitches say, by graph and statement of Inductor's code, what is called instead."
    return "\n\n\n".join([f"{docstring}\n{imports}\n{comment}\n{table}", *_definitions(regions, configs), ending])


def regions_text(regions: Sequence[Region]) -> str:
    """The baseline of these regions."""
    return "\n\n\n".join([KERNEL_IMPORTS.rstrip(), *_definitions(regions, {})]) + "\n"


def _definitions(regions: Sequence[Region], configs: Configs) -> Iterator[str]:
    written = set[str]()
    for region in regions:
        for kernel in region.kernels:
            yield from [kernel.source.strip()] * (kernel.name not in written)
            written.add(kernel.name)
        yield _launcher(region, configs)


def _launcher(region: Region, configs: Configs) -> str:
    parameters = region.parameters
    names = {each.first.address: each.name for each in parameters}
    lines = ['"""Does the work of ' + _sources(region), "", *(_note(each, parameters) for each in parameters), '"""']
    for number, (step, kernel) in enumerate(zip(region.steps, region.kernels, strict=True), 1):
        given = [names[each.address] if each.address else each.text for each in step.arguments if each.parameter]
        lines += _launch(kernel, configs.get(kernel.name, kernel.config), given, f"_{number}" * bool(region.steps[1:]))
    return f"def {region.name}({', '.join(names.values())}):\n" + textwrap.indent("\n".join(lines), "    ")


def _sources(region: Region) -> str:
    nodes = dict.fromkeys(node for step in region.steps for node in step.nodes)
    return textwrap.shorten(", ".join(nodes) or "a copy", 90, placeholder=" ...") + "."


def _note(parameter: Parameter, parameters: Sequence[Parameter]) -> str:
    roles = {
        (False, False): "read only",
        (True, True): "a result" if parameter.is_blank else "holds values, and is a result",
        (True, False): "not needed afterwards"
        if parameter.is_blank
        else "holds an input, and is not needed afterwards",
    }
    sharers = [each.name for each in parameters if each.first.buffer == parameter.first.buffer and each != parameter]
    shared = f"; in one allocation with {', '.join(sharers)}" * bool(sharers)
    return f"{parameter.name}: {parameter.first.shape}; {roles[parameter.written, parameter.is_result]}{shared}"


def _launch(kernel: Kernel, config: Config, given: list[str], suffix: str) -> Iterator[str]:
    blocks = {name: name.lower() + suffix for name in config if name.endswith("BLOCK")}
    yield from (f"{variable} = {config[name]}" for name, variable in blocks.items())
    counts = [
        f"triton.cdiv({kernel.sizes[axis]}, {block})"
        if (block := blocks.get(f"{axis.upper()}BLOCK"))
        else str(kernel.sizes[axis])
        for axis in GRIDS[kernel.grid_type]
    ]
    if kernel.grid_type == OVERFLOWING:
        yield f"layers{suffix} = triton.cdiv({counts[1]}, {MOST_PROGRAMS})"
        counts[1:] = [f"triton.cdiv({counts[1]}, layers{suffix})", f"layers{suffix}"]
    yield f"grid{suffix} = ({', '.join(counts)}{',' * (len(counts) == 1)})"
    arguments = [*given, *(f"{name}={blocks.get(name, value)}" for name, value in config.items())]
    arguments += ["debug=True", "sanitize_overflow=False"] * kernel.asserts
    yield f"{kernel.name}[grid{suffix}]("
    yield from textwrap.wrap(", ".join(arguments), 112, initial_indent="    ", subsequent_indent="    ")
    yield ")"
