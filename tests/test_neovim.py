"""The server in a real Neovim, which has none of the extension's help and counts columns in bytes."""

import json
import os
import shutil
import subprocess

import pytest

from support import KERNELOPT, SCALE, changed

pytestmark = pytest.mark.skipif(not shutil.which("nvim"), reason="needs Neovim 0.12; `.ci/editors` installs it")

PRELUDE = """
local function eventually(what, condition)
  assert(vim.wait(240000, condition, 50), "it never happened that " .. what)
end
local function text() return table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), "\\n") .. "\\n" end
local function diagnostic(start)
  return vim.iter(vim.diagnostic.get(0)):find(function(each) return vim.startswith(each.message:lower(), start) end)
end
local function act(title)
  vim.api.nvim_win_set_cursor(0, { 7, 4 })
  vim.lsp.buf.code_action({ apply = true, filter = function(action) return vim.startswith(action.title, title) end })
end

vim.lsp.config("kernelopt", {
  cmd = vim.json.decode(vim.env.SERVER),
  filetypes = { "python" },
  root_markers = { "pyproject.toml", ".git" },
  init_options = { trusted = true },
})
vim.lsp.enable("kernelopt")
vim.cmd.edit("my kernel.py")
eventually("the server attaches", function() return #vim.lsp.get_clients({ bufnr = 0 }) == 1 end)
vim.lsp.codelens.enable(true)
eventually("the kernel has lenses", function() return #vim.lsp.codelens.get({ bufnr = 0 }) >= 3 end)
local seen = {}
"""
ENDING = """
vim.fn.writefile({ vim.json.encode(seen) }, "seen.json")
vim.cmd("qall!")
"""


def in_neovim(project, text, steps):
    """Returns what the steps put in the table `seen`."""
    project.write("my kernel.py", text)
    script = project.write("steps.lua", PRELUDE + steps + ENDING)
    home = {f"XDG_{kind}_HOME": str(project.root / ".nvim") for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    environment = os.environ | home | {"SERVER": json.dumps([*KERNELOPT, "serve"])}
    command = ["nvim", "--clean", "--headless", "-n", "-l", script]
    done = subprocess.run(command, cwd=project.root, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return json.loads((project.root / "seen.json").read_text("utf-8"))


def test_a_winner_is_applied_by_a_code_action_and_undone_in_one_step(project):
    text = changed(SCALE, "    scale_kernel[", '    _ = "größer 🚀"; scale_kernel[')
    steps = """
assert(vim.lsp.get_clients()[1]:supports_method("codeAction/resolve"), "Apply gets its edit when it is resolved")
local before = text()
act("Optimize kernel")
eventually("there is a result", function() return diagnostic("unmeasured suggestion") end)
act("Apply unmeasured suggestion")
eventually("it is applied", function() return text() ~= before end)
seen.applied = text()
vim.cmd.undo()
seen.undone = text()
"""
    seen = in_neovim(project, text, steps)
    block = seen["applied"].rpartition("BLOCK=")[2].partition(")")[0]
    assert int(block) > 128
    assert seen["applied"] == text.replace("128", block)
    assert seen["undone"] == text


def test_a_save_gives_a_hint_whose_action_restores_the_kernel(project):
    steps = r"""
vim.cmd([[%s/x \* factor/& + 1/]])
vim.cmd.write()
eventually("there is a hint", function() return diagnostic("outputs differ from the previous version") end)
seen.severity = vim.diagnostic.severity[diagnostic("outputs differ").severity]
act("Restore the previous version")
eventually("the hint is gone", function() return not diagnostic("outputs differ") end)
seen.restored = text()
"""
    assert in_neovim(project, SCALE, steps) == {"severity": "WARN", "restored": SCALE}
