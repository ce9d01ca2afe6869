"""The LLM that a run may ask. Its code goes to no other endpoint than its last, unless the user names one."""

import contextlib
import hashlib
from collections.abc import Iterator

from kernelopt.commands.manifest import Team
from kernelopt.llm.address import locate
from kernelopt.llm.records import Question, Reply, Unreachable
from kernelopt.search.asking import Model
from kernelopt.search.journal import Journal
from kernelopt.settings import Settings

ELSEWHERE = "nothing was sent, since the environment does not name the endpoint that this run has used: add --llm-url"


def _fingerprint(settings: Settings) -> str:
    """Of the endpoint's address without its credentials. Raises Unreachable if none is set."""
    return hashlib.sha256(locate(settings.llm_url).url.encode()).hexdigest()[:16]


class _Barred:
    """It objects only to a question, so that a run that needs no more replies can be finished and applied."""

    waiting = 0

    def ask(self, question: Question) -> None:
        raise Unreachable(ELSEWHERE)

    def collect(self, wait_s: float = 0) -> list[Reply]:
        return []


@contextlib.contextmanager
def open_model(team: Team | None, settings: Settings, journal: Journal | None) -> Iterator[Model | None]:
    if team is None or team.batch:
        yield None
    elif journal and journal.endpoint and not settings.llm_url and not _leads_to(journal.endpoint, settings):
        yield _Barred()
    else:
        from kernelopt.llm.endpoint import Endpoint  # openai takes a second to import, and a GPU host may not have it

        on_reply = journal.add_reply if journal else None
        with Endpoint(team.model, settings.llm_url, settings.llm_timeout, on_reply=on_reply) as endpoint:
            if journal and journal.endpoint != (present := _fingerprint(settings)):
                journal.add_endpoint(present)
            yield endpoint


def _leads_to(fingerprint: str, settings: Settings) -> bool:
    try:
        return _fingerprint(settings) == fingerprint
    except Unreachable:
        return False
