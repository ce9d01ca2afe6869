"""The Python API, and the example of its page."""

import re
import subprocess
import sys

import pytest

import kernelopt
from kernelopt.api.options import Options
from kernelopt.settings import USER_KEYS
from support import ROOT, SCALE, changed


def test_the_documented_example(project, monkeypatch, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    file, names = project.write("kernel.py", SCALE), {}
    monkeypatch.chdir(project.root)
    exec(example, names)
    result = names["result"]
    assert capsys.readouterr() == (f"unmeasured None\n{result.diff}\n", "")
    assert result.files == {file: file.read_bytes()} and file.read_text() != SCALE
    assert [gate.status for gate in result.gates] == ["passed", "passed", "passed", "skipped"]
    assert [run["run"] for run in project.json("runs")] == [result.run]

    file.write_text(SCALE)
    with pytest.raises(kernelopt.KernelOptError, match="accept_unmeasured=True"):
        result.apply()
    file.write_text(edited := f"{SCALE}# since\n")
    with pytest.raises(kernelopt.KernelOptError, match="has changed since"):
        result.apply(accept_unmeasured=True)
    assert file.read_text() == edited


def test_a_rejection_is_false(project):
    wrong, said = project.write("b.py", changed(SCALE, "x * factor", "x + factor")), []
    found = kernelopt.verify(project.write("a.py", SCALE), wrong, project=project.root, seed=7, progress=said.append)
    assert not found and (found.verdict, found.seed, found.gates[1].status) == ("reject", 7, "failed")
    assert said[0].startswith("profiling")


def test_check_gives_what_the_command_does(project):
    file = project.write("k.py", changed(SCALE, "BLOCK=128", "BLOCK=100"))
    (found, *_), (printed, *_) = kernelopt.check(file), project.json("check", file, status=1)
    assert vars(found) == {name: printed[name] for name in vars(found)} | {"path": file}
    assert found.code not in [each.code for each in kernelopt.check(project.root, ignore=[found.code])]


def test_mistakes(project):
    file = project.write("k.py", SCALE)
    with pytest.raises(TypeError, match="did you mean 'budget'"):
        kernelopt.optimize(file, budgets=1)
    with pytest.raises(TypeError, match="either a candidate or against"):
        kernelopt.verify(file)
    with pytest.raises(kernelopt.KernelOptError, match="positive number"):
        kernelopt.optimize(file, budget=-1)
    with pytest.raises(kernelopt.KernelOptError, match="must be a folder"):
        kernelopt.optimize(file, project=file)
    with pytest.raises(kernelopt.KernelOptError, match="there is no file"):
        kernelopt.check(project.root / "nonesuch.py")


def test_every_setting_has_a_type():
    assert set(USER_KEYS) <= Options.__optional_keys__


def test_the_import_costs_nothing_until_a_name_is_used():
    script = """if True:
        import sys
        before = set(sys.modules)
        import kernelopt
        print(*set(sys.modules) - before)
        from kernelopt import *
        print("torch" in sys.modules, optimize.__name__)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "kernelopt\nFalse optimize\n"
