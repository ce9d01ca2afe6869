"""What a name in one of a project's files stands for, through imports and plain aliases."""

import ast
import contextlib
import functools
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from kernelopt.errors import KernelOptError
from kernelopt.source.encoding import decode_source
from kernelopt.source.module import Module, stored_names, walk

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# These hand a kernel to torch.compile, and otherwise stand for it.
TRANSPARENT = ("wrap_triton", "capture_triton")
DEEPEST = 12  # imports and aliases that are followed, so that a circle of them ends


@dataclass(frozen=True)
class Symbol:
    """A name that a file of the project defines."""

    path: str
    name: str


@dataclass(frozen=True)
class Namespace:
    """A module or a package of the project."""

    stem: str  # its path, without `.py` or `/__init__.py`


@dataclass(frozen=True)
class Outside:
    dotted: str  # empty where the text does not show what it is


Meaning = Symbol | Namespace | Outside
UNKNOWN = Outside("")
# A statement or a parameter that binds a name; for an import, with the part of it that does.
Binding = tuple[ast.AST, ast.alias | None]


@dataclass(frozen=True, eq=False)
class Project:
    contents: Mapping[str, bytes]  # by path, with forward slashes
    roots: Sequence[str] = ("",)  # where absolute imports start
    edited: Mapping[str, Module] = field(default_factory=dict)
    _modules: dict[str, Module] = field(default_factory=dict)  # so that a node stays the same object

    def module(self, path: str) -> Module:
        """Raises if the file does not parse."""
        if path not in self.edited and path not in self._modules:
            self._modules[path] = _parsed(self.contents[path], path.partition("/")[2] or path)
        return self.edited.get(path) or self._modules[path]

    def with_modules(self, modules: Mapping[str, Module]) -> "Project":
        return replace(self, edited={**self.edited, **modules})

    def mentioning(self, name: str) -> Iterator[str]:
        """The Python files that parse and may have this word in them."""
        # An encoding other than UTF-8 spells the rest in other bytes.
        word = max("".join(each if each.isascii() else " " for each in name).split(), key=len, default="").encode()
        for path, content in self.contents.items():
            if path.endswith(".py") and (path in self.edited or word in content):
                with contextlib.suppress(KernelOptError):
                    if name in self.module(path).text:
                        yield path

    def meanings(self, path: str, node: ast.expr, depth: int = DEEPEST) -> set[Meaning]:
        """All that an expression of this file can stand for."""
        match node if depth else None:
            case ast.Name(id=name):
                for function in functions_around(self.module(path), node):
                    if found := _bindings(function).get(name):
                        return {each for one in found for each in self._bound(path, one, UNKNOWN, depth - 1)}
                return self.member(path, name, depth - 1) or {UNKNOWN}
            case ast.Attribute(value=owner, attr=name):
                owners = self.meanings(path, owner, depth - 1)
                return {each for one in owners for each in self._attribute(one, name, depth - 1)}
            case ast.IfExp(body=one, orelse=other):
                return self.meanings(path, one, depth - 1) | self.meanings(path, other, depth - 1)
            case ast.Call(func=function, args=[kernel]) if ast.unparse(function).endswith(TRANSPARENT):
                return self.meanings(path, kernel, depth - 1)
        return {UNKNOWN}

    def member(self, path: str, name: str, depth: int = DEEPEST) -> set[Meaning]:
        """What a top-level name of a file can stand for; nothing if the file lacks it."""
        try:
            bindings = _bindings(self.module(path).tree) if depth > 0 else {}
        except KernelOptError:
            return {UNKNOWN}
        found = {each for one in bindings.get(name, ()) for each in self._bound(path, one, Symbol(path, name), depth)}
        for statement, _ in bindings.get("*", ()):
            source = self.imported(path, statement) if isinstance(statement, ast.ImportFrom) else None
            if isinstance(source, Namespace) and (file := self.file_of(source)):
                found |= self.member(file, name, depth // 2)
        return found

    def imported(self, path: str, statement: ast.ImportFrom) -> Namespace | Outside:
        """The module after `from`."""
        return self.named(path, statement.module or "", statement.level)

    def named(self, path: str, dotted: str, dots: int = 0) -> Namespace | Outside:
        folder = path
        for _ in range(dots):
            folder = posixpath.dirname(folder)
        roots = [folder] if dots else self.roots
        spaces = [Namespace(posixpath.join(root, *dotted.split(".")).rstrip("/")) for root in roots]
        found = [*filter(self.file_of, spaces), *filter(self._is_folder, spaces)]
        return found[0] if found else UNKNOWN if dots else Outside(dotted)

    def file_of(self, space: Namespace) -> str | None:
        files = (posixpath.join(space.stem, "__init__.py"), f"{space.stem}.py")
        return next((path for path in files if path in self.contents), None)

    def _is_folder(self, space: Namespace) -> bool:
        return any(path.startswith(f"{space.stem}/") for path in self.contents)

    def _attribute(self, owner: Meaning, name: str, depth: int) -> set[Meaning]:
        if not isinstance(owner, Namespace):
            return {Outside(f"{owner.dotted}.{name}") if isinstance(owner, Outside) and owner.dotted else UNKNOWN}
        file, inner = self.file_of(owner), Namespace(posixpath.join(owner.stem, name))
        found = self.member(file, name, depth - 1) if file else set()
        if found <= {UNKNOWN} and (self.file_of(inner) or self._is_folder(inner)):
            return {inner}
        return found or {UNKNOWN}

    def _bound(self, path: str, binding: Binding, itself: Meaning, depth: int) -> set[Meaning]:
        match binding:
            case (ast.Import(), ast.alias(name=dotted, asname=alias)):
                return {self.named(path, dotted if alias else dotted.partition(".")[0])}
            case (ast.ImportFrom() as statement, ast.alias(name=name)):
                return self._attribute(self.imported(path, statement), name, depth)
            case (ast.Assign(targets=targets, value=value), _) if all(isinstance(each, ast.Name) for each in targets):
                return {itself if each == UNKNOWN else each for each in self.meanings(path, value, max(depth, 0))}
            case (ast.AnnAssign(value=ast.expr() as value), _):
                return {itself if each == UNKNOWN else each for each in self.meanings(path, value, max(depth, 0))}
            case (ast.FunctionDef(name=name), _):
                return {Symbol(path, name)}
        return {itself}


@functools.lru_cache(maxsize=256)
def _parsed(content: bytes, name: str) -> Module:
    return Module(decode_source(content, name), name)


def functions_around(module: Module, node: ast.expr) -> list[ast.FunctionDef]:
    """The innermost first. A decorator lies outside its function."""
    place = (node.lineno, node.col_offset)
    tops = (top for top in module.tree.body if top.lineno <= node.lineno <= (top.end_lineno or 0))
    return [
        function
        for top in tops
        for function in reversed(_functions_in(top))
        if (function.body[0].lineno, function.body[0].col_offset) <= place and node.lineno <= (function.end_lineno or 0)
    ]


@functools.lru_cache(maxsize=1024)
def _functions_in(statement: ast.stmt) -> list[ast.FunctionDef]:
    return list(walk(statement, ast.FunctionDef))


@functools.lru_cache(maxsize=1024)
def _bindings(scope: ast.Module | ast.FunctionDef) -> dict[str, list[Binding]]:
    found: list[tuple[str, Binding]] = []
    if isinstance(scope, ast.FunctionDef):
        found += [(arg.arg, (arg, None)) for arg in walk(scope.args, ast.arg)]
    pending: list[ast.AST] = list(scope.body)
    for node in pending:  # it grows as it is read
        if isinstance(node, DEFINITIONS):
            found.append((node.name, (node, None)))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            found += [((alias.asname or alias.name).partition(".")[0], (node, alias)) for alias in node.names]
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.expr):
            found += [(name, (node, None)) for name in stored_names(node)]
        else:
            pending += ast.iter_child_nodes(node)
    by_name: dict[str, list[Binding]] = {}
    for name, binding in found:
        by_name.setdefault(name, []).append(binding)
    return by_name
