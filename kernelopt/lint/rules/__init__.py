"""Every rule. A new one is a file here and a line below."""

import difflib

from kernelopt.errors import KernelOptError
from kernelopt.lint.rule import Rule
from kernelopt.lint.rules import (
    autotune_name,
    autotune_side_effect,
    block_condition,
    boolean_keyword,
    changed_type,
    fill_reaches_reduction,
    grid_rounds_down,
    grid_too_small,
    helion_host_variable,
    helion_loop,
    helion_rank,
    helion_unsupported,
    host_function,
    implicit_tf32,
    launch_mismatch,
    missing_api,
    missing_boundary_check,
    missing_mask,
    narrow_accumulator,
    offset_overflow,
    out_of_scope,
    plain_global,
    runtime_size,
    shape_mismatch,
    size_not_power_of_two,
    strided_argument,
    unchecked,
    unsupported_syntax,
    wrong_argument,
    wrong_mask,
)

RULES: tuple[Rule, ...] = (
    unchecked.SYNTAX_ERROR,
    unchecked.UNREADABLE,
    unchecked.REFUSED,
    runtime_size.check,
    size_not_power_of_two.check,
    plain_global.check,
    host_function.check,
    unsupported_syntax.check,
    changed_type.check,
    out_of_scope.check,
    block_condition.check,
    missing_api.check,
    wrong_argument.check,
    shape_mismatch.check,
    missing_mask.check,
    wrong_mask.check,
    fill_reaches_reduction.check,
    offset_overflow.check,
    boolean_keyword.check,
    narrow_accumulator.check,
    implicit_tf32.check,
    missing_boundary_check.check,
    launch_mismatch.check,
    grid_rounds_down.check,
    grid_too_small.check,
    strided_argument.check,
    autotune_name.check,
    autotune_side_effect.check,
    helion_loop.check,
    helion_host_variable.check,
    helion_unsupported.check,
    helion_rank.check,
)


def matching(selector: str) -> list[Rule]:
    """A selector is a code, the start of one, a rule's name, or ALL."""
    word = selector.strip().upper()
    return [each for each in RULES if word in ("ALL", each.name.upper()) or (word and each.code.startswith(word))]


def require_matching(selector: str) -> list[Rule]:
    if found := matching(selector):
        return found
    close = difflib.get_close_matches(selector, [each.name for each in RULES], 1)
    advice = f"did you mean {close[0]}?" if close else "`kernelopt rule` lists them"
    raise KernelOptError(f"there is no rule {selector!r}; {advice}")
