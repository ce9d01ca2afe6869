/** What the server adds to standard LSP. */

import { NotificationType, RequestType } from "vscode-languageclient/node";

export interface Target {
  readonly uri: string;
  readonly name: string;
}

export interface Gate {
  readonly name: string;
  readonly status: "passed" | "failed" | "skipped";
  readonly detail: string;
}

/** The other side of one file's diff. */
export interface Side {
  readonly uri: string;
  readonly text: string;
  /** The file is yet to be made, as a model's export may be. */
  readonly new?: boolean;
}

export interface Diff extends Target {
  /** A result is compared to its files; they are compared to a previous version. */
  readonly kind: "result" | "previous";
  readonly title: string;
  readonly files: readonly Side[];
  readonly gates?: readonly Gate[] | null;
  readonly summary?: readonly string[] | null;
}

export interface ResultChange extends Target {
  /** Empty once the result is applied, discarded or withdrawn. */
  readonly files: readonly Side[];
}

export interface CommandQuestion {
  readonly name: string;
  readonly suggestions: readonly string[];
}

export interface Status {
  /** Empty if there is none, and null while unknown. */
  readonly gpu?: string | null;
  readonly job?: string | null;
}

export interface Run {
  readonly run: string;
  readonly root: string;
  readonly started: string;
  readonly target: string;
  readonly outcome: string | null;
  readonly speedup: number | null;
  readonly gpu: string | null;
}

interface Place {
  readonly uri: string;
  readonly line: number;
}

type Nothing = Record<string, never>;

/** Each command's argument, and the part of its answer that the extension reads. */
export interface Commands {
  optimize: [Place, unknown];
  profile: [Place, unknown];
  verify: [Place, unknown];
  record: [Place, unknown];
  apply: [Target, { applied: boolean }];
  discard: [Target, unknown];
  cancel: [Nothing, unknown];
  runs: [Nothing, Run[]];
  showRun: [{ root: string; run: string }, { text: string }];
  doctor: [Nothing, { ready: boolean; text: string }];
}

export const showDiff = new NotificationType<Diff>("kernelopt/showDiff");
export const resultChanged = new NotificationType<ResultChange>("kernelopt/resultChanged");
export const status = new NotificationType<Status>("kernelopt/status");
export const askCommand = new RequestType<CommandQuestion, string | null, void>("kernelopt/askCommand");
