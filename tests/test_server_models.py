"""A PyTorch model in the editor, through a real server process."""

import contextlib
import dataclasses
import re
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.uris import to_fs_path

from benchmarks import lsp_client
from kernelopt.exports.writing import MARK
from kernelopt.targets.load import models_in
from kernelopt.targets.version import followed_lines
from support import ROOT, SCALE, changed

NET = """\
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(8, 32)

    def forward(self, x):
        y = self.head(x)
        y = y.flip(1)
        return torch.cumsum(y, 1).flip(1)


def get_inputs():
    return [torch.randn(8, 8)]
"""
NAME, HEAD, FLIP, SUM = "Model(nn", "y = self.head", "y = y.flip", "return torch.cumsum"
COMMANDS = ["Optimize model", "Profile"]
USE = "from net_kernelopt import optimize; model = optimize(model.eval())"
EARLIER = f'"""{MARK}: a faster torch.compile for net.py."""\n\nPLAN = {{}}\n'


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/model_rig"))


class Editor(lsp_client.Editor):
    """It creates files too."""

    def take(self, edit):
        changes = list(edit.document_changes)
        while isinstance(changes[0], types.CreateFile):
            creation = changes.pop(0)
            assert creation.options is None
            Path(to_fs_path(creation.uri)).touch(exist_ok=False)
        return super().take(types.WorkspaceEdit(document_changes=changes))

    async def titles(self):
        return [lens.command.title for lens in await self.lenses()]

    async def times(self):
        """By the code of their lines."""
        whole = types.Range(types.Position(0, 0), types.Position(1000, 0))
        hints = await self.client.text_document_inlay_hint_async(types.InlayHintParams(self._id, whole))
        lines = self.text.split("\n")
        assert all(hint.position.character == len(lines[hint.position.line]) for hint in hints)
        return {lines[hint.position.line].strip(): hint for hint in hints}

    @property
    def message(self):
        return self.client.messages[-1].message


@contextlib.asynccontextmanager
async def editing(path, text, options=None, resolves=True, creates=True):
    capabilities = lsp_client._capabilities(resolves)
    capabilities.workspace.inlay_hint = types.InlayHintWorkspaceClientCapabilities(refresh_support=True)
    capabilities.workspace.workspace_edit.resource_operations = [types.ResourceOperationKind.Create] * creates
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lsp_client, "_capabilities", lambda _: capabilities)
        patch.setattr(lsp_client, "Editor", Editor)
        async with lsp_client.editing(path, text, options, resolves) as editor:
            editor.client.feature(types.WORKSPACE_INLAY_HINT_REFRESH)(lambda _: editor.heard.append(("times", None)))
            yield editor


@pytest.mark.parametrize(
    ("definition", "place"),
    [
        ("@wrap\nclass Net(torch.nn.Module):\n    pass", ("Net", 2, 4, 3, 6)),
        ("def get_model():\n    pass", ("get_model", 2, 3, 2, 4)),
        ("Model = torch.nn.ReLU", ("Model", 2, 2, 2, 0)),
        ("from zoo import (\n    Net as Model,\n)", ("Model", 2, 4, 3, 11)),
        ("if NEW:\n    class Model: ...", ("Model", 3, 3, 3, 10)),
        ("class One(torch.nn.Module): ...\nclass Other(torch.nn.Module): ...", None),
    ],
)
def test_a_model_is_where_its_name_is_bound(definition, place):
    found = models_in(f"import torch\n{definition}\ndef get_inputs(): ...\n")
    assert [dataclasses.astuple(each) for each in found] == [place] * bool(place)


def test_lines_follow_a_formatter():
    one = "def f(x):\n    y = x.relu().sum()\n    return g(y)\n"
    other = 'def f(x):\n    """Sums."""\n    y = (\n        x.relu()\n        .sum()\n    )\n    return g(y)  # g\n'
    assert [followed_lines(one, other)[line] for line in (2, 3)] == [4, 7]
    assert [followed_lines(other, one)[line] for line in (4, 5, 7)] == [2, 2, 3]


