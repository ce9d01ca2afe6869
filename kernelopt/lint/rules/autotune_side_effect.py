import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.device import is_run_time
from kernelopt.lint.analysis.indexing import Access
from kernelopt.lint.analysis.kernels import Kernel
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.tensors import is_new
from kernelopt.lint.analysis.values import Value, sources, uncast
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule

ACCUMULATING = ("tl.atomic_add", "tl.atomic_xor")
IDEMPOTENT = ("tl.cast", "tl.maximum", "tl.minimum", "tl.clamp", "tl.abs", "tl.floor", "tl.ceil", "&", "|")
ZEROS = ("torch.zeros", "torch.zeros_like", ".new_zeros")
WRONG = """
    @triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 256})], key=["n"])
    @triton.jit
    def total(x, out, n, BLOCK: tl.constexpr):
        offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.atomic_add(out, tl.sum(tl.load(x + offs, mask=offs < n, other=0.0)))
"""
RIGHT = WRONG.replace('["n"]', '["n"], restore_value=["out"]')


@rule("KO402", "autotune-side-effect", "warning", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """An autotuned kernel adds to a tensor or updates it in place, and the trial runs are not undone.

    The autotuner runs the kernel hundreds of times on the real arguments, so the first call for each key is wrong and
    later ones are right. Name the tensor in `restore_value`, or in `reset_to_zero` if it starts as zeros. Updates that
    can be repeated, such as `tl.atomic_max` or a clamp, are left alone, as are kernels with one config or with hooks.

    The fix adds the name. It is safe where the update is unconditional, since the autotuner fails on `None`.
    """
    for kernel in program.kernels:
        autotune = kernel.tuning.autotune
        may_have_hooks = not kernel.tuning.is_whole and "pre_hook" in program.module.text
        if not autotune or may_have_hooks or not _runs_trials(kernel, autotune):
            continue
        zeroed, restored = _names(autotune.argument(3, "reset_to_zero")), _names(autotune.argument(4, "restore_value"))
        if zeroed is None or restored is None:
            continue
        for call, name, adds in (*_effects(kernel), *_through_descriptors(kernel)):
            if name in restored or (name in zeroed and adds):
                continue
            restored.add(name)
            remedy = "reset_to_zero" if adds and _starts_as_zeros(kernel, name) else "restore_value"
            message = f"each of the autotuner's trial runs changes {name} again"
            fix = _fix(program, kernel, autotune, call, name, remedy)
            if name in zeroed:
                message, fix = f"{name} is updated in place, and reset_to_zero wipes it before it is read", None
            yield Problem(call.node, f"{message}; name it in {remedy}", ((autotune.node, "the autotuner"),), fix)


def _starts_as_zeros(kernel: Kernel, name: str) -> bool:
    """In every launch, with no earlier launch or pass of a loop to fill them in."""
    return bool(kernel.launches) and all(
        name in each.arguments
        and each.arguments[name].op in ZEROS
        and len(each.launcher["launch"]) == 1
        and not each.call.place.loops
        for each in kernel.launches
    )


def _runs_trials(kernel: Kernel, autotune: Value) -> bool:
    configs, listed = kernel.tuning.configs, autotune.argument(0, "configs")
    is_single = not listed or (listed.op == "tuple" and len(listed.args) < 2 and not listed.is_open)
    has_hook = any(each.argument(None, "pre_hook") for each in (autotune, *configs)) or autotune.is_open
    return not (is_single or has_hook)


def _names(listed: Value | None) -> set[str] | None:
    """None if the text does not show them."""
    if listed is None:
        return set()
    is_shown = listed.op == "tuple" and all(each.op == "const" for each in listed.args)
    return {each.detail for each in listed.args} if is_shown else None


def _effects(kernel: Kernel) -> Iterator[tuple[Value, str, bool]]:
    """Each with the parameter that it changes, and whether it may be adding to it."""
    written: set[str] = set()  # what this run has itself set, and so does not inherit from the last
    read: set[str] = set()
    loads: dict[Value, Access] = {}
    replaced = {_place(each) for each in kernel.accesses if each.call.op == "tl.store"}
    for access in kernel.accesses:
        name = access.pointer.base
        if name is None or name in written or name not in kernel.parameters:
            continue
        if access.call.op == "tl.load":
            loads[access.call] = access
            read.add(name)
        elif access.call.op in ACCUMULATING:
            yield access.call, name, True
        elif access.call.op == "tl.store" and (stored := access.call.argument(1, "value")):
            inputs = [loads[each] for each in sources(stored) if each in loads]
            old = next((each.call for each in inputs if _is_same_place(kernel, each, access)), None)
            if old and not _can_be_repeated(stored, old):
                yield access.call, name, uncast(stored).op in ("+", "-", "either", "after", "tl.dot", "tl.where")
            elif not old and any(each.pointer.base == name and _place(each) in replaced for each in inputs):
                yield access.call, name, False  # from a place that another store replaces, as in a rotation
            elif name not in read:
                written.add(name)


def _place(access: Access) -> object:
    return frozenset(access.address.items())


def _through_descriptors(kernel: Kernel) -> Iterator[tuple[Value, str, bool]]:
    for call in kernel.all("descriptor"):
        owner, *args = call.args
        if not (owner.op == "tl.make_tensor_descriptor" and owner.base and len(args) == 2):
            continue
        loads = (each for each in sources(args[1]) if each.op == "descriptor" and each.args[0] is owner)
        old = next((each for each in loads if each.args[1:] and each.args[1].key == args[0].key), None)
        if call.detail == "atomic_add" or (call.detail == "store" and old and not _can_be_repeated(args[1], old)):
            yield call, owner.base, call.detail == "atomic_add"


def _is_same_place(kernel: Kernel, load: Access, store: Access) -> bool:
    source, target = load.pointer.base or "", store.pointer.base or ""
    if source == target:
        return load.address == store.address
    return any(
        source in each.arguments
        and target in each.arguments
        and _memory(each.arguments[source]) is _memory(each.arguments[target])
        and each.arguments[source].op != "const"
        for each in kernel.launches
    )


def _memory(tensor: Value) -> Value:
    while tensor.op in (".view", ".detach", ".squeeze", ".unsqueeze"):
        tensor = tensor.args[0]
    return tensor


def _can_be_repeated(stored: Value, load: Value, fuel: int = 4) -> bool:
    stored = uncast(stored)
    if stored is load or load not in sources(stored):
        return True
    parts = stored.args[1:] if stored.op in ("tl.where", "either") else stored.args if stored.op in IDEMPOTENT else ()
    return bool(parts and fuel) and all(_can_be_repeated(each, load, fuel - 1) for each in parts)


def _fix(program: Program, kernel: Kernel, autotune: Value, effect: Value, name: str, remedy: str) -> Fix | None:
    module, call = program.module, autotune.node
    if not isinstance(call, ast.Call) or len(call.args) > 3 or call not in kernel.node.decorator_list:
        return None
    listed = next((each.value for each in call.keywords if each.arg == remedy), None)
    if listed is None:
        splice = module.append_arguments(call, [f'{remedy}=["{name}"]'])
    elif isinstance(listed, ast.List) and listed.elts:
        splice = module.append_item(listed.elts[-1], module.stop(listed) - 1, [f'"{name}"'])
    else:
        return None
    is_made = kernel.launches and all(
        name in each.arguments and is_new(each.arguments[name]) for each in kernel.launches
    )
    is_optional = any(not is_run_time(test) for test, _ in effect.place.conditions)
    return Fix(f"Add {name} to {remedy}", (splice,), bool(is_made) or not is_optional)
