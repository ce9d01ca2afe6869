"""A long row in a loop for each reduction, where one block spills or leaves room for one program at a time.

Each pass reads the row again, so the loads carry eviction hints that keep it in L2 until the last.
"""

import ast
import itertools
import textwrap

from kernelopt.source.kernels import language_call, language_calls
from kernelopt.source.module import Splice, fresh_name, names_in, spliced, stored_names, walk
from kernelopt.tuner.accumulators import accumulator_types
from kernelopt.tuner.flow import accesses
from kernelopt.tuner.launch_edit import LaunchChange
from kernelopt.tuner.rewrites.base import Rewrite, Rewritten, powers_of_two
from kernelopt.tuner.rowwise import LANE, ROW, RowKernel, analyse, simple_statements, with_named_reductions
from kernelopt.tuner.site import Site

SHORTEST_ROW = 4096
START = {
    "sum": "{tl}.zeros([{block}], {dtype})",
    "max": '{tl}.full([{block}], float("-inf"), {dtype})',
    "min": '{tl}.full([{block}], float("inf"), {dtype})',
}
UPDATE = {
    "sum": "{name} += {value}",
    "max": "{name} = {tl}.maximum({name}, {value})",
    "min": "{name} = {tl}.minimum({name}, {value})",
}


def choices(site: Site) -> list[int]:
    site = with_named_reductions(site)
    row = analyse(site)
    block = (site.number(row.block) or 0) if row else 0
    if row is None or not row.reductions or block < SHORTEST_ROW or not _can_be_replayed(site, row):
        return []
    return powers_of_two(1024, min(block // 2, 16384)) if accumulator_types(site, row.reductions) else []


def _on_lanes(row: RowKernel, statement: ast.stmt) -> bool:
    return any(row.varies(inner, LANE) for inner in simple_statements([statement]))


def _reduction(row: RowKernel, statement: ast.stmt) -> ast.Call | None:
    value = statement.value if isinstance(statement, ast.Assign) else None
    return value if isinstance(value, ast.Call) and value in row.reductions else None


def _can_be_replayed(site: Site, row: RowKernel) -> bool:
    """Whether the statements on lanes mean the same when they are run again later."""
    lane_names: set[str] = set()
    read_on_lanes: set[str] = set()
    stored = False
    for statement in site.kernel.body:
        if stored and language_calls(site.module, statement, "load"):
            return False
        if _on_lanes(row, statement):
            if not all(row.varies(inner, LANE) for inner in simple_statements([statement])):
                return False
            lane_names.update(stored_names(statement))
            read_on_lanes |= names_in(statement)
            stored = stored or bool(language_calls(site.module, statement, "store"))
        elif read_on_lanes & set(stored_names(statement)) or (
            names_in(statement) & lane_names and not _reduction(row, statement)
        ):
            return False
    return True


def _needed_for(row: RowKernel, earlier: list[ast.stmt], wanted: set[str], roots: list[ast.stmt]) -> list[ast.stmt]:
    """The statements on lanes that the wanted names and the roots depend on, in order."""
    needed = []
    for statement in reversed(earlier):
        if _on_lanes(row, statement) and (statement in roots or wanted & set(stored_names(statement))):
            needed.append(statement)
            wanted = wanted | names_in(statement)
    return needed[::-1]


class _Writer:
    def __init__(self, site: Site, row: RowKernel, passes: list[list[ast.stmt]]) -> None:
        self._site, self._row, self._passes = site, row, passes
        self._start = fresh_name("start", site.kernel.node)
        body, module = site.kernel.body, site.module
        self.indent = module.indent(body[0])
        self._step = self.indent.removeprefix(module.indent(site.kernel.node))
        # The comments above a statement go with its first appearance.
        self._comments = {
            statement: "".join(module.lines[(above.end_lineno or 0) : statement.lineno - 1])
            for above, statement in itertools.pairwise(body)
        }

    def statement(self, statement: ast.stmt, splices: list[Splice]) -> str:
        module = self._site.module
        start, stop = module.offset(statement.lineno), module.offset((statement.end_lineno or 0) + 1)
        return self._comments.pop(statement, "") + spliced(module.text[start:stop], splices, start).rstrip("\n") + "\n"

    def loop(self, number: int, last_line: str | None) -> str:
        row = self._row
        body = "".join(self.statement(each, self._changes(each, number)) for each in self._passes[number]).lstrip("\n")
        body += f"{self.indent}{last_line}\n" if last_line else ""
        header = f"{self.indent}for {self._start} in range(0, {row.width}, {row.block}):\n"
        return header + textwrap.indent(body, self._step)

    def _changes(self, statement: ast.stmt, number: int) -> list[Splice]:
        module, row = self._site.module, self._row
        splices = []
        if row.lanes in ast.walk(statement):
            splices.append(module.replace(row.lanes, f"{self._start} + {module.source(row.lanes)}"))
        turns = [index for index, statements in enumerate(self._passes) if statement in statements]
        policy = "evict_first" if number == turns[-1] else "evict_last"
        for call, pointer, _ in accesses(module, statement):
            hinted = any(keyword.arg in ("eviction_policy", "cache_modifier") for keyword in call.keywords)
            if language_call(module, call) == "load" and len(turns) > 1 and row.varies(pointer, ROW) and not hinted:
                splices.append(module.append_arguments(call, [f'eviction_policy="{policy}"']))
        return splices


def apply(site: Site, size: int) -> Rewritten:
    """Under any other launch, whose block holds the whole row, each loop runs once."""
    site = with_named_reductions(site)
    module, body, tl, row = site.module, site.kernel.body, site.tl, analyse(site)
    assert row is not None
    reductions = {statement: call for statement in body if (call := _reduction(row, statement))}
    stores = [statement for statement in body if _on_lanes(row, statement) and any(walk(statement, ast.Expr))]
    passes = [_needed_for(row, body[: body.index(s)], names_in(call), []) for s, call in reductions.items()]
    writer = _Writer(site, row, [*passes, _needed_for(row, body, set(), stores)])
    dtypes, text = accumulator_types(site, row.reductions) or {}, ""
    for statement in body:
        if call := reductions.get(statement):
            kind, name = (
                language_call(module, call) or "",
                fresh_name(f"{stored_names(statement)[0]}_lanes", site.kernel.node),
            )
            words = {"tl": tl, "name": name, "block": row.block, "dtype": dtypes[call]}
            text += f"{writer.indent}{name} = {START[kind].format(**words)}\n"
            text += writer.loop(
                list(reductions).index(statement), UPDATE[kind].format(value=module.source(call.args[0]), **words)
            )
            text += writer.statement(statement, [module.replace(call.args[0], name)])
        elif not _on_lanes(row, statement):
            text += writer.statement(statement, [])
    text += writer.loop(len(passes), None) if stores else ""
    whole = Splice(module.offset(body[0].lineno), module.offset((body[-1].end_lineno or 0) + 1), text)
    return Rewritten(
        site.edited([whole]), f"looped reduction in blocks of {size}", LaunchChange(values={row.block: size})
    )


REWRITE = Rewrite("looped", choices, apply)
