/** Reads the settings, and words them as the server's initialization options. */

import * as vscode from "vscode";

/** A repository may set these. */
const SHARED = {
  checkOnSave: "check_on_save",
  "lint.enable": "lint",
  "lint.ignore": "lint_ignore",
  budget: "budget",
  timeout: "timeout",
  arch: "arch",
  workload: "workload",
  memoryGb: "memory_gb",
};

/** These pick a command, make a gate easier, or send code and spend tokens, so only the user may set them. */
const PERSONAL = {
  worker: "worker",
  ray: "ray",
  testCommand: "test_command",
  assume: "assume",
  lowerPrecision: "lower_precision",
  replaceLibraryCalls: "replace_library_calls",
  "llm.model": "llm",
  "llm.endpoint": "llm_url",
  "llm.tokenBudget": "token_budget",
  "llm.iterations": "iterations",
};

/** Defaults are left out, since they would override the project's pyproject.toml, and the agents' longer budget. */
export function initializationOptions(): Record<string, unknown> {
  const chosen = [
    ...Object.entries(SHARED).map(([key, option]) => [option, inspect(key)?.workspaceValue ?? personal(key)] as const),
    ...Object.entries(PERSONAL).map(([key, option]) => [option, personal(key)] as const),
  ].filter(([, value]) => isSet(value));
  return { ...Object.fromEntries(chosen), trusted: vscode.workspace.isTrusted, diff_view: true };
}

export function pythonSetting(): string | undefined {
  const value = personal("python");
  return typeof value === "string" && value.trim() !== "" ? value.trim() : undefined;
}

function isSet(value: unknown): boolean {
  return typeof value === "string" ? value.trim() !== "" : value !== undefined && value !== null;
}

function personal(key: string): unknown {
  return inspect(key)?.globalValue;
}

function inspect(key: string) {
  return vscode.workspace.getConfiguration("kernelopt").inspect<unknown>(key);
}
