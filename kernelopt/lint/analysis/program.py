"""All that is known of one file."""

import ast
import contextlib
import re
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kernelopt.lint.analysis.device import Device
from kernelopt.lint.analysis.examples import WORKLOAD, as_listed, at_their_least, example_calls, with_arguments
from kernelopt.lint.analysis.expressions import Keys
from kernelopt.lint.analysis.helion import HelionKernel, helion_kernel
from kernelopt.lint.analysis.host import Definition, Host
from kernelopt.lint.analysis.kernels import Kernel, Launch, Made, tuning_of
from kernelopt.lint.analysis.signatures import bind
from kernelopt.lint.analysis.tensors import facts_from
from kernelopt.lint.analysis.values import Value
from kernelopt.lint.installed import Triton
from kernelopt.source.module import Located, Module

MAX_LAUNCHES = 64  # of one kernel, since some rules look at each access under each launch
_TELLING = re.compile(r"\.(?:(?:empty|zeros|ones|randn?|full|t|transpose|permute|chunk|split)\(|m?T\b)|:[],:]")


@dataclass(frozen=True)
class Program:
    module: Module
    triton: Triton | None
    kernels: Sequence[Kernel]  # every @triton.jit function, helpers too
    helion_kernels: Sequence[HelionKernel]
    imports: Mapping[str, Value]  # the most specific first
    hosts: Sequence[Made]  # the module's own statements, and each function that names a kernel

    def spelling(self, dotted: str, before: int | None = None) -> str | None:
        """How the file can write something of Triton's, through what it imports at its top level before that line."""
        for name, value in self.imports.items():
            if f"{dotted}.".startswith(f"{value.detail}.") and (before is None or value.node.lineno < before):
                return name + dotted.removeprefix(value.detail)
        return None

    def quote(self, code: Value | Located) -> str:
        """Its text for a message: on one line, and short."""
        text = " ".join(self.module.source(code.node if isinstance(code, Value) else code).split())
        return f"`{text if len(text) <= 48 else text[:45] + '...'}`"

    def each(self, *ops: str) -> Iterator[tuple[Kernel, Value]]:
        return ((kernel, value) for kernel in self.kernels for op in ops for value in kernel.made.get(op, ()))


@contextlib.contextmanager
def analysed(module: Module, triton: Triton | None) -> Iterator[Program]:
    """Afterwards the graph's cycles are cut, since the garbage collector would be slower than the analysis."""
    keys = Keys()
    hosts, definitions = _hosts(module, keys)
    program = _program(module, triton, keys, hosts, definitions)
    yield program
    for host in hosts:
        host.variables.clear()
    for made in (*program.hosts, *(kernel.made for kernel in program.kernels)):
        for carried in made.get("carried", ()):
            carried.detail = None


def _program(
    module: Module, triton: Triton | None, keys: Keys, hosts: Sequence[Host], definitions: Sequence[Definition]
) -> Program:
    launches: defaultdict[Definition, list[Launch]] = defaultdict(list)
    examples = example_calls(hosts)
    for host in hosts:
        for launch in _launches(host, examples):
            launches[launch.call.args[0].detail].append(launch)
    jitted = [each for each in definitions if each.decorator("triton.jit")]
    called = {word for each in jitted for word in _called(_body(module, each))}
    kernels = [_kernel(module, keys, each, launches[each][:MAX_LAUNCHES], each.node.name in called) for each in jitted]
    helion = [helion_kernel(each, _body(module, each)) for each in definitions if each.decorator("helion.kernel")]
    imports = [(name, each) for name, each in hosts[0].variables.items() if each.op == "global"]
    imports.sort(key=lambda pair: -len(pair[1].detail))
    return Program(module, triton, kernels, helion, dict(imports), [host.made for host in hosts])


