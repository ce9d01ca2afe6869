/** Gives the walkthrough a kernel to try. */

import * as fs from "node:fs/promises";
import * as path from "node:path";
import * as vscode from "vscode";

const NAME = "softmax.py";

/** Opens a fresh copy outside the user's project. It is a file, since the server imports what it runs. */
export async function openExample(context: vscode.ExtensionContext): Promise<void> {
  const folder = path.join(context.globalStorageUri.fsPath, "example");
  // The store's folder marks a project's root, which would otherwise be sought in the folders above.
  await fs.mkdir(path.join(folder, ".kernelopt"), { recursive: true });
  await fs.copyFile(context.asAbsolutePath(path.join("examples", NAME)), path.join(folder, NAME));
  await vscode.window.showTextDocument(vscode.Uri.file(path.join(folder, NAME)), {
    viewColumn: vscode.ViewColumn.Beside,
  });
}
