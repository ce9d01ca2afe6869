/** The status bar item: the GPU and the running job, or what is wrong. A click opens a menu. */

import * as vscode from "vscode";
import { withoutIcons } from "./plainText";
import type { Status } from "./protocol";
import type { Health, Server } from "./server";

const TROUBLE: Partial<Record<Health["kind"], string>> = {
  "no-server": "not installed",
  "no-interpreter": "no interpreter",
  stopped: "stopped",
};

export class StatusBar implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Left);
  private readonly subscriptions: vscode.Disposable[];
  private status: Status = {};
  private relevant = false;
  private ready = true;

  constructor(private readonly server: Server) {
    this.item.name = "KernelOPT";
    this.item.command = "kernelopt.showMenu";
    this.subscriptions = [
      this.item,
      server.onHealth((health) => void this.onHealth(health)),
      server.onStatus((status) => {
        this.status = status;
        this.render();
      }),
    ];
  }

  /** It shows beside a kernel, and wherever the user goes while a job runs. */
  setRelevant(relevant: boolean): void {
    this.relevant = relevant;
    this.render();
  }

  async showMenu(): Promise<void> {
    const choices = [
      ...(this.status.job ? [{ label: "$(stop-circle) Cancel", description: this.status.job, id: "cancelJobs" }] : []),
      ...(this.server.health.kind === "no-server" ? [{ label: "$(package) Install Server", id: "installServer" }] : []),
      { label: "$(checklist) Check Setup", id: "checkSetup" },
      { label: "$(history) Show Runs", id: "runsView.focus" },
      { label: "$(output) Show Log", id: "showLog" },
      { label: "$(gear) Open Settings", id: "openSettings" },
      { label: "$(debug-restart) Restart Server", id: "restartServer" },
    ];
    const choice = await vscode.window.showQuickPick(choices, { title: "KernelOPT" });
    if (choice) {
      await vscode.commands.executeCommand(`kernelopt.${choice.id}`);
    }
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }

  private async onHealth(health: Health): Promise<void> {
    if (health.kind !== "running") {
      this.status = {};
      this.ready = true;
    }
    this.render();
    if (health.kind === "running" && vscode.workspace.isTrusted) {
      // The server does not know the GPU until a worker has looked.
      this.ready = (await this.server.execute("doctor", {}))?.ready ?? true;
      this.render();
    }
  }

  private render(): void {
    const { gpu, job } = this.status;
    const trouble = TROUBLE[this.server.health.kind] ?? (this.ready ? undefined : "packages missing");
    const busy = Boolean(job) || this.server.health.kind === "starting";
    const icon = trouble ? "warning" : busy ? "loading~spin" : "zap";
    const machine = vscode.workspace.isTrusted ? (gpu === "" ? "no GPU" : gpu?.replace(/^NVIDIA /, "")) : "restricted";
    const detail = [trouble ?? machine, job].filter(Boolean).join(" · ");
    this.item.text = `$(${icon}) KernelOPT${detail && ": "}${withoutIcons(detail)}`;
    this.item.tooltip = this.explanation();
    this.item.backgroundColor = trouble ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined;
    if (this.relevant || job) {
      this.item.show();
    } else {
      this.item.hide();
    }
  }

  private explanation(): string {
    if (!vscode.workspace.isTrusted) {
      return "KernelOPT runs none of this workspace's code until you trust it.";
    }
    if (!this.ready) {
      return "The interpreter lacks torch, triton or numpy. Click, then choose Check Setup.";
    }
    return this.status.gpu === ""
      ? "With no GPU, kernels are compiled and checked, but nothing is timed. Click for actions."
      : "Click for KernelOPT's actions.";
  }
}
