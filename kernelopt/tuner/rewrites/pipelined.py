"""Prefetching in a reduction's loop. The launch's num_stages does that only for loads that feed tl.dot."""

import ast

from kernelopt.source.kernels import language_call
from kernelopt.source.module import fresh_name, walk
from kernelopt.tuner.flow import accesses, range_call
from kernelopt.tuner.guards import pipelining_conditions
from kernelopt.tuner.launch_edit import LaunchChange
from kernelopt.tuner.rewrites.base import Rewrite, Rewritten
from kernelopt.tuner.site import Site


def _ranges(site: Site) -> list[ast.Call]:
    """Of innermost loops that only read: a load that is moved ahead must not pass a store."""
    found = []
    for loop in walk(site.kernel.node, ast.For):
        call = range_call(site.module, loop)
        kinds = {language_call(site.module, access) for access, _, _ in accesses(site.module, loop)}
        unknown = any(
            isinstance(inner.func, ast.Name)
            and inner.func.id not in ("range", "float", "min", "max")
            and not language_call(site.module, inner)
            for inner in walk(loop, ast.Call)
        )
        if call and not call.keywords and kinds == {"load"} and not unknown and len(list(walk(loop, ast.For))) == 1:
            found.append(call)
    return found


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
