"""Findings about a file as a whole, which no rule could then look at."""

from kernelopt.lint.rule import Rule

MAX_BYTES = 2_000_000

SYNTAX_ERROR = Rule(
    "KO001",
    "syntax-error",
    "error",
    "The file is not valid Python.",
    "The grammar is that of the Python that runs KernelOPT. The editor leaves this to your Python tools.",
)
UNREADABLE = Rule(
    "KO002",
    "unreadable-file",
    "error",
    "The file or folder cannot be read.",
    "A file must be UTF-8 or declare its encoding, as Python requires. With `--fix`, it must also be writable.",
)
REFUSED = Rule(
    "KO003",
    "not-analysed",
    "error",
    "The file is too large, or nested too deeply, to analyse.",
    f"The limit is {MAX_BYTES // 10**6} MB. List a generated file under `exclude`. "
    "A fault in KernelOPT itself is also\nreported under this code, so that the other files are still checked.",
)
