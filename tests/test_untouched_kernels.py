"""Autotuned kernels that an edit leaves alone cost the gates little, and what it does change is never taken for old."""

from kernelopt.jobs.kinds import Inspect
from kernelopt.jobs.records import Edit
from support import IMPORTS, changed

TWO = (
    IMPORTS
    + """import limits

KIND = tl.float32

@triton.jit
def first_kernel(x_ptr, out_ptr, n):
    offsets = tl.program_id(0) * 32 + tl.arange(0, 32)
    x = tl.load(x_ptr + offsets, mask=offsets < n).to(KIND)
    tl.store(out_ptr + offsets, x * limits.FACTOR, mask=offsets < n)

@triton.autotune([triton.Config({"BLOCK": b}, num_warps=w) for b in (32, 64, 8) for w in (2, 4)], key=[])
@triton.jit
def second_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK > 8)
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets)
    tl.store(out_ptr + offsets, x + 1, mask=offsets < n)

def run(x):
    n, out = x.numel(), torch.empty_like(x)
    padded = x.new_zeros(triton.cdiv(n, 64) * 64)
    first_kernel[(triton.cdiv(n, 32),)](x, padded, n)
    second_kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](padded, out, n)
    return out

def get_inputs():
    return [torch.randn(96)]
"""
)


def test_each_tile_is_tried_once_and_a_changed_constant_gets_its_own_binary(project, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(cache := project.root / ".cache"))
    project.write("limits.py", "import triton.language as tl\nFACTOR = tl.constexpr(3.0)\n")
    with project.bench(TWO) as bench:

        def launches(**texts):
            files = bench.target.overlay({}, {f"project/{name}.py": text for name, text in texts.items()})
            found = bench.worker.run(Inspect(bench.target.subject, Edit(files)))
            return found.launches[0].binary.digest, [
                (each.config["BLOCK"], each.config["num_warps"]) for each in found.launches[1:]
            ]

        digest, configs = launches()
        assert configs == [(32, 4), (64, 4)]
        binaries = set(cache.glob("*/second_kernel.cubin"))
        assert launches(kernel=changed(TWO, "KIND = ", "\n\nKIND = ")) == (digest, configs)
        assert set(cache.glob("*/second_kernel.cubin")) == binaries

        assert launches(kernel=changed(TWO, "tl.float32", "tl.float16"))[0] != digest
        assert launches(limits="import triton.language as tl\nFACTOR = tl.constexpr(5.0)\n")[0] != digest
        for old, new in (("x + 1", "1 + x"), ('meta["BLOCK"]', "32")):
            assert launches(kernel=changed(TWO, old, new))[1] == [(32, 2), (32, 4), (64, 2), (64, 4)]
        bench.rejects(changed(TWO, "cdiv(n, 64) * 64", "cdiv(n, 32) * 32"), "correctness", "with the config")
