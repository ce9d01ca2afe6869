"""What earlier runs have taught: lessons in a model's words, and how often each approach has paid."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from kernelopt.store.index import Store

CAPACITY = 8


@dataclass(frozen=True)
class Lesson:
    id: str  # of its run and plan, so that a resumed run does not add it twice
    approach: str
    text: str
    speedup: float
    replaces: str | None = None


@dataclass(frozen=True)
class Try:
    id: str
    approach: str
    succeeded: bool


@dataclass(frozen=True)
class Experience:
    lessons: tuple[Lesson, ...] = ()  # oldest first
    tries: tuple[Try, ...] = ()

    def plus(self, lessons: Iterable[Lesson], tries: Iterable[Try] = ()) -> "Experience":
        kept = list(self.lessons)
        for lesson in lessons:
            kept = [*(each for each in kept if each.id != lesson.replaces), lesson][-CAPACITY:]
        return Experience(tuple(kept), (*self.tries, *tries))


def recall(store: Store, most_tries: int = 100) -> Experience:
    """Old tries are forgotten, so that an approach to avoid gets another chance."""
    with store.index() as index:
        lessons = index.execute("SELECT id, approach, text, speedup, replaces FROM lessons ORDER BY rowid")
        tries = index.execute("SELECT id, approach, succeeded FROM tries ORDER BY rowid DESC LIMIT ?", (most_tries,))
        return Experience().plus((Lesson(*row) for row in lessons), (Try(a, b, bool(c)) for a, b, c in tries))


def remember(store: Store, learned: Experience) -> None:
    with store.index() as index:
        index.executemany("INSERT OR IGNORE INTO lessons VALUES (?, ?, ?, ?, ?)", map(astuple, learned.lessons))
        index.executemany("INSERT OR IGNORE INTO tries VALUES (?, ?, ?)", map(astuple, learned.tries))


def count_lessons(store: Store) -> int:
    """With the tries."""
    return len(store.rows("SELECT id FROM lessons UNION ALL SELECT id FROM tries"))


def forget_lessons(store: Store) -> None:
    with store.index() as index:
        index.execute("DELETE FROM lessons")
        index.execute("DELETE FROM tries")
