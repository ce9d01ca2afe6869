"""Reads a run's folder. It takes no lock and writes nothing, so the run may still be going."""

import contextlib
from dataclasses import dataclass, replace
from typing import Any

from kernelopt.errors import KernelOptError
from kernelopt.jobs.blobs import Blobs
from kernelopt.jobs.codec import decode
from kernelopt.search.journal import Journal
from kernelopt.search.proposer import BASELINE
from kernelopt.search.result import Result
from kernelopt.store.runs import MALFORMED, RunFolder
from kernelopt.story.diffs import Versions
from kernelopt.story.records import State, Story
from kernelopt.story.telling import Telling


@dataclass(frozen=True)
class Run:
    story: Story
    result: Result | None  # of the last command that ended; an unfinished run has gone on since
    document: dict[str, Any] | None  # result.json as it is, with any fields that this release does not know


def read_run(folder: RunFolder) -> Run:
    manifest = folder.manifest()
    try:
        document = folder.result()
        result = None if document is None else decode(Result, document)
        model = (manifest.get("agents") or {}).get("model")
        cover = Story(folder.id, manifest["target"], manifest["started"], _state(result), model)
    except MALFORMED as error:
        raise KernelOptError(f"run {folder.id} is damaged: {error!r}") from error
    try:
        return Run(_story(cover, folder, manifest, result), result, document)
    except (KernelOptError, *MALFORMED) as error:
        damage = str(error) if isinstance(error, KernelOptError) else f"the journal is damaged: {error!r}"
        if result is None:
            raise KernelOptError(damage) from error
        return Run(replace(cover, damage=damage), result, document)


def _state(result: Result | None) -> State:
    if result is None:
        return "unfinished"
    return "waiting" if result.outcome == "waiting" else "finished"


def _story(cover: Story, folder: RunFolder, manifest: dict[str, Any], result: Result | None) -> Story:
    journal = Journal(folder, Blobs())
    if journal.machine is None:
        return cover
    with contextlib.suppress(OSError):  # only the diffs need them
        folder.load_files(journal.blobs)
    history = journal.history
    subject = manifest.get("source", manifest)["subject"]
    telling = Telling(history, journal.verdicts, Versions(subject["files"], journal.blobs))
    return replace(
        cover,
        state="unfinished" if result and folder.has_gone_on(result.outcome) else cover.state,
        baseline=history.studies.get(BASELINE, history.profile),
        tuner=telling.tuner(),
        iterations=telling.iterations(),
        flawed_replies=telling.flawed_replies(),
        unanswered=tuple(question.topic for question in journal.unanswered.values()),
        finalists=telling.finalists(),
        usage=history.usage if history.exchanges else None,
        candidates=telling.points,
    )
