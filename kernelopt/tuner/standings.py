"""What has been timed for one launch, call by call."""

from collections.abc import Iterable
from dataclasses import dataclass

from kernelopt.jobs.records import Profile
from kernelopt.search.proposer import Attempt
from kernelopt.tuner.hotspots import Shape
from kernelopt.tuner.space import Family, Point

NOTICEABLE = 1.03  # gate 4 wants this gain in all, and refuses this loss in any call
Times = tuple[float, ...]  # by call


@dataclass(frozen=True, eq=False)
class Tried:
    """A point of a family, as an attempt."""

    number: int
    step: int
    family: Family
    point: Point
    times: Times | None
    is_distinct: bool  # from the binaries that were timed before it

    def ms(self, profile: Profile, calls: Iterable[int]) -> float:
        assert self.times is not None
        return weighted(profile, self.times, calls)


@dataclass(frozen=True)
class Standing:
    """The search for one shape."""

    shape: Shape
    families: dict[str, Family]
    tried: list[Tried]

    @property
    def timed(self) -> list[Tried]:
        return [each for each in self.tried if each.times]


def times_of(profile: Profile, attempt: Attempt | None) -> Times | None:
    """With no attempt, the baseline's."""
    if attempt is None:
        return tuple(call.time_ms or 0.0 for call in profile.calls)
    if not (attempt.trial and attempt.trial.time_ms):
        return None
    return attempt.trial.call_ms or ((attempt.trial.time_ms,) if len(profile.calls) == 1 else None)


def weighted(profile: Profile, times: Times, calls: Iterable[int] | None = None) -> float:
    return sum(profile.calls[call].weight * times[call] for call in (range(len(times)) if calls is None else calls))


def slows(profile: Profile, times: Times, calls: Iterable[int] | None = None) -> bool:
    """Whether gate 4 would refuse them for one call's sake."""
    chosen = range(len(times)) if calls is None else calls
    return any(times[call] > NOTICEABLE * (profile.calls[call].time_ms or times[call]) for call in chosen)
