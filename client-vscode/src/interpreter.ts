/** Finds the interpreter that runs the user's kernels. */

import * as os from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import { log } from "./log";
import { messageOf } from "./plainText";
import { pythonSetting } from "./settings";

export const PYTHON_ON_PATH = process.platform === "win32" ? "python" : "python3";

/** The part of the Python extension's API that is used here. */
interface Environments {
  getActiveEnvironmentPath(resource?: vscode.Uri): { path: string };
  resolveEnvironment(active: { path: string }): Promise<{ executable: { uri?: vscode.Uri } } | undefined>;
  readonly onDidChangeActiveEnvironmentPath: vscode.Event<unknown>;
}

export class Interpreters implements vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<void>();
  private subscription: vscode.Disposable | undefined;
  readonly onDidChange = this.changed.event;

  /** In an untrusted workspace the answer never depends on the workspace, whose .venv could hold any program. */
  async find(resource: vscode.Uri | undefined): Promise<string> {
    const trusted = vscode.workspace.isTrusted;
    const folder =
      (resource && vscode.workspace.getWorkspaceFolder(resource)) ?? vscode.workspace.workspaceFolders?.[0];
    const setting = pythonSetting();
    if (setting !== undefined) {
      return expand(setting, trusted ? folder?.uri.fsPath : undefined) ?? PYTHON_ON_PATH;
    }
    return (trusted ? await this.selected(folder?.uri) : undefined) ?? PYTHON_ON_PATH;
  }

  dispose(): void {
    this.subscription?.dispose();
    this.changed.dispose();
  }

  private async selected(folder: vscode.Uri | undefined): Promise<string | undefined> {
    try {
      const api = await vscode.extensions.getExtension<{ environments: Environments }>("ms-python.python")?.activate();
      if (!api) {
        return undefined;
      }
      const { environments } = api;
      this.subscription ??= environments.onDidChangeActiveEnvironmentPath(() => this.changed.fire());
      const resolved = await environments.resolveEnvironment(environments.getActiveEnvironmentPath(folder));
      return resolved?.executable.uri?.fsPath;
    } catch (error) {
      log.warn(`The Python extension named no interpreter: ${messageOf(error)}`);
      return undefined;
    }
  }
}

/** Undefined if the setting is relative to a folder, and there is none to use. */
function expand(setting: string, folder: string | undefined): string | undefined {
  const named = setting
    .replace(/^(?:~|\$\{userHome\})(?=[\\/])/, () => os.homedir())
    .replace(/^\$\{workspaceFolder\}(?=[\\/])/, ".");
  if (path.isAbsolute(named) || path.basename(named) === named) {
    return named;
  }
  return folder === undefined ? undefined : path.resolve(folder, named);
}
