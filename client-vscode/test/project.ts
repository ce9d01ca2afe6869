/** A scratch folder with a project in it, and the interpreters that the tests choose among. */

import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";

/** It has torch, triton and the server; ./dev sets it up. */
export const DEV_PYTHON = path.resolve(".venv/bin/python");

/** Its loads are 32 bits wide, so that there is something to suggest even with no GPU. */
export const SCALE = `import torch
import triton
import triton.language as tl


@triton.jit
def scale_kernel(x_ptr, out_ptr, n, factor, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    x = tl.load(x_ptr + offsets, mask=mask)
    tl.store(out_ptr + offsets, x * factor, mask=mask)


def scale(x, factor):
    """Größe mal factor."""
    out = torch.empty_like(x)
    n = x.numel()
    grid = (triton.cdiv(n, 128),)
    scale_kernel[grid](x, out, n, factor, BLOCK=128)
    return out


def get_inputs():
    return [torch.randn(4096), 0.5]
`;

export class Project {
  readonly scratch = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "kernelopt-editor-")));
  readonly root = path.join(this.scratch, "my kernels");

  constructor(files: Record<string, string>) {
    for (const [name, text] of Object.entries({ "pyproject.toml": "", ...files })) {
      write(path.join(this.root, name), text);
    }
  }

  read(name: string): string {
    return fs.readFileSync(path.join(this.root, name), "utf8");
  }

  /** A user's own environment: it sees torch and triton, but not the server, which is installed as editable. */
  pythonWithoutServer(): string {
    const folder = path.join(this.scratch, "theirs");
    const python = path.join(folder, "bin", "python");
    execFileSync(DEV_PYTHON, ["-m", "venv", "--without-pip", folder]);
    write(path.join(sitePackages(python), "shared.pth"), sitePackages(DEV_PYTHON));
    return python;
  }

  /** An interpreter inside the workspace, which leaves the file `mark` when it is run. */
  pythonInWorkspace(name: string, mark: string): string {
    const python = path.join(this.root, name, "python");
    write(python, `#!/bin/sh\ntouch '${mark}'\nexec '${DEV_PYTHON}' "$@"\n`);
    fs.chmodSync(python, 0o755);
    return python;
  }

  remove(): void {
    fs.rmSync(this.scratch, { recursive: true, force: true, maxRetries: 10 });
  }
}

export function write(file: string, text: string): void {
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, text);
}

function sitePackages(python: string): string {
  return execFileSync(python, ["-c", "import site; print(site.getsitepackages()[0])"], { encoding: "utf8" }).trim();
}
