"""The rules' documentation as Markdown: one rule's, and the page of them all."""

from kernelopt.lint.rule import Rule
from kernelopt.lint.rules import RULES

PREFACE = """\
# Rules

The rules of [`kernelopt check`](check.md) and of the editor. `kernelopt rule CODE` prints one, and
`kernelopt rule --all > docs/rules.md` writes this page from the rules' own files.

The examples leave out `import torch`, `import triton`, `import triton.language as tl`, `import helion` and
`import helion.language as hl`.
"""


def describe(rule: Rule) -> str:
    parts = [f"## {rule.code} {rule.name}", f"{rule.severity.capitalize()}. {rule.summary}", rule.details]
    if rule.wrong:
        parts += [f"```python\n{rule.wrong}\n```", "Instead:", f"```python\n{rule.right}\n```"]
    return "\n\n".join(parts)


def page() -> str:
    rows = [
        f"| [{each.code}](#{each.code.lower()}-{each.name}) | {each.name} | {each.severity} | {each.summary} |"
        for each in RULES
    ]
    table = "\n".join(["| Code | Name | Severity | Finds |", "|---|---|---|---|", *rows])
    return "\n\n".join([PREFACE.rstrip(), table, *map(describe, RULES)])
