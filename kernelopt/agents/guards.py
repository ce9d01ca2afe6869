"""What a rewrite may not drop. Only its text shows the loss of a path that the workload never takes."""

import ast
from collections.abc import Iterator

from kernelopt.source.kernels import IndexedCall, Kernel, find_kernels, indexed_calls
from kernelopt.source.module import Module, names_in, stored_names, walk

WHY = "Other callers may take that path, and the workload cannot show whether it still works"


def dropped_paths(original: Module, new: Module) -> Iterator[str]:
    before, after = _functions(original), _functions(new)
    changed = [name for name in before if name in after and ast.dump(before[name]) != ast.dump(after[name])]
    kernels = {kernel.node: kernel for kernel in find_kernels(original)}
    for name in changed:
        kept = {ast.unparse(test) for each in _with_callees(after[name], after) for test in _conditions(each)}
        for test in _conditions(before[name]):
            if ast.unparse(test) not in kept and _is_a_switch(test, kernels.get(before[name])):
                yield f"{name}() no longer has the condition `{ast.unparse(test)}`; keep it and its branches. {WHY}"
        if lost := _ignored_arguments(original, before[name], new, after[name]):
            yield f"a launch in {name}() no longer depends on `{lost}`, nor is it guarded by a test of it. {WHY}"
        if _pruning(kernels.get(before[name])) - {ast.unparse(each) for each in walk(after[name], ast.keyword)}:
            yield f"{name} has lost an autotuner's pruning or resetting, which may mark a miscompile; keep it"


def _functions(module: Module) -> dict[str, ast.FunctionDef]:
    found = {node.name: node for node in module.tree.body if isinstance(node, ast.FunctionDef)}
    for owner in (node for node in module.tree.body if isinstance(node, ast.ClassDef)):
        found |= {f"{owner.name}.{node.name}": node for node in owner.body if isinstance(node, ast.FunctionDef)}
    return found


def _with_callees(function: ast.FunctionDef, known: dict[str, ast.FunctionDef]) -> list[ast.FunctionDef]:
    found = [function]
    for each in found:
        found += [known[name] for name in sorted(names_in(each) & known.keys()) if known[name] not in found]
    return found


def _conditions(function: ast.FunctionDef) -> Iterator[ast.expr]:
    """The parts of `a and b` count apart, so that a rewrite may add one."""
    pending = [node.test for node in ast.walk(function) if isinstance(node, ast.If | ast.IfExp | ast.Assert)]
    for test in pending:
        if isinstance(test, ast.BoolOp):
            pending += test.values
        elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            pending.append(test.operand)
        else:
            yield test


def _is_a_switch(test: ast.expr, kernel: Kernel | None) -> bool:
    """In a kernel, a test of data is gate 2's to judge. One that is settled when it compiles is not."""
    if kernel is None or any(isinstance(op, ast.Is | ast.IsNot) for op in getattr(test, "ops", ())):
        return True
    return not names_in(test) & set(stored_names(kernel.node))


def _pruning(kernel: Kernel | None) -> set[str]:
    keywords = kernel.configured_by.keywords if kernel and kernel.configured_by else []
    return {
        ast.unparse(each) for each in keywords if each.arg in ("prune_configs_by", "restore_value", "reset_to_zero")
    }


def _ignored_arguments(original: Module, old: ast.FunctionDef, module: Module, new: ast.FunctionDef) -> str | None:
    """A parameter that every launch used to depend on, and that the launches of some branch now do not."""
    before = [_sources(old, site.call) for site in indexed_calls(original) if site.launcher is old]
    sites = [site for site in indexed_calls(module) if site.launcher is new]
    needed = set.intersection(*before) & {arg.arg for arg in walk(old.args, ast.arg)} if before else set()
    for site in sites:
        together = [
            other for other in sites if _branches(other) <= _branches(site) or _branches(site) <= _branches(other)
        ]
        tests = [owner.test for owner, _ in _branches(site)] + _early_exits(new, site)
        if lost := needed - _sources(new, *(other.call for other in together), *tests):
            return min(lost)
    return None


def _branches(site: IndexedCall) -> set[tuple[ast.If, bool]]:
    around = (node for node in walk(site.launcher or site.call, ast.If) if site.call in ast.walk(node))
    return {(node, any(site.call in ast.walk(each) for each in node.body)) for node in around}


def _early_exits(function: ast.FunctionDef, site: IndexedCall) -> list[ast.expr]:
    earlier = (node for node in walk(function, ast.If) if node.lineno < site.call.lineno)
    return [node.test for node in earlier if isinstance(node.body[-1], ast.Return | ast.Raise)]


def _sources(function: ast.FunctionDef, *nodes: ast.AST) -> set[str]:
    """The names that these depend on, through the function's assignments and the conditions around those."""
    found = {name for node in nodes for name in names_in(node)}
    steps = [step for node in ast.walk(function) for step in _dependencies(node)]
    while more := {name for stored, used in steps if stored & found for name in used} - found:
        found |= more
    return found


def _dependencies(node: ast.AST) -> Iterator[tuple[set[str], set[str]]]:
    """The names that a statement binds, with those that their values come from."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            yield from ((names_in(target), names_in(value)) for target, value in zip(targets, values, strict=True))
        case ast.Assign() | ast.AugAssign() | ast.AnnAssign():
            yield set(stored_names(node)), names_in(node)
        case ast.If(test):
            yield set(stored_names(node)), names_in(test)
