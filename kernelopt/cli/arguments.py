"""The command line's grammar."""

import argparse
from typing import NoReturn

from kernelopt import __version__
from kernelopt.errors import KernelOptError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise KernelOptError(f"{message} (see `{self.prog} --help`)")


def _add_gate_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seed", type=int, metavar="N", help="of every input, to repeat a verdict (default: a fresh one)")
    add(
        "--assume",
        action="append",
        metavar="EXPR",
        help="a condition that the entry's arguments always meet, as in 'x.shape[-1] %% 128 == 0'; may be repeated",
    )
    add(
        "--allow-lower-precision",
        dest="lower_precision",
        action="store_true",
        help="let a candidate compute in lower precision than the baseline, such as TF32",
    )
    add(
        "--allow-replacing-library-calls",
        dest="replace_library_calls",
        action="store_true",
        help="let a candidate replace the baseline's calls of cuBLAS or cuDNN",
    )
    add(
        "--memory-limit",
        dest="memory_gb",
        type=float,
        metavar="GB",
        help="of host memory, for a candidate's process (default: three quarters of the machine's)",
    )
    add("--test-command", metavar="CMD", help="your own tests, which end gate 3; they run on a copy of the project")


def build_parser() -> argparse.ArgumentParser:
    output = _Parser(add_help=False)
    output.add_argument("--format", choices=("text", "json"), default="text", help="of standard output (default: text)")
    worker = _Parser(add_help=False, parents=[output])
    worker.add_argument("--python", metavar="EXE", help="the interpreter with torch and triton (default: this one)")
    kernel = _Parser(add_help=False, parents=[worker])
    kernel.add_argument("--workload", metavar="FILE", help="a file with get_inputs(), if the kernel's own has none")
    kernel.add_argument("--arch", metavar="sm_NN", help="what to compile for when there is no GPU (default: sm_90)")
    kernel.add_argument("--timeout", type=float, metavar="SECONDS", help="for one call or compilation (default: 120)")
    gated = _Parser(add_help=False, parents=[kernel])
    _add_gate_flags(gated)

    parser = _Parser(prog="kernelopt", description="Makes Triton kernels faster, and shows that they compute the same.")
    parser.add_argument("--version", action="version", version=f"kernelopt {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, parent: _Parser, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, parents=[parent], help=purpose, description=purpose)

    target = "the file, and perhaps one of its kernels or the function to call"
    optimize = command("optimize", gated, "search for a faster version, and take it through the four gates")
    optimize.add_argument("target", metavar="FILE[::name]", help=target)
    optimize.add_argument("--budget", type=float, metavar="SECONDS", help="for the whole run (default: 60)")
    optimize.add_argument("--output", metavar="FILE", help="write the whole resulting file here")
    optimize.add_argument("--apply", action="store_true", help="edit the file, if all four gates pass")
    optimize.add_argument(
        "--accept-unmeasured", action="store_true", help="let --apply write a suggestion that no GPU timed"
    )
    command("profile", kernel, "show each kernel's time, registers and spills").add_argument(
        "target", metavar="FILE[::name]", help=target
    )
    verify = command("verify", gated, "check that a candidate computes what the baseline does")
    verify.add_argument("target", metavar="BASELINE[::name]", help=target)
    verify.add_argument("candidate", nargs="?", metavar="CANDIDATE", help="the edited file")
    verify.add_argument(
        "--against", metavar="REV", help="take the baseline from this git revision, and the candidate from the disk"
    )
    command("runs", output, "list this project's runs, or show one").add_argument("run", nargs="?", metavar="RUN")
    command("doctor", worker, "show what this machine has, what is missing and how to get it")
    serve = command("serve", worker, "run the language server on standard input and output")
    serve.add_argument("--stdio", action="store_true", help="the only transport; accepted because editors pass it")
    return parser
