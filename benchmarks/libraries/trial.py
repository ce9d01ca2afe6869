"""Runs a script with no GPU, as a worker would: Triton's own interpreter cannot run most of these kernels."""

import runpy
import sys

from kernelopt.worker.adapters import launches, roles

if __name__ == "__main__":
    del sys.argv[0]
    roles.assume("interpreter", 90, has_gpu=False)
    with roles.surroundings(), launches.rehearsed():
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
