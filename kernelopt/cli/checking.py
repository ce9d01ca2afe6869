"""The commands `check` and `rule`: what they print."""

import argparse
import json
from collections.abc import Callable, Iterable, Sequence

from kernelopt.cli import findings
from kernelopt.cli.answer import Answer
from kernelopt.commands.check import Checked, check
from kernelopt.lint import manual
from kernelopt.lint.rules import RULES, require_matching
from kernelopt.pool.control import Control

FORMATS: dict[str, Callable[[Sequence[Checked]], Iterable[str]]] = {
    "text": lambda files: findings.as_lines(files, with_notes=True),
    "concise": lambda files: findings.as_lines(files, with_notes=False),
    "json": lambda _: (),
    "sarif": lambda files: [json.dumps(findings.as_sarif(files), indent=2)],
    "github": findings.as_github,
}


def answer_check(args: argparse.Namespace, control: Control) -> Answer:
    chosen = {"select": args.select, "ignore": args.ignore, "triton_version": args.triton_version}
    files = check(args.paths, chosen, args.python, args.fix, control)
    failed = any(finding.severity != "hint" for file in files for finding in file.findings)
    return Answer(findings.as_json(files), FORMATS[args.format](files), int(failed))


def answer_rule(args: argparse.Namespace, _: Control) -> Answer:
    rules = RULES if args.code is None else require_matching(args.code)
    fields = ("code", "name", "severity", "summary", "details", "wrong", "right")
    document = [{name: getattr(each, name) for name in fields} for each in rules]
    if args.code is not None:
        return Answer(document, ["\n\n".join(map(manual.describe, rules))])
    listing = [f"{each.code}  {each.name:26}{each.severity:9}{each.summary}" for each in rules]
    return Answer(document, [manual.page()] if args.all else listing)


HANDLERS = {"check": answer_check, "rule": answer_rule}
