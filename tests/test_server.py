"""The language server's commands, through a real server process."""

import asyncio
import os
import re
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.uris import to_fs_path

from benchmarks.lsp_client import editing
from support import IMPORTS, SCALE, changed, eventually, processes_with
from test_changes import commit

pytestmark = pytest.mark.asyncio
HELPER = "@triton.jit\ndef double(x):\n    return x * 2\n\n\n"
KERNEL = "scale_kernel(x_ptr"
COMMANDS = ["Optimize kernel", "Profile", "Verify against last commit"]


async def titles(editor):
    return [lens.command.title for lens in await editor.lenses()]


async def test_each_kernel_has_lenses_and_actions_and_nothing_else_does(project):
    text = changed(SCALE, IMPORTS, IMPORTS + HELPER).replace("x * factor", "double(x) * factor")
    async with editing(project.write("k.py", text), text, {"trusted": True}) as editor:
        action, *others = await editor.actions_at("mask = offsets")
        assert [action.title, *(each.title for each in others)] == ["Optimize kernel scale_kernel", *COMMANDS[1:]]
        assert action.command.command == "kernelopt.optimize"
        assert list(action.command.arguments) == [{"uri": editor.uri, "name": "scale_kernel"}]
        assert await editor.actions_at("return x * 2") == await editor.actions_at("def get_inputs") == []
        assert await titles(editor) == COMMANDS and await editor.hover(KERNEL) is None

        editor.enter(f"def broken(:\n{text}")
        assert await editor.actions_at("mask = offsets") == []
        assert {lens.range.start.line for lens in await editor.lenses()} == {editor.place(KERNEL).line - 1}
        assert "k.py:1: syntax error" in (await editor.command("optimize"))["error"]
        editor.save("import os\n")
        assert await editor.lenses() == [] and editor.client.diagnostics == {}
    assert not (project.root / ".kernelopt").exists()


async def test_a_winner_follows_edits_elsewhere_survives_a_restart_and_is_withdrawn_with_its_code(project):
    path = project.write("my kernels/größe.py", "# not saved yet\n")
    text = changed(SCALE, "    scale_kernel[", "    _ = '🚀'; scale_kernel[").replace("\n", "\r\n").rstrip()
    async with editing(path, text, {"diff_view": True}) as editor:
        search = asyncio.ensure_future(editor.execute((await editor.lenses())[0]))
        await editor.until(lambda: editor.client.progress_reports)
        editor.client.text_document_did_close(
            types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(editor.uri))
        )
        editor.client.text_document_did_open(
            types.DidOpenTextDocumentParams(types.TextDocumentItem(editor.uri, "python", editor.version, text))
        )
        editor.enter(text := f"# typed during the search\r\n{text}")
        result = await search
        assert (result["outcome"], result["speedup"]) == ("unmeasured", None)
        assert [d.code for d in editor.diagnostics] == ["unmeasured"]
        assert "\nGate 2, correctness: passed." in editor.diagnostics[0].message
        assert editor.diagnostics[0].range == types.Range(types.Position(7, 4), types.Position(7, 16))
        (reports,) = editor.client.progress_reports.values()
        assert "gate 2: correctness" in [report.message for report in reports]
        (diff,) = editor.of_kind("showDiff")
        assert diff.title.startswith("unmeasured suggestion")
        assert [gate.status for gate in diff.gates] == ["passed", "passed", "passed", "skipped"]
        (side,) = diff.files
        assert side.uri == editor.uri and side.text.startswith("# typed during") and "BLOCK=128)" not in side.text
        assert editor.of_kind("status")[-1].gpu == "" and editor.of_kind("refresh")
        assert "loads 32 bits at a time" in (await editor.hover(KERNEL)).contents.value

        editor.enter(text + "\r\n\r\ndef unrelated():\r\n    pass\r\n")
        await editor.until(lambda: editor.of_kind("resultChanged"))
        assert "def unrelated" in editor.of_kind("resultChanged")[0].files[0].text
        winner = await editor.action("Apply unmeasured suggestion", KERNEL)
        editor.enter(changed(text, "x * factor", "x + factor"))
        with pytest.raises(JsonRpcException, match="has changed since"):
            await editor.apply(winner)
        assert "has changed since" in (await editor.command("apply"))["error"]
        await editor.until(lambda: not editor.diagnostics and not editor.of_kind("resultChanged")[-1].files)
        assert await titles(editor) == COMMANDS
        (run,) = await editor.command("runs")
        assert "BLOCK=128" in (await editor.command("showRun", **run))["text"]

    async with editing(path, text, resolves=False) as editor:
        assert (await titles(editor))[3:] == ["10 registers, no spills, not timed", "Review unmeasured suggestion"]
        await editor.execute((await editor.lenses())[-1])
        patch = Path(to_fs_path(editor.client.shown_documents[0].uri)).read_text()
        assert "\n-    _ = '🚀'" in patch and "\n# Gate 4, performance: skipped." in patch
        assert len(await editor.apply(await editor.action("Apply", KERNEL))) == 1
        applied = editor.text
        assert "BLOCK=128)" not in applied and applied.count("\n") == applied.count("\r\n")
        assert (await titles(editor))[3:] == ["unmeasured suggestion applied"]

        editor.enter(text)
        assert await editor.command("apply") == {"applied": True} and editor.text == applied
        editor.enter(text)
        await editor.until(lambda: editor.diagnostics)
        await editor.execute(await editor.action("Discard", KERNEL))
        assert editor.diagnostics == [] and len(await titles(editor)) == 4
    assert path.read_text() == "# not saved yet\n"


