"""The entry point: signals, progress, output and exit status."""

import contextlib
import io
import json
import os
import signal
import sys
import time
from collections.abc import Sequence

from kernelopt.cli import handlers
from kernelopt.cli.arguments import build_parser
from kernelopt.errors import Aborted, KernelOptError
from kernelopt.pool.control import Control

COULD_NOT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        args = build_parser().parse_args(argv)
        if args.command == "serve":
            handlers.serve(args)
            return 0
        answer = handlers.HANDLERS[args.command](args, _control(wraps_up=args.command in ("optimize", "resume")))
    except (KernelOptError, OSError) as error:
        print(f"kernelopt: {error}", file=sys.stderr)
        return INTERRUPTED if isinstance(error, Aborted) else COULD_NOT
    with contextlib.suppress(BrokenPipeError):
        print(json.dumps(answer.json, indent=2) if args.format == "json" else "\n".join(answer.text), flush=True)
    return answer.status


def _control(wraps_up: bool) -> Control:
    started = time.monotonic()

    def progress(message: str) -> None:
        print(f"[{time.monotonic() - started:5.1f}s] {message}", file=sys.stderr, flush=True)

    control = Control(progress)

    def interrupt(number: int, _: object) -> None:
        if wraps_up and number == signal.SIGINT and not control.wrap_up.is_set():
            control.wrap_up.set()
            # Not print(): this may have interrupted one, and the stream's buffer is not reentrant.
            os.write(2, b"\nStopping the search to verify the best so far. Press Ctrl-C again to quit at once.\n")
        else:
            control.abort.set()

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    return control
