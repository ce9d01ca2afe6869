"""Hints on save, through a real server process."""

import asyncio

import pytest
from lsprotocol import types

from benchmarks.lsp_client import Editor, editing
from kernelopt.commands.regression import slow_down
from kernelopt.gates.verdict import Speed
from kernelopt.targets.version import Version
from kernelopt_server import watching
from support import SCALE, changed

TRUSTED = {"trusted": True, "diff_view": True}
KERNEL = "scale_kernel(x_ptr"
WRONG = changed(SCALE, "x * factor", "x * factor + 1")


def checks(editor):
    return len(editor.client.progress_reports)


async def hints(editor, text):
    editor.save(text)
    await editor.idle()
    await editor.lenses()
    return [each.message for each in editor.diagnostics]


@pytest.mark.asyncio
async def test_a_hint_is_shown_restored_and_accepted(project):
    path = project.write("k.py", SCALE)
    async with editing(path, SCALE, TRUSTED) as editor:
        restyled = (
            changed(SCALE, "x * factor", "(x*factor)").replace("mal factor", "times factor") + "# More.\nOTHER = 1\n"
        )
        assert await hints(editor, restyled) == await hints(editor, "def (" + WRONG) == [] and checks(editor) == 0

        editor.save(changed(SCALE, "x * factor", "x * factor + 2"))
        await editor.until(lambda: checks(editor) == 1)
        (message,) = await hints(editor, WRONG + "# Mine.\n")
        assert message.startswith("outputs differ from the previous version when the inputs are (float32[4096], 0.5)")
        assert "where the previous version has" in message and "float64" not in message
        assert await hints(editor, WRONG + "# Still mine.\n") == [message] and checks(editor) == 2

    async with editing(path, path.read_text(), TRUSTED) as editor:
        await editor.until(lambda: editor.diagnostics)
        await editor.execute(await editor.action("Show what changed", KERNEL))
        (diff,) = editor.of_kind("showDiff")
        assert (diff.kind, ["(x*factor)" in each.text for each in diff.files]) == ("previous", [True])
        await editor.execute(await editor.action("Restore", KERNEL))
        assert "(x*factor)" in editor.text and editor.text.endswith("# Still mine.\n")
        editor.enter(WRONG)
        await editor.execute(await editor.action("Accept", KERNEL))
        assert await hints(editor, WRONG) == [] and checks(editor) == 0


def with_kernel(text, name):
    return text + "\n\n" + SCALE[SCALE.index("@triton") : SCALE.index("def scale(")].replace("scale_kernel", name)


@pytest.mark.asyncio
async def test_an_early_save_and_a_formatter_lose_no_hint_and_it_is_told_once(project):
    launch = "    second[(triton.cdiv(n, 128),)](out, out, n, factor, BLOCK=128)\n    return out"
    good, wrong = (with_kernel(changed(text, "    return out", launch), "second") for text in (SCALE, WRONG))
    async with editing(path := project.write("k.py", wrong), good, TRUSTED) as editor:
        editor.enter(wrong)
        editor.client.text_document_did_save(types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(editor.uri)))
        await editor.until(lambda: checks(editor))
        path.write_text(formatted := changed(wrong, "factor + 1", "factor  +  1"))
        await editor.idle()
        (message,) = await hints(editor, formatted + "# A comment.\n")
        assert message.startswith("outputs differ") and checks(editor) == 1
        await editor.command("accept")
        assert await hints(editor, formatted) == [] and checks(editor) == 1


@pytest.mark.asyncio
async def test_checks_go_on_after_a_helper_that_did_not_parse_is_mended(project):
    helper, text = project.write("gain.py", "GAIN = (\n"), "import gain\n" + SCALE
    async with editing(project.write("k.py", text), text, TRUSTED) as editor:
        await editor.lenses()
        Editor(editor.client, helper, "GAIN = (\n", editor.heard).save("GAIN = 1\n")
        await editor.idle()
        editor.save("import gain\n" + WRONG)
        await editor.until(lambda: checks(editor), 10)


@pytest.mark.asyncio
async def test_the_compiler_speaks_where_there_is_no_gpu(project):
    wide = SCALE.replace("128", "1024")
    async with editing(project.write("k.py", wide), wide, TRUSTED) as editor:
        await hints(editor, changed(wide, "x * factor", "x * nonesuch"))
        (found,) = editor.diagnostics
        assert (found.range.start, found.severity) == (editor.place("tl.store"), types.DiagnosticSeverity.Error)
        assert await hints(editor, SCALE) == ["scale_kernel's loads went from 128 to 32 bits (not timed)"]
        logging = changed(wide, "    return out", "    open('/dev/null', 'w').close()\n    return out")
        assert await hints(editor, logging) == [] and checks(editor) == 3


