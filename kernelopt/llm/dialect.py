"""What one endpoint turns out to accept, learnt from its responses."""

from dataclasses import dataclass, field
from typing import Any

from kernelopt.llm.faults import Fault


@dataclass
class Dialect:
    # Ollama and llama-cpp-python take max_completion_tokens without a word, and then write with no limit.
    ignores_limit: bool = False
    rejected: set[str] = field(default_factory=set)

    def adapt(self, request: dict[str, Any]) -> dict[str, Any]:
        adapted = {name: value for name, value in request.items() if name not in self.rejected}
        if "max_completion_tokens" in self.rejected or (self.ignores_limit and "max_tokens" not in self.rejected):
            adapted.pop("max_completion_tokens", None)
            adapted["max_tokens"] = request["max_completion_tokens"]
        return adapted

    def learn(self, sent: dict[str, Any], fault: Fault) -> bool:
        """Whether there is another way to put the request."""
        objections = fault.named & sent.keys()
        if "max_completion_tokens" in self.rejected:
            objections -= {"max_tokens"}
        self.rejected |= objections
        return bool(objections)
