"""What a command prints, in either format, and its exit status."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

COULD_NOT = 2


@dataclass(frozen=True)
class Answer:
    json: Any
    text: Iterable[str]
    status: int = 0
