"""Puts a proposer's questions to the model, within the budget of tokens, and pays for none twice."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from kernelopt.errors import Aborted
from kernelopt.llm.records import Question, Reply
from kernelopt.pool.control import Control
from kernelopt.search.journal import Journal
from kernelopt.search.proposer import Exchange

POLL_S = 0.1


class Model(Protocol):
    """A model that answers while the search runs. It adds each reply to the journal as that arrives."""

    @property
    def waiting(self) -> int: ...

    def ask(self, question: Question) -> None: ...

    def collect(self, wait_s: float = 0) -> list[Reply]: ...


def dead_ends(exchanges: Mapping[str, Exchange]) -> list[str]:
    """The last exchanges, as far back as nothing was built on them: flawed replies, and plans that led nowhere."""
    found, only_plans = [], True
    for name, each in reversed(list(exchanges.items())):
        only_plans &= "iteration" in each.question.state
        if each.reply and not each.reply.flaw and not only_plans:
            break
        found += [name] * (each.reply is not None)
    return found


class Asking:
    """Without a model the questions stay open, for a batch file."""

    def __init__(
        self, journal: Journal, control: Control, model: Model | None = None, tokens: float = math.inf
    ) -> None:
        self._journal, self._control, self._model, self.tokens = journal, control, model, tokens
        self._sent: set[str] = set()
        self.open: list[Question] = []  # of the last that were put, as they stand in the journal
        self.is_over_budget = False

    def put(self, questions: Sequence[Question]) -> None:
        if self._control.abort.is_set():  # each question costs money
            raise Aborted
        history = self._journal.history
        asked = [history.exchanges[each.id].question for each in questions if each.id in history.exchanges]
        spent = history.usage.tokens + sum(each.tokens for each in asked)
        self.is_over_budget = False
        for question in (each for each in questions if each.id not in history.exchanges):
            if spent + question.tokens > self.tokens:
                self.is_over_budget = True
                continue
            spent += question.tokens
            self._journal.add_question(question)
            asked.append(question)
        self.open = asked
        if self._model:
            for question in asked:
                if question.id not in self._sent:
                    self._sent.add(question.id)
                    self._control.progress(question.topic)
                    self._model.ask(question)

    def wait(self, enough: Callable[[], object]) -> bool:
        """Until a reply comes, or `enough()`. False where none can come. Raises Unreachable."""
        while self._model and self._model.waiting:
            if self._control.abort.is_set():
                raise Aborted
            if self._model.collect(POLL_S) or enough():
                return True
        return False
