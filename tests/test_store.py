"""The store's limit and `clean`, what a newer version wrote, and two windows on one notebook."""

import dataclasses
import json
import os
import shutil
import sqlite3
import time

import pytest

from benchmarks.lsp_client import editing
from kernelopt.errors import KernelOptError
from kernelopt.recordings.shelf import Missed, Recording, Shelf
from kernelopt.store.cleaning import keep_within
from kernelopt.store.index import Store
from kernelopt.store.lessons import Experience, Lesson, recall, remember
from kernelopt.store.notebook import Entry, Notebook, load_notebook, save_notebook
from kernelopt.store.runs import MARK_OF_DEBRIS
from kernelopt.targets.version import Version
from support import SCALE, changed

REPLY, END = {"reply": {"id": "a"}}, {"seconds": 1}
VERSION = Version("k.py", "k.py", {"k.py": SCALE})


def add_run(project, days, *entries, outcome=None, kb=100):
    store = Store(project.root)
    folder = store.begin_run("k.py", {}, {"blob": bytes(kb * 1024)})
    with folder.claimed():
        for entry in entries:
            folder.append(entry)
        if outcome:
            store.finish_run(folder, {"target": "k.py", "outcome": outcome, "speedup": None, "machine": {"gpu": None}})
    age(folder.path, days)
    return folder


def age(folder, days):
    for path in folder.iterdir():
        os.utime(path, (time.time() - days * 86400,) * 2)


def add_the_rest(project):
    Shelf(project.root).put("a", Recording(missed=(Missed("k.py", "k", "why"),)), {})
    remember(Store(project.root), Experience((Lesson("a", "tile", "it pays", 2.0),)))
    save_notebook(project.root, "k.py", Notebook((Entry("profile", "scale_kernel", VERSION),)))


def the_rest(project):
    found = Shelf(project.root).read(), recall(Store(project.root)).lessons, load_notebook(project.root, "k.py").entries
    return [len(each) for each in found]


def contents(project):
    return {path: path.read_bytes() for path in (project.root / ".kernelopt").rglob("*") if path.is_file()}


def listed(project):
    return {each.run for each in Store(project.root).summaries()}


def test_the_limit_takes_the_least_missed_first_and_nothing_that_waits(project):
    waiting, killed = add_run(project, 9, END, outcome="waiting"), add_run(project, 9, REPLY)
    resumed = add_run(project, 9, END, {"question": {}}, REPLY, outcome="kept")
    going, paid = add_run(project, 9), add_run(project, 8, REPLY, END, outcome="optimized")
    old, new = add_run(project, 7, {"profile": {}}), add_run(project, 1, END, outcome="kept")
    add_the_rest(project)
    store, said = Store(project.root), []
    with going.claimed():
        for limit, gone in [(1, None), (0.65, old), (0.55, new), (0.45, paid), (0.01, None)]:
            before = listed(project)
            keep_within(store, limit, said.append)
            assert before - listed(project) == ({gone.id} if gone else set())
    assert {path.name for path in (store.path / "runs").iterdir()} == {waiting.id, killed.id, resumed.id, going.id}
    assert the_rest(project) == [1, 1, 1]
    assert said[0] == "removed 1 old run to keep the store within 0.65 MB" and "must stay" in said[3]


def test_optimize_keeps_to_the_limit_which_a_repository_cannot_set(project):
    old = add_run(project, 1, END, outcome="kept")
    project.write("k.py", SCALE)
    assert "removed 1 old run" in project.run("optimize", "k.py", "--store-mb", "0.05", "--python", "false").stderr
    assert not old.path.exists()
    project.write("pyproject.toml", "[tool.kernelopt]\nstore_mb = 0.001\n")
    assert "not store_mb" in project.refusal("optimize", "k.py")


def test_clean_removes_only_what_it_is_asked_to(project):
    assert project.run("clean").stdout == "Nothing to remove.\n" and not (project.root / ".kernelopt").exists()
    old, new = add_run(project, 9, END, outcome="kept"), add_run(project, 1, END, outcome="kept")
    waiting, going, damaged = add_run(project, 9, REPLY), add_run(project, 9), add_run(project, 9)
    (damaged.path / "run.json").write_text("{")
    add_the_rest(project)

    def removed(*flags):
        return {item["name"] for item in project.json("clean", *flags)["removed"]}

    with going.claimed():
        before = contents(project)
        assert removed("--dry-run") == {old.id, new.id}
        assert "there is no run nonesuch" in project.refusal("clean", old.id, "nonesuch")
        assert "it is going on" in project.refusal("clean", old.id, going.id)
        assert "number of days" in project.refusal("clean", "--older-than", "-1")
        assert contents(project) == before
        assert removed("--older-than", "5") == {old.id} and removed() == {new.id}
        assert the_rest(project) == [1, 1, 1]
        assert removed("--also", "waiting", "--also", "lessons") == {waiting.id, "lessons"}
        assert removed(damaged.id, "--also", "recordings", "--also", "editor") == {damaged.id, "recordings", "editor"}
    assert listed(project) == {going.id} and the_rest(project) == [0, 0, 0]


