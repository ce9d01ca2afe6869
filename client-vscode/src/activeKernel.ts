/** Follows whether the user is looking at a kernel or a model. Elsewhere the extension shows and starts nothing. */

import * as vscode from "vscode";
import { definesKernel, definesModel } from "./kernelText";

const TYPING_PAUSE_MS = 300;

export function isPythonFile(document: vscode.TextDocument): boolean {
  return document.languageId === "python" && document.uri.scheme === "file";
}

/** Calls `listener` now and at each change, with the active document if it has one. */
export function watchActiveKernel(listener: (uri: vscode.Uri | undefined) => void): vscode.Disposable {
  let timer: NodeJS.Timeout | undefined;
  const look = () => {
    const document = vscode.window.activeTextEditor?.document;
    const text = document && isPythonFile(document) ? document.getText() : "";
    const found = definesKernel(text) || definesModel(text);
    void vscode.commands.executeCommand("setContext", "kernelopt.kernelInEditor", found);
    listener(found ? document?.uri : undefined);
  };
  const lookSoon = (document: vscode.TextDocument) => {
    if (document === vscode.window.activeTextEditor?.document) {
      clearTimeout(timer);
      timer = setTimeout(look, TYPING_PAUSE_MS);
    }
  };
  look();
  return vscode.Disposable.from(
    vscode.window.onDidChangeActiveTextEditor(look),
    vscode.workspace.onDidChangeTextDocument((event) => lookSoon(event.document)),
    vscode.workspace.onDidOpenTextDocument(lookSoon), // also sent when a document's language changes
    { dispose: () => clearTimeout(timer) },
  );
}
