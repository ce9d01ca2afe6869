/** Tells the user what keeps the server from starting, and offers the step that mends it. */

import * as vscode from "vscode";
import type { Environment } from "./environment";
import { offerLog } from "./log";
import { messageOf, withoutLinks } from "./plainText";
import type { Health, Server } from "./server";

export class Setup {
  private readonly mentioned = new Set<string>();
  private installation: Thenable<void> | undefined;

  constructor(
    private readonly server: Server,
    private readonly environment: Environment,
  ) {}

  /** For a user who has only opened a kernel: each obstacle is brought up once. */
  mention(): void {
    const { health } = this.server;
    if ("python" in health && !this.mentioned.has(JSON.stringify(health))) {
      void this.explain(health);
    }
  }

  /** For a user who has asked for something: says whether the server runs, and explains if not. */
  async require(resource?: vscode.Uri): Promise<boolean> {
    await this.server.wake(resource);
    if (this.server.health.kind !== "running") {
      await this.server.reconfigure(); // they may have mended it in a terminal
    }
    const { health } = this.server;
    if (health.kind !== "running") {
      void this.explain(health);
    }
    return health.kind === "running";
  }

  async install(): Promise<void> {
    const location = vscode.ProgressLocation.Notification;
    this.installation ??= vscode.window.withProgress(
      { location, title: "Installing the KernelOPT server", cancellable: true },
      (_, token) => this.installAndStart(token),
    );
    await this.installation;
    this.installation = undefined;
  }

  private async installAndStart(token: vscode.CancellationToken): Promise<void> {
    const controller = new AbortController();
    token.onCancellationRequested(() => controller.abort());
    try {
      await this.server.wake();
      const { health } = this.server;
      await this.environment.install("python" in health ? health.python : undefined, controller.signal);
      await this.server.restart();
    } catch (error) {
      if (!token.isCancellationRequested) {
        void offerLog(`The KernelOPT server could not be installed: ${messageOf(error)}`);
      }
    }
  }

  private async explain(health: Health): Promise<void> {
    this.mentioned.add(JSON.stringify(health));
    if (this.installation) {
      return;
    }
    if (health.kind === "no-server") {
      await this.offerInstallation();
    } else if (health.kind === "no-interpreter") {
      await offerSetting(`KernelOPT cannot run the interpreter ${health.python}.`);
    } else {
      await offerLog("The KernelOPT server has stopped.");
    }
  }

  private async offerInstallation(): Promise<void> {
    const message =
      "KernelOPT needs its server to optimize and check kernels. Install it in an environment of its own? " +
      "pip downloads a few small packages; your own environment is not changed.";
    if (await vscode.window.showInformationMessage(message, "Install")) {
      await this.install();
    }
  }
}

async function offerSetting(message: string): Promise<void> {
  if (await vscode.window.showErrorMessage(withoutLinks(message), "Open Setting")) {
    await vscode.commands.executeCommand("workbench.action.openSettings", "kernelopt.python");
  }
}
