"""What a kernel does with each tensor: whether it reads it, writes it, or can do without it."""

import ast
import functools
from collections.abc import Iterator

from kernelopt.source.kernels import call_argument, language_call, language_calls
from kernelopt.source.module import same, walk
from kernelopt.tuner.flow import Influence, accesses, is_name
from kernelopt.tuner.helpers import called
from kernelopt.tuner.site import Site

BUILTINS = ("range", "float", "int", "min", "max", "len")
POINTER_KEYWORDS = {"load": "pointer", "store": "pointer", "make_block_ptr": "base", "make_tensor_descriptor": "base"}


@functools.lru_cache(maxsize=64)
def addresses(site: Site) -> dict[str, Influence]:
    return {tensor: pointers_into(site, tensor) for tensor in site.itemsizes}


@functools.lru_cache(maxsize=1024)
def pointers_into(site: Site, tensor: str) -> Influence:
    """What is loaded from it, and its dtype, are not among them."""

    def leaves_it(node: ast.AST) -> bool:
        method = isinstance(node, ast.Attribute) and node.attr in ("dtype", "type", "load")
        return method or language_call(site.module, node) == "load"

    return Influence(site.kernel.node, functools.partial(is_name, name=tensor), stops=leaves_it)


def _tensors(site: Site, pointers: list[ast.expr | None]) -> set[str]:
    return {tensor for tensor, influence in addresses(site).items() if any(map(influence.reaches, pointers))}


def _accessed(site: Site, kind: str) -> list[ast.expr | None]:
    """The pointers of each load or each store, and the descriptors of which it is a method."""
    module, kernel = site.module, site.kernel.node
    pointers = [pointer for call, pointer, _ in accesses(module, kernel) if language_call(module, call) == kind]
    return pointers + [node.value for node in walk(kernel, ast.Attribute) if node.attr == kind]


def _handed_on(site: Site, scope: ast.AST) -> Iterator[ast.Call]:
    """Calls of functions that are not Triton's own."""
    for call in walk(scope, ast.Call):
        named = isinstance(call.func, ast.Name) or site.module.origin(call.func)
        if named and not language_call(site.module, call) and ast.unparse(call.func) not in BUILTINS:
            yield call


def read_tensors(site: Site) -> set[str]:
    """Those that the kernel loads from, or passes to a function that might."""
    return _tensors(site, [*_accessed(site, "load"), *_handed_on(site, ast.Module(site.kernel.body, []))])


def has_side_effects(site: Site) -> bool:
    """Whether a second run on the same tensors could give another result. An autotuner runs a kernel many times."""
    bodies = [each.body for each in site.functions]
    names = [ast.unparse(call.func).rpartition(".")[2] for body in bodies for call in walk(body, ast.Call)]
    hidden = any(language_calls(helper.module, helper.node, "store") for helper in site.helpers)
    foreign = [call for call in _handed_on(site, bodies[0]) if not called(site.project, site.function, call.func)]
    if hidden or _tensors(site, [*foreign]) or any(name.startswith("atomic_") for name in names):
        return True
    read, written = read_tensors(site), _tensors(site, _accessed(site, "store"))
    sources, targets = (
        [site.resolved(argument) for name in side if (argument := site.launch.argument(name))]
        for side in (read, written)
    )
    # Two buffers that were allocated by the same words are still two.
    return bool(read & written) or any(
        a is b or (same(a, b) and not isinstance(a, ast.Call)) for a in sources for b in targets
    )


def is_required(site: Site, tensor: str) -> bool:
    """Whether the kernel uses it as a pointer whatever its flags, so that no launch can pass None for it."""
    for node in _always_compiled(site, site.kernel.body):
        if isinstance(node, ast.BinOp) and (is_name(node.left, tensor) or is_name(node.right, tensor)):
            return True
        if isinstance(node, ast.AugAssign) and is_name(node.target, tensor):
            return True
        keyword = POINTER_KEYWORDS.get(language_call(site.module, node) or "")
        if keyword and isinstance(node, ast.Call) and is_name(call_argument(node, 0, keyword), tensor):
            return True
    return False


def is_always_a_number(site: Site, parameter: str) -> bool:
    """Whether the kernel computes with it whatever its flags, so that no launch can pass None for it."""
    for node in _always_compiled(site, site.kernel.body):
        match node:
            case ast.BinOp(left=one, right=other) | ast.Compare(
                one, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [other]
            ):
                operands = [one, other]
            case ast.Call(function, operands) if ast.unparse(function).endswith(("range", "cdiv")):
                pass
            case _:
                continue
        if any(is_name(operand, parameter) for operand in operands):
            return True
    return False


def _always_compiled(site: Site, body: list[ast.stmt]) -> Iterator[ast.AST]:
    """Triton leaves out a branch whose test it knows, and what follows a `return` there."""
    dynamic = Influence(site.kernel.node, lambda node: language_call(site.module, node) in ("program_id", "load"))
    pending: list[ast.AST] = [*reversed(body)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.If) and (not dynamic.reaches(node.test) or any(walk(node.test, ast.BoolOp))):
            if any(walk(node, ast.Return)):
                return
        elif not isinstance(node, ast.IfExp | ast.BoolOp):
            yield node
            pending += reversed(list(ast.iter_child_nodes(node)))
