"""Has a generated reduction load its next blocks while it works on one. Inductor's own loops wait for each load."""

import ast

STAGES = 3
# A load must not pass a write, nor the check of its index.
OBSTACLES = ("store", "atomic_", "debug_barrier", "device_assert")


def pipelined(source: str) -> str:
    lines = source.split("\n")
    for loop in ast.walk(ast.parse(source)):
        match loop:
            case ast.For(_, ast.Call(ast.Name("range") | ast.Attribute(_, "range"), bounds, [])) if _only_reads(loop):
                if loop.iter.end_lineno == loop.lineno:
                    call = f"tl.range({', '.join(map(ast.unparse, bounds))}, num_stages={STAGES})"
                    lines[loop.lineno - 1] = f"{' ' * loop.col_offset}for {ast.unparse(loop.target)} in {call}:"
    return "\n".join(lines)


def _only_reads(loop: ast.For) -> bool:
    """And is innermost, since Triton pipelines no other."""
    inner = [node for statement in loop.body for node in ast.walk(statement)]
    names = {node.attr for node in inner if isinstance(node, ast.Attribute)}
    is_plain = not any(isinstance(node, ast.For) for node in inner)
    return is_plain and "load" in names and not any(name.startswith(OBSTACLES) for name in names)
