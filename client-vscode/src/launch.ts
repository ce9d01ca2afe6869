/** Decides how the server is to be started. */

import type * as vscode from "vscode";
import { API_KEY } from "./apiKey";
import type { Environment } from "./environment";
import type { Interpreters } from "./interpreter";
import { probe } from "./python";
import { initializationOptions } from "./settings";

export interface Launch {
  readonly kind: "launch";
  /** Runs the server. */
  readonly host: string;
  /** Runs the user's kernels. */
  readonly python: string;
  readonly options: Record<string, unknown>;
  readonly apiKey: string | undefined;
}

export interface Obstacle {
  readonly kind: "no-interpreter" | "no-server";
  readonly python: string;
}

export async function planLaunch(
  interpreters: Interpreters,
  environment: Environment,
  secrets: vscode.SecretStorage,
  resource: vscode.Uri | undefined,
): Promise<Launch | Obstacle> {
  const python = await interpreters.find(resource);
  const abilities = await probe(python);
  if (!abilities) {
    return { kind: "no-interpreter", python };
  }
  const host = abilities.hasServer ? python : await environment.find();
  if (host === undefined) {
    return { kind: "no-server", python };
  }
  return { kind: "launch", host, python, options: initializationOptions(), apiKey: await secrets.get(API_KEY) };
}
