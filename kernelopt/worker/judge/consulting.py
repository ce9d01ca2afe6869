"""Keeps Helion's autotuner alive from one job to the next, in a runner that times nothing and so does not crash."""

import json

from kernelopt.jobs.codec import decode
from kernelopt.jobs.helion import Inquiry, Suggestions
from kernelopt.jobs.records import Edit
from kernelopt.worker.judge.runners import Runner
from kernelopt.worker.judge.session import Session

MOST_RUNNERS = 4  # each has a CUDA context


def ask_autotuner(session: Session, edit: Edit, inquiry: Inquiry) -> Suggestions:
    """A search that is no longer there is made again from the inquiry's times."""
    runners = session.once("autotuners", dict[str, Runner])
    version = json.dumps(edit.files, sort_keys=True)
    if version not in runners:
        if len(runners) == MOST_RUNNERS:
            runners.pop(next(iter(runners))).stop()
        runners[version] = session.keep(session.fresh_tracer())
    runner = runners[version]
    if not runner.ask("has_autotuner", inquiry=inquiry):
        with session.leased():
            session.stage(runner, session.calls[inquiry.call])
            runner.ask("start_autotuner", edit=edit, inquiry=inquiry, seed=session.seed("autotuner"))
            runner.staged = None
            runner.ask("release")
    return decode(Suggestions, runner.ask("suggest", inquiry=inquiry))
