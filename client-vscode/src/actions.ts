/** The palette commands that ask something of the server. */

import * as vscode from "vscode";
import { isPythonFile } from "./activeKernel";
import type { Documents } from "./documents";
import type { Run } from "./protocol";
import type { Server } from "./server";
import type { Setup } from "./setup";

export class Actions {
  constructor(
    private readonly server: Server,
    private readonly setup: Setup,
    private readonly documents: Documents,
  ) {}

  async atCursor(command: "optimize" | "profile" | "verify" | "record"): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    if (!editor || !isPythonFile(editor.document)) {
      void vscode.window.showInformationMessage("Open a Python file with a kernel or a PyTorch model first.");
      return;
    }
    const { uri } = editor.document;
    const { line } = editor.selection.active;
    if (await this.setup.require(uri)) {
      await this.server.execute(command, { uri: uri.toString(), line });
    }
  }

  async checkSetup(): Promise<void> {
    if (await this.setup.require()) {
      const options = { location: vscode.ProgressLocation.Window, title: "Checking the setup" };
      const report = await vscode.window.withProgress(options, () => this.server.execute("doctor", {}));
      if (report) {
        await this.documents.showReport("KernelOPT setup", report.text);
      }
    }
  }

  async openRun({ root, run }: Run): Promise<void> {
    const report = await this.server.execute("showRun", { root, run });
    if (report) {
      await this.documents.showReport(`Run ${run}`, report.text);
    }
  }
}
