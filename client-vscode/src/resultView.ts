/** The panel under a result's diff: its speed-up, the four gates, and Apply and Discard. */

import * as vscode from "vscode";
import type { Diff } from "./protocol";
import { resultPage } from "./resultPage";

export const RESULT_VIEW = "kernelopt.resultView";

export class ResultView implements vscode.WebviewViewProvider {
  private view: vscode.WebviewView | undefined;
  private result: Diff | undefined;
  private placed = Promise.resolve();

  constructor(private readonly media: vscode.Uri) {}

  resolveWebviewView(view: vscode.WebviewView): void {
    this.view = view;
    view.onDidDispose(() => (this.view = this.view === view ? undefined : this.view));
    view.webview.options = {
      enableCommandUris: ["kernelopt.applyResult", "kernelopt.discardResult"],
      localResourceRoots: [this.media],
    };
    this.render();
  }

  /** With no result, the view leaves the panel. */
  show(result: Diff | undefined): void {
    if (result !== this.result) {
      this.result = result;
      this.placed = this.place();
      this.render();
    }
  }

  async reveal(): Promise<void> {
    await this.placed;
    if (this.result) {
      await vscode.commands.executeCommand(`${RESULT_VIEW}.focus`, { preserveFocus: true });
    }
  }

  private async place(): Promise<void> {
    if (!this.result && this.view?.visible) {
      // Left open, the panel would start a terminal in the view's place, and give it the focus.
      await vscode.commands.executeCommand("workbench.action.closePanel");
    }
    await vscode.commands.executeCommand("setContext", "kernelopt.reviewing", this.result !== undefined);
  }

  private render(): void {
    if (this.view && this.result) {
      const { webview } = this.view;
      const style = webview.asWebviewUri(vscode.Uri.joinPath(this.media, "result.css")).toString();
      webview.html = resultPage(this.result, style, webview.cspSource);
    }
  }
}