@pytest.mark.asyncio
async def test_a_model_with_inputs_has_actions_and_is_not_run_on_save(project):
    text = f"open({str(project.root / 'ran')!r}, 'w')\n{NET}"
    bare = text[: text.index("def get_inputs")]
    async with editing(project.write("net.py", bare), bare, {"trusted": True, "diff_view": True}) as editor:
        assert await editor.lenses() == await editor.actions_at(HEAD) == []
        editor.save(text)
        assert await editor.titles() == COMMANDS
        assert [lens.range.start for lens in await editor.lenses()] == [editor.place("class Model")] * 2
        optimize, profile = await editor.actions_at(HEAD)
        assert (optimize.title, profile.title) == ("Optimize model Model", "Profile")
        assert list(optimize.command.arguments) == [{"uri": editor.uri, "name": "Model"}]
        assert await editor.actions_at("def get_inputs") == []

        editor.save(changed(text, "y.flip(1)", "y.flip(0)"))
        await editor.idle()
        assert editor.of_kind("status") == [] and editor.diagnostics == []
        editor.enter(f"def broken(:\n{text}")
        assert [lens.range.start for lens in await editor.lenses()] == [editor.place("class Model")] * 2

        editor.enter(text)
        assert "is a model" in (await editor.command("verify"))["error"]
        assert "not recorded" in (await editor.command("record"))["error"]
        assert "no model named Other" in (await editor.command("optimize", name="Other"))["error"]
    assert not (project.root / "ran").exists() and not (project.root / ".kernelopt").exists()


@pytest.mark.asyncio
async def test_a_model_that_cannot_run_says_why(project):
    bare = NET[: NET.index("def get_inputs")]
    async with editing(project.write("net.py", bare), bare) as editor:
        assert "has no inputs for its model" in (await editor.command("optimize"))["error"]
        assert [each.range.start for each in editor.diagnostics] == [editor.place(NAME)]
        editor.enter(NET)
        await editor.until(lambda: not editor.diagnostics)
        own = project.write("net_kernelopt.py", "mine = 1\n")
        assert "a file of your own" in (await editor.command("optimize", name="Model"))["error"]
        assert own.read_text() == "mine = 1\n"
        own.unlink()
        assert "a model needs a GPU" in (await editor.command("profile"))["error"]
    async with editing(project.root / "net.py", NET, {"trusted": False}) as editor:
        assert "not trusted" in (await editor.command("profile"))["error"]


@pytest.mark.asyncio
async def test_an_export_has_no_actions_and_is_not_compared_on_save(project):
    text = EARLIER + SCALE
    async with editing(project.write("net_kernelopt.py", text), text, {"trusted": True, "diff_view": True}) as editor:
        assert await editor.lenses() == await editor.actions_at("mask = offsets") == []
        editor.save(changed(text, "x * factor", "x + factor"))
        await editor.idle()
        assert editor.of_kind("status") == []
        assert "the model's own file" in (await editor.command("optimize"))["error"]


@pytest.mark.asyncio
async def test_a_profile_puts_times_on_the_lines_of_unsaved_text(project, rig):
    async with editing(path := project.write("net.py", "# not saved yet\n"), NET) as editor:
        assert await editor.times() == {}
        await editor.execute((await editor.lenses())[1])
        await editor.until(lambda: editor.of_kind("times"))
        head, flip, total = (times := await editor.times()).values()
        assert [code.split("(")[0] for code in times] == [HEAD, FLIP, SUM]
        assert head.label == "0.1 ms" and flip.label.endswith(" ms, shared")
        assert re.search(r"name +kind +time +floor\n\S*addmm +cuBLAS +0\.1000 ms", head.tooltip.value)
        assert len(re.findall(r"triton_\w+ (?:\*)? +generated +[\d.]+ ms +[\d.]+ ms", total.tooltip.value)) == 2
        assert (await editor.hover(SUM)).contents == total.tooltip and await editor.hover("super()") is None
        assert "of the time is in generated kernels" in (await editor.hover(NAME)).contents.value
        assert "of the time is in generated kernels" in editor.message
        assert re.fullmatch(r"[\d.]+ ms, \d+% in generated kernels", (await editor.titles())[2])

        labels = [hint.label for hint in times.values()]
        editor.enter(text := "# a remark\n" + changed(NET, "self.head(x)", "self.head( x )  # größe"))
        assert [hint.label for hint in (await editor.times()).values()] == labels
        editor.enter(changed(NET, FLIP, "y = (y.flip"))
        assert [hint.label for hint in (await editor.times()).values()][-1:] == labels[-1:]
        editor.enter(changed(text, "Linear(8, 32)", "Linear(8, 64)"))
        assert await editor.times() == {} and await editor.hover(SUM) is await editor.hover(NAME) is None
        await editor.until(lambda: len(editor.of_kind("times")) > 1)
    async with editing(path, text) as editor:
        assert [hint.label for hint in (await editor.times()).values()] == labels


