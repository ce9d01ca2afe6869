"""The flags of `check` and `rule`. Every command builds them, so this file imports no rule."""

import argparse

FORMATS = ("text", "concise", "json", "sarif", "github")


def add_check_flags(parser: argparse.ArgumentParser) -> None:
    def selectors(text: str) -> list[str]:
        return text.replace(",", " ").split() or [text]

    add = parser.add_argument
    add("paths", nargs="*", default=["."], metavar="PATH", help="files and folders (default: this folder)")
    add("--format", choices=FORMATS, default="text", help="of standard output (default: text)")
    add("--fix", action="store_true", help="make the safe fixes, and report what is left")
    add("--select", type=selectors, action="extend", metavar="RULES", help="only these codes, prefixes or names")
    add("--ignore", type=selectors, action="extend", metavar="RULES", help="not these")
    add("--triton-version", metavar="X.Y", help="the Triton that the kernels must compile with")
    add("--python", metavar="EXE", help="take that version from this interpreter's packages; it is not run")


def add_rule_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("code", nargs="?", metavar="CODE", help="a code, the start of one, or a name")
    parser.add_argument("--all", action="store_true", help="print the page of all the rules, as Markdown")