def _launches(host: Host, examples: Mapping[Host, Sequence[Mapping[str, Value]]]) -> Iterator[Launch]:
    for call in list(host.made["launch"]):
        function, grid, *args = call.args
        if function.op == "function":
            binding = bind(function.detail.node, tuple(args), call.keywords or {})
            literals = {name: each for name, each in binding.defaulted.items() if isinstance(each, ast.Constant)}
            defaults = {} if binding.is_open else {name: host.value(each) for name, each in literals.items()}
            facts = facts_from(call.place.conditions)
            callers, conditions = examples.get(host, ()), call.place.conditions
            given = [with_arguments(facts, host.made["param"], each) for each in callers]
            given += [*at_their_least(facts, conditions), *as_listed(facts, conditions)] if conditions else ()
            if host.definition and host.definition.decorators:  # one of them may make its tensors contiguous
                callers = ()
            yield Launch(call, host.grid_of(grid), binding, defaults, facts, host.made, given, callers)


def _body(module: Module, definition: Definition) -> str:
    first = definition.node.body[0]
    start = min(each.lineno for each in (first, *getattr(first, "decorator_list", ())))
    return "".join(module.lines[start - 1 : definition.node.end_lineno])


def _called(text: str) -> list[str]:
    """The words before opening brackets, and some other text. A regular expression takes several times as long."""
    return [piece.rpartition(" ")[2] for piece in text.split("(")]


def _calls_any(body: str, kernels: set[str], launchers: set[str]) -> bool:
    """A kernel without a grid, or a launcher on tensors whose sizes or layout it may show."""
    called = _called(body)
    return not kernels.isdisjoint(called) or (not launchers.isdisjoint(called) and bool(_TELLING.search(body)))


def _hosts(module: Module, keys: Keys) -> tuple[list[Host], list[Definition]]:
    """Follows only the functions whose text shows that they may launch, define or call a kernel."""
    top = Host(keys, ChainMap())
    top.run(module.tree.body)
    for name in re.findall(r"\w+", " ".join(re.findall(r"global (.*)", module.text))):
        if name in top.variables and top.variables[name].op == "const":  # a function may set it to something else
            top.variables[name] = top.fresh("unknown", (), top.variables[name].node)
    hosts, definitions, names, launchers = [top], list[Definition](), set[str](), set[str]()
    for host in hosts:
        defined: list[Definition] = [each.detail for each in host.made["function"]]
        definitions += defined
        names.update(each.node.name for each in defined if each.decorator("triton.jit"))
        for each in (each for each in defined if not (each.decorator("triton.jit") or each.decorator("helion.kernel"))):
            body = _body(module, each)
            if "](" in body or "@" in body or each.node.name == WORKLOAD or _calls_any(body, names, launchers):
                hosts.append(Host(keys, each.scope, each))
                hosts[-1].run_function(each.node)
                if hosts[-1].made["launch"] and not each.is_method:
                    launchers.add(each.node.name)
    return hosts, definitions


def _kernel(module: Module, keys: Keys, definition: Definition, launches: Sequence[Launch], is_called: bool) -> Kernel:
    tuning = tuning_of(definition)
    is_entry = takes_scalars = bool(launches or tuning.autotune or tuning.heuristics)
    if not (is_entry or is_called or definition.is_method):
        # Launched from another file, or not yet. A helper returns something, and seldom asks which program it is.
        body = _body(module, definition)
        is_whole = ("store" in body or "atomic" in body) and not re.search(r"\breturn[ \t]+[^\s#]", body)
        is_entry, takes_scalars = (
            is_whole and "program_id" in body,
            is_whole and ("program_id" in body or "arange" in body),
        )
    pointers = {}
    for name in launches[0].arguments if launches else ():
        dtypes = {each.facts.dtype(each.arguments[name]) if name in each.arguments else None for each in launches}
        if len(dtypes) == 1 and (dtype := dtypes.pop()):
            pointers[name] = dtype
    device = Device(keys, definition.scope)
    device.run_kernel(definition.node, is_entry, takes_scalars, pointers)
    return Kernel(definition, tuning, launches, is_entry, device.made)
