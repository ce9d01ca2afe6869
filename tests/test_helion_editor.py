"""A Helion kernel in the editor, through a real server process."""

import pytest

from benchmarks.lsp_client import editing
from helion_lab import SCALE
from support import changed

KERNEL = "scale(x: torch"


@pytest.mark.asyncio
async def test_lenses_the_template_a_hint_on_save_and_watching(project):
    helper = project.write("gain.py", "GAIN = 1.0\n")
    bare = "from gain import GAIN\n" + changed(SCALE, "* factor", "* factor * GAIN").partition("\n\ndef get_inputs")[0]
    async with editing(project.write("k.py", bare), bare, {"trusted": True}) as editor:
        assert [lens.command.title for lens in await editor.lenses()][:2] == ["Optimize kernel", "Profile"]
        assert "def get_inputs" in (await editor.command("optimize"))["error"]
        await editor.apply(await editor.action("Add a get_inputs()", KERNEL))
        assert "1.0,  # factor" in editor.text
        editor.save(good := changed(editor.text, "randn(4096, 4096)", "randn(4096)"))
        await editor.idle()

        editor.save(changed(good, "= x[tile]", "= x[tile.index + 1]"))
        await editor.until(lambda: editor.diagnostics)
        (hint,) = editor.diagnostics
        assert "out of bounds" in hint.message and hint.range.start.line == editor.place("tile.index").line

        helper.write_text("GAIN = 2.0\n")
        await editor.until(lambda: not editor.diagnostics)
