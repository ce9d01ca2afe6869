import difflib
from collections.abc import Iterator

from kernelopt.lint.analysis.host import decorator_name
from kernelopt.lint.analysis.kernels import Kernel, config_entries
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.signatures import bind
from kernelopt.lint.analysis.values import Value, sources
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule

LISTS = {"key": 1, "reset_to_zero": 3, "restore_value": 4}
WRONG = """
    @triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 256})], key=["n_elements"])
    @triton.jit
    def fill(out, n, BLOCK: tl.constexpr):
        offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offs, 1.0, mask=offs < n)
"""
RIGHT = WRONG.replace("n_elements", "n")


@rule("KO401", "autotune-name", "error", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """`@triton.autotune` or `@triton.heuristics` names something that is not a parameter of the kernel.

    This covers `key`, `reset_to_zero`, `restore_value`, the configs, the heuristics and the grid's `meta[...]`. Triton
    3.9 raises an error for a wrong key; 3.6 ignores it, and never tunes again for another size. The rule also finds
    those decorators below `@triton.jit`, and a config that leaves out a parameter. A key of nothing but tuned
    parameters is a warning.

    The editor offers the parameter with the closest name.
    """
    for kernel in program.kernels:
        order = [decorator_name(each) for each in kernel.definition.decorators]
        for decorator in kernel.definition.decorators[order.index("triton.jit") :]:
            if decorator.op in ("triton.autotune", "triton.heuristics"):
                yield Problem(decorator.node, f"@{decorator.op} must stand above @triton.jit")
        autotune = kernel.tuning.autotune
        for keyword, position in LISTS.items() if autotune else ():
            listed = autotune.argument(position, keyword) if autotune else None
            if listed and listed.op == "const" and isinstance(listed.detail, str) and len(listed.detail) > 1:
                fix = Fix("Make it a list", (program.module.replace(listed.node, f'["{listed.detail}"]'),), safe=False)
                yield Problem(listed.node, f"{keyword} is a list of names; a string is read letter by letter", fix=fix)
            for each in listed.args if listed and listed.op == "tuple" else ():
                if each.op == "const" and isinstance(each.detail, str) and each.detail not in kernel.parameters:
                    yield _unknown(program, kernel, each, each.detail, keyword)
        # A backend's own options, such as waves_per_eu, go in the same dict, and are in lower case.
        for config in kernel.tuning.configs if kernel.is_plain else ():
            for name in config_entries(config).keys() - kernel.parameters.keys():
                if name.lower() != name or (name != "**" and _is_near(name, kernel, config)):
                    yield _unknown(program, kernel, config, name, "the config")
        yield from _incomplete(kernel)
        yield from _tuned_keys(kernel)
        for name, heuristic in kernel.tuning.heuristics.items():
            if name.lower() != name and name not in kernel.parameters:
                yield _unknown(program, kernel, heuristic, name, "the heuristic")
        for meta in (
            sources(*kernel.tuning.heuristics.values(), *(each.grid for each in kernel.launches))
            if kernel.is_plain
            else ()
        ):
            if (
                meta.op == "meta"
                and isinstance(meta.detail, str)
                and meta.detail not in kernel.parameters
                and meta.detail.lower() != meta.detail
            ):
                yield _unknown(program, kernel, meta, meta.detail, "this lookup")


def _is_near(name: str, kernel: Kernel, config: Value) -> bool:
    """To a constexpr that nothing else supplies."""
    given = {
        *config_entries(config),
        *kernel.tuning.heuristics,
        *(n for each in kernel.launches for n in each.arguments),
    }
    unset = [each.detail for each in kernel.all("param") if each.static and each.detail not in given]
    return not name.startswith("num_") and bool(difflib.get_close_matches(name, unset, 1, 0.65))


def _incomplete(kernel: Kernel) -> Iterator[Problem]:
    """A config that leaves out what the others set, and that no default makes up for."""
    tuning = kernel.tuning
    if len(tuning.configs) < 2 or not tuning.is_whole or tuning.is_pruned:
        return
    tuned = {name for each in tuning.configs for name in config_entries(each)} - tuning.heuristics.keys()
    needed = [name for name in bind(kernel.node, (), {}).missing if name in tuned]
    for config in tuning.configs:
        entries = config_entries(config)
        if (lacking := [name for name in needed if name not in entries]) and entries.keys() <= kernel.parameters.keys():
            yield Problem(config.node, f"this config does not set {lacking[0]}, as the others do")


def _tuned_keys(kernel: Kernel) -> Iterator[Problem]:
    """The key is read from the launch's arguments, before a config is chosen."""
    autotune, configs = kernel.tuning.autotune, kernel.tuning.configs
    keys = autotune.argument(1, "key") if autotune and configs else None
    if keys and keys.op == "tuple" and keys.args:
        tuned = config_entries(configs[0])
        if all(each.op == "const" and each.detail in tuned and each.detail in kernel.parameters for each in keys.args):
            message = "the key names only what the configs set, so the kernel is never tuned again for another size"
            yield Problem(keys.node, message, severity="warning")


def _unknown(program: Program, kernel: Kernel, place: Value, name: str, where: str) -> Problem:
    close = difflib.get_close_matches(name, list(kernel.parameters), 1, 0.6) or [
        each for each in kernel.parameters if name.split("_")[0].lower() == each.lower()
    ]
    message = f"{where} names {name}, which is not a parameter of {kernel.name}" + (
        f"; did you mean {close[0]}?" if close else ""
    )
    is_literal = close and place.op == "const" and (text := program.module.source(place.node))[1:-1] == name
    fix = (
        Fix(f"Write {close[0]}", (program.module.replace(place.node, f"{text[0]}{close[0]}{text[0]}"),), safe=False)
        if is_literal
        else None
    )
    return Problem(place.node, message, fix=fix)
