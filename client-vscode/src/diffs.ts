/** Shows results and previous versions side by side with the user's document. */

import * as path from "node:path";
import * as vscode from "vscode";
import { type Documents, SCHEME } from "./documents";
import type { Diff, ResultChange, Target } from "./protocol";
import type { ResultView } from "./resultView";
import type { Server } from "./server";

export class Diffs implements vscode.Disposable {
  /** The results whose diffs are open, by the address of their right side. */
  private readonly results = new Map<string, Diff>();
  private readonly subscriptions: vscode.Disposable[];
  private opening: Diff | undefined;

  constructor(
    private readonly server: Server,
    private readonly documents: Documents,
    private readonly view: ResultView,
  ) {
    this.subscriptions = [
      server.onDiff((diff) => void this.open(diff)),
      server.onResultChange((change) => void this.follow(change)),
      server.onHealth(({ kind }) => kind !== "running" && this.closeAll()),
      vscode.window.tabGroups.onDidChangeTabs(() => this.updateView()),
      vscode.window.tabGroups.onDidChangeTabGroups(() => this.updateView()),
    ];
  }

  /** `side` is the right side of the diff whose button was pressed. */
  async apply(side?: vscode.Uri): Promise<void> {
    const result = this.resultAt(side);
    if (result && (await this.server.execute("apply", targetOf(result)))?.applied) {
      await this.leave(result);
    }
  }

  async discard(side?: vscode.Uri): Promise<void> {
    const result = this.resultAt(side);
    if (result) {
      await this.server.execute("discard", targetOf(result));
      await this.leave(result);
    }
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }

  private async open(diff: Diff): Promise<void> {
    const [own, side] = [vscode.Uri.parse(diff.uri), sideOf(diff.kind, diff)];
    this.documents.set(side, diff.text);
    if (diff.kind === "previous") {
      await vscode.commands.executeCommand("vscode.diff", side, own, diff.title);
      return;
    }
    this.opening = diff;
    this.results.set(side.toString(), diff);
    try {
      await closeTabs(side); // an open tab would keep its old title
      // The panel comes first, so that the diff scrolls to its first change in the space that is left.
      this.updateView();
      await this.view.reveal();
      await vscode.commands.executeCommand("vscode.diff", own, side, diff.title, { preview: false });
    } finally {
      this.opening = this.opening === diff ? undefined : this.opening;
      this.updateView();
    }
    if (!this.results.has(side.toString())) {
      await this.close(diff); // withdrawn while it opened
    }
  }

  private async follow(change: ResultChange): Promise<void> {
    if (typeof change.text === "string") {
      this.documents.set(sideOf("result", change), change.text);
    } else {
      await this.close(change);
    }
  }

  /** Returns to the user's document, so that Undo acts on it. */
  private async leave(result: Target): Promise<void> {
    await this.close(result);
    await vscode.window.showTextDocument(vscode.Uri.parse(result.uri));
  }

  private async close(result: Target): Promise<void> {
    const side = sideOf("result", result);
    this.results.delete(side.toString());
    await closeTabs(side);
    this.updateView();
  }

  private closeAll(): void {
    [...this.results.values()].forEach((result) => void this.close(result));
  }

  private resultAt(side: vscode.Uri | undefined): Diff | undefined {
    return side?.scheme === SCHEME ? this.results.get(side.toString()) : this.underReview();
  }

  /** The result in the active tab, else the newest that is open. */
  private underReview(): Diff | undefined {
    const open = new Set(allTabs().map(keyOf));
    const active = this.results.get(keyOf(vscode.window.tabGroups.activeTabGroup.activeTab));
    return this.opening ?? active ?? [...this.results].findLast(([key]) => open.has(key))?.[1];
  }

  private updateView(): void {
    this.view.show(this.underReview());
  }
}

/** It keeps the file's name, from which VS Code takes the language. */
function sideOf(kind: Diff["kind"], { uri, name }: Target): vscode.Uri {
  const file = vscode.Uri.parse(uri).path;
  const query = JSON.stringify([file, name]);
  return vscode.Uri.from({ scheme: SCHEME, authority: kind, path: `/${path.posix.basename(file)}`, query });
}

function targetOf({ uri, name }: Target): Target {
  return { uri, name };
}

async function closeTabs(side: vscode.Uri): Promise<void> {
  const tabs = allTabs().filter((tab) => keyOf(tab) === side.toString());
  // The server's notice and the answer to Apply both close the tab, and the later one finds it gone.
  await vscode.window.tabGroups.close(tabs, true).then(undefined, () => false);
}

function allTabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all.flatMap((group) => group.tabs);
}

function keyOf(tab: vscode.Tab | undefined): string {
  return tab?.input instanceof vscode.TabInputTextDiff ? tab.input.modified.toString() : "";
}
