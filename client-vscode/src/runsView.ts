/** The list of past searches in the Explorer. A click opens a run's report. */

import * as vscode from "vscode";
import type { Run } from "./protocol";
import type { Server } from "./server";

const OUTCOMES: Partial<Record<string, { icon: string; label: string }>> = {
  optimized: { icon: "rocket", label: "optimized" },
  unmeasured: { icon: "lightbulb", label: "unmeasured suggestion" },
  kept: { icon: "check", label: "baseline kept" },
  waiting: { icon: "debug-pause", label: "waiting to be resumed" },
};

export class RunsView implements vscode.TreeDataProvider<Run>, vscode.Disposable {
  private readonly changed = new vscode.EventEmitter<undefined>();
  private readonly subscriptions: vscode.Disposable[];
  readonly onDidChangeTreeData = this.changed.event;

  constructor(private readonly server: Server) {
    this.subscriptions = [
      this.changed,
      server.onStatus(({ job }) => !job && this.refresh()),
      server.onHealth(({ kind }) => {
        void vscode.commands.executeCommand("setContext", "kernelopt.awake", true);
        if (kind === "running") {
          this.refresh();
        }
      }),
    ];
  }

  refresh(): void {
    this.changed.fire(undefined);
  }

  async getChildren(parent?: Run): Promise<Run[]> {
    return parent ? [] : ((await this.server.execute("runs", {})) ?? []);
  }

  getTreeItem(run: Run): vscode.TreeItem {
    const outcome = OUTCOMES[run.outcome ?? ""] ?? { icon: "circle-slash", label: run.outcome ?? "not finished" };
    const verdict = run.outcome === "optimized" && run.speedup ? `${run.speedup.toFixed(2)}x faster` : outcome.label;
    const started = new Date(run.started).toLocaleString(vscode.env.language, {
      dateStyle: "short",
      timeStyle: "short",
    });
    return {
      id: JSON.stringify([run.root, run.run]),
      label: run.target.split("::").at(-1),
      description: `${verdict} · ${started}`,
      tooltip: [run.target, verdict, run.gpu || "no GPU", `run ${run.run}`].join("\n"),
      iconPath: new vscode.ThemeIcon(outcome.icon),
      command: { title: "Show Report", command: "kernelopt.openRun", arguments: [run] },
    };
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }
}
