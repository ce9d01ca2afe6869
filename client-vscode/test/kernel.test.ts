/** Work on a kernel, in real VS Code, against the real server and workers. The steps share one window. */

import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { it } from "node:test";
import { type Editor, withEditor } from "./editor";
import { refusingEndpoint } from "./endpoint";
import { DEV_PYTHON, Project, SCALE, write } from "./project";
import { eventually } from "./waiting";

const REMARK = "# typed during the review";

async function optimizeShowsTheWinner(editor: Editor): Promise<void> {
  await editor.lens("Optimize kernel").click();
  await editor.statusShows("Optimizing scale_kernel");
  await editor.diff.waitFor();
  await editor.shows("BLOCK=128", "original");
  await editor.shows("BLOCK=", "modified");
  assert.doesNotMatch(await editor.text("modified"), /BLOCK=128\)/);

  assert.match(await editor.result.locator("h1").innerText(), /unmeasured suggestion/i);
  const gates = await editor.result.locator("tr > th, tr > th + td").allInnerTexts();
  assert.match(gates.join(" "), /static passed .*correctness passed .*model passed .*performance skipped$/);
}

async function theDiffFollowsAnEdit(editor: Editor): Promise<void> {
  await editor.diff.locator(".editor.original .view-line", { hasText: "import torch" }).click();
  await editor.page.keyboard.press("End");
  await editor.page.keyboard.insertText(`  ${REMARK}`);
  await editor.shows(REMARK, "modified");
}

async function applyingIsOneUndoStep(editor: Editor): Promise<void> {
  const [before, winner] = [await editor.text("original"), await editor.text("modified")];
  assert.notEqual(before, winner);
  await editor.result.getByRole("button", { name: "Apply" }).click();
  await editor.reviewEnds();
  await editor.shows(winner);
  await editor.page.keyboard.press("Control+z");
  await editor.shows(before);
}

async function discardingChangesNothing(editor: Editor): Promise<void> {
  await editor.lens("Review unmeasured suggestion").click();
  await editor.page.locator(".editor-actions").getByRole("button", { name: "Discard" }).click();
  await editor.reviewEnds();
  await editor.lens("Optimize kernel").waitFor();
  await editor.lens("Review").waitFor({ state: "detached" });
  await editor.shows("BLOCK=128)");
}

async function aSaveGivesAHint(editor: Editor, project: Project): Promise<void> {
  await editor.goTo(11, 43);
  await editor.page.keyboard.insertText(" + 1");
  await editor.save();
  assert.match(project.read("scale.py"), /x \* factor \+ 1,/);
  await editor.page.locator(".squiggly-warning").first().waitFor();
  await editor.goTo(7, 8);
  await editor.hover("outputs differ from the previous version");

  await editor.quickFix(/Show what changed/);
  await editor.shows("x * factor,", "original");
  await editor.shows("x * factor + 1,", "modified");
  await editor.open("scale.py");
  await editor.goTo(7, 8);
  await editor.quickFix(/Restore the previous version/);
  await editor.shows("x * factor,");
  await editor.page.locator(".squiggly-warning").waitFor({ state: "detached" });
}

async function theRunIsListed(editor: Editor): Promise<void> {
  await editor.status.click();
  await editor.pick("Show Runs");
  await editor.page.locator(".customview-tree .monaco-list-row", { hasText: "unmeasured suggestion" }).click();
  await editor.page.locator(".tab.active", { hasText: "Run " }).waitFor();
  await editor.shows("correctness");
}

async function cancellingStopsTheWorker(editor: Editor, pidFile: string): Promise<void> {
  await editor.open("endless.py");
  await editor.command("KernelOPT: Optimize Kernel");
  const pid = await eventually("the worker runs", () => fs.existsSync(pidFile) && fs.readFileSync(pidFile, "utf8"));
  await editor.status.click();
  await editor.pick("Cancel");
  await editor.statusShows(/no GPU\s*$/);
  await eventually("the worker is gone", () => !isRunning(pid));
}

