/** The extension's own virtual environment, which holds the server so that the user's need not. */

import { createHash } from "node:crypto";
import * as fs from "node:fs/promises";
import * as path from "node:path";
import { PYTHON_ON_PATH } from "./interpreter";
import { log } from "./log";
import { probe, runPython } from "./python";

const FALLBACKS = [PYTHON_ON_PATH, "python3.14", "python3.13", "python3.12", "python3.11"];

export class Environment {
  /** `storage` is the extension's to write to, and `bundle` holds the wheel that it ships. */
  constructor(
    private readonly storage: string,
    private readonly bundle: string,
  ) {}

  /** Its interpreter, if this extension's own wheel is installed there and still runs. */
  async find(): Promise<string | undefined> {
    const folder = await this.folder();
    const python = pythonIn(folder);
    const complete = await fs.stat(markIn(folder)).catch(() => undefined);
    return complete && (await probe(python))?.hasServer ? python : undefined;
  }

  async install(preferred: string | undefined, signal: AbortSignal): Promise<void> {
    const base = await recentPython(preferred === undefined ? FALLBACKS : [preferred, ...FALLBACKS]);
    const folder = await this.folder();
    log.info(`Installing the server in ${folder}, with ${base}`);
    const pip = await createEnvironment(base, folder, signal);
    const install = ["install", "--disable-pip-version-check", "--no-input", await this.wheel()];
    log.info(await runPython(pip.python, [...pip.args, ...install], signal));
    await fs.writeFile(markIn(folder), "");
    await this.removeAllBut(folder);
  }

  /** Named after the wheel's content, so that an updated extension never talks to an older server. */
  private async folder(): Promise<string> {
    const hash = createHash("sha256").update(await fs.readFile(await this.wheel()));
    return path.join(this.storage, `server-${hash.digest("hex").slice(0, 12)}`);
  }

  private async wheel(): Promise<string> {
    const name = (await fs.readdir(this.bundle)).find((each) => each.endsWith(".whl"));
    if (name === undefined) {
      throw new Error("this build of the extension does not contain the server");
    }
    return path.join(this.bundle, name);
  }

  private async removeAllBut(kept: string): Promise<void> {
    for (const name of await fs.readdir(this.storage)) {
      if (name.startsWith("server-") && name !== path.basename(kept)) {
        await fs.rm(path.join(this.storage, name), { recursive: true }).catch(() => log.warn(`Cannot remove ${name}`));
      }
    }
  }
}

async function recentPython(candidates: readonly string[]): Promise<string> {
  for (const python of candidates) {
    if ((await probe(python))?.recent) {
      return python;
    }
  }
  throw new Error("it needs Python 3.11 or later, and there is none on PATH");
}

/** Answers with a pip that installs into the new environment. */
async function createEnvironment(base: string, folder: string, signal: AbortSignal) {
  try {
    await runPython(base, ["-m", "venv", "--clear", folder], signal);
    return { python: pythonIn(folder), args: ["-m", "pip"] };
  } catch {
    // Debian and Ubuntu ship Python without ensurepip, but often with pip.
    await runPython(base, ["-m", "venv", "--clear", "--without-pip", folder], signal);
    return { python: base, args: ["-m", "pip", "--python", pythonIn(folder)] };
  }
}

function pythonIn(folder: string): string {
  return path.join(folder, process.platform === "win32" ? "Scripts/python.exe" : "bin/python");
}

/** Written last: an installation that was cut short has none. */
function markIn(folder: string): string {
  return path.join(folder, "installed");
}
