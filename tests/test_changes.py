"""verify on an edit of several files: between two trees, or since a git revision; and on a baseline with no kernel."""

import shlex
import subprocess
from pathlib import Path

import pytest

from kernelopt.errors import KernelOptError
from kernelopt.settings import Settings
from kernelopt.targets.absent import is_stand_in
from kernelopt.targets.base import Request
from kernelopt.targets.between import change_between
from kernelopt.targets.edited import load_edited
from kernelopt.targets.since import change_since
from support import SCALE, changed

KERNEL, INPUTS = SCALE[: SCALE.index("def get_inputs")], SCALE[SCALE.index("def get_inputs") :]
PLAIN = "import torch\n\n\ndef scale(x, factor):\n    return x * factor\n\n\n" + INPUTS
WORKLOAD = "import torch\nfrom k import scale\n\nrun = scale\n\n\n" + INPUTS


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.strip()


def write(project, files):
    for name, text in files.items():
        project.write(name, text) if text is not None else (project.root / name).unlink()


def commit(project, files, folder="."):
    write(project, files)
    for arguments in (["init"], ["add", "--all"], ["commit", "--message", "A commit"]):
        git(project.root / folder, *arguments)


def since(project, file="k.py", workload=None, revision="HEAD"):
    request = Request(project.root / file, workload=workload and project.root / workload)
    return change_since(revision, request, project.root)


def between(project, baseline, candidate):
    return change_between(Request(project.root / baseline), project.root / candidate, project.root)


def differences(change):
    """Each file of the overlay, with its text before and after; None where that side lacks it."""
    sides = {path: (change.snapshot.contents[path], after) for path, after in change.overlay.items()}
    return {
        path.removeprefix("project/"): tuple(None if is_stand_in(text) else text.decode() for text in pair)
        for path, pair in sides.items()
        if pair[0] != pair[1]
    }


def everything_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_refactoring_since_a_revision_is_accepted_and_a_wrong_constant_is_not(project):
    kernel = "from ._version import VERSION\nfrom .tuning import GAIN\n" + changed(KERNEL, "n, factor, B", "n, GAIN, B")
    kernel = kernel.replace("n, GAIN, BLOCK: ", "n, factor, BLOCK: ").replace("x.numel()", "count(x)")
    files = {
        ".gitignore": "_version.py\n",
        "src/lib/_version.py": "VERSION = 1\n",
        "src/lib/__init__.py": "from .k import scale\n",
        "src/lib/constants.py": "BASE = 2.0\n",
        "src/lib/tuning.py": "from .constants import BASE\n\nGAIN = BASE\n",
        "src/lib/sizes.py": "def count(x):\n    return x.numel()\n",
        "src/lib/k.py": "from .sizes import count\n" + kernel,
    }
    commit(project, files)
    project.write("my load.py", WORKLOAD.replace("from k", "from lib"))
    refactored = "from .shapes import elements\n" + kernel.replace("count(x)", "elements(x.shape)")
    shapes = "def elements(shape):\n    return shape.numel()\n"
    write(project, {"src/lib/sizes.py": None, "src/lib/shapes.py": shapes, "src/lib/k.py": refactored})
    arguments = ("verify", "--against", "HEAD", "src/lib/k.py", "--workload", "my load.py")
    before = everything_in(project.root)
    result = project.json(*arguments)
    assert (result["verdict"], result["repeat"]) == ("accept", None)
    assert result["changed"] == ["src/lib/k.py", "src/lib/shapes.py", "src/lib/sizes.py"]
    assert result["notes"] == ["both sides had the working tree's my load.py, src/lib/_version.py"]
    assert everything_in(project.root) == before

    git(project.root, "checkout", "src/lib")
    project.write("src/lib/constants.py", "BASE = 2.5\n")
    result = project.json(*arguments, "--assume", "factor > 0", status=1)
    assert result["gates"][1]["status"] == "failed"
    assert result["against"] == git(project.root, "rev-parse", "HEAD") and result["against"] in result["repeat"]
    again = project.run(*shlex.split(result["repeat"])[1:])
    assert again.returncode == 1 and result["repeat"] in again.stdout and "assuming factor > 0" in again.stdout


