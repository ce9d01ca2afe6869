"""Prefetching in a loop. The launch's num_stages does that only for loads that feed tl.dot."""

import ast

from kernelopt.source.kernels import language_call
from kernelopt.source.module import fresh_name, walk
from kernelopt.tuner.flow import accesses, range_call
from kernelopt.tuner.guards import pipelining_conditions
from kernelopt.tuner.launch_edit import LaunchChange
from kernelopt.tuner.pointers import BUILTINS, parameters_of, writes_apart
from kernelopt.tuner.rewrites.base import Rewrite, Rewritten
from kernelopt.tuner.site import Site

ACCESS_METHODS = ("load", "store", "gather", "scatter", "atomic_")


def _ranges(site: Site) -> list[ast.Call]:
    """Of innermost loops whose loads can be moved ahead: none may then pass a store of what it reads."""
    calls = ((loop, range_call(site.module, loop)) for loop in walk(site.kernel.node, ast.For))
    return [
        call
        for loop, call in calls
        if call and not call.keywords and len(list(walk(loop, ast.For))) == 1
        if _only_loads_and_stores(site, loop) and writes_apart(site, loop)
    ]


def _only_loads_and_stores(site: Site, loop: ast.For) -> bool:
    """A barrier says that something passes through memory, and a helper or a descriptor could store anywhere."""
    module = site.module
    kinds = {language_call(module, access) for access, _, _ in accesses(module, loop)}
    for call in walk(loop, ast.Call):
        own, name = language_call(module, call), ast.unparse(call.func).rpartition(".")[2]
        is_function = isinstance(call.func, ast.Name) or module.origin(call.func)
        if own == "debug_barrier" or any(keyword.arg == "volatile" for keyword in call.keywords):
            return False
        if not own and (name.startswith(ACCESS_METHODS) or (is_function and not _is_arithmetic(site, call))):
            return False
    return "load" in kinds and kinds <= {"load", "store"}


def _is_arithmetic(site: Site, call: ast.Call) -> bool:
    if ast.unparse(call.func) in BUILTINS:
        return True
    helpers_access = any(True for helper in site.helpers for _ in accesses(helper.module, helper.node))
    return not (helpers_access or parameters_of(site, call))


def choices(site: Site) -> list[int]:
    applies = _ranges(site) and not site.uses("dot") and site.takes_arguments
    applies = applies and pipelining_conditions(site) is not None
    return [2, 3, 4, 6, 8] if applies else []


def apply(site: Site, stages: int) -> Rewritten:
    module, name = site.module, fresh_name("LOOP_STAGES", site.kernel.node)
    splices = [site.add_parameters(f"{name}: {site.tl}.constexpr = 1")]
    for call in _ranges(site):
        splices += [
            module.replace(call.func, f"{site.tl}.range"),
            module.append_arguments(call, [f"num_stages={name}"]),
        ]
    launch = LaunchChange(values={name: stages}, fallbacks={name: 1}, conditions=pipelining_conditions(site) or ())
    return Rewritten(site.edited(splices), f"loop pipelined over {stages} stages", launch)


REWRITE = Rewrite("pipelined", choices, apply)
