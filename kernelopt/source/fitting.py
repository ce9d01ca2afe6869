"""Whether each launch in a project still fits its kernel after an edit."""

import ast
from collections.abc import Iterable, Iterator

from kernelopt.errors import KernelOptError
from kernelopt.source.kernels import Kernel, find_kernels, indexed_calls
from kernelopt.source.project import Project, Symbol
from kernelopt.source.uses import launches_of


def broken_launch(old: Project, new: Project, changed: Iterable[str]) -> str | None:
    """Why a launch would stop working, if one would. The workload need not make it."""
    for path in changed:
        if not path.endswith(".py") or path not in old.contents:
            continue
        try:
            before = find_kernels(old.module(path))
        except KernelOptError:
            continue
        after = {kernel.name: kernel for kernel in find_kernels(new.module(path))}
        for kernel in {kernel.name: kernel for kernel in before}.values():
            symbol, successor = Symbol(path, kernel.name), after.get(kernel.name)
            if successor is None:
                faults = _orphans(old, new, symbol)
            elif ast.dump(successor.node.args) != ast.dump(kernel.node.args):
                faults = _misfits(old, new, symbol, kernel, successor)
            else:
                continue
            if fault := next(faults, None):
                return fault
    return None


def _orphans(old: Project, new: Project, symbol: Symbol) -> Iterator[str]:
    """Launches that have stayed although their kernel has not."""
    for place in () if new.member(symbol.path, symbol.name) else launches_of(old, symbol):
        module = new.module(place.path)
        if place.path != symbol.path and module.text == old.module(place.path).text:
            yield f"{symbol.name} is gone, but {module.name}:{place.call(old).lineno} still launches it"


def _misfits(old: Project, new: Project, symbol: Symbol, before: Kernel, after: Kernel) -> Iterator[str]:
    earlier = {ast.dump(place.call(old)) for place in launches_of(old, symbol)}
    launches = [(place, indexed_calls(new.module(place.path))[place.index]) for place in launches_of(new, symbol)]
    # What no launch passes may come from an autotuner or from heuristics.
    passed = {name for _, each in launches for name in after.parameters if each.of(after).argument(name)}
    needed = _required(after) & passed if len(after.node.decorator_list) > 1 else _required(after)
    for place, each in launches:
        if ast.dump(each.call) in earlier and (reason := _misfit(each.call, before, after, needed)):
            where = f"{new.module(place.path).name}:{each.call.lineno}"
            yield f"the launch of {symbol.name} at {where} no longer fits its parameters: {reason}"


def _misfit(call: ast.Call, before: Kernel, after: Kernel, needed: set[str]) -> str | None:
    """Of a launch that is as it was."""
    old, new = before.parameters, after.parameters
    starred = any(isinstance(each, ast.Starred) for each in call.args)
    count, keywords = len(old) if starred else len(call.args), {keyword.arg for keyword in call.keywords}
    for name, successor in zip(old[:count], [*new, *[""] * count], strict=False):
        renamed = successor and successor not in old and name not in new
        if successor != name and not renamed and name not in keywords:
            return f"what it passes for {name} would go to {successor or 'no parameter'}"
    named = set(old[count:]) if None in keywords else keywords & set(old)
    if gone := sorted(filter(None, named - set(new))):
        return f"it {'may pass' if None in keywords else 'passes'} {gone[0]}"
    missing = sorted(needed - set(new[:count]) - keywords - _required(before))
    return f"it does not pass {missing[0]}" if missing else None


def _required(kernel: Kernel) -> set[str]:
    return set(kernel.parameters[: len(kernel.parameters) - len(kernel.node.args.defaults)])
