"""Nsight Compute: the command that runs a process under it, and what its report says."""

import csv
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from kernelopt.errors import KernelOptError
from kernelopt.jobs.records import Advice, Counters

# Each brings rules with it.
SECTIONS = (
    *("SpeedOfLight", "MemoryWorkloadAnalysis", "MemoryWorkloadAnalysis_Tables", "ComputeWorkloadAnalysis"),
    *("Occupancy", "LaunchStats", "SchedulerStats", "WarpStateStats", "SourceCounters"),
)
METRICS = {
    "compute_percent": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "memory_percent": "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "dram_percent": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "tensor_percent": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "special_percent": "sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_elapsed",
    "read_bytes": "dram__bytes_read.sum",
    "written_bytes": "dram__bytes_write.sum",
    "l2_hit_percent": "lts__t_sector_hit_rate.pct",
    "occupancy_percent": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "possible_occupancy_percent": "sm__maximum_warps_per_active_cycle_pct",
    "waves": "launch__waves_per_multiprocessor",
}
STALL = re.compile(r"smsp__average_warps_issue_stalled_(\w+)_per_issue_active\.ratio")
MOST_RULES = MOST_STALLS = 3
RULE_CHARACTERS = 260
NOT_ALLOWED = "ncu may not read this GPU's counters: see https://developer.nvidia.com/ERR_NVGPUCTRPERM"


def find() -> str | None:
    return shutil.which("ncu") or shutil.which("ncu", path="/usr/local/cuda/bin")


def report_file(scratch: Path, pid: int) -> Path:
    return scratch / f"ncu-{pid}.csv"


def run_under(program: Sequence[str], scratch: Path) -> None:
    """Replaces this process. The clocks are left alone, since others share the card."""
    options = "--clock-control none --profile-from-start off --csv --page details --print-details all"
    options += " --print-units base --print-metric-name name"
    sections = [word for section in SECTIONS for word in ("--section", section)]
    command = [find() or "ncu", *options.split(), *sections, "--log-file", str(report_file(scratch, os.getpid()))]
    os.execve(command[0], [*command, *program], os.environ | {"LC_ALL": "C.UTF-8"})


def complaint(report: str) -> str | None:
    if "ERR_NVGPUCTRPERM" in report:
        return NOT_ALLOWED
    errors = re.findall(r"^==ERROR== *(.+)", report, re.MULTILINE)
    return f"ncu failed: {errors[0].strip()[:300]}" if errors else None


def read_report(report: str) -> list[Counters]:
    """One for each launch, in order."""
    launches: dict[str, list[dict[str, str]]] = {}
    for row in csv.DictReader((line for line in report.splitlines() if line.startswith('"')), restval=""):
        launches.setdefault(row.get("ID", ""), []).append(row)
    found = [_counters(rows) for rows in launches.values()]
    if not found or any(each.compute_percent is None for each in found):
        raise KernelOptError(complaint(report) or "ncu reported no counters")
    return found


def _counters(rows: list[dict[str, str]]) -> Counters:
    values = {
        row.get("Metric Name", ""): number for row in rows if (number := _number(row.get("Metric Value"))) is not None
    }
    cycles = {match[1]: value for name, value in values.items() if (match := STALL.fullmatch(name)) and value}
    waits = sorted(cycles.keys() - {"selected", "not_selected"}, key=lambda name: (-cycles[name], name))
    return Counters(
        rows[0].get("Kernel Name", "").removeprefix("_helion_"),
        stalls={name: round(100 * cycles[name] / sum(cycles.values()), 1) for name in waits[:MOST_STALLS]},
        advice=_advice(rows),
        **{field: values.get(name) for field, name in METRICS.items()},
    )


def _advice(rows: Iterable[dict[str, str]]) -> tuple[Advice, ...]:
    """A "local" estimate is of one unit's efficiency, which says little of the kernel's time."""
    found = [
        Advice(row["Rule Name"], gain, _opening(row["Rule Description"]))
        for row in rows
        if row.get("Estimated Speedup Type") == "global" and (gain := _number(row.get("Estimated Speedup")) or 0) >= 1
    ]
    return tuple(sorted(found, key=lambda each: -each.gain_percent)[:MOST_RULES])


def _opening(text: str) -> str:
    """The first sentences say what was found, and the rest is the same for every kernel."""
    kept, *rest = re.split(r"(?<=\.)\s+(?=[A-Z])", " ".join(text.split()))
    for sentence in rest:
        if len(kept) + len(sentence) > RULE_CHARACTERS or sentence.startswith(("Check ", "Find ", "See ")):
            break
        kept += f" {sentence}"
    return kept[: 2 * RULE_CHARACTERS]


def _number(text: str | None) -> float | None:
    match = re.fullmatch(r"[\d,]+(\.\d+)?", text or "")
    return float(match[0].replace(",", "")) if match else None
