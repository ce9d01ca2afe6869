"""`kernelopt runs RUN`, on journals that are written here and on one that the agents wrote."""

import asyncio
import base64
import hashlib
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest

from kernelopt.cli import handlers, main, report
from kernelopt.cli.answer import Answer
from kernelopt.commands.manifest import Manifest, Team
from kernelopt.gates.verdict import NAMES, Gate, Speed, Verdict
from kernelopt.jobs.codec import encode
from kernelopt.jobs.records import CallProfile, Edit, Machine, Profile, Trial
from kernelopt.llm.records import Question, Reply, Usage
from kernelopt.search.conclusion import Waiting, conclude
from kernelopt.search.journal import Journal
from kernelopt.search.proposer import Candidate, Check, Done, Selection
from kernelopt.settings import Effort, Settings
from kernelopt.source.encoding import unified_diff
from kernelopt.store.index import Store
from kernelopt.store.lessons import Experience
from kernelopt.story.visible import visible
from kernelopt.targets.base import Request
from kernelopt.targets.load import load_target
from kernelopt.targets.stored import stored
from kernelopt_server.overview import show_run
from sites import launch_record
from support import SCALE, changed
from test_agents import Lab, team

TUNED = changed(SCALE, "BLOCK=128", "BLOCK=1024")
FUSED = changed(TUNED, "x * factor", "factor * x")
MARKUP = "</pre></title><script>alert(1)</script><img src=x onerror=alert(1)>\"'{{ 7 * 7 }}"
CONTROLS = "\x1b[2J\x1b]0;title\x07\x9b31m\x08\u202e"
ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def passed(count):
    return tuple(Gate(name, "passed", f"{name} is fine") for name in NAMES[:count])


def faster(speedup):
    return Verdict(passed(4), Speed(speedup, speedup - 0.01, speedup + 0.01, 1.0, 1 / speedup, 0.01, 0.01))


