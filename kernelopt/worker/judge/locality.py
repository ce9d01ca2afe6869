"""Whether an edit stays local: other callers of its launchers, and the backward pass, get what they got before."""

import torch

from kernelopt.jobs.records import Edit
from kernelopt.worker.judge import tolerance
from kernelopt.worker.judge.cases import Case, workload_case
from kernelopt.worker.judge.pairs import Mismatch, paired
from kernelopt.worker.judge.rulings import failure, ruling_on
from kernelopt.worker.judge.runners import Fault, Runner
from kernelopt.worker.judge.session import Session

# No wider run has these values, so the comparison is by norm: enough to see a store dropped or a formula changed.
DISTANCE = 1e-3
WHY = "Other callers and the backward pass may rely on that"


def check_locality(session: Session, runner: Runner, edit: Edit) -> None:
    for call in range(len(session.calls)):
        case = Case(workload_case(session, call, "seed 0").inputs, {})
        try:
            theirs, ours = (
                session.observe(*side, case.inputs, handbacks=list(edit.files))["handbacks"]
                for side in ((session.baseline_runner, session.baseline), (runner, edit))
            )
            for name in sorted(theirs.keys() & ours.keys()):
                with session.leased():
                    _require_alike(paired({f"{name}()": theirs[name]}, {f"{name}()": ours[name]}))
        except Fault as error:
            raise ruling_on(session, case, error) from error
        except Mismatch as error:
            raise failure(case, f"a launcher hands back something else: {error}. {WHY}") from error


def _require_alike(pairs: dict[str, tuple[torch.Tensor, torch.Tensor]]) -> None:
    for name, (b, c) in pairs.items():
        limit = max(DISTANCE, 2 * torch.finfo(b.dtype).eps) if b.is_floating_point() else 0.0
        if tolerance.relative_distance(b, c) > limit:
            raise Mismatch(f"{name} has other values than the baseline's")
