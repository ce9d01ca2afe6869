"""Carries lines and edits over from one version of a text to a later one."""

import difflib
import functools

from kernelopt.source.encoding import changed_spans, split_lines


@functools.lru_cache(maxsize=32)
def moved_lines(old: str, new: str) -> dict[int, int]:
    """Each line of `old` that is still there, to its place in `new`. Both count from 0."""
    before, after = split_lines(old), split_lines(new)
    # Typing changes one place, and difflib is slow on the rest.
    shortest = min(len(before), len(after))
    head = next((at for at in range(shortest) if before[at] != after[at]), shortest)
    tail = next((at for at in range(shortest - head) if before[-1 - at] != after[-1 - at]), shortest - head)
    one, other = (lines[head : len(lines) - tail] for lines in (before, after))
    blocks = difflib.SequenceMatcher(None, one, other, autojunk=False).get_matching_blocks()
    runs = [
        (0, 0, head),
        *((head + a, head + b, n) for a, b, n in blocks),
        (len(before) - tail, len(after) - tail, tail),
    ]
    return {start + step: place + step for start, place, length in runs for step in range(length)}


@functools.lru_cache(maxsize=32)
def carried_over(base: str, edited: str, current: str) -> str | None:
    """`current` with the edit from `base` to `edited`; None where both have changed the same lines."""
    lines, places = split_lines(current), moved_lines(base, current)
    for start, stop, replacement in reversed(list(changed_spans(split_lines(base), split_lines(edited)))):
        # An insertion goes before the line that followed it, or after the one that it followed.
        first = places.get(start, places.get(start - 1, -2) + 1 if start == stop else -1)
        if first < 0 or any(places.get(line) != first + line - start for line in range(start, stop)):
            return None
        lines[first : first + stop - start] = replacement
    return "".join(lines)
