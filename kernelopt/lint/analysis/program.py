"""All that is known of one file."""

from dataclasses import dataclass

from kernelopt.lint.installed import Triton
from kernelopt.source.module import Module


@dataclass(frozen=True)
class Program:
    module: Module
    triton: Triton | None


def analyse(module: Module, triton: Triton | None) -> Program:
    return Program(module, triton)
