"""Gate 1: what can be told without running the candidate's kernels. What the baseline already does is allowed."""

from kernelopt.jobs.records import VENDOR_CALLS, Binary, Finding, Inspection, Launch, Terms

MANTISSA_BITS = {"f64": 52, "f32": 23, "tf32x3": 21, "bf16x6": 21, "bf16x3": 15, "tf32": 10, "f16": 10, "bf16": 7}
FP8_MANTISSA_BITS = 3


def judge_static(baseline: Inspection, candidate: Inspection, arch: int, terms: Terms) -> Finding:
    if baseline.error:
        return Finding("skipped", f"the baseline could not be inspected: {baseline.error}")
    if candidate.error:
        return Finding("failed", candidate.error)
    for check in (
        _launches_kernels,
        _fits,
        _keeps_vendor_calls,
        _does_its_own_work,
        _keeps_precision,
        _stays_on_stream,
    ):
        if fault := check(baseline, candidate):
            return Finding("failed", fault)
    binaries = [launch.binary for launch in candidate.launches if launch.binary and _fit(launch.binary)]
    registers, spills, shared = (
        max((getattr(binary, fact) for binary in binaries), default=0)
        for fact in ("registers", "spill_bytes", "shared_bytes")
    )
    usage = f"{registers} registers, {spills} bytes spilled, {shared / 1024:.0f} KB of shared memory"
    return Finding("passed", f"keeps signatures, library calls and precision; compiles for sm_{arch} ({usage})")


def _fit(binary: Binary) -> bool:
    return binary.shared_bytes <= binary.shared_limit


def _launches_kernels(baseline: Inspection, candidate: Inspection) -> str | None:
    return "it launches no Triton kernel" if baseline.launches and not candidate.launches else None


def _fits(_: Inspection, candidate: Inspection) -> str | None:
    def rescued(launch: Launch) -> bool:
        """An autotuner passes over a config that does not fit, as long as another does."""
        siblings = (other for other in candidate.launches if other.kernel == launch.kernel)
        return launch.config is not None and any(other.binary and _fit(other.binary) for other in siblings)

    for launch in candidate.launches:
        if (binary := launch.binary) and not _fit(binary) and not rescued(launch):
            return (
                f"{launch.kernel} needs {binary.shared_bytes} bytes of shared memory; the GPU has {binary.shared_limit}"
            )
    return None


def _keeps_vendor_calls(baseline: Inspection, candidate: Inspection) -> str | None:
    before, after = ({n: c for n, c in side.torch_calls.items() if n in VENDOR_CALLS} for side in (baseline, candidate))
    if sum(after.values()) < sum(before.values()):
        return f"it drops a library call that the baseline makes ({', '.join(sorted(before))})"
    return None


def _does_its_own_work(baseline: Inspection, candidate: Inspection) -> str | None:
    allowed = set(baseline.torch_calls)
    if allowed & VENDOR_CALLS:  # `a @ b` may become torch.mm(a, b)
        allowed |= VENDOR_CALLS
    handed = sorted(set(candidate.torch_calls) - allowed)
    return f"it hands work to torch that the baseline does not: {', '.join(handed)}" if handed else None


def _keeps_precision(baseline: Inspection, candidate: Inspection) -> str | None:
    def dots(side: Inspection) -> dict[str, int]:
        kinds = {dot for launch in side.launches if launch.binary for dot in launch.binary.dots}
        return {kind: MANTISSA_BITS.get(kind, FP8_MANTISSA_BITS) for kind in kinds if not kind.startswith("i")}

    before, after = dots(baseline), dots(candidate)
    # With no tl.dot to compare with, operand types are gate 2's to judge, but what it may not see is refused here.
    best = max(before.values(), default=0)
    lower = [
        kind for kind in sorted(after.keys() - before.keys()) if after[kind] < best or (not best and kind == "tf32")
    ]
    lower += [kind for kind in after.keys() - before.keys() if kind.endswith("accumulators")]
    if not lower and after and max(after.values()) < best:
        lower = sorted(after)
    return (
        f"tl.dot works in {lower[0]}, where the baseline's works in {', '.join(sorted(before)) or 'none'}"
        if lower
        else None
    )


def _stays_on_stream(baseline: Inspection, candidate: Inspection) -> str | None:
    strays = [launch.kernel for launch in candidate.launches if launch.side_stream]
    if strays and not any(launch.side_stream for launch in baseline.launches):
        return f"{strays[0]} is launched on another stream than the caller's"
    return None
