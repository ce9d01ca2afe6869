"""Adds a config to a kernel's @triton.autotune list. The old ones stay, for the shapes that were not timed."""

import ast
import json
from collections.abc import Mapping

from kernelopt.jobs.records import Scalar
from kernelopt.source.kernels import call_argument
from kernelopt.source.module import Splice, names_in, stored_names, walk
from kernelopt.tuner.site import Site

OPTIONS = ("num_warps", "num_stages")


def _config_list(site: Site) -> ast.expr | None:
    return call_argument(site.kernel.autotune, 0, "configs") if site.kernel.autotune else None


def takes_new_configs(site: Site) -> bool:
    """Not if the list depends on a condition or comes from elsewhere: what it leaves out may miscompile."""
    configs, module = _config_list(site), site.module
    if configs is None or not module.spelling("triton"):
        return False
    sources: list[ast.AST] = [configs]
    for source in sources:  # it grows as it is read
        names = names_in(source) - set(stored_names(source))
        if any(not module.imports.get(name, "triton").startswith(("triton", "itertools")) for name in names):
            return False
        sources += [node for node in module.tree.body if node not in sources and _defines(node, names)]
    return not any(
        isinstance(node, ast.If | ast.IfExp | ast.Try | ast.BoolOp)
        or (isinstance(node, ast.comprehension) and node.ifs)
        or (isinstance(node, ast.keyword) and node.arg == "pre_hook")
        for source in sources
        for node in ast.walk(source)
    )


def _defines(statement: ast.stmt, names: set[str]) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name in names
    changed = {
        call.func.value.id
        for call in walk(statement, ast.Call)
        if isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Name)
    }
    return bool(names & set(stored_names(statement))) or bool(names & changed - {"triton", "tl"})


def add_config(site: Site, config: Mapping[str, Scalar]) -> list[Splice]:
    module, configs = site.module, _config_list(site)
    assert configs is not None
    values = ", ".join(f"{json.dumps(name)}: {value!r}" for name, value in config.items() if name not in OPTIONS)
    options = ", ".join(f"{name}={config[name]}" for name in OPTIONS)
    text = f"{module.spelling('triton')}.Config({{{values}}}, {options})"
    if isinstance(configs, ast.List) and configs.elts:
        # A second config would start real autotuning, which repeats a kernel's side effects.
        single = len(configs.elts) == 1 and not isinstance(configs.elts[0], ast.Starred)
        return [module.replace(configs.elts[0], text) if single else module.append_item(configs.elts[-1], [text])]
    start, stop = module.start(configs), module.stop(configs)
    if isinstance(configs, ast.ListComp):
        return [Splice(stop, stop, f" + [{text}]")]
    return [Splice(start, start, "[*"), Splice(stop, stop, f", {text}]")]