async def test_a_profile_is_withdrawn_when_a_helper_changes_outside_the_editor(project):
    helper = project.write("lib/sizes.py", "BLOCK = 128\n")
    text = "from lib.sizes import BLOCK\n" + SCALE.replace("128", "BLOCK")
    async with editing(project.write("k.py", text), text) as editor:

        async def after(change):
            seen = len(editor.of_kind("refresh"))
            change()
            await editor.until(lambda: len(editor.of_kind("refresh")) > seen)
            return len(await titles(editor)) > len(COMMANDS)

        await editor.command("profile", line=8)
        await editor.until(lambda: editor.of_kind("refresh"))
        assert not await after(lambda: project.write("draft", "BLOCK = 64\n").replace(helper))
        assert await after(lambda: helper.write_text("BLOCK = 128  # as it was\n"))
        assert not await after(lambda: helper.parent.rename(project.root / "gone"))
        assert await after(lambda: project.write("lib/sizes.py", "BLOCK = 128\n"))
        assert not await after(lambda: helper.write_text("BLOCK = 256\n"))
        real = project.write("far/away/sizes.py", "BLOCK = 128\n")
        assert await after(lambda: (helper.unlink(), helper.symlink_to(real)))
        assert not await after(lambda: real.write_text("BLOCK = 256\n"))


async def test_unsaved_text_is_verified_against_the_last_commit(project):
    commit(project, {"k.py": SCALE})
    async with editing(
        project.root / "k.py", changed(SCALE, "offsets, mask=mask", "offsets"), {"lint": False}
    ) as editor:
        assert (await editor.execute((await editor.lenses())[2]))["verdict"] == "reject"
        (found,) = editor.diagnostics
        assert (found.range.start, found.severity) == (editor.place("x = tl.load"), types.DiagnosticSeverity.Error)
        assert "a load out of bounds" in found.message and "Repeat: kernelopt verify" in found.message
        assert re.fullmatch("rejected against commit [0-9a-f]{7}", (await titles(editor))[3])
        await editor.execute(await editor.action("Dismiss", KERNEL))
        assert editor.diagnostics == [] and await titles(editor) == COMMANDS

        editor.enter(changed(SCALE, "x * factor", "x * nonesuch"))
        assert "nonesuch" in (await editor.command("profile"))["error"]
        assert [each.range.start for each in editor.diagnostics] == [editor.place("tl.store")]


async def test_a_missing_workload_is_a_diagnostic_with_a_fix(project):
    text = SCALE[: SCALE.index("def get_inputs")].rstrip().replace("(x, factor)", "(x, factor: float)")
    async with editing(project.write("k.py", text), text) as editor:
        answer = await editor.command("optimize")
        assert "def get_inputs" in answer["error"]
        assert [d.message for d in editor.diagnostics] == [answer["error"]]
        await editor.apply(await editor.action("Add a get_inputs()", KERNEL))
        await editor.until(lambda: not editor.diagnostics)
        assert (await editor.command("profile"))["calls"][0]["inputs"] == "float32[4096, 4096], 1.0"


async def test_nothing_runs_in_an_untrusted_workspace(project):
    text = f"open({str(project.root / 'ran')!r}, 'w')\n{SCALE}"
    async with editing(project.write("k.py", text), text, {"trusted": False}) as editor:
        for verb in ("optimize", "profile", "verify"):
            assert "not trusted" in (await editor.command(verb))["error"]
    assert not (project.root / "ran").exists()


async def test_cancelling_stops_the_workers_while_the_server_goes_on_answering(project, monkeypatch):
    monkeypatch.setenv(marker := f"TEST_SERVER_{os.getpid()}", "1")
    text = f"open({str(project.root / 'ran')!r}, 'w')\nimport time\ntime.sleep(600)\n{SCALE}"
    async with editing(project.write("k.py", text), text) as editor:
        search = asyncio.ensure_future(editor.command("optimize"))
        await asyncio.to_thread(eventually, (project.root / "ran").exists)
        assert await titles(editor) == COMMANDS
        assert len(processes_with(marker)) > 1
        (token,) = editor.client.progress_reports
        editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
        assert await search == {"error": "it was cancelled"}
        assert len(processes_with(marker)) == 1
