"""The arguments of a Helion kernel's call, as far as they decide which configs are valid and which are fast."""

import ast
import contextlib
from typing import Any

import helion.language as hl
import torch

from kernelopt.jobs.helion import DEFAULTED, OPAQUE, Arguments, tensor_literal


def literals(kernel: Any, args: tuple[Any, ...]) -> Arguments:
    pairs = zip(kernel.signature.parameters.values(), args, strict=True)
    return {parameter.name: _literal(value, parameter.default) for parameter, value in pairs}


def describe(bound: Any, args: tuple[Any, ...]) -> Arguments:
    """A number that is only a value to the compiled kernel, such as a seed or an epsilon, is left out."""
    built_in = set(bound.env.specialized_vars).union(*(_symbols(block.size) for block in bound.env.block_sizes))
    pairs = zip(literals(bound.kernel, args).items(), map(_symbols, bound.fake_args), strict=True)
    return {name: text for (name, text), symbols in pairs if not symbols or symbols & built_in}


def _symbols(value: Any) -> set[Any]:
    is_symbolic = isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool)
    return set(value.node._expr.free_symbols) if is_symbolic else set()


def _literal(value: Any, default: Any) -> str:
    if isinstance(value, torch.Tensor):
        return tensor_literal(str(value.dtype), value.shape)
    if isinstance(value, torch.dtype):
        return str(value)
    text = repr(tuple(value) if isinstance(value, (hl.constexpr, torch.Size)) else value)
    with contextlib.suppress(ValueError, SyntaxError):
        if ast.literal_eval(text) == value:
            return text
    return DEFAULTED if value is default else OPAQUE
