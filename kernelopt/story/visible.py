"""Text from a model or a file, made safe to show."""

import re

_CONTROLS = r"\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f"
_REORDERING = r"\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"  # these make code read otherwise than it runs
_SURROGATES = r"\ud800-\udfff"  # JSON can hold them, and UTF-8 cannot
_ACTIVE = re.compile(rf"[{_CONTROLS}{_REORDERING}{_SURROGATES}]|\r(?!\n)")


def visible(text: str) -> str:
    """With every character that would act, other than tabs and line ends, spelt as in a Python string."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)
