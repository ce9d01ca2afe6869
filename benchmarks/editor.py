"""An item through the language server: a client asks for the code action and applies the edit."""

import asyncio
from pathlib import Path
from typing import Any

from benchmarks.items import Item
from benchmarks.lsp_client import editing


def optimize_in_editor(item: Item, output: Path) -> dict[str, Any]:
    """Saves the edited document as `output`, and returns the server's result."""

    async def drive() -> dict[str, Any]:
        text, kernel = item.source.read_text("utf-8"), f"def {item.kernel}"
        output.write_text(text, "utf-8")
        async with editing(output, text) as editor:
            result: dict[str, Any] = await editor.execute((await editor.actions_at(kernel))[0])
            if "error" in result:
                raise RuntimeError(result["error"])
            if result["files"]:
                await editor.apply(await editor.action("Apply", kernel))
        output.write_text(editor.text, "utf-8")
        return result

    return asyncio.run(drive())