def test_the_helpers_of_two_trees_are_verified_too(project):
    helper = "import triton\n\n\n@triton.jit\ndef times(x, factor):\n    return x * factor\n"
    kernel = "from ops.math import times\n" + changed(SCALE, "x * factor", "times(x, factor)")
    wrong = changed(helper, "x * factor", "x * factor * 1.01")
    write(project, {"old/k.py": kernel, "old/ops/math.py": helper, "new/k.py": kernel, "new/ops/math.py": wrong})
    result = project.json("verify", "old/k.py", "new/k.py", status=1)
    assert (result["changed"], result["gates"][1]["status"]) == (["new/ops/math.py"], "failed")


def test_a_baseline_in_plain_pytorch(project):
    write(project, {"a.py": PLAIN, "b.py": KERNEL})
    example = project.json("verify", "a.py", "b.py", status=1)["gates"][1]["counterexample"]
    assert example["variation"] == "every other element"
    done = project.run("verify", "a.py", "b.py", "--assume", "x.is_contiguous()")
    assert done.returncode == 0 and "streams and races were not checked" in done.stdout, done.stderr + done.stdout


def test_a_baseline_whose_kernel_is_in_a_helper(project):
    caller = "import torch\nimport kernels\n\n\ndef go(x, factor):\n    return kernels.scale(x, factor)\n\n\n" + INPUTS
    write(project, {"kernels.py": KERNEL, "a.py": caller, "b.py": changed(caller, "scale(x, f", "scale(x, -f")})
    assert project.json("verify", "a.py", "b.py", status=1)["gates"][1]["status"] == "failed"


def test_a_workload_that_reaches_the_working_tree_by_its_own_means_gets_no_verdict(project):
    commit(project, {"k.py": PLAIN})
    by_path = f"import k, torch, runpy\nrun = runpy.run_path({str(project.root / 'k.py')!r})['scale']\n{INPUTS}"
    write(project, {"k.py": KERNEL, "w.py": by_path})
    assert "both sides may run the same" in project.refusal("verify", "--against", "HEAD", "k.py", "--workload", "w.py")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--against", "nonesuch", "k.py"], "has no revision 'nonesuch'"),
        (["--against=--output=oops", "k.py"], "has no revision '--output=oops'"),
        (["--against", "HEAD\nHEAD", "k.py"], "has no revision"),
        (["--against", "HEAD:k.py", "k.py"], "has no revision"),
        (["--against", "HEAD", "new.py"], "new.py is not in the revision HEAD"),
        (["--against", "HEAD", "gone/k.py"], "No such file"),
        (["--against", "HEAD", "k.py", "new.py"], "BASELINE CANDIDATE, or --against REV FILE"),
        (["k.py"], "BASELINE CANDIDATE, or --against REV FILE"),
        (["--against", "HEAD", "k.py", "--workload", "k.py"], "k.py is part of the code that changed"),
        (["k.py", "new.py", "--workload", "new.py"], "new.py is part of the code that changed"),
        (["plain.py", "plain.py"], "neither the baseline nor the candidate has a @triton.jit kernel"),
        (["two.py", "k.py"], "several public functions (other, scale)"),
        (["plain.py", "new.py", "--workload", "w.py"], "does not import plain.py"),
        (["k.py", "k.py", "--assume", "x.ndim ="], "is not a Python expression"),
        (["k.py", "k.py", "--seed", "-1"], "the seed must be a whole number"),
        (["k.py", "k.py", "--memory-limit", "0"], "positive number of GB"),
        (["k.py", "k.py", "--test-command", " "], "must be a shell command"),
    ],
)
def test_bad_input_gets_one_clear_message(project, arguments, message):
    commit(project, {"k.py": SCALE, "plain.py": PLAIN, "two.py": PLAIN + "def other(): ...\n", "w.py": WORKLOAD})
    write(project, {"k.py": SCALE + "# edited\n", "new.py": SCALE})
    assert message in project.refusal("verify", *arguments)


