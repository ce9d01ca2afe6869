"""The arguments that a file gives to its own launchers: by default, or in a test, a main() or a workload."""

import ast
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kernelopt.lint.analysis.host import Host
from kernelopt.lint.analysis.signatures import bind
from kernelopt.lint.analysis.tensors import Facts, shape_source, stated_shape
from kernelopt.lint.analysis.values import Value

WORKLOAD = "get_inputs"
ENTRIES = ("run", "kernel_function", "call")
MAX_EXAMPLES = 4
LARGE = 2**16  # a lesser bound, such as `n > 0`, says nothing of the usual size


def example_calls(hosts: Sequence[Host]) -> Mapping[Host, Sequence[Mapping[str, Value]]]:
    launchers = {each.definition: each for each in hosts if each.definition and each.made["launch"]}
    entries = [each for each in launchers if each.node.name in ENTRIES] or list(launchers)
    found: defaultdict[Host, list[Mapping[str, Value]]] = defaultdict(list)
    for definition, host in launchers.items():
        if defaults := _literals(host, bind(definition.node, (), {}).defaulted):
            found[host].append(defaults)
    for host in hosts:
        calls = [
            (each.args[0].detail, each.args[1:], each.keywords)
            for each in host.made["call"]
            if each.args[0].op == "function"
        ]
        if host.definition and host.definition.node.name == WORKLOAD and len(entries) == 1:
            calls += [
                (entries[0], inputs.args, None)
                for each in host.made["return"]
                for inputs in each.args
                if inputs.op == "tuple"
            ]
        for callee, args, keywords in calls:
            if callee in launchers and len(found[launchers[callee]]) < MAX_EXAMPLES:
                found[launchers[callee]].append(bind(callee.node, args, keywords or {}).arguments)
    return found


def _literals(host: Host, defaults: Mapping[str, ast.expr]) -> dict[str, Value]:
    return {
        name: host.value(each)
        for name, each in defaults.items()
        if isinstance(each, ast.Constant) and type(each.value) is int
    }


def with_arguments(facts: Facts, parameters: Sequence[Value], arguments: Mapping[str, Value]) -> Facts:
    known = Facts(dict(facts.equal), dict(facts.shapes), facts.dtypes)
    for parameter in (each for each in parameters if each.detail in arguments):
        given = arguments[parameter.detail]
        if given.op == "const":
            known.equal[parameter.key] = given
        elif sizes := stated_shape(shape_source(given)):
            known.shapes[parameter.key] = {axis: sizes[axis] for axis in range(-len(sizes), len(sizes))}
    return known


def as_listed(facts: Facts, conditions: Sequence[tuple[Value, bool]]) -> list[Facts]:
    """With each of the values that `assert size in (64, 96)` allows."""
    listed = [each.args for each, truth in conditions if truth and each.op == "in" and each.args[1].op == "tuple"]
    allowed = [(size, each) for size, values in listed for each in values.args if type(each.detail) is int]
    return [replace(facts, equal={size.key: each} | facts.equal) for size, each in allowed[: 2 * MAX_EXAMPLES]]


def at_their_least(facts: Facts, conditions: Sequence[tuple[Value, bool]]) -> list[Facts]:
    """With each size that is asserted to exceed a constant as small as it may be. Empty if there is none."""
    bounded = [
        each for each, truth in conditions if truth and each.op in (">", ">=") and type(each.args[1].detail) is int
    ]
    least = {
        each.args[0].key: replace(each.args[1], detail=each.args[1].detail + (each.op == ">"))
        for each in bounded
        if each.args[1].op == "const" and each.args[1].detail >= LARGE
    }
    return [replace(facts, equal=least | facts.equal)] if least else []
