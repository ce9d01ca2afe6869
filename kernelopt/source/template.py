"""A get_inputs() for the user to fill in."""

import ast

from kernelopt.source import entries
from kernelopt.source.module import Module, walk

SAMPLES = {"int": "1024", "float": "1.0", "bool": "False"}


def inputs_template(module: Module, kernel: str) -> str | None:
    """Text to append to the file; None if it has a workload, or no function that would take one."""
    name = entries.conventional_entry(module) or next(iter(entries.launchers(module, kernel)), None)
    entry = next((each for each in module.tree.body if isinstance(each, ast.FunctionDef) and each.name == name), None)
    if entry is None or entries.has_inputs(module):
        return None
    parameters = [*entry.args.posonlyargs, *entry.args.args]
    torch, step = (
        module.spelling("torch"),
        module.indent(entry.body[0]) if module.starts_its_line(entry.body[0]) else "    ",
    )
    required = parameters[: len(parameters) - len(entry.args.defaults)]
    lines = [
        f'"""The arguments of {name}(). Give them the sizes and dtypes that you run it on."""',
        *(["import torch", ""] if torch is None else []),
        "return [",
        *(f"{step}{_sample(entry, each, torch or 'torch')},  # {each.arg}" for each in required),
        "]",
    ]
    return "\n\ndef get_inputs():\n" + "".join(f"{step}{line}\n" if line else "\n" for line in lines)


def _sample(entry: ast.FunctionDef, parameter: ast.arg, torch: str) -> str:
    kind = ast.unparse(parameter.annotation) if parameter.annotation else ""
    has_attributes = any(ast.unparse(node.value) == parameter.arg for node in walk(entry, ast.Attribute))
    return f"{torch}.randn(4096, 4096)" if "Tensor" in kind or has_attributes else SAMPLES.get(kind, "...")