@pytest.mark.asyncio
async def test_a_saved_helper_is_checked_and_a_change_from_outside_is_adopted(project):
    helper = project.write("gain.py", "GAIN = 1\n")
    text = "from gain import GAIN\n" + changed(SCALE, "n, factor, BLOCK=", "n, factor * GAIN, BLOCK=")
    async with editing(project.write("k.py", text), text, TRUSTED) as editor:
        await editor.lenses()
        Editor(editor.client, helper, "GAIN = 1\n", editor.heard).save("GAIN = 2\n")
        await editor.until(lambda: editor.diagnostics)
        editor.client.text_document_did_close(
            types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(helper.as_uri()))
        )
        await editor.execute(await editor.action("Restore", KERNEL))
        assert helper.read_text() == "GAIN = 1\n"

        helper.write_text("GAIN = 3\n")
        await editor.until(lambda: not editor.diagnostics)
        await asyncio.sleep(3 * watching.SETTLE_S)
        assert await hints(editor, text + "# A comment.\n") == [] and checks(editor) == 1


@pytest.mark.asyncio
@pytest.mark.parametrize("options", [{"diff_view": True}, TRUSTED | {"check_on_save": False}])
async def test_a_save_runs_nothing_unless_the_client_has_asked_for_that(project, options):
    async with editing(project.write("k.py", SCALE), SCALE, options) as editor:
        assert await hints(editor, WRONG) == [] and checks(editor) == 0


@pytest.mark.parametrize(
    ("before", "after", "noise", "message"),
    [
        (0.30, 0.42, 0.01, "1.4x slower than the previous version (0.3 → 0.42 ms)"),
        (0.30, 0.32, 0.01, None),
        (0.30, 0.42, 0.30, None),
        (0.003, 0.004, 0.01, None),
    ],
)
def test_only_a_clear_slow_down_is_a_hint(before, after, noise, message):
    ratio = before / after
    found = slow_down(Speed(ratio, ratio * (1 - noise), ratio * (1 + noise), before, after, 0.01, 0.01), [])
    assert (found and found.message) == message


@pytest.mark.asyncio
async def test_the_watcher_polls_at_the_watch_limit_and_skips_environments(project, monkeypatch):
    class Exhausted(watching.PollingObserver):
        def schedule(self, *_, **__):
            raise OSError(28, "inotify watch limit reached")

    monkeypatch.setattr(watching, "Observer", Exhausted)
    project.write("env/pyvenv.cfg", "")
    theirs, ours, changed_event = project.write("env/lib/a.py", ""), project.write("src/a.py", ""), asyncio.Event()
    watcher = watching.Watcher(changed_event.set)
    watcher.watch([theirs, ours])
    try:
        await asyncio.sleep(0.2)
        theirs.write_text("x = 1\n")
        await asyncio.sleep(2.5)
        assert not changed_event.is_set()
        ours.write_text("x = 1\n")
        await asyncio.wait_for(changed_event.wait(), 30)
    finally:
        watcher.stop()


STORE = "mask=mask)\n\n\ndef scale"
MINE = "mask=mask)\n\n\ndef mine():\n    return {}\n\n\ndef scale"
GAIN = "\n\n\n@triton.jit"
GAINED = changed(SCALE, GAIN, f"\nGAIN = 2{GAIN}").replace("x * factor", "x * GAIN")
LAUNCHER = "\n\ndef again(x):\n    scale_kernel[(1,)](x, x, 1, 1.0, BLOCK=1)\n"


@pytest.mark.parametrize(
    ("good", "now", "restored"),
    [
        (SCALE, changed(WRONG, STORE, MINE.format(1)), changed(SCALE, STORE, MINE.format(1))),
        (SCALE, WRONG + LAUNCHER, SCALE + LAUNCHER),
        (SCALE, GAINED, SCALE),
        (GAINED, SCALE, GAINED),
        (SCALE, GAINED + "TWICE = 2 * GAIN", changed(GAINED, "x * GAIN", "x * factor") + "TWICE = 2 * GAIN\n"),
        (GAINED, changed(GAINED, "GAIN = 2", "GAIN = 2\nGAIN = 3"), GAINED),
        (GAINED, changed(GAINED, "GAIN = 2", "GAIN = 3; GAIN += 1"), GAINED),
    ],
    ids=["neighbour", "launcher", "added", "removed", "shared", "shadowed", "one line"],
)
def test_restoring_a_kernel_keeps_other_new_code(good, now, restored):
    earlier, later = (Version("k.py", "k.py", {"k.py": text}) for text in (good, now))
    assert later.restored(earlier, "scale_kernel") == {"k.py": restored}


def test_a_kernel_rests_only_on_its_own_part_of_a_helper():
    text = f"import sizes\n{SCALE.replace('128', 'sizes.BLOCK')}\nOTHER = sizes.OTHER\n"
    one, other, larger = (
        Version("k.py", "k.py", {"k.py": text, "sizes.py": "BASE = {}\nBLOCK = 2 * BASE\nOTHER = {}\n".format(*sizes)})
        for sizes in ((64, 1), (64, 2), (128, 2))
    )
    assert one.of_kernel("scale_kernel") == other.of_kernel("scale_kernel") != larger.of_kernel("scale_kernel")
    assert larger.restored(one, "scale_kernel") == {"sizes.py": other.texts["sizes.py"]}
