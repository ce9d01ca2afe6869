"""The evidence for gate 3: the candidate as the user will call it, in a process that has run nothing else."""

import functools

from kernelopt.jobs.records import Edit, Finding
from kernelopt.worker.judge.cases import small_case, workload_case
from kernelopt.worker.judge.comparison import Comparison
from kernelopt.worker.judge.rulings import Ruling, judge_case
from kernelopt.worker.judge.runners import Fault
from kernelopt.worker.judge.session import Session


def check_whole(session: Session, edit: Edit) -> Finding:
    """Ordinary memory, real autotuning, and the same tensors refilled."""
    comparison = Comparison(session)
    with session.fresh_runner() as runner:
        run = functools.partial(session.observe, runner, edit, poison=None, autotune=True)
        try:
            for call in range(len(session.calls)):
                for purpose in ("whole", "refilled"):
                    judge_case(comparison, workload_case(session, call, purpose), run)
                if session.is_large(session.calls[call]):  # its tensors were given back between the two
                    for case in (small_case(session, call), small_case(session, call, "refilled")):
                        judge_case(comparison, case, functools.partial(run, autotune=False))
            runner.ask("effects")
        except Ruling as ruling:
            return ruling.finding
        except Fault as error:
            return Finding("failed", str(error))
    backward = " and backward" if "gradients" in small_case(session, 0).expected else ""
    entry = session.subject.entry
    detail = f"the whole file in a fresh process, through {entry}(){backward}, twice on refilled tensors"
    return Finding("passed", detail + comparison.how)