def test_without_git_or_a_repository(project, monkeypatch):
    project.write("k.py", SCALE)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(project.root.parent))
    assert "is not in a git repository" in project.refusal("verify", "--against", "HEAD", "k.py")
    monkeypatch.setenv("PATH", str(project.root))
    assert "needs git" in project.refusal("verify", "--against", "HEAD", "k.py")


@pytest.mark.parametrize("setting", ['test_command = "true"', 'assume = ["False"]', "lower_precision = true"])
def test_a_repository_cannot_choose_tests_or_terms(project, setting):
    project.write("pyproject.toml", f"[tool.kernelopt]\n{setting}\n")
    assert f"not {setting.split()[0]}" in project.refusal("verify", "a.py", "b.py")


def test_a_revision_is_read_without_filters_and_line_ends_are_no_change(project):
    commit(project, {"k.py": "import helper\n", "helper.py": "A = 1\n", ".gitattributes": "*.py filter=mark\n"})
    git(project.root, "tag", "--annotate", "--message", "A tag", "v1")
    for direction in ("clean", "smudge"):
        git(project.root, "config", f"filter.mark.{direction}", "touch filtered; cat")
    project.write("helper.py", b"A = 1\r\n")
    assert differences(since(project, revision="v1")) == differences(since(project, revision=":/A commit")) == {}
    assert not (project.root / "filtered").exists()


def test_a_new_module_is_hidden_from_a_baseline_that_would_use_it(project):
    commit(project, {"k.py": "try:\n    import fast\nexcept ImportError:\n    pass\n"})
    commit(project, {"fast.py": "A = 1\n"})
    assert differences(since(project, revision="HEAD~1")) == {"fast.py": (None, "A = 1\n")}


def test_links_submodules_and_a_src_folder_are_the_revisions_too(project):
    commit(project, {"vendor/dep.py": "A = 1\n"}, "vendor")
    git(project.root, "init")
    git(project.root, "submodule", "add", "./vendor", "vendor")
    (project.root / "alias.py").symlink_to("real/b.py")
    commit(project, {"k.py": "import vendor.dep, alias, lib\n", "real/b.py": "B = 1\n", "src/lib.py": "C = 1\n"})
    commit(project, {"vendor/dep.py": "A = 2\n"}, "vendor")
    write(project, {"real/b.py": "B = 2\n", "src/lib.py": "C = 2\n"})
    assert differences(since(project)) == {
        "vendor/dep.py": ("A = 1\n", "A = 2\n"),
        "alias.py": ("B = 1\n", "B = 2\n"),
        "src/lib.py": ("C = 1\n", "C = 2\n"),
    }


@pytest.mark.parametrize(
    ("code", "edit", "message"),
    [
        ("open('gain.json')", {"lib/gain.json": "2"}, "gain.json differs between the two sides"),
        ("open('gain.json')", {"lib/gain.json": None}, "gain.json differs between the two sides"),
        ("open(f'tables/{name}.json')", {"lib/tables/h100.json": "2"}, "h100.json differs between the two sides"),
        ("run_path('sub.py')", {"lib/sub.py": "A = 2\n"}, "sub.py differs between the two sides"),
        ("from . import sub", {"lib/sub.py": None, "lib/sub/__init__.py": ""}, "a module on one side and a package"),
    ],
)
def test_a_change_that_an_overlay_cannot_hold_gets_no_verdict(project, code, edit, message):
    files = {"lib/__init__.py": "", "lib/gain.json": "1", "lib/tables/h100.json": "1", "lib/sub.py": "A = 1\n"}
    commit(project, files | {"lib/k.py": code})
    write(project, edit)
    with pytest.raises(KernelOptError, match=message):
        since(project, "lib/k.py")


