"""`kernelopt clean`: what it prints."""

import argparse
import math
from pathlib import Path

from kernelopt.cli.answer import Answer
from kernelopt.cli.report import table
from kernelopt.commands import clean as commands
from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import encode
from kernelopt.pool.control import Control
from kernelopt.settings import project_root
from kernelopt.store.cleaning import MB


def clean(args: argparse.Namespace, control: Control) -> Answer:
    if args.older_than is not None and not 0 <= args.older_than < math.inf:
        raise KernelOptError(f"--older-than takes a number of days from 0 up, not {args.older_than:g}")
    items = commands.clean(project_root(Path.cwd()), args.runs, args.older_than, args.also, args.dry_run, control)
    removed, kept = [item for item in items if not item.kept], [item for item in items if item.kept]
    freed, verb = sum(item.bytes for item in removed), "would remove" if args.dry_run else "removed"
    rows = [
        ("kept" if item.kept else verb, item.name, item.state or "", _size(item.bytes), item.kept or "")
        for item in (*removed, *kept)
    ]
    summary = f"{'Would free' if args.dry_run else 'Freed'} {_size(freed)}." if removed else "Nothing to remove."
    document = {"removed": encode(removed), "kept": encode(kept), "freed_bytes": freed, "dry_run": args.dry_run}
    return Answer(document, [*(table(rows) if rows else ()), summary])


def _size(count: int) -> str:
    return f"{count / MB:.1f} MB" if count >= MB else f"{math.ceil(count / 1024)} KB"
