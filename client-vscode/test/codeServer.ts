/** VS Code as a server on this machine, with the packaged extension installed in a fresh profile. */

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import * as fs from "node:fs";
import * as path from "node:path";
import { DEV_PYTHON, write } from "./project";
import { eventually, PATIENCE_MS } from "./waiting";

const PLAIN_WINDOW = {
  "breadcrumbs.enabled": false,
  "chat.disableAIFeatures": true,
  "editor.autoClosingBrackets": "never",
  "editor.minimap.enabled": false,
  "editor.quickSuggestions": { other: "off" },
  "editor.scrollBeyondLastLine": false,
  "editor.stickyScroll.enabled": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "git.enabled": false,
  "security.workspace.trust.startupPrompt": "never",
  "workbench.colorTheme": "Dark Modern",
  "workbench.editor.enablePreview": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.startupEditor": "none",
};

export interface Profile {
  readonly viewport?: { width: number; height: number };
  readonly settings?: Record<string, unknown>;
  /** Whether the window starts in Restricted Mode. */
  readonly restricted?: boolean;
  /** The interpreter that a stand-in for the Python extension has selected. */
  readonly selectedPython?: string;
}

export class CodeServer {
  private readonly process: ChildProcess;
  private output = "";

  constructor(
    private readonly folder: string,
    profile: Profile,
  ) {
    write(path.join(folder, "User/settings.json"), JSON.stringify(PLAIN_WINDOW));
    write(path.join(folder, "config.yaml"), "auth: none\nbind-addr: 127.0.0.1:0\n");
    this.setSettings(profile.settings ?? {});
    if (profile.selectedPython !== undefined) {
      addPythonExtension(path.join(folder, "extensions"), profile.selectedPython);
    }
    const args = [
      `--config=${folder}/config.yaml`,
      `--user-data-dir=${folder}`,
      `--extensions-dir=${folder}/extensions`,
    ];
    const env = {
      ...process.env,
      CUDA_VISIBLE_DEVICES: "",
      EXTENSIONS_GALLERY: "{}",
      OPENAI_API_KEY: undefined,
      PATH: [path.dirname(DEV_PYTHON), process.env.PATH].join(path.delimiter),
      VSCODE_CLI: "1", // keeps this PATH, in place of the login shell's
      VSCODE_IPC_HOOK_CLI: undefined, // in VS Code's terminal, this would address the surrounding window
      XDG_DATA_HOME: folder,
    };
    const vsix = path.join(folder, "kernelopt.vsix"); // conda-forge's launcher splits arguments at spaces
    fs.copyFileSync("dist/kernelopt.vsix", vsix);
    execFileSync("code-server", [...args, "--install-extension", vsix], { env, timeout: PATIENCE_MS, stdio: "pipe" });
    args.push("--disable-telemetry", "--disable-update-check", "--disable-proxy");
    args.push(...(profile.restricted ? [] : ["--disable-workspace-trust"]));
    this.process = spawn("code-server", args, { env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
    for (const stream of [this.process.stdout, this.process.stderr]) {
      stream?.on("data", (chunk: Buffer) => (this.output += chunk.toString()));
    }
  }

  address(): Promise<string> {
    return eventually("code-server listens", () => /listening on (http:\S+)/.exec(this.output)?.[1]);
  }

  /** The user's own settings for this machine, as under Remote-SSH. */
  setSettings(settings: Record<string, unknown>): void {
    write(path.join(this.folder, "Machine/settings.json"), JSON.stringify(settings));
  }

  /** The language servers that this VS Code has running. */
  servers(): { pid: string; args: string[]; env: string[] }[] {
    return fs.readdirSync("/proc").flatMap((pid) => {
      const read = (name: string) => fs.readFileSync(`/proc/${pid}/${name}`, "utf8");
      try {
        const group = read("stat").split(") ").at(-1)?.split(" ")[2];
        const args = group === String(this.process.pid) ? read("cmdline").split("\0") : [];
        return args.includes("serve") ? [{ pid, args, env: read("environ").split("\0") }] : [];
      } catch {
        return []; // not a process, or gone
      }
    });
  }

  /** An extension's own log, and the only place where a failure to activate shows. */
  logs(): string {
    const folder = path.join(this.folder, "logs");
    const files = fs.existsSync(folder) ? fs.readdirSync(folder, { recursive: true, encoding: "utf8" }) : [];
    const wanted = files.filter((file) => /(?:KernelOPT|remoteexthost)\.log$/.test(file));
    return wanted.map((file) => fs.readFileSync(path.join(folder, file), "utf8")).join("\n");
  }

  stop(): void {
    if (this.process.pid !== undefined && this.process.exitCode === null) {
      process.kill(-this.process.pid, "SIGKILL");
    }
  }
}

/** The Python extension comes only from a marketplace, so this stands in for its API. */
function addPythonExtension(extensions: string, python: string): void {
  const folder = path.join(extensions, "ms-python.python-1.0.0");
  const manifest = { publisher: "ms-python", name: "python", version: "1.0.0", engines: { vscode: "^1.93.0" } };
  const capabilities = { untrustedWorkspaces: { supported: true } };
  write(
    path.join(folder, "package.json"),
    JSON.stringify({ ...manifest, capabilities, main: "main.js", activationEvents: [] }),
  );
  write(
    path.join(folder, "main.js"),
    `const { EventEmitter, Uri } = require("vscode");
    exports.activate = () => ({
      environments: {
        getActiveEnvironmentPath: () => ({ path: ${JSON.stringify(python)} }),
        resolveEnvironment: async ({ path }) => ({ executable: { uri: Uri.file(path) } }),
        onDidChangeActiveEnvironmentPath: new EventEmitter().event,
      },
    });`,
  );
}
