"""Keeps keys out of whatever an endpoint sends back."""

import os
import re
from dataclasses import dataclass

KEY_VARIABLES = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY")
HIDDEN = "[hidden]"
# Local servers are given stand-ins such as "x" or "EMPTY". Replacing those in a reply would break its code.
SHORTEST_REAL = 8
MASKED = re.compile(r"(?<![\w-])([\w-]*+)(?:(?<!\*)\*{3,}+|\.{3}|\u2026)([\w-]*+)")
FEWEST_SHOWN = 4


@dataclass(frozen=True, repr=False)
class Secrets:
    values: frozenset[str] = frozenset()

    @staticmethod
    def known(*others: str) -> "Secrets":
        keys = (os.environ.get(name, "").strip() for name in KEY_VARIABLES)
        return Secrets(frozenset(filter(None, (*keys, *others))))

    def hide_in_reply(self, text: str) -> str:
        for value in sorted(self.values, key=len, reverse=True):
            text = text.replace(value if len(value) >= SHORTEST_REAL else f"Bearer {value}", HIDDEN)
        return MASKED.sub(lambda found: HIDDEN if self._is_masked_key(*found.groups()) else found[0], text)

    def hide_in_message(self, text: str) -> str:
        text = self.hide_in_reply(text)
        for value in self.values:
            text = re.sub(rf"(?<![\w.-]){re.escape(value)}(?![\w-])", HIDDEN, text)
        return text

    def _is_masked_key(self, head: str, tail: str) -> bool:
        if len(head + tail) < FEWEST_SHOWN:
            return False
        real = (value for value in self.values if len(value) >= SHORTEST_REAL)
        return head.startswith("sk-") or any(value.startswith(head) and value.endswith(tail) for value in real)
