"""Reads the Python that Inductor generates for one graph, as a syntax tree."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from kernelopt.jobs.model import Access, Argument, Graph, Kernel, Step
from kernelopt.worker.model.extraction import extracted, only_stores_to, parameters_of
from kernelopt.worker.model.runtime.stitching import entry_of, kernels_of, key_of

SOURCE_NODES = re.compile(r"# Topologically Sorted Source Nodes: \[(.*?)\]")
LIBRARY = re.compile(
    r"^extern_kernels\.|scaled_dot_product|attention|convolution|cudnn|\.(_scaled_|_int_|addb?|badd)?b?mm\."
)
ALLOCATION = re.compile(r"empty_strided")
BOOKKEEPING = re.compile(r"^assert_|get_raw_stream|set_device|^args\.clear")
SAME_TENSOR = ("copy_if_misaligned", "copy_misaligned")
ACCESSES: dict[str, Access] = {"in_ptr": "read", "out_ptr": "write"}


def statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """In the order in which the runtime counts them."""
    for statement in body:
        yield from statements(statement.body) if isinstance(statement, ast.With) else [statement]


@dataclass
class _Buffers:
    views: dict[str, tuple[str, str]] = field(default_factory=dict)  # each name's buffer and address
    blank: set[str] = field(default_factory=set)  # nothing in these matters to a kernel that only writes them

    def add(self, name: str) -> None:
        self.views[name] = (name, name)

    def view(self, node: ast.expr) -> tuple[str, str] | None:
        match node:
            case ast.Name(name):
                return self.views.get(name)
            case ast.Call(ast.Name(function), [base]) if function in SAME_TENSOR:
                return self.view(base)
            case ast.Call(ast.Name("reinterpret_tensor"), [base, _, _, offset]) if found := self.view(base):
                return found if ast.unparse(offset) == "0" else (found[0], f"{found[1]}+{ast.unparse(offset)}")
            case ast.Subscript(base, index) if found := self.view(base):
                return found[0], f"{found[1]}[{ast.unparse(index)}]"
        return None

    def among(self, node: ast.AST) -> list[str]:
        names = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        return list(dict.fromkeys(self.views[name][0] for name in names if name in self.views))

    def argument(self, node: ast.expr, access: Access, parameter: str = "") -> Argument:
        if (found := self.view(node)) is None:
            return Argument(ast.unparse(node), next(iter(self.among(node)), None), parameter=parameter)
        return Argument(
            ast.unparse(node), *found, "fill" if access == "write" and found[0] in self.blank else access, parameter
        )


def parse(source: str, suffix: str = "") -> Graph:
    """`suffix` sets its kernels' names apart from those of the model's other graphs."""
    tree, lines = ast.parse(source), source.split("\n")
    texts, body = dict(kernels_of(tree)), list(statements(entry_of(tree).body))
    kernels = {name: kernel for name, text in texts.items() if (kernel := extracted(name, text, suffix))}
    buffers, steps, kept, seen_to = _Buffers(), list[Step](), list[str](), body[0].lineno
    for place, (statement, following) in enumerate(zip(body, [*body[1:], None], strict=True)):
        if isinstance(statement, ast.Return):
            kept += buffers.among(statement)
        elif isinstance(statement, ast.Assign) and ast.unparse(statement.value) == "args":
            kept += [each.id for each in ast.walk(statement.targets[0]) if isinstance(each, ast.Name)]
            buffers.views |= {name: (name, name) for name in kept}
        elif not _only_names(statement, following, buffers):
            nodes = SOURCE_NODES.findall("\n".join(lines[seen_to : statement.lineno]))
            found = tuple(filter(None, nodes[-1].split(", "))) if nodes else ()
            steps.append(_step(place, statement, buffers, texts, kernels, found))
            buffers.blank -= {each.buffer for each in steps[-1].arguments}
            seen_to = statement.lineno
    for step in steps:
        if any(each.parameter and not each.address and not _is_number(each.text) for each in step.arguments):
            kernels.pop(step.name, None)
    return Graph(key_of(source), tuple(steps), kernels, tuple(kept))


def _is_number(text: str) -> bool:
    return text.removeprefix("-").isdigit()


def _only_names(statement: ast.stmt, following: ast.stmt | None, buffers: _Buffers) -> bool:
    """Whether it does no work on the GPU. Takes note of the buffers that it allocates or renames."""
    match statement:
        case ast.Assign([ast.Name(name)], value) if found := buffers.view(value):
            buffers.views[name] = found
            if isinstance(following, ast.Delete) and following.lineno == statement.lineno:  # it is used anew
                buffers.blank.add(found[0])
            return True
        case ast.Assign([ast.Name(name)], ast.Call(function)) if ALLOCATION.search(ast.unparse(function)):
            buffers.add(name)
            buffers.blank.add(name)
            return True
        case ast.Assign(_, ast.Call(function)) | ast.Expr(ast.Call(function)):
            return bool(BOOKKEEPING.search(ast.unparse(function)))
    return isinstance(statement, ast.Delete | ast.Assert | ast.Pass) or not buffers.among(statement)


def _access(kernel: str, parameter: str) -> Access:
    if parameter.startswith("in_out_ptr") and only_stores_to(kernel, parameter):
        return "write"
    return ACCESSES.get(parameter.rstrip("0123456789"), "update")


def _step(
    place: int,
    statement: ast.stmt,
    buffers: _Buffers,
    texts: dict[str, str],
    kernels: dict[str, Kernel],
    nodes: tuple[str, ...],
) -> Step:
    call = statement.value if isinstance(statement, ast.Assign | ast.Expr) else None
    function = ast.unparse(call.func) if isinstance(call, ast.Call) else type(statement).__name__.lower()
    if isinstance(call, ast.Call) and (name := function.removesuffix(".run")) in texts:
        sizes = {f"{axis}numel" for axis in kernels[name].sizes} if name in kernels else set()
        arguments = (
            buffers.argument(node, _access(texts[name], each), "" if each in sizes else each)
            for each, node in zip(parameters_of(texts[name]), call.args, strict=False)
        )
        return Step(place, "kernel", name, tuple(arguments), nodes)
    outs = [each.value for each in getattr(call, "keywords", ()) if each.arg == "out"]
    given = (
        [*call.args, call.func, *(each.value for each in call.keywords)] if isinstance(call, ast.Call) else [statement]
    )
    read = [Argument(each, each) for node in given if node not in outs for each in buffers.among(node)]
    written = [buffers.argument(node, "write") for node in outs]
    for target in statement.targets if isinstance(statement, ast.Assign) else ():
        if isinstance(target, ast.Name):
            buffers.add(target.id)
    name = re.sub(r"^(extern_kernels|(torch\.ops\.)?aten|(buf|arg)\w+)\._?|\.default$", "", function)
    kind: Literal["library", "other"] = "library" if LIBRARY.search(function) else "other"
    return Step(place, kind, name, (*read, *written), nodes, rank=_rank(call) if name == "convolution" else 0)


def _rank(convolution: ast.expr | None) -> int:
    """By the longest of its stride, padding and so on, since one number may stand for all dimensions."""
    return max((len(getattr(each.value, "elts", ())) for each in getattr(convolution, "keywords", ())), default=0)
