"""The entry point: signals, progress, output and exit status."""

import argparse
import contextlib
import importlib
import io
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence

from kernelopt.cli.answer import COULD_NOT, Answer
from kernelopt.cli.arguments import build_parser
from kernelopt.cli.working import become_worker
from kernelopt.errors import Aborted, KernelOptError
from kernelopt.pool.control import Control
from kernelopt.story.visible import visible

INTERRUPTED = 130
SEARCHES = ("optimize", "resume")


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
            if sys.platform == "win32" and not stream.isatty():  # a code page and CR LF would spoil a patch
                stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    try:
        args = build_parser().parse_args(argv)
        if args.command == "serve":
            # By name, since imports point from the server to this package and never back.
            importlib.import_module("kernelopt_server.server").serve(args.python)
            return 0
        if args.command == "worker":
            become_worker(args.python)
        answer = _handler(args.command)(args, _control(args.command))
    except (KernelOptError, OSError) as error:
        print(visible(f"kernelopt: {error}"), file=sys.stderr)
        return INTERRUPTED if isinstance(error, Aborted) else COULD_NOT
    as_patch = args.command in SEARCHES and not sys.stdout.isatty()
    text = json.dumps(answer.json, indent=2) if args.format == "json" else _text(answer, as_patch)
    with contextlib.suppress(BrokenPipeError):
        print(text, end="\n" if text else "", flush=True)
    return answer.status


def _handler(command: str) -> Callable[[argparse.Namespace, Control], Answer]:
    """Imported only now: `check` must start in well under a second, and the other commands need no rule."""
    if command in ("check", "rule"):
        from kernelopt.cli import checking

        return checking.HANDLERS[command]
    from kernelopt.cli import handlers

    return handlers.HANDLERS[command]


def _text(answer: Answer, as_patch: bool) -> str:
    """Nothing in it acts on a terminal, but for the diffs of a patch, which must match their files exactly."""
    documents = answer.json if isinstance(answer.json, list) else [answer.json]
    diffs = {document.get("diff") for document in documents} if as_patch else set()
    return "\n".join(part if part in diffs else visible(part) for part in answer.text)


def _control(command: str) -> Control:
    started = time.monotonic()

    def progress(message: str) -> None:
        print(f"[{time.monotonic() - started:5.1f}s] {visible(message)}", file=sys.stderr, flush=True)

    control = Control(progress)

    def interrupt(number: int, _: object) -> None:
        if command == "record" and number == signal.SIGINT:
            return  # the terminal has sent it to the user's command too, which decides what it means
        if command in SEARCHES and number == signal.SIGINT and not control.wrap_up.is_set():
            control.wrap_up.set()
            # Not print(): this may have interrupted one, and the stream's buffer is not reentrant.
            os.write(2, b"\nStopping the search to verify the best so far. Press Ctrl-C again to quit at once.\n")
        else:
            control.abort.set()

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    return control
