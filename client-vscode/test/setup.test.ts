/** From a fresh profile to a running server, in real VS Code. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import * as path from "node:path";
import { it } from "node:test";
import { withEditor } from "./editor";
import { refusingEndpoint } from "./endpoint";
import { DEV_PYTHON, Project, SCALE, write } from "./project";
import { eventually } from "./waiting";

it("is silent without kernels, and installs a missing server beside the user's interpreter", async () => {
  const project = new Project({ "scale.py": SCALE, "plain.py": "import triton\n\nprint(triton.__version__)\n" });
  const python = project.pythonWithoutServer();
  await withEditor(project, { selectedPython: python }, async (editor) => {
    await editor.open("plain.py");
    await eventually("the extension is active", () => editor.server.logs().includes("kernelopt.kernelopt, startup"));
    await editor.page.waitForTimeout(2000);
    assert.equal(await editor.status.count(), 0);
    assert.equal(await editor.toasts.filter({ hasText: "KernelOPT" }).count(), 0);
    assert.equal(await editor.page.getByText("KernelOPT Runs").count(), 0);

    await editor.open("scale.py");
    await editor.statusShows("not installed");
    await editor.toasts.getByRole("button", { name: "Install", exact: true }).click();
    await editor.lens("Optimize kernel").waitFor();
    await editor.statusShows("no GPU");

    const [host, ...args] = editor.server.servers()[0]?.args ?? [];
    assert.match(host ?? "", /globalStorage\/kernelopt\.kernelopt\/server-\w+\/bin\/python$/);
    assert.equal(args[args.indexOf("--python") + 1], python);
    assert.throws(() => execFileSync(python, ["-I", "-c", "import kernelopt"], { stdio: "pipe" }), /No module named/);

    await editor.open("plain.py");
    await editor.status.waitFor({ state: "detached" });
  });
});

it("runs nothing of a workspace until it is trusted, and never the interpreter that its settings name", async () => {
  const project = new Project({ "scale.py": SCALE });
  const [selectedRan, theirsRan] = [path.join(project.scratch, "selected"), path.join(project.scratch, "theirs")];
  const selectedPython = project.pythonInWorkspace("selected", selectedRan);
  const theirs = { "kernelopt.python": project.pythonInWorkspace("theirs", theirsRan) };
  write(path.join(project.root, ".vscode/settings.json"), JSON.stringify(theirs));
  write(path.join(project.root, "kernelopt/__init__.py"), `open(${JSON.stringify(theirsRan)}, "w")\n`);

  await withEditor(project, { restricted: true, selectedPython }, async (editor) => {
    await editor.open("scale.py");
    await editor.lens("Optimize kernel").click();
    await editor.toasts.filter({ hasText: /trust/ }).waitFor();
    await editor.statusShows("restricted");
    assert.ok(!fs.existsSync(selectedRan));

    await editor.page.locator(".statusbar-item", { hasText: "Restricted Mode" }).click();
    await editor.page
      .getByRole("button", { name: /^Trust\b/ })
      .first()
      .click();
    await editor.page.locator(".workspace-trust-trusted").waitFor();
    await editor.page
      .locator(".monaco-modal-editor-block")
      .getByRole("button", { name: /^Close/ })
      .first()
      .click();
    await editor.open("scale.py");
    await editor.statusShows("no GPU");
    assert.ok(fs.existsSync(selectedRan));
    assert.ok(!fs.existsSync(theirsRan));
  });
});

it("follows the interpreter, the model and the API key", async () => {
  const endpoint = await refusingEndpoint();
  const settings = { "kernelopt.python": "/no/such/[python](command:workbench.action.reloadWindow)" };
  await withEditor(new Project({ "scale.py": SCALE }), { settings }, async (editor) => {
    await editor.open("scale.py");
    await editor.statusShows("no interpreter");
    const complaint = editor.toasts.filter({ hasText: "cannot run the interpreter" });
    assert.match(await complaint.innerText(), /\[python\] \(command:/);

    editor.server.setSettings({ "kernelopt.python": DEV_PYTHON });
    await editor.statusShows("no GPU");

    const keys = () => editor.server.servers().map(({ env }) => env.find((each) => each.startsWith("OPENAI_API_KEY=")));
    await editor.command("KernelOPT: Set API Key");
    await editor.page.locator(".quick-input-widget input[type=password]").fill("not-a-real-key");
    await editor.page.keyboard.press("Enter");
    await eventually("the one server has the key", () => keys().join() === "OPENAI_API_KEY=not-a-real-key");

    const before = editor.server.servers()[0]?.pid;
    const llm = { "kernelopt.llm.model": "mine", "kernelopt.llm.endpoint": endpoint.url };
    editor.server.setSettings({ "kernelopt.python": DEV_PYTHON, ...llm });
    await eventually("the server restarts", () => editor.server.servers().some(({ pid }) => pid !== before));
    await editor.statusShows("no GPU");
    await editor.command("KernelOPT: Optimize Kernel");
    const warning = editor.toasts.filter({ hasText: "did not accept the key" });
    await warning.getByRole("button", { name: "Set API Key" }).waitFor();
    await editor.result.getByText("did not accept the key").waitFor();
    assert.deepEqual(endpoint.requests, [{ model: "mine", authorization: "Bearer not-a-real-key" }]);
    assert.doesNotMatch(editor.server.logs(), /not-a-real-key/);
    await editor.result.getByRole("button", { name: "Discard" }).click();
    await editor.reviewEnds();

    await editor.command("KernelOPT: Clear API Key");
    await eventually("the one server has no key", () => keys().length === 1 && keys()[0] === undefined);

    await editor.statusShows("no GPU");
    await editor.status.click();
    await editor.pick("Check Setup");
    await editor.shows("triton");
    await editor.shows("nothing is timed");
  });
});
