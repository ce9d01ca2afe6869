"""The profiler: a profile in a few hundred tokens. A model chooses among the kernels where there are many."""

import collections
from collections.abc import Iterator, Sequence

from kernelopt.agents.consulting import Ask, Consulting, prompt, record
from kernelopt.analysis.bottleneck import bottlenecks
from kernelopt.analysis.counters import megabytes, readings, regime
from kernelopt.jobs.plurals import counted
from kernelopt.jobs.records import CallProfile, Launch, Machine, Profile
from kernelopt.jobs.wire import digest
from kernelopt.llm.parsing import json_object
from kernelopt.llm.records import Message

MOST_KERNELS = 3
MOST_CALLS = 3
SCHEMA = record(kernels={"type": "array", "items": {"type": "string"}})


def hardware(machine: Machine, arch: int) -> str:
    card = f"{machine.gpu} (sm_{machine.arch})" if machine.gpu else f"an NVIDIA GPU of architecture sm_{arch}"
    if machine.multiprocessors and machine.l2_bytes:
        card += f", with {machine.multiprocessors} multiprocessors and {machine.l2_bytes >> 20} MB of L2"
    return f"{card}. Triton is version {machine.triton}, and PyTorch {machine.torch}"


def by_time(profile: Profile) -> list[str]:
    times: collections.Counter[str] = collections.Counter()
    for launch in profile.launches:
        times[launch.kernel] += round(1e6 * (launch.time_ms or 0.0))
    return [name for name, _ in times.most_common()]


def key_of(kernels: Sequence[str]) -> str:
    """For a question that need be asked only once about these kernels."""
    return digest(" ".join(sorted(kernels)).encode())[:8]


def focus(consulting: Consulting, profile: Profile, system: str) -> list[str] | None:
    """The kernels that the other agents are told about. None while the model is being asked."""
    kernels = by_time(profile)
    if len(kernels) <= MOST_KERNELS:
        return kernels

    def wording(brevity: int) -> list[Message]:
        text = prompt("profiler", profile=describe(profile, kernels[: 12 >> brevity], 2), count=MOST_KERNELS)
        return [Message("system", system), Message("user", text)]

    reply = consulting.reply(Ask(f"focus-{key_of(kernels)}", "choosing the kernels to profile", wording, SCHEMA))
    if reply is None:
        return None
    chosen = (json_object(reply.text) or {}).get("kernels")
    return ([name for name in kernels if isinstance(chosen, list) and name in chosen] or kernels)[:MOST_KERNELS]


def describe(profile: Profile, kernels: Sequence[str], brevity: int = 0) -> str:
    calls = sorted(profile.calls, key=lambda call: -(call.time_ms or 0.0))
    shown = calls[: 1 if brevity else MOST_CALLS]
    lines = [line for call in shown for line in _call(profile, call, kernels, brevity)]
    if others := calls[len(shown) :]:
        lines.append(f"The workload has {counted(len(others), 'more call')}, such as ({others[0].inputs[:200]}).")
    return "\n".join(lines)


def _call(profile: Profile, call: CallProfile, kernels: Sequence[str], brevity: int) -> Iterator[str]:
    took = f"{call.time_ms:.4f} ms on the GPU, {call.launcher_ms:.3f} ms in Python" if call.time_ms else "not timed"
    yield f"Call ({call.inputs[:400]}): {took}."
    if call.bytes_moved:
        work = f" and its tl.dot calls did {call.flops / 1e9:,.1f} GFLOP" if call.flops else ""
        rate = f", {profile.matmul_tflops:.0f} TFLOP/s in cuBLAS" if profile.matmul_tflops else ""
        floor = f" The floor is {call.floor_ms:.4f} ms ({call.bound})." if call.floor_ms else ""
        yield (
            f"Inputs and outputs are {megabytes(call.bytes_moved)}{work}. "
            f"This card reaches {profile.copy_gb_per_s:.0f} GB/s in a copy{rate}.{floor}"
        )
    if not call.counters and (kind := regime(call)):
        yield f"Class: {kind}."
    for kernel in kernels:
        if launches := [launch for launch in call.launches if launch.kernel == kernel]:
            yield _launch(launches)
        for counters in (each for each in call.counters if each.kernel == kernel):
            yield from (
                f"  {label}: {text}" for label, text in readings(call, counters) if label != "rule" or not brevity
            )
    if rest := [launch for launch in call.launches if launch.kernel not in kernels]:
        yield f"{len(rest)} launches of other kernels take {sum(each.time_ms or 0.0 for each in rest):.4f} ms."
    yield from bottlenecks(call) if brevity < 2 else ()


def _launch(launches: list[Launch]) -> str:
    launch, total_ms = launches[0], sum(each.time_ms or 0.0 for each in launches)
    arguments = ", ".join(f"{name}={value!r:.24}" for name, value in launch.arguments.items())
    times = f", launched {len(launches)} times" * (len(launches) > 1) + f", {total_ms:.4f} ms" * bool(total_ms)
    facts = ""
    if binary := launch.binary:
        facts = (
            f"\n  compiled: {counted(binary.num_warps, 'warp')}, {counted(binary.num_stages, 'stage')}, "
            f"{binary.registers} registers, "
            f"{binary.spill_bytes} bytes spilled, {binary.shared_bytes} of {binary.shared_limit} bytes of shared "
            f"memory, {binary.load_bits}-bit loads" + f", tl.dot in {', '.join(binary.dots)}" * bool(binary.dots)
        )
    return f"{launch.kernel}[{launch.grid}]({arguments[:600]}){times}{facts}"
