"""The flags of `clean`, and the store's limit."""

import argparse

from kernelopt.settings import Settings

EXTRAS = ("waiting", "recordings", "lessons", "editor")


def add_clean_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="*", metavar="RUN", help="only these, waiting or not (default: all that nothing waits for)")
    add("--older-than", type=float, metavar="DAYS", help="only runs that have not been written to for so long")
    also = "remove these too: runs that are waiting, recordings, the agents' lessons, results shown in the editor"
    add("--also", choices=EXTRAS, action="append", default=[], help=f"{also}; may be repeated")
    add("--dry-run", action="store_true", help="list what would go and what would stay, and remove nothing")


def add_limit_flag(parser: argparse.ArgumentParser) -> None:
    purpose = f"old runs are removed while the store's runs take more (default: {Settings.store_mb:g})"
    parser.add_argument("--store-mb", type=float, metavar="MB", help=purpose)
