/** Starts, restarts and stops the server, one change at a time, and relays what it says. */

import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import { ExecuteCommandRequest, type LanguageClient, State } from "vscode-languageclient/node";
import { createClient } from "./client";
import type { Launch, Obstacle } from "./launch";
import { log, offerLog } from "./log";
import { messageOf } from "./plainText";
import * as protocol from "./protocol";
import { askCommand } from "./recording";

/** Time for the server to stop its workers. */
const STOP_TIMEOUT_MS = 10_000;

export type Health = { readonly kind: "idle" | "starting" | "running" | "stopped" } | Obstacle;

export class Server {
  private readonly healthChanged = new vscode.EventEmitter<Health>();
  private readonly statusChanged = new vscode.EventEmitter<protocol.Status>();
  private readonly diffRequested = new vscode.EventEmitter<protocol.Diff>();
  private readonly resultChanged = new vscode.EventEmitter<protocol.ResultChange>();
  readonly onHealth = this.healthChanged.event;
  readonly onStatus = this.statusChanged.event;
  readonly onDiff = this.diffRequested.event;
  readonly onResultChange = this.resultChanged.event;

  health: Health = { kind: "idle" };
  private current: { client: LanguageClient; launch: Launch; watch: vscode.Disposable } | undefined;
  private resource: vscode.Uri | undefined;
  private queue = Promise.resolve();

  constructor(private readonly plan: (resource: vscode.Uri | undefined) => Promise<Launch | Obstacle>) {}

  /** Starts it the first time that it is needed. `resource` says whose interpreter to use, among several folders. */
  wake(resource?: vscode.Uri): Promise<void> {
    if (this.health.kind !== "idle") {
      return this.queue;
    }
    this.resource = resource;
    this.report({ kind: "starting" });
    return this.reconfigure();
  }

  /** Restarts it only if it would start differently now, since a restart ends a running search. */
  reconfigure(): Promise<void> {
    return this.health.kind === "idle" ? this.queue : this.enqueue(() => this.start());
  }

  restart(): Promise<void> {
    return this.enqueue(async () => {
      this.report({ kind: "starting" });
      await this.stopClient();
      await this.start();
    });
  }

  stop(): Promise<void> {
    return this.enqueue(() => this.stopClient());
  }

  /** Undefined if the server is not running, or did not do it; the user has then been told why. */
  async execute<Name extends keyof protocol.Commands>(
    name: Name,
    argument: protocol.Commands[Name][0],
  ): Promise<protocol.Commands[Name][1] | undefined> {
    const client = this.current?.client;
    if (!client?.isRunning()) {
      return undefined;
    }
    const request = { command: `kernelopt.${name}`, arguments: [argument] };
    try {
      const answer: unknown = await client.sendRequest(ExecuteCommandRequest.type, request);
      return typeof answer === "object" && answer !== null && "error" in answer ? undefined : answer;
    } catch (error) {
      // A restart also ends the requests that were under way, which is no news to the user.
      if (client.isRunning()) {
        void offerLog(`${request.command} failed: ${messageOf(error)}`);
      }
      return undefined;
    }
  }

  private enqueue(change: () => Promise<void>): Promise<void> {
    this.queue = this.queue.then(change).catch((error: unknown) => {
      log.error(`The server did not start: ${messageOf(error)}`);
      this.report({ kind: "stopped" });
    });
    return this.queue;
  }

  private async start(): Promise<void> {
    const plan = await this.plan(this.resource);
    if (this.health.kind === "running" && isDeepStrictEqual(plan, this.current?.launch)) {
      return;
    }
    await this.stopClient();
    if (plan.kind !== "launch") {
      this.report(plan);
      return;
    }
    const client = createClient(plan);
    client.onNotification(protocol.status, (status) => this.statusChanged.fire(status));
    client.onNotification(protocol.showDiff, (diff) => this.diffRequested.fire(diff));
    client.onNotification(protocol.resultChanged, (change) => this.resultChanged.fire(change));
    client.onRequest(protocol.askCommand, askCommand);
    // The client itself restarts a server that has crashed, a few times.
    const watch = client.onDidChangeState(({ newState }) => this.report(healthIn(newState)));
    this.current = { client, launch: plan, watch };
    await client.start();
  }

  private async stopClient(): Promise<void> {
    const { current } = this;
    this.current = undefined;
    current?.watch.dispose();
    await current?.client.dispose(STOP_TIMEOUT_MS).catch((error: unknown) => log.warn(messageOf(error)));
  }

  private report(health: Health): void {
    this.health = health;
    this.healthChanged.fire(health);
  }
}

function healthIn(state: State): Health {
  return { kind: state === State.Running ? "running" : state === State.Starting ? "starting" : "stopped" };
}
