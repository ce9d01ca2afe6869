import asyncio
from pathlib import Path

from benchmarks.itemized import run_items
from benchmarks.server.latency import latency
from benchmarks.server.saves import harmless, planted

run_items(
    Path(__file__).parent,
    {
        "cpu/latency": lambda: asyncio.run(latency()),
        "gpu/planted": lambda: asyncio.run(planted()),
        "gpu/harmless": lambda: asyncio.run(harmless()),
    },
)
