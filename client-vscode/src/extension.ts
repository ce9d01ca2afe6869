/** Puts the parts together. The server starts when the user first looks at a kernel or runs a command. */

import * as vscode from "vscode";
import { Actions } from "./actions";
import { watchActiveKernel } from "./activeKernel";
import { clearApiKey, setApiKey } from "./apiKey";
import { Diffs } from "./diffs";
import { Documents, SCHEME } from "./documents";
import { Environment } from "./environment";
import { openExample } from "./example";
import { Interpreters } from "./interpreter";
import { planLaunch } from "./launch";
import { log } from "./log";
import type { Run } from "./protocol";
import { RESULT_VIEW, ResultView } from "./resultView";
import { RunsView } from "./runsView";
import { Server } from "./server";
import { Setup } from "./setup";
import { StatusBar } from "./statusBar";

let running: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const interpreters = new Interpreters();
  const environment = new Environment(context.globalStorageUri.fsPath, context.asAbsolutePath("client-vscode/dist"));
  const server = new Server((resource) => planLaunch(interpreters, environment, context.secrets, resource));
  const setup = new Setup(server, environment);
  const documents = new Documents();
  const actions = new Actions(server, setup, documents);
  const resultView = new ResultView(vscode.Uri.joinPath(context.extensionUri, "client-vscode", "media"));
  const diffs = new Diffs(server, documents, resultView);
  const runs = new RunsView(server);
  const statusBar = new StatusBar(server);
  running = server;

  // The language client registers the server's own commands, so these have other names.
  const commands: Record<string, (argument: never) => unknown> = {
    optimizeKernel: () => actions.atCursor("optimize"),
    profileKernel: () => actions.atCursor("profile"),
    verifyKernel: () => actions.atCursor("verify"),
    recordWorkload: () => actions.atCursor("record"),
    checkSetup: () => actions.checkSetup(),
    openRun: (run: Run) => actions.openRun(run),
    cancelJobs: () => server.execute("cancel", {}),
    applyResult: (side?: vscode.Uri) => diffs.apply(side),
    discardResult: (side?: vscode.Uri) => diffs.discard(side),
    refreshRuns: () => runs.refresh(),
    installServer: () => setup.install(),
    restartServer: () => server.restart().then(() => setup.require()),
    chooseModel: () => vscode.commands.executeCommand("workbench.action.openSettings", "kernelopt.llm"),
    setApiKey: () => setApiKey(context.secrets),
    clearApiKey: () => clearApiKey(context.secrets),
    openExample: () => openExample(context),
    openSettings: () => vscode.commands.executeCommand("workbench.action.openSettings", `@ext:${context.extension.id}`),
    showLog: () => log.show(),
    showMenu: () => statusBar.showMenu(),
  };

  context.subscriptions.push(
    log,
    interpreters,
    diffs,
    runs,
    statusBar,
    ...Object.entries(commands).map(([name, run]) => vscode.commands.registerCommand(`kernelopt.${name}`, run)),
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, documents),
    vscode.window.registerWebviewViewProvider(RESULT_VIEW, resultView),
    vscode.window.registerTreeDataProvider("kernelopt.runsView", runs),
    reconfigureOnChanges(server, interpreters, context.secrets),
    wakeBesideKernels(server, setup, statusBar),
  );
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}

function reconfigureOnChanges(server: Server, interpreters: Interpreters, secrets: vscode.SecretStorage) {
  const reconfigure = () => void server.reconfigure();
  return vscode.Disposable.from(
    vscode.workspace.onDidChangeConfiguration((event) => event.affectsConfiguration("kernelopt") && reconfigure()),
    vscode.workspace.onDidGrantWorkspaceTrust(reconfigure),
    interpreters.onDidChange(reconfigure),
    secrets.onDidChange(reconfigure),
  );
}

function wakeBesideKernels(server: Server, setup: Setup, statusBar: StatusBar) {
  let kernel: vscode.Uri | undefined;
  return vscode.Disposable.from(
    server.onHealth(() => kernel && setup.mention()),
    watchActiveKernel((uri) => {
      kernel = uri;
      statusBar.setRelevant(uri !== undefined);
      if (uri) {
        void server.wake(uri);
        setup.mention();
      }
    }),
  );
}
