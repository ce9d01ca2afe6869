"""The commands that concern no one kernel: the runs, the machine, and stopping everything."""

import asyncio
from pathlib import Path
from typing import Any

from kernelopt.cli import report
from kernelopt.cli.story import told
from kernelopt.commands.doctor import doctor
from kernelopt.errors import KernelOptError
from kernelopt.jobs.codec import encode
from kernelopt.pool.control import Control
from kernelopt.settings import project_root
from kernelopt.store.index import Store
from kernelopt.story.reading import read_run
from kernelopt.story.visible import visible
from kernelopt_server.jobs import note_gpu, stop_jobs
from kernelopt_server.state import Server


def _projects(server: Server) -> list[Path]:
    return list(dict.fromkeys([*map(project_root, server.roots()), *(each.root for each in server.documents.values())]))


async def runs(server: Server, _: dict[str, Any]) -> list[dict[str, Any]]:
    found = [encode(run) | {"root": str(root)} for root in _projects(server) for run in Store(root).summaries()]
    return sorted(found, key=lambda run: run["started"], reverse=True)


async def show_run(server: Server, given: dict[str, Any]) -> dict[str, str]:
    root = next((root for root in _projects(server) if str(root) == given.get("root")), None)
    if root is None:
        raise KernelOptError(f"{given.get('root')} is not a project of this workspace")
    run = await asyncio.to_thread(read_run, Store(root).folder(str(given.get("run"))))
    return {"text": visible("\n".join(told(run.story, run.result))) + "\n"}


async def diagnose(server: Server, _: dict[str, Any]) -> dict[str, Any]:
    settings, control = server.settings(next(iter(_projects(server)), Path.cwd())), Control()
    server.asking.append(control)
    try:
        found = await asyncio.to_thread(doctor, settings, control)
    finally:
        control.abort.set()
        server.asking.remove(control)
    note_gpu(server, found.machine)
    return dict(encode(found), text="\n".join(report.diagnosis(found)) + "\n")


async def cancel(server: Server, _: dict[str, Any]) -> dict[str, int]:
    stop_jobs(server)
    return {"stopped": len(server.running)}