def test_clean_takes_debris_but_no_link_and_no_folder_that_is_being_copied_in(project):
    run, debris = add_run(project, 9, END, outcome="kept"), add_run(project, 9)
    (debris.path / "run.json").rename(debris.path / MARK_OF_DEBRIS)
    outside = shutil.move(run.path, project.root / "mine")
    run.path.symlink_to(outside)
    arriving = project.write(".kernelopt/runs/20260101-000000-abcd/journal.jsonl", "")
    age(project.write(".kernelopt/runs/only-a-lock/lock", "").parent, 1)
    assert "removes nothing outside" in project.refusal("clean", "mine")
    assert {item["name"] for item in project.json("clean")["removed"]} == {debris.id, "only-a-lock"}
    assert (run.path / "run.json").exists() and arriving.exists() and not debris.path.exists()


def test_the_list_follows_the_folders_whatever_the_index_says(project):
    gone, kept = add_run(project, 2, END, outcome="kept"), add_run(project, 1, END, outcome="unmeasured")
    shutil.rmtree(gone.path)
    assert listed(project) == {kept.id}
    index = project.write(".kernelopt/index.sqlite", "not a database" * 100)
    assert "delete index.sqlite" in project.refusal("runs")
    index.unlink()
    assert [(run["run"], run["outcome"]) for run in project.json("runs")] == [(kept.id, "unmeasured")]


def test_no_part_from_a_newer_version_is_changed(project):
    run = add_run(project, 9, {"profile": {}})
    run.journal.write_text("not even lines")
    add_the_rest(project)
    store = project.root / ".kernelopt"
    for file in (run.path / "run.json", *store.glob("editor/*.json"), *store.glob("recordings/*.json")):
        file.write_text(json.dumps({"format": 2}))
    project.write(".kernelopt/recordings/values/" + "a" * 64, "its values")
    before = contents(project)
    for command in (["resume", run.id], ["runs", run.id], ["clean", run.id], ["record", "--clear"], ["record", "true"]):
        assert "newer KernelOPT" in project.refusal(*command)
    assert "newer KernelOPT" in project.run("runs").stdout
    assert project.run("clean", "--also", "editor", "--also", "recordings").stdout.count("newer KernelOPT") == 3
    with pytest.raises(KernelOptError, match="newer KernelOPT"):
        save_notebook(project.root, "k.py", Notebook())
    keep_within(Store(project.root), 0.001, lambda _: None)
    assert contents(project) == before

    add_run(project, 9, END, outcome="kept")
    index = sqlite3.connect(store / "index.sqlite")
    index.execute("PRAGMA user_version = 2")
    index.close()
    before, _ = contents(project), project.write("k.py", SCALE)
    for command in (["clean"], ["optimize", "k.py", "--store-mb", "0.001"]):
        assert "newer KernelOPT" in project.refusal(*command)
    assert contents(project) == before


def test_two_windows_keep_each_others_entries(project):
    def stored():
        return load_notebook(project.root, "k.py")

    broken = VERSION.with_text(changed(SCALE, "x * factor", "x + factor"))
    first, hint = Entry("result", "scale_kernel", VERSION, label="first"), Entry("hint", "scale_kernel", broken)
    profile, second = Entry("profile", "scale_kernel", VERSION), dataclasses.replace(first, label="second")
    save_notebook(project.root, "k.py", Notebook((first, hint), VERSION))
    save_notebook(project.root, "k.py", Notebook((profile,), broken))
    assert stored() == Notebook((first, hint, profile), VERSION)
    save_notebook(project.root, "k.py", Notebook((profile, second), broken), before=(profile,))
    save_notebook(project.root, "k.py", Notebook((), broken), before=(first, hint))  # the first window discards its own
    assert stored() == Notebook((profile, second), broken)


@pytest.mark.asyncio
async def test_two_servers_on_one_file(project):
    def kernels():
        return [entry.kernel for entry in load_notebook(project.root, "k.py").entries]

    text = SCALE[: SCALE.index("def get_inputs")]  # with no workload, each command leaves a failure at once
    text += text.replace("scale", "other")
    path = project.write("k.py", text)
    async with editing(path, text) as first, editing(path, text) as second:
        await first.idle()
        await second.idle()
        await first.command("profile", name="scale_kernel")
        await second.command("profile", name="other_kernel")
        assert kernels() == ["scale_kernel", "other_kernel"]
        await first.command("dismiss", name="scale_kernel")
        assert kernels() == ["other_kernel"]
