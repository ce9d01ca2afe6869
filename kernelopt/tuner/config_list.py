"""Finds the list of configs that a kernel's @triton.autotune uses on an NVIDIA GPU, if a new one may join it.

A list that depends on the architecture or a version, or comes from another file, is left alone: what it leaves out may
miscompile. A choice between backends says nothing of that kind, and is followed.
"""

import ast
import math

from kernelopt.source.kernels import call_argument
from kernelopt.source.module import Module, names_in, stored_names, walk
from kernelopt.tuner.flow import is_name
from kernelopt.tuner.site import Site

HARMLESS_IMPORTS = ("triton", "itertools", "typing", "collections")
DEEPEST = 8  # definitions that are followed, so that a recursive one ends


def open_list(site: Site) -> ast.expr | None:
    configs = call_argument(site.autotune, 0, "configs") if site.autotune else None
    if configs is None or not site.module.spelling("triton.Config"):
        return None
    if is_unconditional(site.module, configs):
        return configs
    chosen = _for_cuda(site.module, configs, sole_user=True)
    return chosen if isinstance(chosen, ast.List | ast.ListComp) and is_unconditional(site.module, chosen) else None


def definition(module: Module, node: ast.expr) -> tuple[ast.expr, set[str]]:
    """What a constant of the file stands for, or what a function of it returns, with that function's variables."""
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id=name), args=[], keywords=[]):
            match [statement for statement in module.tree.body if _defines(statement, {name})]:
                case [ast.Assign([ast.Name()], value) | ast.AnnAssign(value=ast.expr() as value)] if is_name(
                    node, name
                ):
                    return value, set()
                case [ast.FunctionDef(body=[*_, ast.Return(ast.expr() as value)], decorator_list=[]) as function]:
                    if isinstance(node, ast.Call) and len(list(walk(function, ast.Return))) == 1:
                        bound = [*walk(function.args, ast.arg)]
                        imported = {alias.asname or alias.name for alias in walk(function, ast.alias)}
                        return value, {*stored_names(function), *(arg.arg for arg in bound), *imported}
    return node, set()


def least_length(module: Module, node: ast.expr | None, depth: int = DEEPEST) -> int:
    """How many items a list is sure to have."""
    match (_for_cuda(module, node, sole_user=False) or definition(module, node)[0]) if node and depth else None:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return sum(least_length(module, i.value, depth - 1) if isinstance(i, ast.Starred) else 1 for i in items)
        case ast.ListComp(generators=loops):
            return math.prod(least_length(module, loop.iter, depth - 1) for loop in loops)
        case ast.IfExp(body=one, orelse=other):
            return min(least_length(module, one, depth - 1), least_length(module, other, depth - 1))
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            return least_length(module, left, depth - 1) + least_length(module, right, depth - 1)
        case ast.Call(func=function, args=factors) if module.origin(function) == "itertools.product":
            return math.prod(least_length(module, factor, depth - 1) for factor in factors)
    return 0


def is_unconditional(module: Module, configs: ast.expr) -> bool:
    sources: list[ast.AST] = [configs]
    for source in sources:  # it grows as it is read
        names = names_in(source) - set(stored_names(source))
        if any(module.imports.get(name, "triton").partition(".")[0] not in HARMLESS_IMPORTS for name in names):
            return False
        sources += [node for node in module.tree.body if node not in sources and _defines(node, names)]
    return not any(
        isinstance(node, ast.If | ast.IfExp | ast.Try | ast.BoolOp | ast.Match)
        or (isinstance(node, ast.comprehension) and node.ifs)
        or (isinstance(node, ast.keyword) and node.arg == "pre_hook")
        for source in sources
        for node in ast.walk(source)
    )


def _defines(statement: ast.stmt, names: set[str]) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name in names
    changed = {
        call.func.value.id
        for call in walk(statement, ast.Call)
        if isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Name)
    }
    return bool(names & set(stored_names(statement))) or bool(names & changed - {"triton", "tl"})


def _for_cuda(module: Module, node: ast.expr, sole_user: bool, depth: int = DEEPEST) -> ast.expr | None:
    """What an expression comes to, through the file's constants, functions and tests of the backend."""
    if depth == 0:
        return None
    found: ast.expr | None
    match node:
        case ast.IfExp(test=test, body=then, orelse=otherwise):
            holds = _holds_on_cuda(module, test, depth - 1)
            found = None if holds is None else then if holds else otherwise
        case ast.Name(id=name) | ast.Call(func=ast.Name(id=name), args=[], keywords=[]):
            if (
                sole_user
                and sum(is_name(n, name) and isinstance(n.ctx, ast.Load) for n in walk(module.tree, ast.Name)) > 1
            ):
                return None
            match [statement for statement in module.tree.body if _defines(statement, {name})]:
                case [ast.FunctionDef(body=body, decorator_list=[])] if isinstance(node, ast.Call):
                    found = _returned(module, body, depth - 1)
                case [ast.Assign(targets=[ast.Name()]) | ast.AnnAssign() as assignment] if isinstance(node, ast.Name):
                    found = assignment.value
                case _:
                    return None
        case _:
            return node
    return _for_cuda(module, found, sole_user, depth - 1) if found else None


def _returned(module: Module, body: list[ast.stmt], depth: int) -> ast.expr | None:
    match body:
        case [ast.Return(value=value), *_]:
            return value
        case [ast.Expr(value=ast.Constant()), *rest]:
            return _returned(module, rest, depth)
        case [ast.If(test=test, body=then, orelse=otherwise), *rest]:
            holds = _holds_on_cuda(module, test, depth)
            return None if holds is None else _returned(module, [*(then if holds else otherwise), *rest], depth)
    return None


def _holds_on_cuda(module: Module, test: ast.expr, depth: int) -> bool | None:
    """None for a test of anything but the backend."""
    match _for_cuda(module, test, False, depth):
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            holds = _holds_on_cuda(module, operand, depth - 1)
            return None if holds is None else not holds
        case ast.Compare(
            left=ast.Attribute(attr="backend"),
            ops=[ast.Eq() | ast.NotEq() as operator],
            comparators=[ast.Constant(value=str(backend))],
        ):
            return (backend == "cuda") == isinstance(operator, ast.Eq)
        case ast.Compare(left=left, ops=[ast.Is() | ast.IsNot() as operator], comparators=[ast.Constant(value=None)]):
            return isinstance(operator, ast.Is) if module.origin(left) == "torch.version.hip" else None
        case ast.Attribute() as version if module.origin(version) == "torch.version.hip":
            return False
    return None
