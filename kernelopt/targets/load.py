"""Picks the kind of target for a file. One kind serves Triton and Helion kernels, since a file may hold both."""

import ast
import functools
import re
from typing import TypeGuard

from kernelopt.settings import Settings
from kernelopt.source.entries import has_inputs, kernel_names, top_level_names
from kernelopt.source.models import model_name
from kernelopt.source.module import Located, Module
from kernelopt.source.template import inputs_template
from kernelopt.targets.assembly import triton_target
from kernelopt.targets.base import Region, Request
from kernelopt.targets.links import files_of
from kernelopt.targets.model import is_export, model_in, model_target
from kernelopt.targets.recorded import callers
from kernelopt.targets.snapshot import take_snapshot
from kernelopt.targets.triton import TritonTarget, find_regions


def load_target(request: Request, settings: Settings, needs_kernel: bool = False) -> TritonTarget:
    """A file with no kernel of its own can be a baseline. To be tuned or profiled, it needs a model."""
    files = [*files_of(request, settings.root), *callers(request, settings.root)]
    snapshot = take_snapshot(files, settings.root, request.unsaved)
    if needs_kernel and (entry := model_in(snapshot, request, settings)):
        return model_target(snapshot, request, settings, entry)
    return triton_target(snapshot, request, settings, needs_kernel)


@functools.lru_cache(maxsize=64)
def regions_in(text: str) -> tuple[Region, ...]:
    """Its kernels. Raises if the text does not parse. Those of an export are optimized through their model."""
    may_have_any = ("triton" in text or "helion" in text) and not is_export_text(text)
    return tuple(find_regions(Module(text))) if may_have_any else ()


def is_export_text(text: str) -> bool:
    return is_export(text.encode(errors="replace"))


@functools.lru_cache(maxsize=64)
def models_in(text: str, asked: frozenset[str] = frozenset()) -> tuple[Region, ...]:
    """Its model if it has inputs for one, and those that the user has asked for. Raises if the text does not parse."""
    if not (asked or "get_inputs" in text) or is_export_text(text) or kernel_names(module := Module(text)):
        return ()
    names = asked | {model_name(module)} if "get_inputs" in top_level_names(module) else asked
    found = (region for name in names if name and (region := _definition(module, name)))
    return tuple(sorted(found, key=lambda region: (region.first_line, region.name)))


def default_model(text: str) -> str | None:
    """Whether or not it has inputs."""
    return model_name(Module(text))


def _definition(module: Module, name: str) -> Region | None:
    """The last top-level statement that binds the name: a class, a function, an assignment or an import."""
    pending: list[ast.AST] = list(module.tree.body)
    bound: list[Located | ast.alias]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            bound = [node] * (node.name == name)
            first = min(each.lineno for each in (node, *node.decorator_list))
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom):
            bound, first = [each for each in ast.walk(node) if _binds(each, name)], node.lineno
        else:
            pending += ast.iter_child_nodes(node)
            continue
        for line in (each.lineno for each in bound):
            word = re.search(rf"\b{re.escape(name)}\b", module.lines[line - 1])
            return Region(name, first, node.end_lineno or line, line, word.start() if word else 0)
    return None


def _binds(node: ast.AST, name: str) -> TypeGuard[ast.Name | ast.alias]:
    if isinstance(node, ast.alias):
        return (node.asname or node.name) == name
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name


@functools.lru_cache(maxsize=64)
def has_own_workload(text: str) -> bool:
    return has_inputs(Module(text))


@functools.lru_cache(maxsize=64)
def workload_template(text: str, region: str) -> str | None:
    """What to append to a file that has no workload."""
    return inputs_template(Module(text), region)
