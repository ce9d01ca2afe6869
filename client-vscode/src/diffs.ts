/** Shows results and previous versions side by side with the user's document. */

import * as path from "node:path";
import * as vscode from "vscode";
import { type Documents, SCHEME } from "./documents";
import type { Diff, ResultChange, Target } from "./protocol";
import type { ResultView } from "./resultView";
import type { Server } from "./server";

export class Diffs implements vscode.Disposable {
  /** The results whose diffs are open, by the address of each file's right side. */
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
      await this.leave(result, result.files);
    }
  }

  async discard(side?: vscode.Uri): Promise<void> {
    const result = this.resultAt(side);
    if (result) {
      await this.server.execute("discard", targetOf(result));
      await this.leave(result, [result]);
    }
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }

  /** Each file gets a tab, and the first is left in front. */
  private async open(diff: Diff): Promise<void> {
    const files = diff.files.map((file) => ({ ...file, side: sideOf(diff.kind, diff, file.uri) })).reverse();
    const title = (uri: string) => (files.length > 1 || uri !== diff.uri ? `${nameOf(uri)}: ` : "") + diff.title;
    files.forEach(({ side, text }) => this.documents.set(side, text));
    if (diff.kind === "previous") {
      for (const { uri, side } of files) {
        const options = { preview: files.length === 1 };
        await vscode.commands.executeCommand("vscode.diff", side, vscode.Uri.parse(uri), title(uri), options);
      }
      return;
    }
    const earlier = this.forget(diff);
    this.opening = diff;
    files.forEach(({ side }) => this.results.set(side.toString(), diff));
    try {
      await closeTabs(earlier); // an open tab would keep its old title
      // The panel comes first, so that the diff scrolls to its first change in the space that is left.
      this.updateView();
      await this.view.reveal();
      for (const { uri, side, new: isNew } of files) {
        const present = isNew ? this.emptyBeside(side) : vscode.Uri.parse(uri);
        await vscode.commands.executeCommand("vscode.diff", present, side, title(uri), { preview: false });
      }
    } finally {
      this.opening = this.opening === diff ? undefined : this.opening;
      this.updateView();
    }
    // It may have been withdrawn while it opened.
    await closeTabs(files.map(({ side }) => side.toString()).filter((key) => !this.results.has(key)));
  }

  /** VS Code opens no diff with a file that is not there. */
  private emptyBeside(side: vscode.Uri): vscode.Uri {
    const empty = side.with({ authority: "empty" });
    this.documents.set(empty, "");
    return empty;
  }

  private async follow(change: ResultChange): Promise<void> {
    change.files.forEach(({ uri, text }) => this.documents.set(sideOf("result", change, uri), text));
    if (change.files.length === 0) {
      await this.close(change);
    }
  }

  /** Returns to the user's documents, so that Undo acts on them and none is left unsaved out of sight. */
  private async leave(result: Diff, shown: readonly { uri: string }[]): Promise<void> {
    await this.close(result);
    for (const { uri } of [...shown].reverse()) {
      await vscode.window.showTextDocument(vscode.Uri.parse(uri));
    }
  }

  private async close(result: Target): Promise<void> {
    await closeTabs(this.forget(result));
    this.updateView();
  }

  /** Returns the right sides that it had. */
  private forget({ uri, name }: Target): string[] {
    const keys = [...this.results].filter(([, each]) => each.uri === uri && each.name === name).map(([key]) => key);
    keys.forEach((key) => this.results.delete(key));
    return keys;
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
function sideOf(kind: Diff["kind"], { uri, name }: Target, file: string): vscode.Uri {
  const query = JSON.stringify([vscode.Uri.parse(uri).path, name, vscode.Uri.parse(file).path]);
  return vscode.Uri.from({ scheme: SCHEME, authority: kind, path: `/${nameOf(file)}`, query });
}

function nameOf(uri: string): string {
  return path.posix.basename(vscode.Uri.parse(uri).path);
}

function targetOf({ uri, name }: Target): Target {
  return { uri, name };
}

async function closeTabs(sides: readonly string[]): Promise<void> {
  const tabs = allTabs().filter((tab) => sides.includes(keyOf(tab)));
  // The server's notice and the answer to Apply both close the tab, and the later one finds it gone.
  await vscode.window.tabGroups.close(tabs, true).then(undefined, () => false);
}

function allTabs(): vscode.Tab[] {
  return vscode.window.tabGroups.all.flatMap((group) => group.tabs);
}

function keyOf(tab: vscode.Tab | undefined): string {
  return tab?.input instanceof vscode.TabInputTextDiff ? tab.input.modified.toString() : "";
}
