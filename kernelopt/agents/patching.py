"""Puts a reply's definitions in the place of the files' own, and leaves every other line as it is."""

import ast
from collections.abc import Iterator

from kernelopt.agents.excerpt import Excerpt, Part
from kernelopt.agents.helion import without_stale_pins
from kernelopt.agents.routing import IMPORTS, routed
from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import WORKLOAD_NAMES
from kernelopt.source.encoding import normalized
from kernelopt.source.entries import top_level_names
from kernelopt.source.essence import Statement, statements
from kernelopt.source.kernels import find_kernels
from kernelopt.source.module import Module, Splice, spliced, walk
from kernelopt.source.project import Project


def patched(excerpt: Excerpt, code: str, original: Project, generated: bool = False) -> dict[str, Module]:
    """By path. Raises with what the model should be told.

    Of the user's `original`, nothing is ever removed. If it is `generated`, kernels that are no longer used are.
    """
    reply = Module(normalized(code).rstrip() + "\n", "the reply")
    known = {each.essence for part in excerpt.parts for each in statements(part.module.text)}
    fresh = {}
    for new, node in _parts(reply):
        if new.essence in known or new.binds & set(WORKLOAD_NAMES) or isinstance(node, IMPORTS):
            continue
        if not new.binds:
            raise KernelOptError(f"line {new.first_line} of the reply is neither a definition nor an import")
        fresh[node] = new
    shares, modules = routed(excerpt, reply, list(fresh)), {}
    for part in excerpt.parts:
        imports, nodes = shares[part.path]
        merged = _merged(part, imports, [(fresh[node], _text(reply, fresh[node])) for node in nodes])
        modules[part.path] = without_stale_pins(part.module, merged)
    if not any(new.binds & excerpt.editable for new in fresh.values()):
        names = ", ".join(sorted(excerpt.editable))
        raise KernelOptError(f"the reply changes none of the definitions that are in use ({names})")
    for path in reversed(modules):  # the kernels' file last, once the others have dropped their imports of it
        others = (each for other in modules if other != path for each in statements(modules[other].text))
        wanted = {name for each in others for name in each.uses} - modules[path].imports.keys()
        before = original.module(path)
        theirs = top_level_names(before) | before.imports.keys()
        theirs -= {kernel.name for kernel in find_kernels(before) if generated}
        modules[path] = _without_orphans(modules[path], theirs | wanted)
    return modules


def _merged(part: Part, imports: list[str], definitions: list[tuple[Statement, str]]) -> Module:
    module, splices, waiting = part.module, list[Splice](), list[str]()
    imports = [line for line in dict.fromkeys(imports) if _is_missing(module, line)]
    for new, text in definitions:
        if old := _replaced(part, new):
            splices.append(Splice(*_span(module, old), text))
        else:
            waiting.append(text)
    if len({splice.start for splice in splices}) < len(splices):
        raise KernelOptError("the reply has two versions of one definition")
    if splices:
        # What is new goes above the first definition that is replaced, whose decorators may use it.
        first = _above_comments(module, min(splices).start)
        splices += [Splice(first, first, f"{text}\n\n") for text in waiting]
    else:
        first = _span(module, part.shown[-1])[1] if part.shown else len(module.text)
        ended = "" if module.text[:first].endswith("\n") or not waiting else "\n"
        splices.append(Splice(first, first, ended + "".join(f"\n\n{text}" for text in waiting)))
    splices += [Splice(place := _after_imports(module, first), place, "".join(imports))]
    return Module(spliced(module.text, sorted(splices, key=_order)), module.name)


def _order(splice: Splice) -> bool:
    """Of insertions at one place, imports come first."""
    return not splice.text.startswith(("import ", "from "))


def _parts(reply: Module) -> Iterator[tuple[Statement, ast.stmt]]:
    for each in statements(reply.text):
        yield each, next(node for node in reply.tree.body if node.lineno >= each.first_line)


def _replaced(part: Part, new: Statement) -> Statement | None:
    taken = new.binds & (top_level_names(part.module) | part.module.imports.keys())
    if not taken:
        return None
    if locked := sorted(taken - part.editable):
        raise KernelOptError(f"{locked[0]} is used by other code too, so it must stay: give your version a new name")
    old = [each for each in statements(part.module.text) if each.binds & taken]
    if len(old) != 1 or not old[0].binds <= new.binds:
        raise KernelOptError(f"{min(taken)} is defined more than once, or with other names: use a new name")
    return old[0]


def _is_missing(module: Module, line: str) -> bool:
    """Of a line that imports one name."""
    tops = [each for each in module.tree.body if not hasattr(each, "name")]
    at_top, single = Module("\n".join(map(ast.unparse, tops))).imports, Module(line)
    ((name, origin),) = single.imports.items()
    if name == "*" or (name in top_level_names(module) and at_top.get(name) != origin):
        if line in module.lines:
            return False
        raise KernelOptError(f"`{line.strip()}` would hide a name that the file has: import it under another")
    return name not in at_top or ("." in next(walk(single.tree, ast.alias)).name and line not in module.lines)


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


def _without_orphans(module: Module, kept: set[str]) -> Module:
    """Without the definitions that nothing uses any more, but for the `kept` names."""
    everything = statements(module.text)
    for each in everything:
        if each.binds and not each.binds & kept and not any(each.binds & o.uses for o in everything if o is not each):
            start, stop = _span(module, each)
            rest = module.text[stop:]
            gap = 0 if each.binds & module.imports.keys() else len(rest) - len(rest.lstrip("\n"))
            start = start if rest.strip() else len(module.text[:start].rstrip("\n")) + 1
            return _without_orphans(module.edited([Splice(start, stop + gap, "")]), kept)
    return module
