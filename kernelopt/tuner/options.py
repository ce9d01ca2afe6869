"""The knobs that change how the work is scheduled and not what a program holds: warps, stages and tile groups."""

import ast

from kernelopt.source.kernels import call_argument, language_call, language_calls
from kernelopt.source.module import walk
from kernelopt.tuner.arguments import is_settable
from kernelopt.tuner.flow import Influence, is_name, only_definition
from kernelopt.tuner.grid import grid_parts, mentions, meta_reads
from kernelopt.tuner.site import Site
from kernelopt.tuner.variables import followers


def _reads(site: Site, name: str) -> set[ast.AST]:
    if name not in site.kernel.parameters:
        return set()
    return {node for statement in site.kernel.body for node in ast.walk(statement) if is_name(node, name)}


def stages_its_loops(site: Site) -> bool:
    """Whether the kernel has a parameter `num_stages` that it gives to `tl.range`, and uses for nothing else."""
    ranges = language_calls(site.module, site.kernel.node, "range")
    hints = {keyword.value for call in ranges for keyword in call.keywords if keyword.arg == "num_stages"}
    reads = _reads(site, "num_stages")
    return bool(reads) and reads <= hints and site.number("num_stages") is not None


def current_options(site: Site, has_dots: bool) -> dict[str, int]:
    """Those that can be tuned, with their values. A kernel that computes with one may be right for no other."""
    binary, found = site.seen.binary, {}
    if binary and not _reads(site, "num_warps"):
        found["num_warps"] = binary.num_warps
    if stages_its_loops(site):
        found["num_stages"] = site.number("num_stages") or 0
    elif binary and has_dots and not _reads(site, "num_stages"):
        found["num_stages"] = binary.num_stages
    return {name: value for name, value in found.items() if is_settable(site, name)}


def current_groups(site: Site) -> dict[str, int]:
    """Parameters like the matmul tutorial's GROUP_SIZE_M, which only permute the programs, with their values."""
    return {
        name: value
        for name in site.kernel.constexprs
        if (value := site.number(name)) and _only_orders_programs(site, name) and _is_free(site, name)
    }


def _is_free(site: Site, name: str) -> bool:
    argument = site.launch.argument(name)
    named = argument is not None and not isinstance(argument, ast.Constant)
    in_grid = meta_reads(site, name) or (argument and named and mentions(grid_parts(site), argument))
    return is_settable(site, name) and not in_grid and not followers(site, name)


def _only_orders_programs(site: Site, name: str) -> bool:
    module, kernel = site.module, site.kernel.node
    known: set[ast.AST | None] = {
        call_argument(call, 4, "size_g") for call in language_calls(module, kernel, "swizzle2d")
    }
    for call in walk(kernel, ast.Call):
        if is_name(call.func, "min") or language_call(module, call) == "minimum":
            known.update(_grouping(site, call, name))
    reads = _reads(site, name)
    return bool(reads) and reads <= known


def _grouping(site: Site, clamp: ast.Call, name: str) -> list[ast.expr]:
    """The three G of `min(rows - pid // (G * columns) * G, G)`. Without that `min`, G would have to divide the rows."""

    def defined(node: ast.expr) -> ast.expr:
        return (only_definition(site.kernel.node, node.id) if isinstance(node, ast.Name) else None) or node

    def split(operands: list[ast.expr]) -> tuple[ast.expr, ast.expr] | None:
        """G, and what the other operand stands for."""
        ordered = sorted(operands, key=lambda operand: not is_name(operand, name))
        return (ordered[0], defined(ordered[1])) if len(ordered) == 2 and is_name(ordered[0], name) else None

    def factors(node: ast.expr) -> list[ast.expr]:
        node = defined(node)
        return [node.left, node.right] if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) else []

    ids = Influence(site.kernel.node, lambda node: language_call(site.module, node) == "program_id")
    match split(clamp.args):
        case (in_clamp, ast.BinOp(op=ast.Sub(), right=first_row)):
            match split(factors(first_row)):
                case (in_first, ast.BinOp(op=ast.FloorDiv(), left=program, right=per_group)) if ids.reaches(program):
                    if in_group := split(factors(per_group)):
                        return [in_clamp, in_first, in_group[0]]
    return []
