"""Start-up, memory, and the time of requests while a search runs and the user types."""

import asyncio
import re
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.items import ROOT
from benchmarks.lsp_client import editing

KERNEL = "softmax_kernel(x_ptr"
KEYSTROKE_S = 0.1


async def latency() -> dict[str, Any]:
    text = (ROOT / "examples/softmax.py").read_text("utf-8")
    times_ms: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "softmax.py")).write_text(text, "utf-8")
        began = time.perf_counter()
        async with editing(path, text) as editor:
            initialize_s = time.perf_counter() - began
            await editor.command("profile")  # so that each request has a result to look at
            search = asyncio.ensure_future(editor.command("optimize"))
            while not search.done():
                editor.enter(f"{text}\ntyped = {len(times_ms)}\n")
                for request in (editor.lenses(), editor.hover(KERNEL), editor.actions_at(KERNEL)):
                    began = time.perf_counter()
                    await request
                    times_ms.append((time.perf_counter() - began) * 1e3)
                await asyncio.sleep(KEYSTROKE_S)
            assert editor.client._server is not None
            status = Path(f"/proc/{editor.client._server.pid}/status").read_text()
    return {
        "initialize_s": round(initialize_s, 2),
        "peak_mb": round(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024),
        "requests": len(times_ms),
        "median_ms": round(statistics.median(times_ms), 1),
        "p95_ms": round(statistics.quantiles(times_ms, n=20)[-1], 1),
        "search": search.result()["outcome"],
    }
