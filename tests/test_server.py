import asyncio
import os

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from benchmarks.lsp_client import editing
from support import IMPORTS, SCALE, changed, eventually, processes_with

pytestmark = pytest.mark.asyncio
HELPER = "@triton.jit\ndef double(x):\n    return x * 2\n\n\n"


async def test_each_kernel_has_an_action_and_nothing_else_does(project):
    text = changed(SCALE, IMPORTS, IMPORTS + HELPER).replace("x * factor", "double(x) * factor")
    async with editing(project.write("k.py", text), text) as editor:
        (action,) = await editor.actions_at("mask = offsets")
        assert action.title == "Optimize kernel scale_kernel"
        assert action.command.command == "kernelopt.optimize"
        assert list(action.command.arguments) == [{"uri": editor.uri, "name": "scale_kernel"}]
        assert await editor.actions_at("return x * 2") == []
        assert await editor.actions_at("def get_inputs") == []
        editor.enter(text + "def broken(:\n")
        assert await editor.actions_at("mask = offsets") == []


@pytest.mark.parametrize("resolves", [True, False])
async def test_unsaved_text_is_optimized_and_the_winner_is_an_edit(project, resolves):
    path = project.write("k.py", "# not saved yet\n")
    text = SCALE.replace("\n", "\r\n").rstrip()
    async with editing(path, text, resolves=resolves) as editor:
        result = await editor.execute((await editor.actions_at("def scale_kernel"))[0])
        assert (result["outcome"], result["speedup"]) == ("unmeasured", None)
        assert [d.code for d in editor.diagnostics] == ["unmeasured", "static", "correctness", "model", "performance"]
        assert editor.diagnostics[2].message.startswith("Gate 2, correctness: passed.")
        assert editor.diagnostics[0].range == types.Range(types.Position(6, 4), types.Position(6, 16))
        (reports,) = editor.client.progress_reports.values()
        assert "gate 2: correctness" in [report.message for report in reports]

        _, winner = await editor.actions_at("def scale_kernel")
        assert winner.title.startswith("Apply unmeasured suggestion")
        assert len(await editor.apply(winner)) == 1
        assert "BLOCK=128)" not in editor.text
        assert editor.text.count("\n") == editor.text.count("\r\n")
        assert len(await editor.actions_at("def scale_kernel")) == 1
        assert editor.diagnostics == []
    assert path.read_text() == "# not saved yet\n"


async def test_a_result_is_withdrawn_while_the_code_differs(project):
    async with editing(project.write("k.py", SCALE), SCALE) as editor:
        await editor.execute((await editor.actions_at("def scale_kernel"))[0])
        _, winner = await editor.actions_at("def scale_kernel")
        editor.enter(changed(SCALE, "x * factor", "x + factor"))
        with pytest.raises(JsonRpcException, match="has changed since"):
            await editor.apply(winner)
        assert editor.diagnostics == []
        editor.enter(SCALE)
        assert len(await editor.actions_at("def scale_kernel")) == 2
        assert len(editor.diagnostics) == 5


async def test_a_missing_workload_is_a_diagnostic(project):
    text = SCALE[: SCALE.index("def get_inputs")]
    async with editing(project.write("k.py", text), text) as editor:
        answer = await editor.execute((await editor.actions_at("def scale_kernel"))[0])
        assert "def get_inputs" in answer["error"]
        assert [d.message for d in editor.diagnostics] == [answer["error"]]


async def test_nothing_runs_unasked_or_in_an_untrusted_workspace(project):
    text = f"open({str(project.root / 'ran')!r}, 'w')\n{SCALE}"
    async with editing(project.write("k.py", text), text, {"trusted": False}) as editor:
        answer = await editor.execute((await editor.actions_at("def scale_kernel"))[0])
        assert "not trusted" in answer["error"]
    assert not (project.root / "ran").exists()


async def test_cancelling_stops_the_workers_while_the_server_goes_on_answering(project, monkeypatch):
    monkeypatch.setenv(marker := f"TEST_SERVER_{os.getpid()}", "1")
    text = f"open({str(project.root / 'ran')!r}, 'w')\nimport time\ntime.sleep(600)\n{SCALE}"
    async with editing(project.write("k.py", text), text) as editor:
        search = asyncio.ensure_future(editor.execute((await editor.actions_at("def scale_kernel"))[0]))
        await asyncio.to_thread(eventually, (project.root / "ran").exists)
        assert len(await editor.actions_at("def scale_kernel")) == 1
        assert len(processes_with(marker)) > 1
        (token,) = editor.client.progress_reports
        editor.client.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(token))
        assert await search == {"error": "the search was cancelled"}
        assert len(processes_with(marker)) == 1
