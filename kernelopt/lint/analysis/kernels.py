"""A Triton kernel, with what its decorators and its launches in the file hand it."""

import ast
import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kernelopt.lint.analysis.host import Definition, decorator_name
from kernelopt.lint.analysis.indexing import Access, Algebra, Bound, Polynomial, accesses_in
from kernelopt.lint.analysis.signatures import Binding, parameters_of
from kernelopt.lint.analysis.statements import nested, targets_of
from kernelopt.lint.analysis.tensors import Facts
from kernelopt.lint.analysis.tiles import Tile, tiles_in
from kernelopt.lint.analysis.values import Number, Place, Value, alternatives, number, sources

MAX_SETTINGS = 64
DECORATORS = ("triton.jit", "triton.autotune", "triton.heuristics")
Made = Mapping[str, Sequence[Value]]  # by op


@dataclass(frozen=True, eq=False)
class Launch:
    call: Value
    grid: Value  # where it is a function, what that returns
    binding: Binding
    defaults: Mapping[str, Value]  # the literal ones that it leaves in force
    facts: Facts
    launcher: Made  # the values of the function around it
    examples: Sequence[Facts]  # the same facts, with the sizes that the file's own calls of that function give it
    callers: Sequence[Mapping[str, Value]]  # the arguments of those calls

    @property
    def arguments(self) -> Mapping[str, Value]:
        return self.binding.arguments

    def axis(self, index: int) -> Value | None:
        is_shown = self.grid.op == "tuple" and not self.grid.is_open and 0 <= index < len(self.grid.args)
        return self.grid.args[index] if is_shown else None


@dataclass(frozen=True)
class Tuning:
    """What @triton.autotune and @triton.heuristics supply."""

    autotune: Value | None
    configs: Sequence[Value]  # the calls of triton.Config that the text shows
    heuristics: Mapping[str, Value]
    is_whole: bool  # nothing else supplies an argument

    @property
    def is_pruned(self) -> bool:
        return bool(self.autotune and self.autotune.argument(2, "prune_configs_by"))


def config_entries(config: Value) -> Mapping[str, Value]:
    entries = config.argument(0, "kwargs")
    return entries.keywords or {} if entries and entries.op == "dict" else {"**": config}


def tuning_of(definition: Definition) -> Tuning:
    autotune, heuristics, is_whole = definition.decorator("triton.autotune"), dict[str, Value](), True
    for decorator in definition.decorators:
        if decorator.op == "triton.heuristics" and (given := decorator.argument(0, "values")) and given.op == "dict":
            heuristics |= given.keywords or {}
        elif decorator_name(decorator) not in ("triton.jit", "triton.autotune"):
            is_whole = False
    pending, configs = [autotune.argument(0, "configs") or autotune] if autotune else [], []
    for each in pending:
        if each.op == "triton.Config":
            configs.append(each)
        elif each.op in ("tuple", "each", "+", "starred") and len(pending) < 1000:
            pending += each.args
        else:
            is_whole = False
            if each.op == "appended" and not each.place.conditions and len(pending) < 1000:
                pending += each.args
    is_whole = is_whole and "**" not in heuristics and not any("**" in config_entries(each) for each in configs)
    return Tuning(autotune, configs, heuristics, is_whole)


@dataclass(frozen=True)
class Setting:
    """One way in which the kernel is compiled: a launch, a config, and the numbers that they give."""

    launch: Launch | None
    given: Mapping[str, Value]
    numbers: Mapping[str, Number]

    def number(self, value: Value) -> Number | None:
        """Of a value in the kernel, or in the launch's grid."""
        return number(value, self._known)

    def _known(self, value: Value) -> Number | None:
        if value.op == "meta" or is_kernel_parameter(value):
            return self.numbers.get(value.detail)
        return self.launch.facts.known(value) if self.launch else None

    def polynomial(self, polynomial: Polynomial) -> Number | None:
        total: Number = 0
        for term, coefficient in polynomial.items():
            factors = [found for atom in term if (found := self.number(atom.value)) is not None]
            if len(factors) < len(term):
                return None
            total += coefficient * math.prod(factors)
        return total

    def reaches(self, place: Place) -> bool:
        """Whether the code there is surely compiled."""
        for condition, truth in place.conditions:
            known = self.number(condition)
            if condition.static is not False if known is None else bool(known) != truth:
                return False
        return True


