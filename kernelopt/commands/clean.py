"""Remove runs from a project's store, and whatever else of it the user names."""

import functools
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from kernelopt.errors import Aborted, KernelOptError
from kernelopt.pool.control import Control
from kernelopt.recordings.shelf import Shelf
from kernelopt.store import cleaning
from kernelopt.store.cleaning import SPARE, Holding, size_of
from kernelopt.store.index import Store
from kernelopt.store.lessons import count_lessons, forget_lessons
from kernelopt.store.notebook import clear_notebooks, notebook_files
from kernelopt.system.files import NewerFormat

DAY_S = 86400
WHY_KEPT = {
    "going on": "it is going on",
    "newer": "a newer KernelOPT wrote it",
    "waiting": "it can be resumed; --also waiting removes it",
    "damaged": "it is damaged; name it to remove it",
}


@dataclass(frozen=True)
class Item:
    name: str  # a run's, or that of another part of the store
    state: str | None  # of a run
    bytes: int
    kept: str | None = None  # why


Step = tuple[Item, Callable[[], object]]  # with what removes it, and returns False if that could not be


def clean(
    project: Path, runs: Sequence[str], days: float | None, also: Collection[str], dry_run: bool, control: Control
) -> list[Item]:
    """All is looked at before anything is removed, so a mistaken name costs nothing."""
    store = Store(project)
    steps = [*_other_parts(project, store, also), *_runs(store, runs, days, "waiting" in also)]
    items = []
    for item, remove in steps:
        if control.abort.is_set():
            raise Aborted
        is_in_use = not (dry_run or item.kept) and remove() is False
        items.append(replace(item, kept=WHY_KEPT["going on"]) if is_in_use else item)
    return items


def _runs(store: Store, names: Sequence[str], days: float | None, waiting_too: bool) -> Iterator[Step]:
    holdings = {holding.folder.path.resolve(): holding for holding in cleaning.holdings(store)}
    named = {store.folder(name).path: name for name in names}
    for path, name in named.items():
        if path not in holdings:
            raise KernelOptError(f"{name} is not in {store.path}, and `clean` removes nothing outside it")
        if (state := holdings[path].state) in ("going on", "newer"):
            raise KernelOptError(f"cannot remove run {name}: {WHY_KEPT[state]}")

    def why_kept(holding: Holding) -> str | None:
        if not (named or holding.state in SPARE or (waiting_too and holding.state == "waiting")):
            return WHY_KEPT[holding.state]
        return f"it was used in the last {days:g} days" if days and time.time() - holding.used < days * DAY_S else None

    for holding in (holdings[path] for path in named or holdings):
        item = Item(holding.folder.path.name, holding.state, holding.size, why_kept(holding))
        yield item, functools.partial(cleaning.remove_run, store, holding)
    for folder in () if named else cleaning.debris(store):
        yield Item(folder.name, "debris", size_of(folder)), functools.partial(cleaning.remove_debris, [folder])


def _other_parts(project: Path, store: Store, also: Collection[str]) -> Iterator[Step]:
    def part(name: str, size: int, remove: Callable[[], None], look: Callable[[], object] = lambda: None) -> Step:
        try:
            look()
        except NewerFormat:
            return Item(name, None, size, WHY_KEPT["newer"]), remove
        return Item(name, None, size, None if name in also else f"--also {name} removes it"), remove

    has_lessons, shelf = count_lessons(store), Shelf(project)  # the first refuses a newer store
    if size := size_of(shelf.folder):
        yield part("recordings", size, shelf.clear, shelf.require_known_format)
    if size := size_of(store.path / "editor"):
        yield part("editor", size, lambda: clear_notebooks(project), lambda: notebook_files(project))
    if has_lessons:
        yield part("lessons", 0, lambda: forget_lessons(store))