def test_new_data_travels_and_changed_data_that_no_code_names_is_noted(project):
    commit(project, {"lib/__init__.py": "", "lib/k.py": "", "lib/NOTES.md": "old"})
    write(project, {"lib/k.py": "open('gain.json')", "lib/gain.json": "2", "lib/NOTES.md": "new"})
    git(project.root, "add", "--all")
    change = since(project, "lib/k.py")
    assert change.snapshot.contents["project/lib/gain.json"] == b"2"
    (note,) = change.notes
    assert "NOTES.md differs too" in note


def test_two_copies_of_a_package(project):
    shared = {"lib/__init__.py": "", "lib/ops/__init__.py": "", "lib/ops/k.py": "from ..a import A\n"}
    old = shared | {"lib/a.py": "A = 1\n", "lib/gone.py": "G = 1\n"}
    new = shared | {"lib/a.py": "import extra\n", "lib/added.py": "N = 1\n", "extra.py": "E = 1\n"}
    write(project, {f"old/{name}": text for name, text in old.items()})
    write(project, {f"new/{name}": text for name, text in new.items()})
    assert differences(between(project, "old/lib/ops/k.py", "new/lib/ops/k.py")) == {
        "old/lib/a.py": ("A = 1\n", "import extra\n"),
        "old/lib/gone.py": ("G = 1\n", None),
        "old/lib/added.py": (None, "N = 1\n"),
        "new/extra.py": (None, "E = 1\n"),
    }


def test_a_candidates_helper_does_not_shadow_the_one_that_the_baseline_takes_from_the_root(project):
    write(project, {"old/k.py": "import h\n", "h.py": "A = 1\n", "new/k.py": "import h\n", "new/h.py": "A = 2\n"})
    change = between(project, "old/k.py", "new/k.py")
    assert differences(change) == {"h.py": ("A = 1\n", "A = 2\n")}
    assert list(change.snapshot.roots) == ["project/old", "project", "project/new"]


def test_a_lone_candidate_finds_its_imports_beside_the_baseline(project):
    write(project, {"old/k.py": "", "old/h.py": "A = 1\n", "kept/0123abcd": "import h\n"})
    change = between(project, "old/k.py", "kept/0123abcd")
    assert differences(change) == {"old/k.py": ("", "import h\n")} and "project/old/h.py" in change.snapshot.contents


@pytest.mark.parametrize(
    ("baseline", "candidate", "fault"),
    [
        ("import h\n" + SCALE, "import h\n" + SCALE, None),
        (SCALE + "def other(): ...\n", SCALE, "other() is gone"),
        (PLAIN + "def other(): ...\ndef run(x, factor): ...\n", KERNEL + "run = scale\n", None),
        (PLAIN, changed(KERNEL, "def scale(x, factor)", "def scale(x)"), "scale(x, factor) became scale(x)"),
        (PLAIN, KERNEL + "def (", "new/k.py:22: syntax error"),
    ],
    ids=["helper", "public", "plain", "entry", "syntax"],
)
def test_which_signatures_must_stay(project, monkeypatch, baseline, candidate, fault):
    monkeypatch.chdir(project.root)
    write(
        project, {"old/k.py": baseline, "old/h.py": "def f(a): ...", "new/k.py": candidate, "new/h.py": "def g(): ..."}
    )
    edited = load_edited(between(project, "old/k.py", "new/k.py"), Request(Path("old/k.py")), Settings(project.root))
    found = edited.target.source_fault(edited.edit)
    assert found is None if fault is None else found.startswith(fault)


def test_gits_variables_for_a_hook_do_not_mislead(project, monkeypatch):
    commit(project, {"sub/k.py": "A = 1\n"})
    project.write("sub/k.py", "A = 2\n")
    monkeypatch.setenv("GIT_DIR", ".git")
    assert differences(since(project, "sub/k.py")) == {"sub/k.py": ("A = 1\n", "A = 2\n")}
