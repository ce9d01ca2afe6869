"""What is asked of a model, and what comes back."""

from dataclasses import dataclass, field
from typing import Any, Literal

from kernelopt.errors import KernelOptError

# What can be wrong with one reply, while other questions may still be answered.
Flaw = Literal["cut off", "empty", "refused", "too long", "failed"]
CHARACTERS_A_TOKEN = 3  # on the safe side for code


class Unreachable(KernelOptError):
    """No question will be answered until the user mends something: the key, the address, the model's name."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True)
class Question:
    id: str  # unique in its run: letters, digits and hyphens
    topic: str  # in words, for progress
    messages: tuple[Message, ...]
    reply_tokens: int  # at most
    schema: dict[str, Any] | None = None  # a strict JSON schema of the reply, which the messages describe too
    state: dict[str, Any] = field(default_factory=dict)  # the proposer's own, which is not sent

    @property
    def tokens(self) -> int:
        return estimate("".join(message.content for message in self.messages))


@dataclass(frozen=True)
class Usage:
    replies: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    estimated: bool = False  # whether some reply came with no count

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.replies + other.replies,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.estimated or other.estimated,
        )


@dataclass(frozen=True)
class Reply:
    id: str  # its question's
    text: str = ""
    flaw: Flaw | None = None
    detail: str = ""  # of the flaw, in the endpoint's words
    usage: Usage = Usage()


def estimate(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // CHARACTERS_A_TOKEN)
