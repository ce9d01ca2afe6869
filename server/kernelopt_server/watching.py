"""Notices what is changed outside the editor: by git, by another tool, in a helper that is not open."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver
from watchdog.observers.polling import PollingObserver

from kernelopt.targets.imports import INSTALLED
from kernelopt.targets.trees import is_environment

# Long enough for a checkout to end, and for the editor to say that a write was its own save.
SETTLE_S = 0.7
CHANGES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
]


class Watcher(events.FileSystemEventHandler):
    """Watches the folders of a few files, and nothing below them. A file's own watch would end at an atomic save."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._observer: BaseObserver | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._paths: set[Path] = set()
        self._folders: dict[Path, int] = {}  # each with its inode, since one may be replaced

    def watch(self, files: Iterable[Path]) -> None:
        """In place of those before. For the event loop's thread."""
        ours = [f for f in files if not any(each.name in INSTALLED or is_environment(each) for each in f.parents)]
        self._paths, self._loop = {*ours, *(each for file in ours for each in file.parents)}, asyncio.get_running_loop()
        folders = {}
        for file in ours:
            # A folder that is renamed shows that only in the one above it.
            for folder in [each for each in file.parents if each.is_dir()][:2]:
                with contextlib.suppress(OSError):
                    folders[folder] = folder.stat().st_ino
        if folders == self._folders:
            return
        self.stop()
        self._folders = folders
        for kind in (Observer, PollingObserver) if folders else ():
            self._observer = observer = kind()
            try:
                observer.start()
                for folder in folders:
                    observer.schedule(self, str(folder), event_filter=CHANGES)
                return
            except OSError:  # as at the system's limit on watches
                observer.stop()

    def stop(self) -> None:
        self._folders = {}
        if self._observer:
            self._observer.stop()
            self._observer = None

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if {Path(os.fsdecode(path)) for path in (event.src_path, event.dest_path)} & self._paths:
            self._loop.call_soon_threadsafe(self._postpone, event.is_directory)

    def _postpone(self, folders_changed: bool) -> None:
        if folders_changed:  # a new folder may get the inode of the one that it replaces
            self._folders = {}
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(SETTLE_S, self._on_change)
