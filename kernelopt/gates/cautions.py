"""What a right edit may cost callers that the workload does not have. Gate 1 says so, and passes it."""

import ast
import contextlib
from collections.abc import Iterable, Iterator

from kernelopt.jobs.records import Inspection

SMALL_CARDS_SHARED_BYTES = 99 * 1024


def cautions(baseline: Inspection, candidate: Inspection, old: Iterable[bytes], new: Iterable[bytes]) -> Iterator[str]:
    """`old` and `new` are the files that the edit changes."""
    if candidate.partial:  # a model's export checks its card, and has no launches of the baseline's to compare with
        return
    if _least_shared(baseline) <= SMALL_CARDS_SHARED_BYTES < _least_shared(candidate):
        yield "it needs more shared memory than sm_86, sm_89 and sm_120 have, and will not launch on those"
    if _has_atomics(candidate) and not _has_atomics(baseline):
        yield "it adds atomics, so its last bits may differ from call to call"
    if sum(map(_addresses_read, new)) > sum(map(_addresses_read, old)):
        yield "it reads data_ptr(), at which torch.compile may break its graph"


def _least_shared(side: Inspection) -> int:
    """What a card must have. An autotuner passes over the configs that do not fit."""
    needs: dict[object, list[int]] = {}
    for number, launch in enumerate(side.launches):
        if launch.binary:
            site = (launch.kernel, launch.caller, launch.line) if launch.config else number
            needs.setdefault(site, []).append(launch.binary.shared_bytes)
    return max(map(min, needs.values()), default=0)


def _has_atomics(side: Inspection) -> bool:
    return any(launch.binary and launch.binary.atomics for launch in side.launches)


def _addresses_read(content: bytes) -> int:
    with contextlib.suppress(SyntaxError, ValueError):
        return sum(isinstance(node, ast.Attribute) and node.attr == "data_ptr" for node in ast.walk(ast.parse(content)))
    return 0
