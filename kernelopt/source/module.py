"""A parsed Python file that knows its imports and can be edited in place, comments and all."""

import ast
import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from kernelopt.errors import KernelOptError
from kernelopt.source.encoding import split_lines

Located = ast.expr | ast.stmt | ast.keyword | ast.arg
N = TypeVar("N", bound=ast.AST)


@dataclass(frozen=True, order=True)
class Splice:
    start: int
    stop: int
    text: str


def walk(node: ast.AST, kind: type[N]) -> Iterator[N]:
    return (child for child in ast.walk(node) if isinstance(child, kind))


def names_in(node: ast.AST) -> set[str]:
    return {name.id for name in walk(node, ast.Name)}


def stored_names(node: ast.AST) -> list[str]:
    """The names that are bound under `node`, once per binding."""
    return [name.id for name in walk(node, ast.Name) if isinstance(name.ctx, ast.Store)]


def same(a: ast.AST, b: ast.AST) -> bool:
    return ast.unparse(a) == ast.unparse(b)


def spliced(text: str, splices: Iterable[Splice], offset: int = 0) -> str:
    """Insertions at one place keep their order."""
    pieces, done = [], 0
    for splice in sorted(splices, key=lambda splice: (splice.start, splice.stop)):
        if splice.start - offset < done:
            raise ValueError("overlapping edits")
        pieces += [text[done : splice.start - offset], splice.text]
        done = splice.stop - offset
    return "".join([*pieces, text[done:]])


def _without_comments(text: str) -> str:
    """Of text that has no strings. What is left keeps its place."""
    return re.sub(r"#.*", lambda comment: " " * len(comment[0]), text)


class Module:
    def __init__(self, text: str, name: str = "the file") -> None:
        self.text, self.name = text, name
        try:
            self.tree = ast.parse(text)
        except SyntaxError as error:
            place = f"{name}:{error.lineno}" if error.lineno else name
            raise KernelOptError(f"{place}: syntax error: {error.msg}") from error
        except (ValueError, RecursionError, MemoryError) as error:
            raise KernelOptError(f"{name} cannot be parsed: {error or 'it is nested too deeply'}") from error
        self.lines = split_lines(text)
        self._line_starts = [0, *itertools.accumulate(map(len, self.lines))]

    @functools.cached_property
    def imports(self) -> dict[str, str]:
        """Each imported name, to its dotted origin."""
        found = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    found[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    found[alias.asname or alias.name] = f"{'.' * node.level}{node.module or ''}.{alias.name}"
        return found

    def origin(self, node: ast.AST) -> str | None:
        """`tl.load` as "triton.language.load", however it was imported."""
        if isinstance(node, ast.Attribute):
            parent = self.origin(node.value)
            return f"{parent}.{node.attr}" if parent else None
        return self.imports.get(node.id) if isinstance(node, ast.Name) else None

    def spelling(self, dotted: str) -> str | None:
        """How this file can write a module, if it imports it."""
        if names := [name for name, origin in self.imports.items() if origin == dotted]:
            return names[0]
        parent, _, last = dotted.rpartition(".")
        return f"{outer}.{last}" if parent and (outer := self.spelling(parent)) else None

    def offset(self, line: int, column: int = 0) -> int:
        """The place in the text of a syntax tree's line and UTF-8 column."""
        return self._line_starts[line - 1] + (len(self.lines[line - 1].encode()[:column].decode()) if column else 0)

    def start(self, node: Located) -> int:
        return self.offset(node.lineno, node.col_offset)

    def stop(self, node: Located) -> int:
        return self.offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def source(self, node: Located, splices: Iterable[Splice] = ()) -> str:
        """The node's text, after edits that lie inside it."""
        return spliced(self.text[self.start(node) : self.stop(node)], splices, self.start(node))

    def operand(self, node: ast.expr) -> str:
        """The node on one line, safe to use beside any operator."""
        text = self.source(node) if node.lineno == node.end_lineno else ast.unparse(node)
        return (
            text
            if isinstance(node, ast.Name | ast.Constant | ast.Call | ast.Attribute | ast.Subscript)
            else f"({text})"
        )

    def indent(self, node: Located) -> str:
        line = self.lines[node.lineno - 1]
        return line[: len(line) - len(line.lstrip())]

    def starts_its_line(self, node: Located) -> bool:
        return node.col_offset == len(self.indent(node))

    def replace(self, node: Located, text: str) -> Splice:
        return Splice(self.start(node), self.stop(node), text)

    def lines_before(self, node: ast.stmt, lines: Iterable[str]) -> Splice:
        """New statements, at the indentation of `node` and just above it."""
        place = self.start(node)
        return Splice(place, place, "".join(f"{line}\n{self.indent(node)}" for line in lines))

    def append_item(self, last: Located, close: int, items: Iterable[str]) -> Splice:
        """More items after `last`, in brackets that close at `close`; each on its own line if `last` is."""
        stop = self.stop(last)
        rest = _without_comments(self.text[stop:close])
        if ")" in rest:
            # The last item is in brackets of its own, which the syntax tree leaves out.
            return Splice(close, close, f"{'' if rest.rstrip().endswith(',') else ','} {', '.join(items)}")
        line_end = self.offset((last.end_lineno or last.lineno) + 1)
        if self.starts_its_line(last) and self.text[stop:line_end].split("#")[0].strip() == ",":
            return Splice(line_end, line_end, "".join(f"{self.indent(last)}{item},\n" for item in items))
        separator = f",\n{self.indent(last)}" if self.starts_its_line(last) and self.text[stop] == "\n" else ", "
        return Splice(stop, stop, "".join(separator + item for item in items))

    def append_arguments(self, call: ast.Call, items: Iterable[str]) -> Splice:
        arguments: list[Located] = [*call.args, *call.keywords]
        return self.append_item(max(arguments, key=self.stop), self.stop(call) - 1, items)

    def append_parameters(self, function: ast.FunctionDef, items: Iterable[str]) -> Splice:
        """For a function whose parameters end with a plain one."""
        last = function.args.args[-1]
        end = function.args.defaults[-1] if function.args.defaults else last
        whole = ast.arg(last.arg, lineno=last.lineno, col_offset=last.col_offset)
        whole.end_lineno, whole.end_col_offset = end.end_lineno, end.end_col_offset
        rest = _without_comments(self.text[self.stop(end) : self.start(function.returns or function.body[0])])
        return self.append_item(whole, self.stop(end) + re.split(r":|->", rest)[0].rindex(")"), items)

    def edited(self, splices: Iterable[Splice]) -> "Module":
        return Module(spliced(self.text, splices), self.name)


def fresh_name(wanted: str, scope: ast.AST) -> str:
    taken = names_in(scope) | {arg.arg for arg in walk(scope, ast.arg)} | {f.name for f in walk(scope, ast.FunctionDef)}
    return next(name for n in itertools.count(1) if (name := wanted if n == 1 else f"{wanted}_{n}") not in taken)
