"""Puts a reply's definitions in the place of the file's own, and leaves every other line as it is."""

import ast
from collections.abc import Iterator

from kernelopt.agents.excerpt import Excerpt
from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import WORKLOAD_NAMES
from kernelopt.source.encoding import normalized
from kernelopt.source.entries import top_level_names
from kernelopt.source.essence import Statement, statements
from kernelopt.source.module import Module, Splice, spliced

IMPORTS = (ast.Import, ast.ImportFrom)


def patched(excerpt: Excerpt, code: str, original: Module) -> Module:
    """Raises with what the model should be told. `original` is the user's file, of which nothing is ever removed."""
    module, reply = excerpt.module, Module(normalized(code).rstrip() + "\n", "the reply")
    present = statements(module.text)
    known = {each.essence for each in present}
    splices, imports, waiting = list[Splice](), list[str](), list[Statement]()
    for new, node in _parts(reply):
        if new.essence in known or new.binds & set(WORKLOAD_NAMES):
            continue
        if isinstance(node, IMPORTS):
            imports += _missing_imports(module, node)
        elif not new.binds:
            raise KernelOptError(f"line {new.first_line} of the reply is neither a definition nor an import")
        elif old := _replaced(excerpt, present, new):
            splices.append(Splice(*_span(module, old), _text(reply, new)))
        else:
            waiting.append(new)
    if not splices:
        names = ", ".join(sorted(excerpt.editable))
        raise KernelOptError(f"the reply changes none of the definitions that are in use ({names})")
    if len({splice.start for splice in splices}) < len(splices):
        raise KernelOptError("the reply has two versions of one definition")
    # What is new goes above the first definition that is replaced, whose decorators may use it.
    first = _above_comments(module, min(splices).start)
    splices += [Splice(first, first, _text(reply, each) + "\n\n") for each in waiting]
    splices += [Splice(place := _after_imports(module, first), place, "".join(imports))]
    return _without_orphans(Module(spliced(module.text, sorted(splices, key=_order)), module.name), original)


def _order(splice: Splice) -> bool:
    """Of insertions at one place, imports come first."""
    return not splice.text.startswith(("import ", "from "))


def _parts(reply: Module) -> Iterator[tuple[Statement, ast.stmt]]:
    for each in statements(reply.text):
        yield each, next(node for node in reply.tree.body if node.lineno >= each.first_line)


def _replaced(excerpt: Excerpt, present: tuple[Statement, ...], new: Statement) -> Statement | None:
    taken = new.binds & (top_level_names(excerpt.module) | excerpt.module.imports.keys())
    if not taken:
        return None
    if locked := sorted(taken - excerpt.editable):
        raise KernelOptError(f"{locked[0]} is used by other code too, so it must stay: give your version a new name")
    old = [each for each in present if each.binds & taken]
    if len(old) != 1 or not old[0].binds <= new.binds:
        raise KernelOptError(f"{min(taken)} is defined more than once, or with other names: use a new name")
    return old[0]


def _missing_imports(module: Module, node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    at_top = Module("\n".join(ast.unparse(each) for each in module.tree.body if not hasattr(each, "name"))).imports
    for alias in node.names:
        single = (
            ast.Import([alias]) if isinstance(node, ast.Import) else ast.ImportFrom(node.module, [alias], node.level)
        )
        ((name, origin),) = Module(line := ast.unparse(single) + "\n").imports.items()
        if name == "*" or (name in top_level_names(module) and at_top.get(name) != origin):
            raise KernelOptError(f"`{line.strip()}` would hide a name that the file has: import it under another")
        if name not in at_top or ("." in alias.name and line not in module.lines):
            yield line


def _span(module: Module, statement: Statement) -> tuple[int, int]:
    return module.offset(statement.first_line), module.offset(statement.last_line + 1)


def _text(module: Module, statement: Statement) -> str:
    return "".join(module.lines[statement.first_line - 1 : statement.last_line])


def _above_comments(module: Module, place: int) -> int:
    line = module.text.count("\n", 0, place)
    while line > 1 and module.lines[line - 1].startswith("#"):
        line -= 1
    return module.offset(line + 1)


def _after_imports(module: Module, before: int) -> int:
    ends = (module.offset((node.end_lineno or 0) + 1) for node in module.tree.body if isinstance(node, IMPORTS))
    return max((end for end in ends if end <= before), default=before)


def _without_orphans(module: Module, original: Module) -> Module:
    """Definitions that an agent added, and that nothing uses any more."""
    everything, users = statements(module.text), top_level_names(original) | original.imports.keys()
    for each in everything:
        if each.binds and not each.binds & users and not any(each.binds & o.uses for o in everything if o is not each):
            start, stop = _span(module, each)
            rest = module.text[stop:]
            gap = 0 if each.binds & module.imports.keys() else len(rest) - len(rest.lstrip("\n"))
            return _without_orphans(module.edited([Splice(start, stop + gap, "")]), original)
    return module
