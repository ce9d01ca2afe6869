"""The command line's grammar."""

import argparse
from typing import NoReturn

from kernelopt import __version__
from kernelopt.cli import check_flags, clean_flags
from kernelopt.errors import KernelOptError
from kernelopt.pool.bootstrap import ARGUMENTS
from kernelopt.settings import TOKEN_BUDGET, Effort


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
    _add_test_command(parser)


def _add_place_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("other machines").add_argument
    add("--worker", metavar="CMD", help='run kernels through a command that ends in a Python, as "ssh gpu-box python"')
    add("--ray", metavar="ADDRESS", help="run them on the GPUs of this Ray cluster; auto for the one on this machine")
    add("--gpus", type=int, metavar="N", help="of the cluster's, at most (default: all)")


def _add_test_command(parser: argparse.ArgumentParser) -> None:
    purpose = "your own tests, which end gate 3; they run on a copy of the project"
    parser.add_argument("--test-command", metavar="CMD", help=purpose)


def _add_search_flags(parser: argparse.ArgumentParser) -> None:
    """Those that a run takes again when it is resumed."""
    add = parser.add_argument
    add(
        "--budget",
        type=float,
        metavar="SECONDS",
        help="for this command (default: 60; 300 for an nn.Module; 1800 with --llm)",
    )
    add("--output", metavar="FILE", help="write the whole resulting file here")
    add("--apply", action="store_true", help="edit the file, if all four gates pass")
    add("--accept-unmeasured", action="store_true", help="let --apply write a suggestion that no GPU timed")
    add = parser.add_argument_group("agents").add_argument
    add("--llm", metavar="MODEL", help="let this model rewrite the kernel; its source is sent to the endpoint")
    add("--llm-url", metavar="URL", help="an OpenAI-compatible endpoint (default: OPENAI_BASE_URL, else OpenAI's)")
    add("--llm-timeout", type=float, metavar="SECONDS", help="for one reply (default: 300)")
    add("--llm-batch", action="store_true", help="write the requests as an OpenAI Batch file, and end as waiting")
    add("--requests", metavar="FILE", help="also write the batch file here")
    add("--token-budget", type=int, metavar="N", help=f"for the whole run (default: {TOKEN_BUDGET})")


def _add_effort_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the agents' effort")
    purposes = {
        "iterations": "rounds of planning, at most",
        "plans": "in an iteration",
        "attempts": "at a plan",
        "beam": "kernels that the next plans may start from",
        "prompt_tokens": "in one request, at most",
        "reply_tokens": "in one reply, at most",
    }
    for name, purpose in purposes.items():
        default = getattr(Effort(), name)
        group.add_argument(f"--{name.replace('_', '-')}", type=int, metavar="N", help=f"{purpose} (default: {default})")


def _add_record_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    sizes = "also keep the calls at other sizes, as in 8=4096,64=1024; may be repeated"
    add("--add-sizes", action="append", default=[], metavar="OLD=NEW,...", help=sizes)
    add("--size-limit", type=float, metavar="MB", help="of the values that all recordings keep (default: 256)")
    add("--clear", action="store_true", help="forget the project's recordings first")
    add("words", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="without one, what is recorded is listed")


def build_parser() -> argparse.ArgumentParser:
    output = _Parser(add_help=False)
    output.add_argument("--format", choices=("text", "json"), default="text", help="of standard output (default: text)")
    python = _Parser(add_help=False, parents=[output])
    python.add_argument("--python", metavar="EXE", help="the interpreter with torch and triton (default: this one)")
    worker = _Parser(add_help=False, parents=[python])
    _add_place_flags(worker)
    kernel = _Parser(add_help=False, parents=[worker])
    kernel.add_argument("--workload", metavar="FILE", help="a file with get_inputs(), if the kernel's own has none")
    kernel.add_argument("--max-calls", type=int, metavar="N", help="of the recorded ones, the heaviest (default: 8)")
    kernel.add_argument("--arch", metavar="sm_NN", help="what to compile for when there is no GPU (default: sm_90)")
    kernel.add_argument("--timeout", type=float, metavar="SECONDS", help="for one call or compilation (default: 120)")
    gated = _Parser(add_help=False, parents=[kernel])
    _add_gate_flags(gated)

    parser = _Parser(prog="kernelopt", description="Makes Triton kernels faster, and shows that they compute the same.")
    parser.add_argument("--version", action="version", version=f"kernelopt {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, parent: _Parser, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, parents=[parent], help=purpose, description=purpose)

    target = "the file, and perhaps one of its kernels, the function to call, or its model"
    optimize = command("optimize", gated, "search for a faster version, and take it through the four gates")
    optimize.add_argument("targets", nargs="+", metavar="FILE[::name]", help=f"{target}; or several, or a folder")
    _add_search_flags(optimize)
    optimize.add_argument(
        "--kernels-only", action="store_true", help="of an nn.Module, keep the layout and use no CUDA graphs"
    )
    _add_effort_flags(optimize)
    clean_flags.add_limit_flag(optimize)
    resume = command("resume", worker, "go on with runs that were stopped or are waiting, as far as this machine can")
    resume.add_argument("runs", nargs="+", metavar="RUN", help="a run's name, or the path of its folder")
    resume.add_argument("--replies", action="append", default=[], metavar="FILE", help="an OpenAI Batch output file")
    resume.add_argument("--remeasure", action="store_true", help="on another GPU than the run's, time everything again")
    resume.add_argument("--ask-again", action="store_true", help="repeat the last requests, if they came to nothing")
    resume.add_argument("--reply-tokens", type=int, metavar="N", help="in one reply, at most (default: the run's)")
    _add_search_flags(resume)
    _add_test_command(resume)
    profile = command("profile", kernel, "show each kernel's time, registers, spills and hardware counters")
    profile.add_argument("target", metavar="FILE[::name]", help=target)
    profile.add_argument("--no-counters", action="store_true", help="do not run Nsight Compute, which takes seconds")
    verify = command("verify", gated, "check that a candidate computes what the baseline does")
    verify.add_argument("target", metavar="BASELINE[::name]", help=target)
    verify.add_argument("candidate", nargs="?", metavar="CANDIDATE", help="the edited file")
    verify.add_argument(
        "--against", metavar="REV", help="take the baseline from this git revision, and the candidate from the disk"
    )
    _add_record_flags(command("record", output, "run a command and record its kernels' calls, as their workload"))
    plain = _Parser(add_help=False)
    check_flags.add_check_flags(command("check", plain, "find mistakes in Triton and Helion kernels, running nothing"))
    check_flags.add_rule_flags(command("rule", output, "list the rules of `check`, or explain one"))
    runs = command("runs", output, "list this project's runs, or tell the story of one")
    runs.add_argument("run", nargs="?", metavar="RUN", help="a run's name, or the path of its folder")
    runs.add_argument("--html", metavar="FILE", help="write the story here as one self-contained page, with plots")
    clean_flags.add_clean_flags(command("clean", output, "remove old runs from this project's store"))
    command("doctor", worker, "show what this machine has, what is missing and how to get it")
    serve = command("serve", python, "run the language server on standard input and output")
    serve.add_argument("--stdio", action="store_true", help="the only transport; accepted because editors pass it")
    working = command("worker", python, "take jobs on standard input, as the end of another machine's --worker")
    for flag in ARGUMENTS:  # the front end gives them to whatever the command ends in
        working.add_argument(flag, action="store_true", help=argparse.SUPPRESS)
    return parser
