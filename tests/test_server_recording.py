"""A package with no get_inputs(), in the editor: recording, and results that change other files than the kernel's."""

import asyncio
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.uris import to_fs_path

from benchmarks.lsp_client import editing
from kernelopt.commands.suggesting import likely_commands
from library import KERNELS, OPS, write_library
from support import changed, eventually, processes_with

KERNEL = "_forward(x_ptr"
TESTS = "python -m pytest tests/test_fade.py"


@pytest.fixture
def kernels(project, monkeypatch):
    write_library(project)
    project.write("pyproject.toml", '[tool.pytest.ini_options]\npythonpath = ["src"]\n')
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    return project.root / "src/fade/kernels.py"


def test_the_likeliest_commands_come_first(project, kernels):
    project.write("tests/test_kernels.py", "import fade")
    project.write("-my bench.py", "from fade.kernels import _forward\nif __name__ == '__main__': ...")
    project.write("tests/test_other.py", "import triton.language as tl")
    project.write("tools.py", "from fade.kernels import _forward")
    project.write(".gitignore", "build/")
    project.write("build/test_kernels.py", "import fade")
    expected = ["python -m pytest tests/test_kernels.py", "python './-my bench.py'", TESTS]
    assert likely_commands(kernels, KERNELS, project.root) == expected


@pytest.mark.asyncio
@pytest.mark.parametrize("is_a_link", [False, True])
async def test_a_recorded_kernel_is_optimized_in_its_launchers_file(project, kernels, is_a_link):
    if is_a_link:
        kernels.unlink()
        kernels.symlink_to(project.write("src/fade/vendor/shared.py", KERNELS))
    launchers = kernels.with_name("ops.py")
    async with editing(kernels, KERNELS) as editor:
        editor.client.feature(types.WINDOW_SHOW_MESSAGE_REQUEST)(lambda params: params.actions[0])
        assert "has no workload" in (await editor.command("optimize"))["error"]
        assert await editor.execute(await editor.action("Record a workload", KERNEL)) == {"status": 0, "calls": 1}
        assert f"_forward now has a workload from `{TESTS}`" in editor.client.messages[-1].message
        assert editor.diagnostics == []
        titles = [each.title for each in await editor.actions_at(KERNEL)]
        assert [each for each in titles if each.startswith(("Record", "Add"))] == ["Record more calls"]

        project.run("record", "--add-sizes", "6=64,96=1024", check=True)
        assert (await editor.command("optimize"))["outcome"] == "unmeasured"
        launchers.write_text(noted := f"# written since\n{OPS}")
        await editor.command("review")
        patch = Path(to_fs_path(editor.client.shown_documents[0].uri)).read_text()
        assert "--- a/src/fade/ops.py" in patch and "--- a/src/fade/kernels.py" not in patch

        launchers.write_text(changed(noted, "cumsum(-1)", "cumsum(0)"))
        assert "has changed since" in (await editor.command("apply"))["error"]
        launchers.write_text(noted)
        assert await editor.command("apply") == {"applied": True}
        applied = launchers.read_text()
        assert applied.startswith("# written since") and applied.count("BLOCK=128") == 1 and editor.text == KERNELS
        assert "unmeasured suggestion applied" in [lens.command.title for lens in await editor.lenses()]


@pytest.mark.asyncio
async def test_a_command_that_records_nothing_says_why_and_gets_no_key(project, kernels, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-model")
    project.write("leaves.py", 'import os, sys\nsys.exit(f\'{os.getenv("OPENAI_API_KEY")} {os.environ["A"]}\')')
    async with editing(kernels, KERNELS) as editor:

        async def error(command):
            return (await editor.command("record", command=command))["error"]

        assert (await error("A='$b c' python leaves.py")).endswith(
            "launch _forward; it exited with status 1: None $b c"
        )
        assert "cannot run no-such-program" in await error("no-such-program")
        assert "no closing quotation" in await error("python 'a")
        assert "give a command" in await error("A=1")

        recording = asyncio.ensure_future(error(f"MARK={project.root.name} sh -c 'sleep 600 & sleep 600'"))
        await editor.until(lambda: len(processes_with(f"MARK={project.root.name}")) > 1)
        await editor.command("cancel")
        assert await recording == "it was cancelled"
        eventually(lambda: not processes_with(f"MARK={project.root.name}"))

    async with editing(kernels, KERNELS, {"trusted": False}) as editor:
        assert "not trusted" in (await editor.command("record", command=TESTS))["error"]
