"""Prefetching in a loop. The launch's num_stages does that only for loads that feed tl.dot."""

import ast
import functools

from kernelopt.source.kernels import language_call, language_calls
from kernelopt.source.module import fresh_name, walk
from kernelopt.tuner.aliasing import parameters_of, reads_nothing_back
from kernelopt.tuner.flow import accesses, range_call
from kernelopt.tuner.guards import pipelining_conditions
from kernelopt.tuner.helpers import called, helpers_of
from kernelopt.tuner.launch_edit import LaunchChange
from kernelopt.tuner.pointers import BUILTINS
from kernelopt.tuner.rewrites.base import Rewrite, Rewritten
from kernelopt.tuner.site import Site

# A barrier says that something passes through memory, and assembly could store anywhere.
OPAQUE = ("debug_barrier", "inline_asm_elementwise")
WRITING_METHODS = ("store", "scatter", "atomic_")


def _ranges(site: Site, storing: bool) -> list[ast.Call]:
    """Of innermost loops whose loads can be moved ahead: none may then pass a store of what it reads."""
    found = []
    for loop in walk(site.kernel.node, ast.For):
        call = range_call(site.module, loop)
        kinds = {language_call(site.module, access) for access, _, _ in accesses(site.module, loop)}
        plain = call and not call.keywords and len(list(walk(loop, ast.For))) == 1
        fits = plain and kinds == ({"load", "store"} if storing else {"load"})
        if call and fits and not any(_hides_accesses(site, each) for each in walk(loop, ast.Call)):
            found += [call] * (not storing or reads_nothing_back(site, loop))
    return found


def _hides_accesses(site: Site, call: ast.Call) -> bool:
    if ast.unparse(call.func) in BUILTINS:
        return False
    if own := language_call(site.module, call):
        return own in OPAQUE or any(keyword.arg == "volatile" for keyword in call.keywords)
    if isinstance(call.func, ast.Attribute) and not site.module.origin(call.func):  # a tensor's or descriptor's method
        return call.func.attr.startswith(WRITING_METHODS) or call.func.attr == "load"
    direct = called(site.project, site.function, call.func)
    helpers = [*direct, *(helper for each in direct for helper in helpers_of(site.project, each))]
    return bool(parameters_of(site, call)) or any(
        any(accesses(each.module, each.node)) or language_calls(each.module, each.node, *OPAQUE) for each in helpers
    )


def _choices(storing: bool, site: Site) -> list[int]:
    applies = _ranges(site, storing) and not site.uses("dot") and site.takes_arguments
    applies = applies and pipelining_conditions(site) is not None
    return [2, 3, 4, 6, 8] if applies else []


def _apply(storing: bool, site: Site, stages: int) -> Rewritten:
    module, name = site.module, fresh_name("LOOP_STAGES", site.kernel.node)
    splices = [site.add_parameters(f"{name}: {site.tl}.constexpr = 1")]
    for call in _ranges(site, storing):
        splices += [
            module.replace(call.func, f"{site.tl}.range"),
            module.append_arguments(call, [f"num_stages={name}"]),
        ]
    launch = LaunchChange(values={name: stages}, fallbacks={name: 1}, conditions=pipelining_conditions(site) or ())
    which = "writing loop" if storing and _ranges(site, storing=False) else "loop"
    return Rewritten(site.edited(splices), f"{which} pipelined over {stages} stages", launch)


# Apart, since a kernel's second pass often finds its input in L2.
STORING = Rewrite("pipelined_stores", functools.partial(_choices, True), functools.partial(_apply, True))
READING = Rewrite("pipelined", functools.partial(_choices, False), functools.partial(_apply, False))
