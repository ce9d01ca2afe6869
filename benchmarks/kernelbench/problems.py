"""Which problems there are, and the fixed sample."""

from pathlib import Path

# Every eighth, chosen before anything was measured.
SAMPLE = (
    *(f"1-{number}" for number in range(3, 100, 8)),
    *(f"2-{number}" for number in range(4, 101, 8)),
    *(f"3-{number}" for number in range(3, 44, 8)),
)


def problems_in(checkout: Path) -> dict[str, Path]:
    """By level and number, as in "2-12"."""
    files = (file for level in "123" for file in checkout.glob(f"**/level{level}/[0-9]*_*.py"))
    found = {f"{file.parent.name[-1]}-{file.name.partition('_')[0]}": file.resolve() for file in files}
    return dict(sorted(found.items(), key=lambda item: order(item[0])))


def order(problem: str) -> list[int]:
    return [int(part) for part in problem.split("-")]