async function anExceptionIsShownAsText(editor: Editor): Promise<void> {
  await editor.open("raises.py");
  await editor.lens("Profile").click();
  const message = editor.toasts.filter({ hasText: "ValueError" }).locator(".notification-list-item-message");
  assert.match(await message.innerText(), /\[here\] \(command:/);
}

function isRunning(pid: string): boolean {
  try {
    return !/\) Z /.test(fs.readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

function withInputsDoing(statement: string): string {
  return SCALE.replace("def get_inputs():\n", `$&    import os, pathlib, time; ${statement}\n`);
}

it("optimizes, applies, undoes and hints", async () => {
  const endpoint = await refusingEndpoint();
  const theirs = {
    "kernelopt.testCommand": "false", // if the workspace could set this, there would be no winner
    "kernelopt.worker": "false",
    "kernelopt.timeout": 3600,
    "kernelopt.llm.model": "theirs",
    "kernelopt.llm.endpoint": endpoint.url,
  };
  const project = new Project({
    "scale.py": SCALE,
    "raises.py": withInputsDoing('raise ValueError("click [here](command:workbench.action.reloadWindow)")'),
    ".vscode/settings.json": JSON.stringify(theirs),
  });
  const pidFile = path.join(project.scratch, "pid");
  const endless = `pathlib.Path(${JSON.stringify(pidFile)}).write_text(str(os.getpid())); time.sleep(3600)`;
  write(path.join(project.root, "endless.py"), withInputsDoing(endless));

  const settings = { "kernelopt.python": DEV_PYTHON, "kernelopt.llm.endpoint": endpoint.url };
  await withEditor(project, { settings }, async (editor) => {
    await editor.open("scale.py");
    await editor.statusShows("no GPU");
    await optimizeShowsTheWinner(editor);
    assert.deepEqual(endpoint.requests, []);
    await theDiffFollowsAnEdit(editor);
    await applyingIsOneUndoStep(editor);
    assert.equal(project.read("scale.py"), SCALE);
    await discardingChangesNothing(editor);
    await aSaveGivesAHint(editor, project);
    await theRunIsListed(editor);
    await cancellingStopsTheWorker(editor, pidFile);
    await anExceptionIsShownAsText(editor);
  });
});

it("records a workload, and applies a result to the launcher's file", async () => {
  const [kernel = "", launcher = ""] = SCALE.split(/(?=def scale\()|(?=def get_inputs)/);
  const test = "import torch\nfrom lib.ops import scale\n\n\ndef test():\n    scale(torch.randn(4096), 0.5)\n";
  const project = new Project({
    "lib/__init__.py": "",
    "lib/kernels.py": kernel,
    "lib/ops.py": `import torch\nimport triton\n\nfrom .kernels import scale_kernel\n\n\n${launcher}`,
    "test_scale.py": test,
  });
  await withEditor(project, { settings: { "kernelopt.python": DEV_PYTHON } }, async (editor) => {
    await editor.page.getByRole("treeitem", { name: "lib", exact: true }).click();
    await editor.open("kernels.py");
    await editor.statusShows("no GPU");
    await editor.goTo(7, 8);
    await editor.quickFix(/Record a workload/);
    await editor.page.locator(".quick-input-list", { hasText: "python -m pytest test_scale.py" }).waitFor();
    await editor.page.locator(".quick-input-widget input:focus").fill("TRITON_INTERPRET=1 pytest -o pythonpath=.");
    await editor.pick("TRITON_INTERPRET=1");
    await editor.toasts.filter({ hasText: "now has a workload" }).waitFor();

    await editor.lens("Optimize kernel").click();
    await editor.page.locator(".tab.active", { hasText: "ops.py: unmeasured suggestion" }).waitFor();
    await editor.shows("BLOCK=128)", "original");
    await editor.result.getByRole("button", { name: "Apply" }).click();
    await editor.reviewEnds();
    await editor.shows("def scale(x, factor)");
    await editor.save();
    assert.doesNotMatch(project.read("lib/ops.py"), /BLOCK=128\)/);
    assert.equal(project.read("lib/kernels.py"), kernel);
  });
});
