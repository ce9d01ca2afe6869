/** Work on a PyTorch model, in real VS Code. Its compiler is real, and its card and clock are made up. */

import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { it } from "node:test";
import { withEditor } from "./editor";
import { DEV_PYTHON, Project, write } from "./project";

const NET = `import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return torch.cumsum(x.flip(1), 1).flip(1)


def get_inputs():
    return [torch.rand(8, 32)]
`;

it("shows a model's times, and creates its export", async () => {
  const project = new Project({ "net.py": NET });
  const python = path.join(project.scratch, "python");
  write(python, `#!/bin/sh\nPYTHONPATH='${path.resolve("tests/model_rig")}' exec '${DEV_PYTHON}' "$@"\n`);
  fs.chmodSync(python, 0o755);

  await withEditor(project, { settings: { "kernelopt.python": python } }, async (editor) => {
    await editor.open("net.py");
    await editor.lens("Optimize model").click();
    await editor.shows("Written by KernelOPT", "modified");
    assert.equal((await editor.text("original")).trim(), "");
    assert.match(await editor.result.innerText(), /create net_kernelopt\.py[^]*from net_kernelopt import optimize/);
    assert.ok(!fs.existsSync(path.join(project.root, "net_kernelopt.py")));

    await editor.result.getByRole("button", { name: "Apply" }).click();
    await editor.reviewEnds();
    await editor.toasts.filter({ hasText: "save net_kernelopt.py" }).waitFor();
    await editor.shows("Written by KernelOPT");
    await editor.save();
    assert.match(project.read("net_kernelopt.py"), /^def optimize\(/m);

    await editor.open("net.py");
    await editor.lens("faster, with net_kernelopt.py").waitFor();
    await editor.page.locator(".view-line", { hasText: /flip\(1\).*\d\sms/ }).waitFor();
    await editor.goTo(6, 20);
    await editor.hover(/triton_\w+\s+generated/);

    await editor.command("View: Close All Editors");
    fs.rmSync(path.join(project.root, "net_kernelopt.py"));
    await editor.open("net.py");
    await editor.lens("Review").waitFor();
    await editor.goTo(4, 8);
    await editor.quickFix(/Apply/);
    await editor.shows("Written by KernelOPT");
    await editor.save();
    assert.match(project.read("net_kernelopt.py"), /^def optimize\(/m);
  });
});
