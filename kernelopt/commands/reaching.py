"""The LLM that a run may ask. Its code goes to no other endpoint than its last, unless the user names one."""

import contextlib
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from kernelopt.commands.manifest import Team
from kernelopt.llm.address import locate
from kernelopt.llm.records import Question, Reply, Unreachable
from kernelopt.search.asking import Model
from kernelopt.search.journal import Journal
from kernelopt.settings import Settings


def _fingerprint(settings: Settings) -> str:
    """Of the endpoint's address without its credentials. Raises Unreachable if none is set."""
    return hashlib.sha256(locate(settings.llm_url).url.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class _Barred:
    """It objects only to a question, so that a run that needs no more replies can be finished and applied."""

    why: str
    waiting: int = 0

    def ask(self, question: Question) -> None:
        raise Unreachable(self.why)

    def collect(self, wait_s: float = 0) -> list[Reply]:
        return []


@contextlib.contextmanager
def open_model(team: Team | None, settings: Settings, journal: Journal | None) -> Iterator[Model | None]:
    if team is None or team.batch:
        yield None
    elif why := _objection(journal.endpoint if journal else None, settings):
        yield _Barred(why)
    else:
        from kernelopt.llm.endpoint import Endpoint  # openai takes a second to import, and a GPU host may not have it

        on_reply = journal.add_reply if journal else None
        with Endpoint(team.model, settings.llm_url, settings.llm_timeout, on_reply=on_reply) as endpoint:
            if journal and journal.endpoint != _fingerprint(settings):
                journal.add_endpoint(_fingerprint(settings))
            yield endpoint


def _objection(known: str | None, settings: Settings) -> str | None:
    if settings.llm_url or not known:
        return None
    with contextlib.suppress(Unreachable):
        if _fingerprint(settings) == known:
            return None
    return "nothing was sent, since the environment does not name the endpoint that this run has used: add --llm-url"
