"""From a file's text to its findings, and to its text with the safe fixes made."""

import contextlib
import gc
import warnings
from collections.abc import Iterator

from kernelopt.errors import KernelOptError
from kernelopt.lint.analysis.program import analysed
from kernelopt.lint.findings import Finding, Related, Span
from kernelopt.lint.options import Options
from kernelopt.lint.rule import Problem, Rule
from kernelopt.lint.rules import RULES
from kernelopt.lint.rules.unchecked import MAX_BYTES, REFUSED, SYNTAX_ERROR
from kernelopt.lint.suppression import unsuppressed
from kernelopt.source.module import Located, Module, Splice, spliced

FIX_ROUNDS = 10
TOO_DEEP = "the code is nested too deeply to analyse"
TOO_LARGE = f"the file is over {MAX_BYTES // 10**6} MB, which is too large to analyse"


def about_the_file(rule: Rule, message: str, span: Span | None = None) -> Finding:
    return Finding(span or Span(), rule.code, rule.severity, message)


def may_have_kernels(text: str) -> bool:
    return "triton" in text or "helion" in text


def check_text(text: str, options: Options) -> list[Finding]:
    """`text` has newlines for line ends. Whatever it holds, the answer is findings, in the order of the text."""
    with _collector_paused():
        return [finding for finding in _check(text, options) if finding.code in options.codes]


def fix_text(text: str, options: Options) -> tuple[str, int]:
    """With the number of fixes made. Those that touch each other wait for the next round."""
    count = 0
    for _ in range(FIX_ROUNDS):
        fixes = {each.fix.splices for each in check_text(text, options) if each.fix and each.fix.safe}
        taken, end = list[tuple[Splice, ...]](), -1
        for splices in sorted(fixes, key=min):
            if min(splices).start > end:
                taken.append(splices)
                end = max(each.stop for each in splices)
        if not taken:
            break
        edited = spliced(text, [each for splices in taken for each in splices])
        try:
            parse(edited)
        except KernelOptError:
            break
        text, count = edited, count + len(taken)
    return text, count


def parse(text: str) -> Module:
    with warnings.catch_warnings(action="ignore"):  # such as those of an invalid escape in the user's strings
        return Module(text)


def _check(text: str, options: Options) -> list[Finding]:
    if len(text) > MAX_BYTES:
        return [about_the_file(REFUSED, TOO_LARGE)]
    try:
        module = parse(text)
    except KernelOptError as error:
        return [_unparsed(error.__cause__)]
    if not may_have_kernels(text):
        return []
    try:
        found: dict[tuple[Span, str], Finding] = {}  # a fault that several launches lead to is reported once
        with analysed(module, options.triton) as program:
            for rule in (each for each in RULES if each.code in options.codes):
                for problem in rule.check(program):
                    finding = _finding(module, rule, problem)
                    found.setdefault((finding.span, rule.code), finding)
    except RecursionError:
        return [about_the_file(REFUSED, TOO_DEEP)]
    except Exception as error:
        return [about_the_file(REFUSED, f"KernelOPT failed on this file, which is a bug of its own: {error!r}")]
    return unsuppressed(module, [found[key] for key in sorted(found)])


def _unparsed(cause: BaseException | None) -> Finding:
    if isinstance(cause, RecursionError | MemoryError) or "too many" in str(cause):
        return about_the_file(REFUSED, TOO_DEEP)
    if not isinstance(cause, SyntaxError):
        return about_the_file(SYNTAX_ERROR, f"syntax error: {cause}")
    line, column = max(cause.lineno or 1, 1), max(cause.offset or 1, 1)
    return about_the_file(SYNTAX_ERROR, f"syntax error: {cause.msg}", Span(line, column, line, column))


def _finding(module: Module, rule: Rule, problem: Problem) -> Finding:
    related = tuple(Related(_span(module, node), note) for node, note in problem.related)
    severity = problem.severity or rule.severity
    return Finding(_span(module, problem.node), rule.code, severity, problem.message, related, problem.fix)


def _span(module: Module, node: Located) -> Span:
    """Of a statement with a body, only its first line."""
    line, end_line = node.lineno, node.end_lineno or node.lineno
    column = module.start(node) - module.offset(line) + 1
    if isinstance(getattr(node, "body", None), list):
        return Span(line, column, line, len(module.lines[line - 1].rstrip()) + 1)
    return Span(line, column, end_line, module.stop(node) - module.offset(end_line) + 1)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """A syntax tree is many objects that all stay alive, and each collection would go through them again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
