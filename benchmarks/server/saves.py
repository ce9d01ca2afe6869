"""Saves of a kernel that is slower, and of ones that are only written otherwise."""

import contextlib
import itertools
import os
import tempfile
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.gates.races import KERNEL
from benchmarks.lsp_client import Editor, editing

POWER = 27
GOOD = KERNEL.format(percent=100, power=POWER)
NAMES = ("places", "index", "lanes", "at", "cells")
FORMS = (
    "2 * tl.load(x_ptr + offsets)",
    "tl.load(offsets + x_ptr) * 2",
    "tl.load(x_ptr + offsets) / 0.5",
    "-tl.load(x_ptr + offsets) * -2",
)


@contextlib.asynccontextmanager
async def _opened() -> AsyncIterator[Editor]:
    """With an empty Triton cache."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, TRITON_CACHE_DIR=f"{folder}/cache"):
        (path := Path(folder, "double.py")).write_text(GOOD, "utf-8")
        async with editing(path, GOOD, {"trusted": True, "diff_view": True}) as editor:
            await editor.idle()
            yield editor


async def _save(editor: Editor, text: str) -> dict[str, Any]:
    began, logged = time.monotonic(), len(editor.client.log_messages)
    editor.save(text)
    await editor.idle()
    await editor.lenses()
    return {
        "seconds": round(time.monotonic() - began, 1),
        "hint": "; ".join(each.message for each in editor.diagnostics),
        "timed": any(each.message.endswith(": timing") for each in editor.client.log_messages[logged:]),
    }


async def planted() -> dict[str, Any]:
    async with _opened() as editor:
        return await _save(editor, KERNEL.format(percent=130, power=POWER))


async def harmless() -> dict[str, Any]:
    """Each changes the kernel's code, so each is compared and timed."""
    edits = itertools.product(NAMES, FORMS)
    texts = [GOOD.replace("tl.load(x_ptr + offsets) * 2", form).replace("offsets", name) for name, form in edits]
    async with _opened() as editor:
        saves = [await _save(editor, text) for text in texts]
    counts = {"flagged": sum(bool(each["hint"]) for each in saves), "timed": sum(each["timed"] for each in saves)}
    return {"saves": len(saves), **counts, "each": saves}
