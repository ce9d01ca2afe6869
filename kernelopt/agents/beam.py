"""Which kernels the next plans start from."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass

# A kernel that is further behind the best than this is not worth a plan.
RIVAL = 1.15


@dataclass(frozen=True)
class Member:
    attempt: int
    time_ms: float
    chain: str  # empty for the kernel that the agents started from


def beam(members: Sequence[Member], width: int) -> list[Member]:
    """Each chain's fastest, so that one idea does not crowd the others out; then the fastest of the rest."""
    ranked = sorted(members, key=lambda member: member.time_ms)
    ranked = [member for member in ranked if member.time_ms <= RIVAL * ranked[0].time_ms]
    leaders = set({member.chain: member for member in reversed(ranked)}.values())
    chosen = sorted(ranked, key=lambda member: member not in leaders)[:width]
    return sorted(chosen, key=lambda member: member.time_ms)


def shares(members: Sequence[Member], plans: int) -> dict[int, int]:
    """How many plans each attempt gets. The fastest get what is left over."""
    return dict(collections.Counter(members[number % len(members)].attempt for number in range(plans)))
