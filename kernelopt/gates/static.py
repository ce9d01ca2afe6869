"""Gate 1: what can be told without running the candidate's kernels. What the baseline already does is allowed."""

from collections.abc import Callable

from kernelopt.jobs.records import VENDOR_CALLS, Binary, Counterexample, Finding, Inspection, Launch, Terms

MANTISSA_BITS = {"f64": 52, "f32": 23, "tf32x3": 21, "bf16x6": 21, "bf16x3": 15, "tf32": 10, "f16": 10, "bf16": 7}
FP8_MANTISSA_BITS = 3
Check = Callable[[Inspection, Inspection], str | None]  # of the baseline and the candidate: what is wrong


def judge_static(baseline: Inspection, candidate: Inspection, arch: int, terms: Terms) -> Finding:
    if baseline.error:
        return Finding("skipped", f"the baseline could not be inspected: {baseline.error}")
    if candidate.error:
        place = Counterexample("the workload", path=candidate.path, line=candidate.line) if candidate.line else None
        return Finding("failed", candidate.error, place)
    checks: list[Check] = [_launches_kernels, _fits, _does_its_own_work, _keeps_streams_in_order]
    kept = ["signatures"]
    if not terms.replace_library_calls:
        checks.append(_keeps_vendor_calls)
        kept.append("library calls")
    if not terms.lower_precision:
        checks.append(_keeps_precision)
        kept.append("precision")
    for check in checks:
        if fault := check(baseline, candidate):
            return Finding("failed", fault)
    binaries = [launch.binary for launch in candidate.launches if launch.binary and _fit(launch.binary)]
    registers, spills, shared = (
        max((getattr(binary, fact) for binary in binaries), default=0)
        for fact in ("registers", "spill_bytes", "shared_bytes")
    )
    usage = f"{registers} registers, {spills} bytes spilled, {shared / 1024:.0f} KB of shared memory"
    lowered = _lowered_precision(baseline, candidate)
    detail = f"keeps {', '.join(kept)}; has no new side effects"
    detail += f"; compiles for sm_{arch} ({usage})" * bool(candidate.launches)
    return Finding("passed", detail + (f"; LOWER PRECISION, as allowed: {lowered}" if lowered else ""))


def _fit(binary: Binary) -> bool:
    return binary.shared_bytes <= binary.shared_limit


def _launches_kernels(_: Inspection, candidate: Inspection) -> str | None:
    return None if candidate.launches or candidate.partial else "it launches no Triton kernel"


def _fits(_: Inspection, candidate: Inspection) -> str | None:
    def rescued(launch: Launch) -> bool:
        """An autotuner passes over a config that does not fit, as long as another does."""
        siblings = (other for other in candidate.launches if other.kernel == launch.kernel)
        return launch.config is not None and any(other.binary and _fit(other.binary) for other in siblings)

    for launch in candidate.launches:
        if (binary := launch.binary) and not (_fit(binary) or rescued(launch) or launch.kernel in candidate.untouched):
            return (
                f"{launch.kernel} needs {binary.shared_bytes} bytes of shared memory; the GPU has {binary.shared_limit}"
            )
    return None


def _keeps_vendor_calls(baseline: Inspection, candidate: Inspection) -> str | None:
    before, after = ({n: c for n, c in side.torch_calls.items() if n in VENDOR_CALLS} for side in (baseline, candidate))
    if sum(after.values()) < sum(before.values()):
        names = ", ".join(sorted(before))
        return f"it drops a library call that the baseline makes ({names}); see --allow-replacing-library-calls"
    return None


def _does_its_own_work(baseline: Inspection, candidate: Inspection) -> str | None:
    allowed = set(baseline.torch_calls)
    if allowed & VENDOR_CALLS:  # `a @ b` may become torch.mm(a, b)
        allowed |= VENDOR_CALLS
    own = {name: count for name, count in baseline.torch_calls.items() if name not in VENDOR_CALLS}
    if own and not baseline.launches and all(candidate.torch_calls.get(name, 0) >= own[name] for name in own):
        return f"it leaves all of the baseline's arithmetic to torch: {', '.join(sorted(own))}"
    handed = sorted(set(candidate.torch_calls) - allowed)
    return f"it hands work to torch that the baseline does not: {', '.join(handed)}" if handed else None


def _keeps_precision(baseline: Inspection, candidate: Inspection) -> str | None:
    lowered = _lowered_precision(baseline, candidate)
    return f"{lowered}; see --allow-lower-precision" if lowered else None


def _lowered_precision(baseline: Inspection, candidate: Inspection) -> str | None:
    def kinds(side: Inspection, fact: str) -> set[str]:
        found = {kind for launch in side.launches if launch.binary for kind in getattr(launch.binary, fact)}
        return {kind for kind in found if not kind.startswith("i")}

    def bits(kind: str) -> int:
        return MANTISSA_BITS.get(kind, FP8_MANTISSA_BITS)

    if halves := kinds(candidate, "half_accumulators") - kinds(baseline, "half_accumulators"):
        return f"it keeps a sum in {min(halves)}, which the baseline does not"
    before, after = kinds(baseline, "dots"), kinds(candidate, "rounding_dots")
    best = max(map(bits, before), default=0)
    # With no tl.dot to compare with, operand types are gate 2's to judge, but what it may not see is refused here.
    lower = {kind for kind in after - before if bits(kind) < best or (not before and kind == "tf32")}
    if after and max(map(bits, after)) < max(map(bits, kinds(baseline, "rounding_dots")), default=0):
        lower = after
    if not lower:
        return None
    theirs = f"the baseline's works in {', '.join(sorted(before))}" if before else "the baseline has full precision"
    return f"tl.dot works in {min(lower)}, where {theirs}"


def _keeps_streams_in_order(baseline: Inspection, candidate: Inspection) -> str | None:
    return None if baseline.disorder else candidate.disorder
