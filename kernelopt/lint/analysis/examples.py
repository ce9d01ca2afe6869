"""The arguments that a file gives to its own launchers: in a test, a main() or a workload."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from kernelopt.lint.analysis.host import Host
from kernelopt.lint.analysis.signatures import bind
from kernelopt.lint.analysis.tensors import Facts, shape_source, stated_shape
from kernelopt.lint.analysis.values import Value

WORKLOAD = "get_inputs"
ENTRIES = ("run", "kernel_function", "call")
MAX_EXAMPLES = 4


def example_calls(hosts: Sequence[Host]) -> Mapping[Host, Sequence[Mapping[str, Value]]]:
    launchers = {each.definition: each for each in hosts if each.definition and each.made["launch"]}
    entries = [each for each in launchers if each.node.name in ENTRIES] or list(launchers)
    found: defaultdict[Host, list[Mapping[str, Value]]] = defaultdict(list)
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


def with_arguments(facts: Facts, parameters: Sequence[Value], arguments: Mapping[str, Value]) -> Facts:
    known = Facts(dict(facts.equal), dict(facts.shapes), facts.dtypes)
    for parameter in (each for each in parameters if each.detail in arguments):
        given = arguments[parameter.detail]
        if given.op == "const":
            known.equal[parameter.key] = given
        elif sizes := stated_shape(shape_source(given)):
            known.shapes[parameter.key] = {axis: sizes[axis] for axis in range(-len(sizes), len(sizes))}
    return known
