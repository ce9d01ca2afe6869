"""The sentences that the terminal and the page share."""

from collections.abc import Iterator, Sequence

from kernelopt.analysis.bottleneck import bottlenecks, summary
from kernelopt.analysis.counters import readings
from kernelopt.gates.verdict import Gate, Speed
from kernelopt.jobs.plurals import counted
from kernelopt.jobs.records import Launch, Machine, Profile
from kernelopt.llm.records import Usage
from kernelopt.search.result import Result
from kernelopt.story.records import Finalist, Plan, Point, Story, Try, Tuning

Row = tuple[str, str]
RANKING = "Search timings only rank candidates. Only gate 4's figure is a measured speed-up."
ORIGINS = {"own": "the tuner's", "foreign": "model-written", "variant": "model-written, then tuned"}
MISSING = "no diff: a file is missing from the run's folder"


def machine(found: Machine) -> str:
    return f"{found.gpu or 'no GPU'}, torch {found.torch}, Triton {found.triton}"


def baseline(profile: Profile) -> Iterator[Row]:
    yield "time" if profile.time_ms else "compiled", summary(profile)
    for call in profile.calls:
        yield "inputs", call.inputs
        yield from (("kernel", _launch(each)) for each in {launch.kernel: launch for launch in call.launches}.values())
        yield from (("finding", sentence) for sentence in bottlenecks(call))


def counters(profile: Profile) -> Iterator[Row]:
    for call in profile.calls:
        for each in call.counters:
            yield "counters of", each.kernel
            yield from readings(call, each)
    if profile.no_counters:
        yield "no counters", profile.no_counters


def _launch(launch: Launch) -> str:
    facts = [f"grid {'x'.join(map(str, launch.grid))}"]
    if binary := launch.binary:
        spills = f"{binary.spill_bytes} bytes spilled" if binary.spill_bytes else "no spills"
        warps = counted(binary.num_warps, "warp")
        facts += [warps, f"{binary.registers} registers", spills, f"{binary.load_bits}-bit loads"]
    return f"{launch.kernel}: {', '.join(facts)}"


def counts(tuning: Tuning) -> str:
    return ", ".join(f"{count} {status}" for status, count in tuning.counts.items())


def search_time(point: Point) -> str:
    if point.search_ms and point.search_ratio:
        return f"{point.search_ms:.4f} ms, {point.search_ratio:.2f}x the baseline's speed (search timing)"
    return "not timed"


def tuner(tuning: Tuning) -> Iterator[Row]:
    yield "tried", counts(tuning)
    if best := tuning.best:
        yield "best", f"candidate {best.candidate}: {', '.join(tuning.changes)}"
        yield from [("time", search_time(best))] * bool(best.search_ms)
    elif "timed" in tuning.counts:
        yield "best", "none beat the baseline"


def parent(plan: Plan) -> str:
    if plan.parent is None:
        return "the baseline"
    return f"candidate {plan.parent.candidate} ({ORIGINS[plan.parent.origin]}): {', '.join(plan.parent.changes)}"


def fate(attempt: Try) -> str:
    place = " on another machine" * attempt.away
    if attempt.status == "failed":
        return "failed when it was run" if attempt.error is not None else _turned_away(attempt.gates) + place
    if attempt.status == "untried":
        return f"checked{place}, not yet run" if attempt.gates else "not yet checked"
    return f"passed gates 1 and 2{place}"


def outcome(plan: Plan) -> Iterator[Row]:
    if plan.written is None:
        return
    yield "as written", search_time(plan.written)
    if (tuning := plan.tuning) and tuning.best:
        yield "tuned", search_time(tuning.best)
        yield "tuning", f"candidate {tuning.best.candidate}: {', '.join(tuning.changes)} (of {counts(tuning)})"
    elif tuning:
        yield "tuning", f"no gain{' yet' * ('untried' in tuning.counts)} (of {counts(tuning)})"


def verdict(finalist: Finalist) -> str:
    if finalist.timing:
        return f"passed all four gates: {speed(finalist.timing)}"
    if all(gate.status == "passed" for gate in finalist.gates[:3]) and finalist.gates[-1].status == "skipped":
        return "passed gates 1-3, not timed"
    return _turned_away(finalist.gates)


def speed(timing: Speed) -> str:
    return f"{timing.speedup:.2f}x faster (95% interval {timing.low:.2f}-{timing.high:.2f})"


def tokens(usage: Usage) -> str:
    tokens = f"{usage.prompt_tokens:,} tokens sent and {usage.completion_tokens:,} received"
    return f"{counted(usage.replies, 'reply', 'replies')}; {'about ' * usage.estimated}{tokens}"


def ending(result: Result) -> Iterator[Row]:
    if timing := result.timing:
        yield "GPU time", f"{timing.baseline_ms:.4f} → {timing.candidate_ms:.4f} ms"
        yield "launcher", f"{timing.baseline_launcher_ms:.4f} → {timing.candidate_launcher_ms:.4f} ms"
    yield "search", f"{result.seconds:g} s" + f"; {result.reason}" * (result.outcome == "optimized")
    if turned_away := [f"{count} by the {name} gate" for name, count in result.rejections.items() if count]:
        yield "turned away", ", ".join(turned_away)


def unfinished(story: Story) -> str:
    best = f"the best so far is {speed(story.verified)}{story.verified.caveat}" if story.verified else "no result yet"
    return f"unfinished: {best}"


def _turned_away(gates: Sequence[Gate]) -> str:
    return next((f"turned away by the {gate.name} gate" for gate in gates if gate.status != "passed"), "turned away")
