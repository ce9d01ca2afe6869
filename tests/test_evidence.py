"""How counterexamples and coverage reach the user. The findings are scripted; all else is real."""

import contextlib
import json
import shlex
from pathlib import Path

import pytest

from kernelopt.cli import handlers
from kernelopt.cli.arguments import build_parser
from kernelopt.commands.optimize import optimize
from kernelopt.jobs import kinds
from kernelopt.jobs.records import Counterexample, Coverage, Finding, Terms, Unverified
from kernelopt.pool.control import Control
from kernelopt.pool.worker import Worker
from kernelopt.settings import Settings
from kernelopt.targets.base import Request
from kernelopt.targets.load import load_target
from kernelopt.targets.version import take_version
from kernelopt_server.entries import of_search
from support import SCALE
from test_search import FakeGpu

PATH = "project/k.py"
LOAD_LINE, LAUNCH_LINE = 10, 18
COVERAGE = Coverage(
    ("3 seeds", "ragged"),
    ("transposed (the baseline is not sound there)",),
    tuple(Unverified(PATH, line, "never ran") for line in (9, 10, 12)),
    ("it reads out of bounds on ragged sizes",),
)


def failure(line):
    example = Counterexample("float32[7]", "ragged", "output[6]", "1.5", "nan", path=PATH, line=line)
    return Finding("failed", "it reads out of bounds", example)


@pytest.fixture
def script(project, monkeypatch):
    """Sets what gate 2 finds, and returns the subjects that it is then asked about."""
    monkeypatch.chdir(project.root)
    project.write("k.py", SCALE)
    project.write("my edit.py", SCALE + "# edited\n")

    def set_finding(finding):
        subjects = []

        class Scripted(FakeGpu):
            def text(self, edit):
                return self.blobs[edit.files[PATH]].decode() if edit.files else SCALE

            def run(self, job):
                if not isinstance(job, kinds.CheckVariations):
                    return super().run(job)
                subjects.append(job.subject)
                return finding

        def local(python, blobs, control, gpu):
            gpu = Scripted(load_target(Request(project.root / "k.py"), Settings(project.root)))
            gpu.blobs = blobs
            return contextlib.nullcontext(gpu)

        monkeypatch.setattr(Worker, "local", local)
        return subjects

    return set_finding


def run(*arguments):
    args = build_parser().parse_args(arguments)
    answer = handlers.HANDLERS[args.command](args, Control())
    return answer.json, " ".join("\n".join(answer.text).split())


def test_verify_accepts_unverified_lines_and_names_them_in_the_candidates_file(script):
    script(Finding("passed", "right", coverage=COVERAGE))
    document, text = run("verify", "k.py", "my edit.py", "--allow-lower-precision")
    assert document["verdict"] == "accept" and "project/" not in json.dumps(document)
    assert "covered 3 seeds; ragged not covered transposed (the baseline is not sound there)" in text
    assert "unverified my edit.py:9-10, 12 (never ran) baseline fault it reads out of bounds on ragged" in text
    assert "terms allowing lower precision" in text


def test_the_repeat_command_brings_the_same_subject_to_the_worker(script, project):
    subjects = script(failure(LOAD_LINE))
    project.write("pyproject.toml", "[tool.kernelopt]\ntimeout = 30\n")
    flags = ["--assume=-factor<0", "--assume", "x.dtype != 'it''s'", "--allow-replacing-library-calls"]
    document, text = run("verify", "k.py::scale", "my edit.py", *flags, "--timeout", "120", "--memory-limit", "1.5")
    assert "at my edit.py:10 hint if such inputs never occur, --assume" in text and document["repeat"] in text
    run(*shlex.split(document["repeat"])[1:])
    run("verify", "k.py", "my edit.py")
    first, again, other = subjects
    assert first == again and first.seed == document["seed"] != other.seed
    assert (first.terms, first.memory_gb) == (Terms(("-factor<0", "x.dtype != 'it''s'"), False, True), 1.5)


def test_optimize_refuses_unverified_lines_and_keeps_the_candidate_for_a_repeat(script, project):
    subjects = script(Finding("passed", "right", coverage=COVERAGE))
    document, text = run("optimize", str(project.root / "k.py"), "--test-command", f"{project.root}/check")
    rejection = document["rejected"][0]
    assert (document["outcome"], rejection["gate"]["status"]) == ("kept", "failed")
    assert "k.py:9-10, 12 (never ran)" in rejection["gate"]["detail"] and rejection["repeat"] in text
    _, _, baseline, kept, *flags = shlex.split(rejection["repeat"])
    assert (baseline, flags) == ("k.py", ["--test-command", f"{project.root}/check", "--seed", str(document["seed"])])
    assert "BLOCK=4096" in Path(kept).read_text() and rejection["gate"]["coverage"]["unverified"][0]["path"] == kept
    stored = (file.read_bytes() for file in Path(".kernelopt").rglob("*") if file.is_file())
    assert not any(str(project.root).encode() in content for content in stored)

    repeat = run("runs", document["run"])[0]["rejected"][0]["repeat"]
    assert run(*shlex.split(repeat)[1:])[0]["changed"] == [kept] and subjects[-1].seed == subjects[0].seed
    with contextlib.chdir(".kernelopt/runs"):
        assert run("runs", document["run"])[0]["rejected"][0]["repeat"] == f"(cd ../.. && {repeat})"


@pytest.mark.parametrize(("line", "shown_at"), [(LOAD_LINE, LOAD_LINE), (LAUNCH_LINE, None), (None, None)])
def test_the_editor_marks_a_counterexamples_line_only_if_the_document_has_it(script, project, line, shown_at):
    script(failure(line))
    request = Request(Path("k.py"))
    optimization = optimize(request, Settings(project.root), Control())
    entry = of_search("scale_kernel", take_version(request, project.root), project.root, optimization)
    outcome, *placed = entry.notes
    assert (outcome.code, outcome.line) == ("kept", None)
    assert "\nGate 1, static: passed." in outcome.message and "\nGate 2, correctness: failed." in outcome.message
    assert [(note.code, note.line) for note in placed] == ([("correctness", shown_at)] if shown_at else [])
    assert "\nRepeat: kernelopt verify k.py .kernelopt/runs/" in entry.notes[-1].message
