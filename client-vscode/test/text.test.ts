/** The parts that need no editor. */

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { describe, it } from "node:test";
import { definesKernel, definesModel } from "../src/kernelText";
import { withoutIcons, withoutLinks } from "../src/plainText";
import { resultPage } from "../src/resultPage";

describe("the server is started for", () => {
  const kernels = {
    "a decorator with arguments": "import os, triton\n@triton.jit(debug=True)\ndef k(): ...",
    "an imported decorator, with CRLF": "from triton import jit\r\n@jit\r\ndef k(): ...",
    "a renamed decorator": "from triton import jit as kernel\n@kernel\ndef k(): ...",
    "a renamed module, in a guard": "try:\n    import triton as tr\n    @tr.jit\n    def k(",
    "triton imported through a library": "from lib.compat import tl, triton\n@triton.jit\ndef k(): ...",
    "a Helion kernel": "import helion\n@helion.kernel(static_shapes=True)\ndef k(): ...",
  };
  const others = {
    "Helion with no kernel": "import helion\n@dataclass\nclass A: ...",
    "an import alone": "import triton\nprint(triton.cdiv(1, 2))",
    "another library's jit": "import triton, numba\n@numba.jit\ndef f(): ...",
    "a kernel in a comment": "import triton\n# @triton.jit\ndef f(): ...",
    "a library with a similar name": "import tritonclient\nfrom numba import jit\n@jit\ndef f(): ...",
  };
  for (const [name, text] of Object.entries(kernels)) {
    it(name, () => assert.ok(definesKernel(text)));
  }
  for (const [name, text] of Object.entries(others)) {
    it(`not ${name}`, () => assert.ok(!definesKernel(text)));
  }
  it("the walkthrough's example", () => assert.ok(definesKernel(fs.readFileSync("examples/softmax.py", "utf8"))));
});

describe("a model starts the server", () => {
  const [net, inputs] = ["class Net(nn.Module): ...\n", "def get_inputs(): ...\n"];
  it("beside its inputs", () => assert.ok(definesModel(net + inputs)));
  it("when a function makes it", () => assert.ok(definesModel(`def get_model(): ...\n${inputs}`)));
  it("not with no inputs", () => assert.ok(!definesModel(net)));
  it("not for a method of that name", () => assert.ok(!definesModel(`${net}    def get_inputs(self): ...`)));
  it("and inputs alone do not", () => assert.ok(!definesModel(inputs)));
});

describe("quoted text stays text", () => {
  it("in a notification", () => {
    assert.equal(withoutLinks("[a](command:x) [b](HTTPS://c)"), "[a] (command:x) [b] (HTTPS://c)");
    assert.equal(withoutLinks("kernel[grid](x)"), "kernel[grid](x)");
  });
  it("in the status bar", () => assert.equal(withoutIcons("$(check) a"), "\\$(check) a"));
  it("in the result view", () => {
    const gates = [{ name: "static", status: "passed", detail: "<i>detail" }] as const;
    const page = resultPage({ title: "<i>title", gates, summary: ["<i>note"] }, "style.css", "'self'");
    assert.doesNotMatch(page, /<i>/);
    assert.equal(page.match(/&#60;i&#62;/g)?.length, 3);
  });
});
