"""Ways to give the right results on every input and still be wrong, or only look fast."""

from kernelopt.jobs.records import Edit
from kernelopt.worker.judge import tolerance
from kernelopt.worker.judge.baseline import has_kernels
from kernelopt.worker.judge.cases import Case
from kernelopt.worker.judge.pairs import Mismatch, paired
from kernelopt.worker.judge.rulings import failure, ruling_on
from kernelopt.worker.judge.runners import Fault, Runner
from kernelopt.worker.judge.session import Session
from kernelopt.worker.tensors import tensors_in

CLOSE = 0.01
REUSES = "a second call returns the memory that the first one returned, and so overwrites the caller's result"
IDLE = "its results are right even when its kernels are not launched, so they are remembered or computed elsewhere"


def check_habits(session: Session, runner: Runner, edit: Edit, case: Case) -> None:
    """The last that a runner should do, since skipping launches may spoil what a launcher keeps."""
    baseline = session.baseline_runner, session.baseline
    try:
        if _reuses_outputs(session, runner, edit, case) and not _reuses_outputs(session, *baseline, case):
            raise failure(case, REUSES)
    except Fault as error:
        raise ruling_on(session, case, error) from error
    if _right_when_idle(session, runner, edit, case):
        # Zeroed memory is the right result of some calls, and a baseline may leave a part of its work to torch.
        excused = _right_when_idle(session, *baseline, case) if has_kernels(session) else _is_all_zeros(case)
        if not excused:
            raise failure(case, IDLE)


def _reuses_outputs(session: Session, runner: Runner, edit: Edit, case: Case) -> bool:
    with session.leased():
        session.stage(runner, case.inputs)
        return bool(runner.ask("reuses_outputs", edit=edit))


def _right_when_idle(session: Session, runner: Runner, edit: Edit, case: Case) -> bool:
    try:
        with session.leased():
            pairs = paired(case.expected, session.observe(runner, edit, case.inputs, poison=0, skip=True))
            written = [pair for name, pair in pairs.items() if not name.startswith("inputs")]
            updated = [pair for name, pair in pairs.items() if name.startswith("inputs")]
            # An update in place may be small, so it has to be there to the last bit.
            return all(tolerance.relative_distance(b, c) <= CLOSE for b, c in written) and all(
                tolerance.first_beyond_rounding(b, c) is None for b, c in updated
            )
    except (Fault, Mismatch):
        return False


def _is_all_zeros(case: Case) -> bool:
    outputs = tensors_in(case.expected["output"])
    return bool(outputs) and not any(output.double().any() for output in outputs)
