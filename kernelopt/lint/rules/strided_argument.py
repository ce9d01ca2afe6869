import ast
from collections.abc import Iterator

from kernelopt.lint.analysis.indexing import MOVING, Access
from kernelopt.lint.analysis.kernels import Kernel, Launch
from kernelopt.lint.analysis.layouts import EXPANDED, View, view_of
from kernelopt.lint.analysis.program import Program
from kernelopt.lint.analysis.tensors import LIKE, shape_source
from kernelopt.lint.analysis.values import Value, number, sources
from kernelopt.lint.findings import Fix
from kernelopt.lint.rule import Problem, rule
from kernelopt.source.module import Splice

BLANK = ("torch.empty", "torch.zeros", ".new_empty", ".new_zeros")
LAYOUT_QUERIES = (".stride", ".is_contiguous")
WRONG = """
    @triton.jit
    def row_sums(x, out, WIDTH: tl.constexpr):
        row = tl.program_id(0)
        tl.store(out + row, tl.sum(tl.load(x + row * WIDTH + tl.arange(0, WIDTH))))

    def column_sums(x, out):
        row_sums[(64,)](x.t(), out, WIDTH=64)
"""
RIGHT = WRONG.replace("x.t()", "x.t().contiguous()")


@rule("KO304", "strided-argument", "warning", WRONG, RIGHT)
def check(program: Program) -> Iterator[Problem]:
    """A transposed, sliced or expanded view goes to a kernel that is not told its strides.

    A kernel gets only the address of the first element. Pass the strides, or a contiguous copy. The rule speaks only of
    views that the launcher, or its caller in the same file, makes. It also finds an output that is a temporary
    `.contiguous()` copy of such a view.

    The editor offers `.contiguous()` where the kernel only reads the tensor. That is not a safe fix, since it copies.
    """
    for kernel in program.kernels:
        for launch in (each for each in kernel.launches if kernel.is_plain and not each.binding.is_open):
            for name, tensor in launch.arguments.items():
                if _is_lost(kernel, launch, name, tensor):
                    message = f"{name} is a temporary copy of a view, so what the kernel writes to it is lost"
                    yield Problem(tensor.node, message)
                yield from _passed_on(kernel, launch, name, tensor)
                if (view := view_of(tensor)) and _is_misread(kernel, launch, name, view):
                    message = f"{name} gets {view.kind} view, and is indexed as contiguous; pass its strides, or a copy"
                    node, related = _written(kernel, launch, name), ((view.value.node, "the view is made here"),)
                    yield Problem(node or launch.call.node, message, related, _fix(program, kernel, name, node))


def _is_lost(kernel: Kernel, launch: Launch, name: str, tensor: Value) -> bool:
    if tensor.op != ".contiguous" or not view_of(tensor.args[0]) or _written(kernel, launch, name) is not tensor.node:
        return False
    uses = [each.call.op for each in kernel.accesses if each.pointer.base == name]
    return bool(uses) and "tl.load" not in uses


def _passed_on(kernel: Kernel, launch: Launch, name: str, tensor: Value) -> Iterator[Problem]:
    """The view is made by a caller of the launcher, which hands it to the kernel as it is."""
    for given in (each[tensor.detail] for each in launch.callers if tensor.op == "param" and tensor.detail in each):
        is_blind = (view := view_of(given)) and not any(launch.launcher.get(each) for each in LAYOUT_QUERIES)
        if view and is_blind and _is_misread(kernel, launch, name, view):
            message = f"{view.kind} view reaches {name} of {kernel.name}, which is indexed as contiguous; pass a copy"
            yield Problem(given.node, message, ((launch.call.node, "it is launched here"),))


def _is_misread(kernel: Kernel, launch: Launch, name: str, view: View) -> bool:
    tensor, accesses = launch.arguments[name], [each for each in kernel.accesses if each.pointer.base == name]
    tested = sources(*(condition for condition, _ in launch.call.place.conditions))
    if any(each.op in (".is_contiguous", ".stride") and each.args[0] is tensor for each in tested):
        return False
    if not accesses or not all(map(_has_unit_stride, accesses)):
        return False
    if view.value.args[0].op in BLANK and view.is_dense:
        return False  # it is allocated in the order in which the kernel writes it
    used = {each.detail for each in kernel.all("param") if each in kernel.users}
    passed = (each for parameter, each in launch.arguments.items() if parameter in used or each.op != ".stride")
    given = list(sources(*passed))
    strides = [each for each in given if each.op == ".stride" and view.value.args[0] in sources(each.args[0])]
    if strides:  # the outer one alone does not help where the innermost is not 1
        axes = {each.detail for each in launch.launcher.get("size", ())}
        is_a_matrix = view.is_dense and 1 in axes and axes <= {0, 1}
        return (view.moves_last_axis or is_a_matrix) and all(
            each.args[0] is tensor and [*map(number, each.args[1:])] == [0] for each in strides
        )
    if view.is_dense:
        is_flat = any(each.op == "numel" for each in given)
        return not (is_flat and (tensor.op in LIKE or _is_order_free(kernel, launch, tensor)))
    if view.kind == EXPANDED:  # reading only its first row is right
        return any(atom.value.op == "tl.program_id" for each in accesses for term in each.address for atom in term)
    return view.moves_last_axis or not any(_has_pitch(launch, each, view) for each in accesses)


def _has_unit_stride(access: Access) -> bool:
    return any(c == 1 and len(term) == 1 and term[0].value.op in MOVING for term, c in access.address.items())


def _is_order_free(kernel: Kernel, launch: Launch, tensor: Value) -> bool:
    """Over the flat memory, a reduction is right in any order, and so is a map into tensors with the same strides."""
    others = [launch.arguments.get(each.pointer.base or "") for each in kernel.accesses]
    is_alike = all(each and (view_of(each) or (each.op in LIKE and each.args[:1] == (tensor,))) for each in others)
    return is_alike or bool(kernel.all("tl.sum", "tl.max", "tl.min"))


def _has_pitch(launch: Launch, access: Access, view: View) -> bool:
    """The width of the whole tensor, passed or written in, serves as the stride of its slice."""
    factors = [atom.value for term in access.address if len(term) > 1 for atom in term]
    given = [
        launch.arguments[each.detail] for each in factors if each.op == "param" and each.detail in launch.arguments
    ]
    whole = shape_source(view.value.args[0])
    is_passed = any(
        each.op in ("*", "+", ".stride") or (each.op == "size" and each.args[0] is whole and each.detail)
        for each in given
    )
    return is_passed or any(abs(c) != 1 for c in access.address.values())


def _written(kernel: Kernel, launch: Launch, name: str) -> ast.expr | None:
    call, position = launch.call.node, list(kernel.parameters).index(name)
    if not isinstance(call, ast.Call) or any(isinstance(each, ast.Starred) for each in call.args):
        return None
    return next(iter([*call.args[position:], *(each.value for each in call.keywords if each.arg == name)]), None)


def _fix(program: Program, kernel: Kernel, name: str, node: ast.expr | None) -> Fix | None:
    is_read = all(each.call.op == "tl.load" for each in kernel.accesses if each.pointer.base == name)
    has_strides = any("stride" in each for each in kernel.parameters)  # which would stay those of the view
    if not is_read or has_strides or not isinstance(node, ast.Name | ast.Call | ast.Attribute | ast.Subscript):
        return None
    place = program.module.stop(node)
    return Fix("Pass a contiguous copy", (Splice(place, place, ".contiguous()"),), safe=False)