@dataclass(frozen=True, eq=False)
class Kernel:
    definition: Definition
    tuning: Tuning
    launches: Sequence[Launch]
    is_entry: bool  # it is launched, and not called by other kernels
    made: Made
    algebra: Algebra = field(default_factory=Algebra)
    _settings: dict[tuple[Launch | None, frozenset[str]], list[Setting]] = field(default_factory=dict)

    @property
    def node(self) -> ast.FunctionDef:
        return self.definition.node

    @property
    def name(self) -> str:
        return self.node.name

    @functools.cached_property
    def parameters(self) -> dict[str, ast.arg]:
        return {each.arg: each for each in parameters_of(self.node)}

    @functools.cached_property
    def accesses(self) -> list[Access]:
        return accesses_in(self.made, self.algebra)

    @functools.cached_property
    def tiles(self) -> list[Tile]:
        return [] if self.made.get("tl.num_programs") else tiles_in(self.bounds, self.accesses, self.algebra)

    @functools.cached_property
    def is_plain(self) -> bool:
        """It has no decorator but Triton's own, so a launch's arguments reach it as they are."""
        return all(decorator_name(each) in DECORATORS for each in self.definition.decorators)

    @functools.cached_property
    def users(self) -> Mapping[Value, Sequence[Value]]:
        """The values that are made directly from each."""
        users = defaultdict(list)
        for value in itertools.chain.from_iterable(self.made.values()):
            for each in (*value.args, *(value.keywords or {}).values()):
                users[each].append(value)
        return users

    @functools.cached_property
    def bounds(self) -> list[Bound]:
        """Those of its masks, each once."""
        return list({each.comparison: each for access in self.accesses for each in access.bounds}.values())

    @functools.cached_property
    def examples(self) -> list[Launch]:
        """Its launches once more, with sizes that they surely get at times, but not always."""
        return [replace(each, facts=facts) for each in self.launches for facts in each.examples]

    @functools.cached_property
    def assignments(self) -> Counter[str]:
        targets = (each for statement in nested(self.node.body) for each in targets_of(statement))
        return Counter(each.id for each in targets if isinstance(each, ast.Name))

    def given(self, launch: Launch, value: Value) -> Value | None:
        """What the launch or a heuristic passes for a parameter. A literal is itself."""
        if value.op == "const":
            return value
        if value.op not in ("param", "meta"):
            return None
        rule = self.tuning.heuristics.get(value.detail)
        return launch.arguments.get(value.detail) if rule is None else rule.args[0] if rule.op == "lambda" else None

    def all(self, *ops: str) -> Sequence[Value]:
        made = self.made
        return made.get(ops[0], ()) if len(ops) == 1 else [value for op in ops if op in made for value in made[op]]

    def settings(self, *values: Value, launch: Launch | None = None) -> list[Setting]:
        """Those that differ in the parameters which these values use: of one launch, or of all."""
        plain = all(not each.args for each in values)  # as most sizes are
        names = frozenset(
            each.detail
            for each in (values if plain else sources(*values))
            if each.op == "meta" or is_kernel_parameter(each)
        )
        if (launch, names) not in self._settings:
            launches: Sequence[Launch | None] = [launch] if launch else self.launches or [None]
            found = (each for one in launches for each in _settings(self.tuning, one, sorted(names, key=str)))
            self._settings[launch, names] = list(itertools.islice(found, MAX_SETTINGS))
        return self._settings[launch, names]


def is_kernel_parameter(value: Value) -> bool:
    return value.op == "param" and value.shape is not None  # a launcher's own have no shape


def _settings(tuning: Tuning, launch: Launch | None, names: Sequence[str]) -> Iterator[Setting]:
    tuned = [] if tuning.is_pruned else [config_entries(each) for each in tuning.configs]
    distinct = {tuple(each[name].key if name in each else None for name in names): each for each in tuned or [{}]}
    passed = (
        {**(launch.defaults if tuning.is_whole and not tuning.is_pruned else {}), **launch.arguments} if launch else {}
    )
    facts = launch.facts if launch else Facts()
    for entries in distinct.values():
        offered = {
            name: found
            for name in names
            if name not in tuning.heuristics and (found := entries.get(name) or passed.get(name))
        }
        # Two values that each depend on a branch may depend on the same one, so only one is taken apart.
        split = next((each for each in offered.values() if each.op == "either"), None)
        options = [alternatives(each) if each is split or each.op == "choice" else [each] for each in offered.values()]
        for chosen in itertools.product(*options):
            given = dict(zip(offered, chosen, strict=True))
            numbers = {name: known for name, each in given.items() if (known := facts.number(each)) is not None}
            for name in tuning.heuristics.keys() & names:
                if (rule := tuning.heuristics[name]).op == "lambda":
                    known = number(rule.args[0], lambda each: _passed(each, passed, facts))
                    if known is not None:
                        given[name], numbers[name] = rule, known
            yield Setting(launch, given, numbers)


def _passed(value: Value, arguments: Mapping[str, Value], facts: Facts) -> Number | None:
    return facts.number(arguments[value.detail]) if value.op == "meta" and value.detail in arguments else None