class Run:
    """Writes a journal as a search would."""

    def __init__(self, project, name="kernel.py", model="m"):
        request = Request(project.write(name, SCALE))
        self.target, self.store = load_target(request, Settings(project.root)), Store(project.root)
        agents = model and Team(model, True, 1000, Effort(), Experience())
        manifest = Manifest(stored(self.target, request, project.root), agents)
        self.folder = self.store.begin_run(self.target.label, encode(manifest))
        self.folder.keep(self.target.blobs, self.target.subject.files.values())
        self.journal, self.id = Journal(self.folder, self.target.blobs), self.folder.id

    def profile(self, gpu="Fake", flops=None):
        call = CallProfile("x: float32[4096]", (launch_record("scale_kernel", 1),))
        call = (
            replace(call, time_ms=1.0, launcher_ms=0.01, bytes_moved=10**9, flops=flops, floor_ms=0.4) if gpu else call
        )
        rates = (2500.0, 600.0 if flops else None) if gpu else ()
        self.journal.add_profile(Profile(Machine("3", 4, "2.11", "3.6.0", gpu=gpu), (call,), *rates))
        return self

    def add(self, text, *changes, time_ms=None, check=None, **facts):
        self.journal.add_candidates([Candidate(Edit(self.target.stitch(text) if text else {}), changes, **facts)])
        place = len(self.journal.history.attempts) - 1
        if check:
            self.journal.add_check(place, Check(check))
        if time_ms:
            self.journal.add_trial(place, Trial(place, "timed", time_ms=time_ms))
        return place

    def choose(self, place, verdict):
        self.journal.add_verdict(place, verdict)
        self.journal.add_selection(Selection(place, self.journal.history.contenders))

    def tune(self):
        self.add(changed(SCALE, "BLOCK=128", "BLOCK=64"), "BLOCK 128 → 64", time_ms=1.25)
        self.choose(self.add(TUNED, "BLOCK 128 → 1024", time_ms=0.8), faster(1.2))
        return self

    def plan(self, title="Swap the factors", words="It is off by one.", comment=""):
        changes, facts = ("BLOCK 128 → 1024", title), {"plan": "p", "iteration": 1, "reasoning": f"Because. {words}"}
        foreign, fused = facts | {"origin": "foreign", "parent": 1}, changed(FUSED, "# the launch", f"# it{comment}")
        self.journal.add_question(Question("q", f"writing: {title}", (), 10))
        self.journal.add_reply(Reply("q", flaw="cut off", detail=words, usage=Usage(1, 1200, 34)))
        self.add(None, *changes, fault="the reply has no code", **foreign)
        wrong = (*passed(1), Gate(NAMES[1], "failed", f"{words}\n  second line"))
        self.add(changed(TUNED, "x * factor", "x + factor"), *changes, check=wrong, **foreign)
        written = self.add(fused, *changes, check=passed(2), time_ms=0.625, **foreign)
        variant, text = facts | {"origin": "variant", "parent": written}, changed(fused, "=1024", "=2048")
        self.choose(self.add(text, *changes, "BLOCK 1024 → 2048", time_ms=0.5, **variant), faster(1.9))
        return self

    def finish(self, end=None):
        self.journal.add_seconds(3.0)
        self.result = conclude(self.target, self.journal, end or Done("it is over"))
        self.store.finish_run(self.folder, encode(self.result))
        return self


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.text = source, [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def having(self, **wanted):
        return [found for _, found in self.tags if all(found.get(k.rstrip("_")) == v for k, v in wanted.items())]


@pytest.fixture
def cli(project, monkeypatch, capsys):
    """In this process, for speed."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(main.signal, "signal", lambda *_: None)

    def run(*args, status=0):
        found, printed = main.main(list(map(str, args))), capsys.readouterr()
        assert found == status, printed.err
        return json.loads(printed.out) if "json" in args else printed.out + printed.err

    return run


@pytest.fixture
def page(cli, project):
    def write(run):
        assert cli("runs", run.id, "--html", "run.html") == "Wrote run.html.\n"
        return Page((project.root / "run.html").read_text("utf-8"))

    return write


def test_the_story_comes_in_order_and_ends_with_the_result(project, cli):
    run = Run(project).profile().tune().plan().finish()
    text = cli("runs", run.id)
    expected = [
        "Search timings only rank",
        "1 ms, 40% of copy bandwidth",
        "candidate 2: BLOCK 128 → 1024",
        "static passed, correctness passed, model passed, performance passed",
        "iteration 1, plan 1: Swap the factors",
        "│ Because.",
        "attempt 1 (candidate 3): turned away by the static gate\n    1 static  failed  the reply has no code",
        "attempt 2 (candidate 4): turned away by the correctness gate",
        "│ +    tl.store(out_ptr + offsets, x + factor",
        "attempt 3 (candidate 5): passed gates 1 and 2",
        "0.6250 ms, 1.60x the baseline's speed (search timing)",
        "0.5000 ms, 2.00x the baseline's speed (search timing)",
        "candidate 6: BLOCK 1024 → 2048",
        "cut off  writing: Swap the factors",
        "passed all four gates: 1.90x faster (95% interval 1.89-1.91); chosen",
        "1,200 tokens sent and 34 received",
    ]
    assert re.search(".*".join(map(re.escape, expected)), text, re.DOTALL), text
    assert text.endswith("\n".join(report.result(run.result)) + "\n") and "2.00x faster" not in text


def test_json_keeps_the_result_and_diffs_each_attempt_against_its_parent(project, cli):
    run = Run(project).profile().tune().plan().finish()
    document = cli("runs", run.id, "--format", "json")
    story = document.pop("story")
    assert document == encode(run.result) and story["state"] == "finished"
    (plan,) = story["iterations"][0]["plans"]
    no_code, wrong, _ = plan["attempts"]
    assert no_code["diff"] == "" and "BLOCK=1" not in wrong["diff"] and "+ factor" in wrong["diff"]
    assert (plan["parent"]["candidate"], plan["tuning"]["changes"]) == (2, ["BLOCK 1024 → 2048"])
    assert [each["rejected"] for each in story["candidates"]] == [False, False, True, True, False, False]


def test_the_agents_own_journal_is_told(project, cli, monkeypatch):
    result = Lab(project, monkeypatch).optimize(team(["wide = speed = 2", "wrong = 1"], ["speed = 1_5"]))
    story = cli("runs", result.run, "--format", "json")["story"]
    (wide, wrong), (last,) = (iteration["plans"] for iteration in story["iterations"])
    assert (wide["title"], wide["tuning"]["changes"]) == ("wide = speed = 2", ["BLOCK 4096 → 8192"])
    assert wrong["written"] is None and {each["status"] for each in wrong["attempts"]} == {"failed"}
    assert last["parent"] == wide["tuning"]["best"] and story["state"] == "finished"
    assert [each["timing"]["speedup"] for each in story["finalists"] if each["chosen"]] == [result.speedup]


def test_plans_are_in_the_planners_order_whichever_reply_came_first(project, cli):
    run = Run(project).profile()
    for plan in ("i1-p1-10", "i1-p2-1", "i1-p1-2"):
        run.add(FUSED, plan, origin="foreign", plan=plan, iteration=1)
    assert re.findall(r"plan \d: (.*)", cli("runs", run.id)) == ["i1-p1-2", "i1-p1-10", "i1-p2-1"]


def test_only_the_result_is_a_patch(project, cli):
    smuggled = "\n--- /dev/null\n+++ b/smuggled.py\n@@ -0,0 +1 @@\n+x\n"
    run = Run(project).profile().tune().plan(words=smuggled).finish()
    subprocess.run(["git", "apply", "-"], input=cli("runs", run.id).encode(), cwd=project.root, check=True)
    assert "BLOCK=2048" in (project.root / "kernel.py").read_text() and not (project.root / "smuggled.py").exists()


def test_a_run_of_the_tuner_alone_stays_short(project, cli):
    run = Run(project, model=None).profile().tune().finish()
    assert cli("runs", run.id).count("\n") - "\n".join(report.result(run.result)).count("\n") <= 20


def test_a_run_is_told_at_every_step_while_it_is_locked_and_nothing_is_written(project, cli, page):
    run = Run(project).profile().tune().plan()
    journal = run.folder.path / "journal.jsonl"
    lines = journal.read_bytes().splitlines(keepends=True)
    with run.folder.claimed():
        for count in range(len(lines) + 1):
            journal.write_bytes(content := b"".join(lines[:count]) + b'{"trial": {"ind')
            assert "kernel.py: unfinished" in cli("runs", run.id)
            assert count % 4 or "unfinished" in page(run).text
            assert journal.read_bytes() == content
    document = cli("runs", run.id, "--format", "json")
    assert (document["outcome"], document["speedup"], document["story"]["state"]) == (None, None, "unfinished")
    assert "the best so far is 1.90x faster" in cli("runs", run.id)


def test_a_waiting_run_names_its_requests_and_its_result_goes_out_of_date(project, cli, page):
    run = Run(project).profile().tune()
    run.journal.add_question(Question("first", "planning", (), 10))
    run.finish(Waiting(1, False))
    assert re.search("unanswered +planning", cli("runs", run.id)) and "waiting: the run needs" in page(run).text
    assert cli("runs", run.id, "--format", "json")["story"]["state"] == "waiting"
    run.plan()
    assert "has gone on since" in cli("runs", run.id) and "waiting: " not in page(run).text


def test_a_folder_is_told_by_its_path_with_no_store_and_no_jinja(project, tmp_path_factory):
    run, elsewhere = Run(project).profile().tune().plan().finish(), tmp_path_factory.mktemp("elsewhere")
    shutil.copytree(run.folder.path, elsewhere / "moved")
    script = "import sys, kernelopt.cli.main as m; m.main(['runs', 'moved']); assert 'jinja2' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", script], cwd=elsewhere, capture_output=True, text=True, check=True)
    assert "Swap the factors" in done.stdout and [*elsewhere.iterdir()] == [elsewhere / "moved"]


def test_what_is_damaged_is_named(project, cli, page):
    run = Run(project).profile().tune().plan().finish()
    shutil.rmtree(run.folder.path / "files")
    assert "a file is missing" in cli("runs", run.id) and "a file is missing" in page(run).text
    run.folder.append({"trial": {"index": 99, "status": "timed"}})
    assert all("journal is damaged" in text and "1.90x" in text for text in (cli("runs", run.id), page(run).text))
    (run.folder.path / "result.json").write_text("{")
    assert "is damaged" in cli("runs", run.id, status=2)
    (run.folder.path / "result.json").unlink()
    assert "journal is damaged" in cli("runs", run.id, status=2)


def test_html_needs_a_run_and_a_place(project, cli):
    assert "name it" in cli("runs", "--html", "run.html", status=2)
    assert "cannot write" in cli("runs", Run(project).id, "--html", "nowhere/run.html", status=2)


def test_an_untimed_run_shows_no_speed_up(project, cli, page):
    run = Run(project).profile(gpu=None)
    place = run.add(FUSED, "Swap", origin="foreign", plan="p", iteration=1, check=passed(2))
    run.journal.add_trial(place, Trial(place, "compiled"))
    run.choose(place, Verdict((*passed(3), Gate(NAMES[3], "skipped", "there is no GPU"))))
    shown = page(run.finish())
    for text in (cli("runs", run.id), shown.text):
        assert "passed gates 1-3, not timed" in text and not re.search(r"\.\d+x|\d ms|faster", text)
    assert "<svg" not in shown.source


def test_the_plot_tells_origins_apart_and_its_line_passes_over_the_rejected(project, page):
    run = Run(project).profile().tune().plan()
    line = page(run).having(class_="best")[0]["d"]
    too_good = run.add(changed(SCALE, "=128", "=8"), "BLOCK 128 → 8", time_ms=0.1)
    run.journal.add_verdict(too_good, Verdict((*passed(1), Gate(NAMES[1], "failed", "wrong"))))
    shown = page(run.finish())
    with_legend = {"own": 3 + 1, "foreign": 3 + 1, "variant": 1 + 1, "cross": 3 + 1, "ring": 1 + 1}
    plot = Page(shown.source.partition("</figure>")[0])
    assert {kind: len(plot.having(class_=kind)) for kind in with_legend} == with_legend
    assert plot.having(class_="best")[0]["d"].count("V") == line.count("V") == 3
    assert "1.90x, verified by gate 4" in plot.text


def test_the_roofline_needs_a_count_of_operations(project, page):
    counted = page(Run(project).profile(flops=3 * 10**11).tune().plan().finish())
    assert counted.having(id="roofline") and "300 operations a byte" in counted.text
    assert "baseline 300 TFLOP/s, 50% of the roof" in counted.text and "result 570 TFLOP/s, 95%" in counted.text
    uncounted = page(Run(project).profile().tune().plan().finish())
    assert uncounted.having(id="bandwidth") and not re.search("FLOP|operations a byte", uncounted.text)
    assert all(rate in uncounted.text for rate in ("1,000 GB/s, 40%", "1,200 GB/s, 48%", "1,900 GB/s, 76%"))


@pytest.fixture
def hostile(project):
    words = MARKUP + CONTROLS
    run = Run(project, name="<img src=x>\x1b[2J.py", model=words).profile().tune()
    return run.plan(title=f"{words}\r\ud800", words=f"{words}\rover", comment=words).finish()


def test_hostile_text_stays_text_in_the_page(hostile, page):
    shown = page(hostile)
    assert not {tag for tag, _ in shown.tags} & {"script", "img", "link", "iframe", "object", "base", "form"}
    attributes = [pair for _, found in shown.tags for pair in found.items()]
    assert not [name for name, _ in attributes if name.startswith("on") or name in ("src", "style")]
    assert all(value.startswith("#") for name, value in attributes if name == "href")
    assert shown.text.count(MARKUP + visible(CONTROLS)) > 10 and not ACTIVE.search(shown.source)
    assert r"<img src=x>\x1b[2J.py" in shown.text
    (style,) = re.findall("<style>(.*?)</style>", shown.source, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert f"default-src 'none'; style-src 'sha256-{digest}'" in shown.source and not re.search(r"url\(|@import", style)


def test_the_editor_is_told_the_same_story(hostile, project, cli):
    server = SimpleNamespace(roots=lambda: [project.root], documents={})
    shown = asyncio.run(show_run(server, {"root": str(project.root), "run": hostile.id}))
    assert shown == {"text": cli("runs", hostile.id)}


def test_hostile_text_does_not_act_on_a_terminal(hostile, cli):
    for text in (cli("runs", hostile.id), cli("runs"), cli("runs", CONTROLS, status=2)):
        assert r"\x1b[2J" in text and not ACTIVE.search(text)
    assert CONTROLS in cli("runs", hostile.id, "--format", "json")["diff"]


def test_the_diff_of_optimize_is_exact_unless_a_terminal_shows_it(cli, monkeypatch):
    diff = unified_diff(
        "k.py", f"# {CONTROLS}\r\n\f\r\nx = 1\r\n".encode(), f"# {CONTROLS}\r\n\f\r\nx = 2\r\n".encode()
    )

    def optimize(args, control):
        control.progress(f"checking: {CONTROLS}")
        return Answer({"diff": diff}, [diff, f"edit {CONTROLS}"])

    monkeypatch.setitem(handlers.HANDLERS, "optimize", optimize)
    piped = cli("optimize", "k.py")
    assert piped.startswith(diff) and not ACTIVE.search(piped.removeprefix(diff)) and "checking: \\x1b" in piped
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert not ACTIVE.search(cli("optimize", "k.py").replace("\r\n", "\n"))
