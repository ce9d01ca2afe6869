/** Builds dist/kernelopt.vsix: the bundled client, with the server's wheel beside it. */

import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import { createVSIX } from "@vscode/vsce";
import { build } from "esbuild";
import manifest from "../package.json" with { type: "json" };

const BUNDLE = "client-vscode/dist";
const WHEEL_SOURCES = ["pyproject.toml", "README.md", "LICENSE", "kernelopt", "server"];

async function bundleClient() {
  const { metafile } = await build({
    entryPoints: ["client-vscode/src/extension.ts"],
    outdir: BUNDLE,
    bundle: true,
    minify: true,
    keepNames: true,
    metafile: true,
    platform: "node",
    target: "node20",
    external: ["vscode"],
  });
  const packages = Object.keys(metafile.inputs).flatMap(
    (file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? [],
  );
  fs.writeFileSync(path.join(BUNDLE, "third-party-licenses.txt"), [...new Set(packages)].map(licenseOf).join("\n\n"));
}

/** @param {string} folder */
function licenseOf(folder) {
  const file = fs.readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  if (file === undefined) {
    throw new Error(`${folder} is bundled, but has no license file`);
  }
  return `${path.basename(folder)}\n\n${fs.readFileSync(path.join(folder, file), "utf8")}`;
}

/**
 * setuptools reuses an old build folder, deleted modules included, so it works on a copy.
 * @param {string} stage
 */
function buildWheel(stage) {
  copy(WHEEL_SOURCES, stage);
  const args = ["-m", "pip", "wheel", "--quiet", "--disable-pip-version-check", "--no-deps", "-w", BUNDLE, stage];
  // A fixed date keeps the wheel's hash, and so the installed server, the same until its content changes.
  const env = { ...process.env, SOURCE_DATE_EPOCH: "315532800" };
  execFileSync(process.env.PYTHON ?? "python3", args, { stdio: "inherit", env });
}

/**
 * vsce walks all of its folder, which at the root would include .venv.
 * @param {string} stage
 */
async function buildVsix(stage) {
  copy(["package.json", ...manifest.files.filter((name) => name !== "README.md")], stage);
  fs.copyFileSync("client-vscode/README.md", path.join(stage, "README.md"));
  fs.mkdirSync("dist", { recursive: true });
  const packagePath = path.resolve("dist/kernelopt.vsix");
  await createVSIX({ cwd: stage, packagePath, dependencies: false, allowMissingRepository: true });
}

/**
 * @param {string[]} names
 * @param {string} stage
 */
function copy(names, stage) {
  for (const name of names) {
    fs.cpSync(name, path.join(stage, name), { recursive: true, filter: (file) => !file.endsWith("__pycache__") });
  }
}

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "kernelopt-vsix-"));
try {
  fs.rmSync(BUNDLE, { recursive: true, force: true });
  await bundleClient();
  buildWheel(path.join(scratch, "wheel"));
  await buildVsix(path.join(scratch, "vsix"));
} finally {
  fs.rmSync(scratch, { recursive: true, force: true });
}
