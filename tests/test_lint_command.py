"""`kernelopt check` and `kernelopt rule`: files, settings, suppression, fixes and formats."""

import json
import os
import shutil
import stat
import subprocess
import sys

import pytest

from kernelopt.cli.main import main
from kernelopt.lint.engine import check_text, parse
from kernelopt.lint.installed import Triton, installed_triton
from kernelopt.lint.options import Options
from kernelopt.lint.suppression import suppressions
from kernelopt.source.module import spliced
from support import IMPORTS, ROOT, SCALE, changed

CASES = ROOT / "tests" / "cases" / "lint"
FLOORED, ADVISED, BLOCK_POINTERS = (
    (CASES / f"{name}.py").read_text()
    for name in ("grid-rounds-down", "dot-precision-default", "block-pointer-boundary-check")
)
LAUNCH = "CHUNK=chunk)"


@pytest.fixture
def run(project, capsys, monkeypatch):
    """In this process, which is quicker than another."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def run(*args):
        status = main([str(each) for each in args])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def found(run):
    return lambda *args: [
        (each["path"], each["code"]) for each in json.loads(run("check", *args, "--format", "json")[1])
    ]


def test_the_command_reports_as_json_and_imports_no_kernel_library(project):
    project.write("k.py", "open('ran', 'w')\n" + FLOORED)
    command = [sys.executable, "-X", "importtime", "-m", "kernelopt", "check", "k.py", "--format", "json"]
    done = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
    (finding,) = json.loads(done.stdout)
    expected = {"path": "k.py", "line": 18, "column": 23, "code": "KO302", "severity": "warning"}
    assert (done.returncode, {key: finding[key] for key in expected}) == (1, expected)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "kernelopt.lint.engine" in imported
    assert imported.isdisjoint({"torch", "triton", "helion", "numpy", "openai", "pygls", "kernelopt.tuner"})
    assert not (project.root / "ran").exists()


def test_hints_alone_do_not_fail_and_a_missing_path_is_refused(project, run):
    project.write("k.py", ADVISED)
    status, text = run("check")
    assert (status, text.splitlines()[-1]) == (0, "1 hint in 1 file.")
    assert run("check", "k.py", "nope.py") == (2, "kernelopt: there is no file or folder 'nope.py'\n")


def test_a_file_that_cannot_be_checked_is_one_finding_and_the_run_goes_on(project, found):
    kernel = f"{IMPORTS}@triton.jit\ndef k(x):\n    x = "
    files = {
        "a.py": (b"def broken(:\n", "KO001"),
        "b.py": (b"x = 1\0", "KO001"),
        "c.py": ("x = 'größe'\n".encode("latin-1"), "KO002"),
        "d.py": (FLOORED.encode("utf-16"), "KO002"),
        "e.py": (b"# coding: rot13\n", "KO002"),
        "f.py": (b"x = 1\n" * 400_000, "KO003"),
        "g.py": (b"x = " + b"(" * 500 + b")" * 500, "KO003"),
        "h.py": ((kernel + "x + " * 100_000 + "x").encode(), "KO003"),
        "i.py": ((kernel + "x + " * 900 + "x").encode(), "KO003"),
        "j.py": (FLOORED.encode(), "KO302"),
    }
    for name, (content, _) in files.items():
        project.write(name, content)
    project.write("empty.py", b"")
    (project.root / "link.py").symlink_to("gone.py")
    os.mkfifo(project.root / "pipe.py")
    expected = [*((name, code) for name, (_, code) in files.items()), ("link.py", "KO002"), ("pipe.py", "KO002")]
    assert found() == expected
    assert found("--select", "KO1") == [each for each in expected if each[1] != "KO302"]


def test_a_file_or_folder_without_permission_is_one_finding(project):
    project.write("a.py", FLOORED).chmod(0)
    folder = project.write("b/k.py", FLOORED).parent
    project.write("c.py", FLOORED)
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    if as_a_user and (not shutil.which("setpriv") or subprocess.run([*as_a_user, "true"]).returncode):
        pytest.skip("root may read everything")
    folder.chmod(0)
    try:
        for paths in (["."], ["a.py", "b", "c.py"]):
            command = [*as_a_user, sys.executable, "-m", "kernelopt", "check", *paths, "--format", "json"]
            findings = json.loads(subprocess.run(command, cwd=project.root, capture_output=True).stdout)
            assert [(each["path"], each["code"]) for each in findings] == [
                ("a.py", "KO002"),
                ("b", "KO002"),
                ("c.py", "KO302"),
            ]
    finally:
        folder.chmod(0o755)


def test_ignored_files_are_left_out_unless_they_are_named(project, found):
    project.write(".git/info/exclude", "local.py\n")
    project.write(".gitignore", "build/\n*_gen.py\n!\n\\\n")
    project.write("src/.gitignore", "!kept_gen.py\n/top.py\n")
    project.write("env/pyvenv.cfg", "")
    project.write("pyproject.toml", '[tool.kernelopt.lint]\nexclude = ["vendor/"]\n')
    skipped = ["local.py", "build/a.py", "src/a_gen.py", "src/top.py", "env/a.py", ".tox/a.py", "src/vendor/a.py"]
    kept = ["src/deep/top.py", "src/kept_gen.py"]
    for name in (*skipped, *kept):
        project.write(name, FLOORED)
    (project.root / "src" / "loop").symlink_to("..")
    assert [path for path, _ in found()] == [path for path, _ in found("src", "src/deep")] == kept
    assert [path for path, _ in found("build", "local.py", "src/vendor/a.py")] == ["build/a.py", "local.py"]


def test_the_nearest_settings_hold_and_flags_come_first(project, found):
    text = changed(FLOORED, ": tl.constexpr", "")
    project.write("pyproject.toml", '[tool.kernelopt]\nbudget = 5\n[tool.kernelopt.lint]\nignore = ["runtime-size"]\n')
    project.write("sub/pyproject.toml", '[tool.kernelopt.lint]\nselect = ["KO1"]\n')
    project.write("other/pyproject.toml", "not toml")
    for name in ("a.py", "other/b.py", "sub/c.py"):
        project.write(name, text)
    assert found() == [("a.py", "KO302"), ("other/b.py", "KO302"), ("sub/c.py", "KO101")]
    assert found("a.py", "--select", "KO101,KO2") == [("a.py", "KO101")]
    assert found("--ignore", "ko3") == [("sub/c.py", "KO101")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('select = "KO1"', "select must be a list of strings, not 'KO1'"),
        ('ignore = ["missing-masks"]', "there is no rule 'missing-masks'; did you mean missing-mask?"),
        ("triton_version = 3.6", 'the Triton version must be text such as "3.6", not 3.6'),
        ("selekt = []", "not selekt"),
        ("select = [", "cannot read"),
    ],
)
def test_a_wrong_setting_is_named(project, run, table, message):
    project.write("pyproject.toml", f"[tool.kernelopt.lint]\n{table}\n")
    status, text = run("check")
    assert status == 2 and message in text and "pyproject.toml" in text


def test_the_version_comes_from_a_setting_or_an_interpreter_that_is_not_run(project, run):
    project.write("k.py", BLOCK_POINTERS)
    python = project.write("env/bin/python", "#!/bin/sh\ntouch ran\n")
    python.chmod(0o755)
    assert installed_triton(str(python)) is None
    project.write("env/lib/python3.12/site-packages/triton-3.9.0+git1.dist-info/METADATA", "Version: 3.9.0+git1\n")
    assert installed_triton(str(python)) == Triton("3.9", stated=True)
    assert run("check", "k.py", "--python", python)[0] == 1
    project.write("pyproject.toml", '[tool.kernelopt.lint]\ntriton-version = "3.6.0"\n')
    assert run("check", "k.py", "--python", python) == (0, "No findings in 1 file.\n")
    assert run("check", "k.py", "--triton-version", "3.9")[0] == 1
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    ("comment", "is_silenced"),
    [
        ("  # kernelopt: ignore", True),
        ("  # kernelopt: ignore[KO201, grid-rounds-down] the tail is padding", True),
        ("  # type: ignore  # noqa: E501,KO302", True),
        ("\n# kernelopt: ignore-file[KO3]", True),
        ("  # kernelopt: ignore[KO201]", False),
        ("  # kernelopt: ignore[KO302", False),
        ("  # noqa", False),
        ("; '# kernelopt: ignore'", False),
        ("\n    # kernelopt: ignore", False),
    ],
)
def test_a_comment_silences_what_it_names(comment, is_silenced):
    assert (check_text(changed(FLOORED, LAUNCH, LAUNCH + comment), Options()) == []) == is_silenced


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("CHUNK=chunk)  # kernelopt: ignore[KO201]", "CHUNK=chunk)  # kernelopt: ignore[KO201, KO302]"),
        ("CHUNK=chunk); '''a\n b'''", "CHUNK=chunk); '''a\n b'''  # kernelopt: ignore[KO302]"),
        ("\\\n CHUNK=chunk)  # größe ", "\\\n CHUNK=chunk)  # größe  # kernelopt: ignore[KO302] "),
    ],
)
def test_a_new_comment_goes_where_python_allows_one(before, after):
    text = changed(FLOORED, LAUNCH, before)
    (fix,) = suppressions(parse(text), check_text(text, Options()))
    assert spliced(text, fix.splices) == changed(FLOORED, LAUNCH, after)
    assert check_text(spliced(text, fix.splices), Options()) == []


@pytest.mark.parametrize(("encoding", "newline"), [("latin-1", "\r\n"), ("utf-8-sig", "\r"), ("utf-8", "\n")])
def test_a_fix_keeps_the_encoding_the_line_ends_the_mode_and_the_links(project, run, encoding, newline):
    header = "# coding: latin-1\n" * (encoding == "latin-1")
    text = header + changed(FLOORED, "    magnitude_kernel[", "\f    'größe'; magnitude_kernel[").rstrip()
    path = project.write("real/k.py", text.replace("\n", newline).encode(encoding))
    path.chmod(0o750)
    (project.root / "k.py").symlink_to(path)
    assert run("check", "--fix") == (0, "No findings in 1 file. Fixed 1.\n")
    mended = changed(text, "count // chunk", "triton.cdiv(count, chunk)")
    assert path.read_bytes() == mended.replace("\n", newline).encode(encoding)
    assert stat.S_IMODE(path.stat().st_mode) == 0o750 and (project.root / "k.py").is_symlink()
    assert [each.name for each in path.parent.iterdir()] == ["k.py"]


def test_a_read_only_or_suppressed_finding_is_not_fixed(project, found):
    project.write("a.py", FLOORED).chmod(0o444)
    silenced = project.write("b.py", changed(FLOORED, LAUNCH, f"{LAUNCH}  # kernelopt: ignore"))
    assert found("--fix") == [("a.py", "KO002"), ("a.py", "KO302")]
    assert (project.root / "a.py").read_text() == FLOORED and "count // chunk" in silenced.read_text()


def test_each_format_gives_the_place_and_keeps_the_users_text_as_text(project, run):
    project.write("a b,%\x1b.py", FLOORED)
    project.write("clean.py", SCALE)
    message = "`count // chunk` rounds down, so a partial block is left out; use triton.cdiv"
    line, summary = f"a b,%\\x1b.py:17:23: warning KO302 [*] {message}", "1 warning in 2 files. [*] --fix mends 1."
    assert run("check", "--format", "concise") == (1, f"{line}\n{summary}\n")
    assert run("check")[1].splitlines() == [line, "    a b,%\\x1b.py:9:12: the kernel expects one", summary]
    place = "file=a b%2C%25\\x1b.py,line=17,endLine=17,col=23,endColumn=37"
    assert run("check", "--format", "github")[1].startswith(
        f"::warning title=KO302 grid-rounds-down,{place}::{message}\n"
    )
    (sarif,) = json.loads(run("check", "--format", "sarif")[1])["runs"]
    (result,) = sarif["results"]
    assert result["ruleId"] in [each["id"] for each in sarif["tool"]["driver"]["rules"]]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b%2C%25%1B.py"},
        "region": {"startLine": 17, "startColumn": 23, "endLine": 17, "endColumn": 37},
    }


def test_code_in_a_sarif_message_is_neither_a_link_nor_a_placeholder(project, run):
    project.write("a.py", changed(FLOORED, "[(count // chunk,)]", ""))
    project.write("b.py", "x = {")
    (sarif,) = json.loads(run("check", "--format", "sarif")[1])["runs"]
    assert [each["message"]["text"] for each in sarif["results"]] == [
        "a kernel is launched with a grid: magnitude_kernel[grid] (...)",
        "syntax error: '{{' was never closed",
    ]


def test_rule_explains_one_rule_or_lists_them(run):
    status, text = run("rule", "ko302")
    assert status == 0 and text.startswith("## KO302 grid-rounds-down\n\nWarning. A grid or a loop")
    assert run("rule", "grid-rounds-down")[1] == text
    assert "\nKO302  grid-rounds-down" in run("rule")[1]
    assert run("rule", "KO999") == (2, "kernelopt: there is no rule 'KO999'; `kernelopt rule` lists them\n")
