"""What else in the launcher depends on an argument, which decides where a new value may be written."""

import ast
import functools
from collections.abc import Iterator

from kernelopt.jobs.pins import OPTIONS
from kernelopt.source.kernels import indexed_calls
from kernelopt.source.module import same, walk
from kernelopt.tuner.arithmetic import constant_value, divisor_of
from kernelopt.tuner.flow import Influence, is_constant, is_name
from kernelopt.tuner.site import Site

# Over a buffer of partial results, these give the same however many parts there are.
TOTALS = ("sum", "max", "min", "amax", "amin")


def own_literal(site: Site, name: str) -> ast.expr | None:
    """The constant behind an argument, if it is a variable of the launcher that serves this launch alone."""
    argument, launcher = site.launch.argument(name), site.launch.launcher
    if not isinstance(argument, ast.Name) or launcher is None:
        return None
    literal = site.resolved(argument)
    if constant_value(literal) is None:
        return None
    definition = site.statement_of(literal)
    derived = Influence(
        launcher,
        lambda node: is_name(node, argument.id),
        stops=lambda node: node is site.launch.call or _is_total(site, node),
    )
    shared = (
        (isinstance(definition, ast.Assign) and len(definition.targets) > 1)
        or any(_escapes(launcher, statement, derived) for statement in walk(launcher, ast.stmt))
        or any(derived.reaches(each.call) for each in indexed_calls(site.caller) if each.launcher is launcher)
        # Another block would change with it, past its own limits.
        or any(
            is_name(value, argument.id) or (other in site.extents and derived.reaches(value))
            for other, value in _other_arguments(site, name)
        )
    )
    return None if shared else literal


def _is_total(site: Site, node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute) or node.func.attr not in TOTALS:
        return False
    return (site.caller.origin(node.func) or "torch.").startswith("torch.")


def _escapes(launcher: ast.FunctionDef, statement: ast.stmt, derived: Influence) -> bool:
    """Whether the statement does more with a derived value than give it a local name."""
    if isinstance(statement, ast.Global | ast.Nonlocal):
        return any(derived.reaches(ast.Name(name)) for name in statement.names)
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        stores = (node for node in ast.walk(statement) if isinstance(node, ast.Attribute | ast.Subscript))
        return any(isinstance(node.ctx, ast.Store) for node in stores) and derived.reaches(statement)
    nested = (inner for inner in walk(launcher, ast.FunctionDef) if inner is not launcher)
    if isinstance(statement, ast.Return) and any(statement in ast.walk(inner) for inner in nested):
        return False  # the function's own name, such as a grid's, is then a derived value
    return any(derived.reaches(part) for part in ast.iter_child_nodes(statement) if not isinstance(part, ast.stmt))


def _other_arguments(site: Site, name: str) -> Iterator[tuple[str | None, ast.expr]]:
    call, own = site.launch.call, site.launch.argument(name)
    names = {site.launch.argument(each): each for each in (*site.kernel.parameters, *OPTIONS)}
    values = (*call.args, *(keyword.value for keyword in call.keywords))
    return ((names.get(value), value) for value in values if value is not own)


def _stands_for(site: Site, name: str, node: ast.AST) -> bool:
    """Whether the node is the parameter's value under one of its names, or an entry of the launch's `**kwargs`."""
    argument = site.launch.argument(name)
    if argument is None:
        return isinstance(node, ast.Subscript) and is_constant(node.slice, name)
    spellings = (each for each in (argument, site.resolved(argument)) if constant_value(each) is None)
    return any(type(node) is type(each) and same(node, each) for each in spellings)


@functools.lru_cache(maxsize=64)
def _dependents(site: Site, name: str) -> tuple[Influence, Influence]:
    """All that depends on the parameter's value, and the part of it that comes of dividing by that value."""
    scope = site.launch.launcher or site.launch.call
    named = Influence(scope, lambda node: _stands_for(site, name, node))

    def divides(node: ast.AST) -> bool:
        divisor = divisor_of(node)
        return divisor is not None and (named.reaches(divisor) or constant_value(divisor) == site.number(name))

    return Influence(scope, lambda node: divides(node) or _stands_for(site, name, node)), Influence(scope, divides)


def followers(site: Site, name: str) -> set[str | None]:
    """The other parameters whose arguments were made to suit this one's: a buffer, a count of tiles, a flag.

    An override at the launch would leave them behind. None stands for one whose name the launch does not show.
    """
    if site.seen.config is not None:
        return set()
    everything, quotients = _dependents(site, name)
    return {
        other
        for other, value in _other_arguments(site, name)
        if other not in OPTIONS and (quotients if other in site.extents else everything).reaches(value)
    }


def is_tested_as_divisor(site: Site, name: str) -> bool:
    """As in `assert n % block == 0`: the launcher vouches for that size and its divisors, not for larger ones."""
    if site.seen.config is not None or site.launch.launcher is None:
        return False
    _, quotients = _dependents(site, name)
    tests = (node.test for node in ast.walk(site.launch.launcher) if isinstance(node, ast.Assert | ast.If))
    return any(map(quotients.reaches, tests))
