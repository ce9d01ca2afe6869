"""The rules in the editor, through a real server process."""

import json
import subprocess
import sys

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from benchmarks.lsp_client import editing
from support import ROOT, changed

pytestmark = pytest.mark.asyncio
CASES = ROOT / "tests" / "cases" / "lint"
UNMASKED, FLOORED = ((CASES / f"{name}.py").read_text() for name in ("unmasked-load-vector", "grid-rounds-down"))
LOAD = "tl.load(gate_ptr"


def codes(editor):
    return [each.code for each in editor.diagnostics]


async def test_findings_follow_typing_in_an_untrusted_workspace_and_nothing_runs(project):
    text = f"open({str(project.root / 'ran')!r}, 'w')\n" + changed(UNMASKED, "gate = tl", "_ = '🚀'; gate = tl")
    text = text.replace("\n", "\r\n")
    async with editing(project.write("a folder/é.py", ""), text, {"trusted": False}) as editor:
        await editor.until(lambda: editor.diagnostics)
        (found,) = editor.diagnostics
        assert (found.code, found.severity) == ("KO201", types.DiagnosticSeverity.Warning)
        assert found.range == types.Range(editor.place(LOAD), editor.place("\r\n    tl.store"))
        assert [each.location.range.start for each in found.related_information] == [editor.place("tl.load(x_ptr")]

        editor.enter(changed(text, "    mask =", "    half = (\r\n    mask ="))
        await editor.until(lambda: editor.diagnostics[0].range.start == editor.place(LOAD))
        assert await editor.actions_at(LOAD) == []
        editor.enter(changed(text, "gate_ptr + offs)", "gate_ptr + offs, "))
        await editor.until(lambda: not editor.diagnostics)

        editor.enter(text)
        fix = await editor.action("Add mask=mask", LOAD)
        editor.enter(f"\r\n{text}")
        with pytest.raises(JsonRpcException, match="has changed since"):
            await editor.apply(fix)
        editor.enter(text)
        await editor.until(lambda: editor.diagnostics)
        await editor.apply(fix)
        assert editor.text == changed(text, "gate_ptr + offs)", "gate_ptr + offs, mask=mask)")
        await editor.until(lambda: not editor.diagnostics)

        editor.enter(text)
        await editor.until(lambda: editor.diagnostics)
        editor.client.text_document_did_close(
            types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(editor.uri))
        )
        await editor.until(lambda: not editor.diagnostics)
    assert not (project.root / "ran").exists()


async def test_a_finding_can_be_ignored_or_all_fixed_by_a_client_that_resolves_nothing(project):
    async with editing(project.write("k.py", FLOORED), FLOORED, resolves=False) as editor:
        actions = await editor.actions_at("count // chunk")
        assert [(each.title, each.is_preferred) for each in actions] == [
            ("Round up with triton.cdiv", True),
            ("Ignore KO302 on this line", False),
        ]
        await editor.until(lambda: editor.diagnostics)
        await editor.apply(actions[1])
        assert editor.text == changed(FLOORED, "CHUNK=chunk)", "CHUNK=chunk)  # kernelopt: ignore[KO302]")
        await editor.until(lambda: not editor.diagnostics)

        editor.enter(changed(FLOORED, ": tl.constexpr", ""))
        top = types.Range(types.Position(0, 0), types.Position(0, 0))
        context = types.CodeActionContext([], only=["source.fixAll"])
        params = types.CodeActionParams(types.TextDocumentIdentifier(editor.uri), top, context)
        (action,) = await editor.client.text_document_code_action_async(params)
        await editor.apply(action)
        assert editor.text == changed(FLOORED, "count // chunk", "triton.cdiv(count, chunk)")


async def test_findings_and_results_are_shown_together(project):
    async with editing(project.write("k.py", UNMASKED), UNMASKED) as editor:
        await editor.command("optimize")  # there is no workload
        await editor.until(lambda: codes(editor) == ["not-run", "KO201"])
        await editor.command("dismiss")
        assert codes(editor) == ["KO201"]


async def test_the_projects_and_the_users_settings_hold_and_a_wrong_one_is_named_once(project):
    text = changed(FLOORED, ": tl.constexpr", "") + UNMASKED
    project.write("pyproject.toml", '[tool.kernelopt.lint]\nignore = ["KO1"]\n')
    async with editing(project.write("k.py", text), text, {"lint_ignore": ["missing-mask"]}) as editor:
        await editor.until(lambda: editor.diagnostics)
        assert codes(editor) == ["KO302"]
        project.write("pyproject.toml", '[tool.kernelopt.lint]\nignore = ["KO9"]\n')
        for extra in ("", "\n"):
            editor.enter(extra + text)
            await editor.until(
                lambda: codes(editor)[0] == "KO101" and editor.diagnostics[0].range.start == editor.place("tl.arange")
            )
        (message,) = editor.client.messages
        assert "there is no rule 'KO9'" in message.message


async def test_the_rules_can_be_turned_off(project):
    async with editing(project.write("k.py", FLOORED), FLOORED, {"lint": False}) as editor:
        assert await editor.actions_at("count // chunk") == []


async def test_the_server_starts_without_the_rules(project):
    """Python lists its imports on standard error, and the server's start is over once `initialize` is answered."""
    folders = [{"uri": project.root.as_uri(), "name": "project"}]
    params = {"processId": None, "rootUri": None, "capabilities": {}, "workspaceFolders": folders}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params})
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kernelopt", "serve"],
        input=f"Content-Length: {len(body)}\r\n\r\n{body}".encode(),
        capture_output=True,
        timeout=60,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert b"codeActionProvider" in done.stdout and "kernelopt_server.linting" in imported
    assert imported.isdisjoint({"kernelopt.lint.rules", "kernelopt.lint.analysis", "torch", "triton"})
