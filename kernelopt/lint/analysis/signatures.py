"""Matches a call's arguments to a function's parameters."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass

from kernelopt.lint.analysis.values import Value


@dataclass(frozen=True)
class Binding:
    arguments: dict[str, Value]
    defaulted: dict[str, ast.expr]
    missing: list[str]  # if the call `is_open`, they may yet be given
    surplus: list[Value]
    repeated: list[str]
    unknown: dict[str, Value]  # keywords that name no parameter
    is_open: bool

    @property
    def is_whole(self) -> bool:
        return not (self.missing or self.surplus or self.repeated or self.unknown or self.is_open)


def parameters_of(function: ast.FunctionDef | ast.Lambda) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]


def bind(function: ast.FunctionDef, args: tuple[Value, ...], keywords: Mapping[str, Value]) -> Binding:
    signature = function.args
    ordered = [each.arg for each in (*signature.posonlyargs, *signature.args)]
    names = dict.fromkeys(each.arg for each in parameters_of(function))
    defaults = dict(zip(reversed(ordered), reversed(signature.defaults), strict=False))
    defaults |= {
        each.arg: value for each, value in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if value
    }
    shown = next((position for position, each in enumerate(args) if each.op == "starred"), len(args))
    placed = dict(zip(ordered, args[:shown], strict=False))
    arguments = {name: value for name, value in keywords.items() if name in names} | placed
    return Binding(
        arguments,
        {name: value for name, value in defaults.items() if name not in arguments},
        [name for name in names if name not in arguments and name not in defaults],
        [] if signature.vararg else list(args[len(ordered) : shown]),
        [name for name in keywords if name in placed],
        {}
        if signature.kwarg
        else {name: each for name, each in keywords.items() if name not in names and name != "**"},
        shown < len(args) or "**" in keywords or bool(signature.vararg or signature.kwarg),
    )
