/** Runs an interpreter to its end. */

import { execFile } from "node:child_process";
import { log } from "./log";

/** Python imports from its working folder first. In the workspace, any file could pose as pip or as the server. */
export const NEUTRAL_FOLDER = __dirname;

const PROBE_TIMEOUT_MS = 60_000;
const PROBE = `
import importlib.util, json, sys
recent = sys.version_info >= (3, 11)
found = all(importlib.util.find_spec(name) for name in ("kernelopt", "kernelopt_server", "pygls"))
print(json.dumps({"recent": recent, "hasServer": recent and found}))
`;

export interface Abilities {
  /** Whether the server can run on this version of Python. */
  readonly recent: boolean;
  readonly hasServer: boolean;
}

/** Undefined if the interpreter does not run. */
export async function probe(python: string): Promise<Abilities | undefined> {
  try {
    const output = await runPython(python, ["-c", PROBE], AbortSignal.timeout(PROBE_TIMEOUT_MS));
    // A sitecustomize module or a wrapper script may print lines of its own first.
    return JSON.parse(lastLine(output)) as Abilities;
  } catch (error) {
    log.debug(`${python} does not run`, error);
    return undefined;
  }
}

/** Answers with its standard output. A failure is logged in full, and thrown with its last line. */
export function runPython(python: string, args: readonly string[], signal: AbortSignal): Promise<string> {
  return new Promise((resolve, reject) => {
    execFile(python, args, { cwd: NEUTRAL_FOLDER, signal }, (error, stdout, stderr) => {
      if (!error) {
        resolve(stdout);
        return;
      }
      const output = `${stdout}\n${stderr}`.trim();
      if (output) {
        log.warn(output);
      }
      reject(new Error(lastLine(output) || error.message));
    });
  });
}

function lastLine(text: string): string {
  return text.trim().split("\n").at(-1) ?? "";
}
