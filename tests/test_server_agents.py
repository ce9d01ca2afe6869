"""The agents in the editor: one search through a real server process, and what becomes of results such as theirs."""

import asyncio
import contextlib
import dataclasses
import threading

import pytest
from lsprotocol import types

import llm_server
from benchmarks.lsp_client import editing
from fake_gpu import FakeGpu
from kernelopt.commands.optimize import optimize
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import Settings
from kernelopt.store.notebook import Entry, Notebook, Winner, save_notebook
from kernelopt.targets.base import Request
from kernelopt.targets.version import Version, take_version
from kernelopt_server import entries
from scripts import code, plans, role
from support import IMPORTS, SCALE, changed

KEY = "sk-only-for-the-endpoint"
KERNEL = "scale_kernel(x_ptr"
TITLE, SHOWN = "Widen $(zap) [loads](command:x)", "Widen $ (zap) [loads] (command:x)"
# No launch parameter widens these loads, so the suggestion can only be the agents'.
NARROW = (
    SCALE.replace(", BLOCK: tl.constexpr", "").replace(", BLOCK=128", "").replace("BLOCK", "32").replace("128", "32")
)
HELPER = "@triton.jit\ndef times(x, factor):\n    return x * factor\n\n\n"
WIDE = changed(NARROW, IMPORTS, IMPORTS + HELPER).replace("32", "1024").replace("x * factor,", "times(x, factor),")
OTHER = "@triton.jit\ndef other(x):\n    return x\n\n\n"


async def labels(editor):
    """By kernel."""
    lenses = [lens.command for lens in await editor.lenses() if lens.command.command == "kernelopt.profile"]
    return {each.arguments[0]["name"]: each.title for each in lenses if each.title != "Profile"}


@pytest.mark.asyncio
async def test_a_search_names_its_plans_and_keeps_its_result_when_the_key_is_refused(project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    checking = threading.Event()

    def respond(body):
        if role(body) == "planner":
            return plans(TITLE, "Too late")
        if TITLE in body["messages"][1]["content"]:
            return code(WIDE)
        checking.wait(60)
        return llm_server.error(401, f"Incorrect API key provided: {KEY}")

    with llm_server.scripted(respond) as endpoint:
        options = {"diff_view": True, "trusted": True, "llm": "scripted", "llm_url": endpoint.url}
        async with editing(project.write("k.py", NARROW), NARROW, options) as editor:
            client = editor.client

            def progress():
                reports = (each for reports in client.progress_reports.values() for each in reports)
                return [each.message for each in reports if isinstance(each, types.WorkDoneProgressReport)]

            search = asyncio.ensure_future(editor.command("optimize"))
            await editor.until(lambda: f"checking: {SHOWN}" in progress() or search.done())
            checking.set()
            result = await search
            assert (result["outcome"], result["changes"]) == ("unmeasured", [TITLE])
            assert f"writing: {SHOWN}" in progress()
            assert set(endpoint.authorizations) == {f"Bearer {KEY}"}
            (warning,) = client.messages
            assert warning.type == types.MessageType.Warning and "did not accept the key" in warning.message
            (diff,) = editor.of_kind("showDiff")
            assert (diff.title, diff.files[0].text) == (f"unmeasured suggestion: {SHOWN}", WIDE)
            assert "did not accept the key" in diff.summary[0] and "240 tokens for 2 replies" in diff.summary[1]

            editor.enter(changed(NARROW, IMPORTS, IMPORTS + OTHER))
            await editor.apply(await editor.action(f"Apply {diff.title}", KERNEL))
            assert editor.text == changed(WIDE, IMPORTS, IMPORTS + OTHER)
            assert (await labels(editor))["scale_kernel"] == "unmeasured suggestion applied"

            editor.save(changed(editor.text, "return x * factor", "return x + factor"))
            await editor.until(lambda: [each.code for each in editor.diagnostics] == ["differs"])
            assert len(endpoint.requests) == 3
            assert any(TITLE in each.message for each in client.log_messages)
            assert KEY not in repr([client.log_messages, client.messages, progress(), editor.heard, result])
    assert not any(KEY.encode() in file.read_bytes() for file in project.root.rglob("*") if file.is_file())


@pytest.mark.asyncio
async def test_a_winner_that_launches_a_new_kernel_gives_that_its_label(project):
    kernel = SCALE[SCALE.index("@triton.jit") : SCALE.index("def scale(")].replace("scale_kernel", "fused")
    edited = changed(SCALE, "def scale(", f"{kernel}def scale(").replace("scale_kernel[", "fused[")
    version = take_version(Request(path := project.write("k.py", SCALE)), project.root)
    successors = entries.successors("scale_kernel", version, {version.file: edited})
    winner = Winner("run", {version.file: edited}, "2.00x faster kernel: fuse", (), "after", kernels=successors)
    entry = Entry("result", "scale_kernel", version, label="before", winner=winner)
    save_notebook(project.root, "k.py", Notebook((entry,)))

    async with editing(path, SCALE) as editor:
        editor.enter(f"{SCALE}\n\n{OTHER.replace('other', 'fused')}")  # which would take the new kernel's place
        assert "has changed since" in (await editor.command("apply", name="scale_kernel"))["error"]
        editor.enter(f"# typed\n{SCALE}\n\n{OTHER}")
        assert await labels(editor) == {"scale_kernel": "before"}
        await editor.command("apply", name="scale_kernel")
        assert editor.text == f"# typed\n{edited}\n\n{OTHER}"
        assert await labels(editor) == {"fused": "after"}
        editor.enter(changed(editor.text, kernel, kernel.replace("x * factor", "x + factor")))
        assert await labels(editor) == {}


def test_a_search_that_waits_for_a_batch_says_how_to_go_on(project, monkeypatch):
    def local(python, blobs, control, gpu):
        target = project.target(SCALE)
        vars(target)["blobs"] = blobs
        return contextlib.nullcontext(FakeGpu(target))

    monkeypatch.setattr(Worker, "local", local)
    request = Request(project.write("kernel.py", SCALE))
    done = optimize(request, Settings(project.root, llm="scripted", llm_batch=True), Control())
    entry = entries.of_search("scale_kernel", take_version(request, project.root), project.root, done)
    (note,) = entry.notes
    assert note.code == "waiting" and entry.label.endswith("; the search is waiting to be resumed")
    assert f"{done.result.requests} answered, then run `kernelopt resume {done.result.run} --replies" in note.message


def test_a_profile_with_counters_is_better_only_for_the_same_code():
    version = Version("k.py", "k.py", {"k.py": SCALE})
    plain = Entry("profile", "scale_kernel", version)
    counted = dataclasses.replace(plain, has_counters=True)
    assert Notebook((counted,)).has_better(dataclasses.replace(plain, version=version.with_text(f"# typed\n{SCALE}")))
    assert not Notebook((counted,)).has_better(dataclasses.replace(plain, version=version.with_text(NARROW)))
    assert not Notebook((counted,)).has_better(counted) and not Notebook((plain,)).has_better(plain)
