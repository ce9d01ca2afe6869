"""Finds a file's PyTorch model."""

import ast

from kernelopt.source.entries import kernel_names, top_level_names
from kernelopt.source.module import Module

MODULE_CLASSES = ("torch.nn.Module", "torch.nn.Sequential", "torch.nn.modules.Module", "torch.nn.modules.module.Module")
CONVENTIONAL = ("Model", "get_model")


def model_name(module: Module) -> str | None:
    """`Model`, `get_model`, or the one class of modules that no other uses. A file with kernels has no model."""
    if kernel_names(module):
        return None
    if found := next((name for name in CONVENTIONAL if name in top_level_names(module)), None):
        return found
    classes = [node for node in module.tree.body if isinstance(node, ast.ClassDef)]
    modules = [node for node in classes if any(module.origin(base) in MODULE_CLASSES for base in node.bases)]
    used = {
        each.id for node in classes for each in ast.walk(node) if isinstance(each, ast.Name) and each.id != node.name
    }
    outermost = [node.name for node in modules if node.name not in used]
    return outermost[0] if len(outermost) == 1 else None
