/** Read-only documents whose text comes from the server: the other side of a diff, and reports. */

import * as vscode from "vscode";

export const SCHEME = "kernelopt";

export class Documents implements vscode.TextDocumentContentProvider {
  private readonly texts = new Map<string, string>();
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changed.event;

  provideTextDocumentContent(uri: vscode.Uri): string | undefined {
    return this.texts.get(uri.toString());
  }

  set(uri: vscode.Uri, text: string): void {
    this.texts.set(uri.toString(), text);
    this.changed.fire(uri);
  }

  async showReport(title: string, text: string): Promise<void> {
    const uri = vscode.Uri.from({ scheme: SCHEME, authority: "report", path: `/${title}` });
    this.set(uri, text);
    await vscode.window.showTextDocument(uri);
  }
}
