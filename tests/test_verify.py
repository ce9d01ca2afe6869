import json
from pathlib import Path

import pytest

from support import SCALE, changed

CASES = Path(__file__).parent / "cases/verify"
NO_VERDICT_WITHOUT_GPU = {"silu-side-stream"}


def check_case(project, name):
    expected = json.loads((CASES / name / "expect.json").read_text())["verdict"]
    result = project.json(
        "verify", CASES / name / "baseline.py", CASES / name / "candidate.py", status=int(expected == "reject")
    )
    assert result["verdict"] == expected
    return result


@pytest.mark.parametrize("name", sorted({path.name for path in CASES.iterdir()} - NO_VERDICT_WITHOUT_GPU))
def test_case(project, name):
    result = check_case(project, name)
    assert result["speedup"] is None and result["gates"][3]["status"] == "skipped"


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["silu-side-stream", "axpy-unmasked-tail", "row-sum-wider-accumulator"])
def test_case_on_the_gpu(project, name):
    result = check_case(project, name)
    assert (result["speedup"] is not None) == (result["verdict"] == "accept")


def test_what_needs_a_gpu_gets_no_verdict_without_one(project):
    case = CASES / "silu-side-stream"
    assert "no verdict" in project.refusal("verify", case / "baseline.py", case / "candidate.py")


def test_a_comparison_that_cannot_be_made_is_no_pass(project):
    baseline = changed(SCALE, "x * factor", "(x.to(tl.int32, bitcast=True) | 1).to(tl.float32, bitcast=True)")
    project.write("a.py", baseline)
    project.write("b.py", changed(baseline, "| 1)", "| 4095)"))
    assert "no wider run could decide" in project.refusal("verify", "a.py", "b.py")