@pytest.mark.asyncio
async def test_a_result_creates_the_export_and_overwrites_nothing_else(project, rig):
    path, export = project.write("net.py", "# not saved yet\n"), project.root / "net_kernelopt.py"
    async with editing(path, NET, {"diff_view": True}) as editor:
        result = await editor.command("optimize", name="Model")
        assert (result["outcome"], result["export"]) == ("optimized", export.name)
        assert len(await editor.times()) == 3 and not export.exists()
        (diff,), (note,) = editor.of_kind("showDiff"), editor.diagnostics
        (side,) = diff.files
        assert (side.uri, side.new) == (export.as_uri(), True) and "def optimize(" in side.text
        assert re.fullmatch(r"[\d.]+x faster model: create net_kernelopt.py", diff.title)
        assert USE in diff.summary[0] and USE in note.message and note.range.start == editor.place(NAME)
        action = await editor.action("Apply", NAME)

        editor.enter(changed(NET, "y.flip(1)", "y.flip(0)"))
        with pytest.raises(JsonRpcException, match="has changed since"):
            await editor.apply(action)
        await editor.until(lambda: not editor.diagnostics and not editor.of_kind("resultChanged")[-1].files)
        editor.enter(f"{NET}\n\nif __name__ == '__main__':\n    {USE}\n")

        for content in (b"mine = 1\n", b"\xff\xfe", EARLIER.encode()):
            export.write_bytes(content)
            with pytest.raises(JsonRpcException, match="not overwritten"):
                await editor.apply(action)
            assert "not overwritten" in (await editor.execute(await editor.action("Apply", NAME)))["error"]
            assert export.read_bytes() == content
        export.unlink()
        await editor.until(lambda: editor.diagnostics)

        await editor.apply(action)
        assert export.read_text() == side.text
        assert await editor.execute(action) == {"shown": True}
        assert USE in editor.message and editor.client.shown_documents[-1].uri == export.as_uri()
        await editor.until(lambda: not editor.diagnostics)
        export.write_text(f"# formatted\n{side.text}")
        assert re.fullmatch(r"[\d.]+ ms, [\d.]+x faster, with net_kernelopt.py", (await editor.titles())[-1])
        assert "already holds" in (await editor.command("apply"))["error"] and len(await editor.times()) == 3
        assert project.json("check", export.name) == []

    export.unlink()
    async with editing(path, NET, resolves=False, creates=False) as editor:
        refusal = (await editor.execute(await editor.action("Apply", NAME)))["error"]
        assert "Create an empty net_kernelopt.py" in refusal and f"resume {result['run']} --apply" in refusal
        await editor.command("review")
        assert "\n+def optimize(" in Path(to_fs_path(editor.client.shown_documents[0].uri)).read_text()
        export.touch()
        await editor.apply(await editor.action("Apply", NAME))
        assert export.read_text() == side.text
    export.unlink()
    async with editing(path, NET) as editor:
        assert await editor.command("apply") == {"applied": True} and export.read_text() == side.text
        assert USE in editor.message and path.read_text() == "# not saved yet\n"


@pytest.mark.asyncio
async def test_a_result_replaces_the_export_that_its_search_began_with(project, rig):
    export = project.write("net_kernelopt.py", EARLIER)
    text = f"{NET}\n\ndef main():\n    from net_kernelopt import optimize\n"
    async with editing(project.write("net.py", text), text) as editor:
        await editor.command("optimize")
        assert USE in editor.message
        action = await editor.action("Apply", NAME)
        assert action.title.endswith("replace net_kernelopt.py")

        item = types.TextDocumentItem(export.as_uri(), "python", 1, f"{EARLIER}# typed, and not saved\n")
        editor.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        assert "not overwritten" in (await editor.command("apply"))["error"]
        closed = types.TextDocumentIdentifier(item.uri)
        editor.client.text_document_did_close(types.DidCloseTextDocumentParams(closed))

        await editor.apply(action)
        assert "def optimize(" in export.read_text() and "PLAN = {}" not in export.read_text()
        assert (await editor.titles())[-1].endswith("with net_kernelopt.py") and len(await editor.times()) == 3
