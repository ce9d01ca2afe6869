"""A benchmark ends on time, and no kernel's failure costs it the others."""

import time
from types import SimpleNamespace

import pytest

from benchmarks.deadline import Deadline, Failed, OutOfTime
from benchmarks.libraries.__main__ import is_done, run, table
from benchmarks.libraries.items import Item


def test_a_command_that_hangs_has_failed_unless_the_benchmarks_time_is_up(project):
    project.write("hang.py", "import time\ntime.sleep(60)")
    began = time.monotonic()
    with pytest.raises(Failed, match="stopped after"):
        Deadline(began + 60).run_module(["hang"], project.root, 0.2)
    with pytest.raises(OutOfTime):
        Deadline(time.monotonic() + 0.2).run_module(["hang"], project.root, 60)
    with pytest.raises(Failed, match="No module named absent"):
        Deadline(began + 60).run_module(["absent"], project.root, 30)
    assert time.monotonic() - began < 30


def test_each_kernel_ends_in_its_own_way():
    def step(answers):
        def answer(item):
            if isinstance(found := answers.get(item.kernel), Exception):
                raise found
            return found

        return answer

    names = ("unrecorded", "broken", "late", "kept", "unchecked", "faster")
    edited = {"outcome": "optimized", "diff": "+"}
    searches = {"broken": Failed("log\nwhy"), "late": OutOfTime(), "kept": {"outcome": "kept"}}
    steps = SimpleNamespace(
        record=step({"unrecorded": Failed("no package")}),
        optimize=step(searches | {"unchecked": edited, "faster": edited}),
        check=step({"unchecked": OutOfTime(), "faster": {"agrees": True}}),
    )
    results = {item.kernel: entry for item, entry in run([Item("a", name, "", name) for name in names], steps, 2)}
    assert [results[name]["reason"] for name in names[:2]] == ["no package", "why"]
    assert [name for name in names if not is_done(results.get(name))] == ["late", "unchecked"]
    assert list(table({"liger/swiglu_backward_kernel": results["faster"]}))[2].endswith("| optimized |  |  | yes |")


# In a process of its own, since pytest's timeout uses the same alarm.
INTERRUPTED = """
import contextlib, time
from benchmarks.deadline import Deadline, Interrupted


class Slow:
    def __del__(self):
        time.sleep(seconds)


deadline = Deadline(time.monotonic() + 2)
for seconds in (0, 600, 0):
    try:
        with deadline.interrupting(), contextlib.suppress(Exception):
            Slow()
            time.sleep(seconds)
        print("done")
    except Interrupted:
        print("interrupted")
"""


def test_work_in_this_process_is_interrupted_at_the_deadline_and_not_begun_after_it(project):
    project.write("work.py", INTERRUPTED)
    said = Deadline(time.monotonic() + 600).run_module(["work"], project.root, 120).stdout
    assert said.split() == ["done", "interrupted", "interrupted"]
