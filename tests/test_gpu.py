"""The whole product on a GPU. How much faster a result is belongs to the benchmark."""

import json
import signal
import subprocess
import sys

import pytest

from benchmarks.gates.races import KERNEL
from benchmarks.lsp_client import editing
from support import KERNELOPT, SCALE, changed, example, running

pytestmark = pytest.mark.gpu
TRAINING = """
import torch
x = torch.randn(8192, 8192, device="cuda")
print((x @ x).sum().item(), flush=True)
while True:
    (x @ x).sum().item()
"""


@pytest.mark.asyncio
async def test_an_editor_gets_a_measured_edit(project):
    text = example("rms_norm")
    async with editing(project.write("rms_norm.py", text), text) as editor:
        result = await editor.execute((await editor.actions_at("def rms_norm_kernel"))[0])
        assert result["outcome"] == "optimized" and [gate["status"] for gate in result["gates"]] == ["passed"] * 4
        winner = await editor.action("Apply", "def rms_norm_kernel")
        assert f"{result['speedup']:.2f}x" in winner.title
        await editor.apply(winner)
    assert "ROWS" in editor.text


def test_a_changed_loop_counts_as_run_twice_at_the_workloads_own_size(project):
    text = example("column_sum")
    edit = changed(
        changed(text, "64, 64", "512, 16"),
        "rows = start + tl.arange(0, BLOCK_M)",
        "rows = tl.arange(0, BLOCK_M) + start",
    )
    with project.bench(text) as bench:
        coverage = bench.accepts(edit)
        assert not coverage.unverified and "offsets past 2^31" in coverage.covered


def test_so_does_a_loop_over_the_cards_multiprocessors(project):
    loop = "    for _ in range(0, cores, 64):\n        x += 0\n    tl.store("
    edit = changed(changed(SCALE, "    tl.store(", loop), "factor, BLOCK:", "factor, cores, BLOCK:")
    edit = changed(edit, "factor, BLOCK=", "factor, torch.cuda.get_device_properties(0).multi_processor_count, BLOCK=")
    with project.bench(SCALE) as bench:
        assert not bench.accepts(edit).unverified


def test_ctrl_c_applies_the_best_so_far(project):
    path = project.write("column_sum.py", example("column_sum"))
    command = [*KERNELOPT, "optimize", path.name, "--apply", "--format", "json"]
    with running(command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert any("not yet verified" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.stdout.read())
    assert (result["outcome"], result["reason"], result["applied"]) == ("optimized", "the search was interrupted", True)
    assert path.read_text() != example("column_sum")


@pytest.mark.asyncio
async def test_a_save_is_checked_without_a_gpu_that_is_busy(project):
    good, slower = (KERNEL.format(percent=percent, power=24) for percent in (100, 200))
    with subprocess.Popen([sys.executable, "-c", TRAINING], stdout=subprocess.PIPE) as training:
        try:
            training.stdout.readline()
            async with editing(project.write("double.py", good), good, {"trusted": True, "diff_view": True}) as editor:
                await editor.idle()
                editor.save(slower)
                await editor.idle()
                assert any("the GPU is busy" in each.message for each in editor.client.log_messages)
                assert not editor.diagnostics
                editor.save(changed(good, "* 2", "* 3"))
                await editor.until(lambda: editor.diagnostics)
                assert editor.diagnostics[0].message.startswith("outputs differ")
        finally:
            training.kill()
