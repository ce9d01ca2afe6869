"""Pins a config on a Helion kernel, for the arguments and the kind of GPU that it was measured on.

`config=` would hold for every call, and a config that suits one shape may not even compile at another. So a decorator
above the user's own sends those calls to a copy of the kernel, and leaves all others as they were.
"""

import ast
import json
import string
import sys
import textwrap
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kernelopt.source.entries import top_level_names
from kernelopt.source.helion import HelionKernel, find_helion_kernels
from kernelopt.source.module import Module, Splice, fresh_name

HELPER = string.Template('''\
def $name(config, capability, /, **arguments):
    """Gives a Helion kernel a measured config, on this kind of GPU and for these arguments alone.

    A tensor is (dtype, *shape), and ... is the default. Other calls go to the kernel as it is written.
    """

    def describe(value):
        return (value.dtype, *value.shape) if isinstance(value, $torch.Tensor) else value

    def decorate(kernel):
        capability_of = $functools.cache($torch.cuda.get_device_capability)
        tuned = $helion.kernel(kernel.fn, config=config, settings=kernel.settings)
        defaults = {name: each.default for name, each in kernel.signature.parameters.items()}
        wanted = [defaults[name] if value is ... else value for name, value in arguments.items()]

        @$functools.wraps(kernel)
        def call(*args, **kwargs):
            given = defaults | dict(zip(defaults, args, strict=False)) | kwargs
            values = [given[name] for name in arguments]
            fits = list(map(describe, values)) == wanted and values[0].is_cuda and not $torch.version.hip
            fits = fits and capability_of(values[0].device) == capability
            return (tuned if fits else kernel)(*args, **kwargs)

        call.bind, call.autotune, call.reset = kernel.bind, kernel.autotune, kernel.reset
        return call

    return decorate
''')
SIGNATURE = "config, capability, /, **arguments"
LIBRARIES = ("functools", "helion", "torch")
WIDTH = 88


@dataclass(frozen=True)
class Pin:
    kernel: str
    config: Mapping[str, Any]
    capability: tuple[int, int]
    arguments: Mapping[str, str]  # as Python text, with a tensor first


def pinned(module: Module, pin: Pin) -> Module:
    """An earlier pin for the same GPU and arguments gives way."""
    module = module if _helper(module) else _with_helper(module)
    kernel = next(each for each in find_helion_kernels(module) if each.name == pin.kernel)
    names, pad = _spellings(module), module.indent(kernel.node)
    step = _step(module, kernel)
    conditions = [f"{name}={text.replace('torch.', names['torch'] + '.')}" for name, text in pin.arguments.items()]
    items = [*_config(names["helion"], pin.config, step), f"{pin.capability},", *(f"{each}," for each in conditions)]
    lines = [f"@{_helper(module)}(", *(step + item for item in items), ")"]
    new = ast.parse("\n".join(lines).removeprefix("@"), mode="eval").body
    old = [_lines_of(module, each) for each in _pins(module, kernel) if _condition(each) == _condition(new)]
    place = _lines_of(module, kernel.decorator).start
    return module.edited([*old, Splice(place, place, "".join(f"{pad}{line}\n" for line in lines))])


def unpinned(module: Module, kernels: Collection[str]) -> Module:
    chosen = (kernel for kernel in find_helion_kernels(module) if kernel.name in kernels)
    return module.edited(_lines_of(module, each) for kernel in chosen for each in _pins(module, kernel))


def helper_names(module: Module) -> set[str]:
    return {name} if (name := _helper(module)) else set()


def _helper(module: Module) -> str | None:
    functions = (node for node in module.tree.body if isinstance(node, ast.FunctionDef))
    return next((node.name for node in functions if ast.unparse(node.args) == SIGNATURE), None)


def _pins(module: Module, kernel: HelionKernel) -> list[ast.Call]:
    calls = (each for each in kernel.node.decorator_list if isinstance(each, ast.Call))
    return [call for call in calls if ast.unparse(call.func) == _helper(module)]


def _condition(call: ast.expr) -> set[str]:
    return {ast.unparse(each) for each in (*call.args[1:], *call.keywords)} if isinstance(call, ast.Call) else set()


def _lines_of(module: Module, decorator: ast.expr) -> Splice:
    first = decorator.lineno
    while not module.lines[first - 1].lstrip().startswith("@"):  # it may be in brackets
        first -= 1
    return Splice(module.offset(first), module.offset((decorator.end_lineno or first) + 1), "")


def _step(module: Module, kernel: HelionKernel) -> str:
    return module.indent(kernel.node.body[-1]).removeprefix(module.indent(kernel.node)) or "    "


def _config(helion: str, config: Mapping[str, Any], step: str) -> list[str]:
    keywords = [f"{key}={_literal(value)}" for key, value in config.items()]
    line = f"{helion}.Config({', '.join(keywords)}),"
    return [line] if len(step + line) <= WIDTH else [f"{helion}.Config(", *(f"{step}{k}," for k in keywords), "),"]


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return json.dumps(value) if isinstance(value, str) else repr(value)


def _with_helper(module: Module) -> Module:
    """Above the first Helion kernel and its comments, so that it serves them all."""
    kernel, names = find_helion_kernels(module)[0], _spellings(module)
    first = min(each.lineno for each in (_owner(module), *getattr(_owner(module), "decorator_list", ())))
    while first > 1 and module.lines[first - 2].startswith("#"):
        first -= 1
    text = HELPER.substitute(names, name=fresh_name("_pinned", module.tree))
    text = "".join(
        textwrap.indent(line.lstrip(" "), _step(module, kernel) * _depth(line)) for line in text.splitlines(True)
    )
    place = module.offset(first)
    return module.edited([*_missing_imports(module, names, place), Splice(place, place, f"{text}\n\n")])


def _depth(line: str) -> int:
    return (len(line) - len(line.lstrip(" "))) // 4


def _owner(module: Module) -> ast.stmt:
    """The top-level statement that holds the first Helion kernel."""
    line = find_helion_kernels(module)[0].node.lineno
    return next(each for each in module.tree.body if (each.end_lineno or 0) >= line)


def _imports(module: Module) -> list[ast.Import | ast.ImportFrom]:
    earlier = module.tree.body[: module.tree.body.index(_owner(module))]
    return [each for each in earlier if isinstance(each, ast.Import | ast.ImportFrom)]


def _imported(module: Module) -> dict[str, str]:
    """The libraries that have a name before the first kernel."""
    found = Module("\n".join(map(ast.unparse, _imports(module)))).imports
    return {origin: name for name, origin in found.items() if origin in LIBRARIES}


def _spellings(module: Module) -> dict[str, str]:
    taken = {name for name in top_level_names(module) if module.imports.get(name) != name}
    return {name: f"_{name}" if name in taken else name for name in LIBRARIES} | _imported(module)


def _missing_imports(module: Module, names: Mapping[str, str], otherwise: int) -> Iterator[Splice]:
    usual = [each for each in _imports(module) if getattr(each, "module", None) != "__future__"]
    place = module.offset(usual[0].lineno) if usual else otherwise
    for library in (each for each in LIBRARIES if each not in _imported(module)):
        alias = f" as {names[library]}" * (names[library] != library)
        apart = library == "functools" and bool(usual) and not _is_standard(usual[0])
        yield Splice(place, place, f"import {library}{alias}\n" + "\n" * apart)


def _is_standard(statement: ast.Import | ast.ImportFrom) -> bool:
    name = statement.names[0].name if isinstance(statement, ast.Import) else statement.module or ""
    return name.partition(".")[0] in sys.stdlib_module_names
