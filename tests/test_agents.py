"""The agents' search: the real openai client and a scripted server, on a made-up GPU."""

import collections
import contextlib
import functools
import itertools
import json
import math
import re
import shutil
import threading

import pytest

import llm_server
from fake_gpu import FakeGpu, hill
from kernelopt.agents.beam import Member, beam, shares
from kernelopt.agents.consulting import Ask, Consulting
from kernelopt.commands import optimize as command
from kernelopt.errors import KernelOptError
from kernelopt.jobs import kinds, records
from kernelopt.llm.records import Message, estimate
from kernelopt.pool.control import Control
from kernelopt.pool.worker import JobFailed, Worker
from kernelopt.search.proposer import History
from kernelopt.settings import Effort, Settings
from kernelopt.store.index import Store
from kernelopt.store.lessons import Experience, Lesson, recall
from kernelopt.targets.base import Request
from scripts import answer_batch, code, plans, role, source_in, title_in
from support import IMPORTS, SCALE, changed

MASK = "    mask = offsets < n\n"
TUNER_ALONE = 1.64 / 1.01


def cost(text):
    """Each `speed = N` in the kernel makes it N times as fast, and `wide` moves the best block from 4096 to 8192."""
    moved = re.sub(r"BLOCK=(\d+)", lambda block: f"BLOCK={int(block[1]) // 2}", text) if "wide" in text else text
    return hill(moved) / math.prod(map(float, re.findall(r"speed = ([\d.]+)", text)))


def writes(body):
    """A plan's title is the statement that it adds."""
    return code(changed(source_in(body), MASK, f"{MASK}    {title_in(body)}".replace("_", ".") + "\n"))


def team(*rounds, executor=writes, **others):
    """Gives each round of titles to one request of the planner, and no plans after that."""
    remaining = iter(rounds)
    agents = {
        "planner": lambda _: plans(*next(remaining, ())),
        "executor": executor,
        "summarizer": lambda body: json.dumps({"action": "add", "replaces": 0, "lesson": f"of {title_in(body)}"}),
    } | others
    return lambda body: agents[role(body)](body)


class Lab:
    def __init__(self, project, monkeypatch):
        self.project, self.said, self.gpus, self.fake, self.prepare = project, [], [], {}, lambda gpu: None
        self.control = Control(self.said.append)
        monkeypatch.setattr(Worker, "local", self._worker)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-of-the-test")

    def _worker(self, python, blobs, control, gpu=True):
        target = self.project.target(self.text)
        vars(target)["blobs"] = blobs
        fake = {"cost": cost, "floor_ms": 0.01, "wrong": lambda text: "wrong" in text} | self.fake
        self.gpus.append(FakeGpu(target, **fake | ({} if gpu else {"name": None})))
        self.prepare(self.gpus[-1])
        return contextlib.nullcontext(self.gpus[-1])

    def optimize(self, respond=None, text=SCALE, **settings):
        self.text, request = text, Request(self.project.write("kernel.py", text))
        return self._with(respond, settings, lambda chosen: command.optimize(request, chosen, self.control))

    def resume(self, run, respond=None, replies=(), remeasure=False, ask_again=False, room=None, **settings):
        how = (self.control, remeasure, ask_again, room)
        return self._with(respond, settings, lambda chosen: command.resume(run, replies, chosen, *how))

    def _with(self, respond, settings, action):
        with llm_server.scripted(respond) as self.server:
            chosen = {"llm": "m", "llm_url": self.server.url, "llm_batch": respond is None} | settings
            return action(Settings(self.project.root, **chosen)).result

    def asked(self, agent):
        return [body["messages"] for body in self.server.requests if role(body) == agent]

    def answer(self, result, respond):
        replies = self.project.root / "replies.jsonl"
        self.batch = answer_batch(self.project.root / result.requests, replies, respond)
        return [replies]


@pytest.fixture
def lab(project, monkeypatch):
    return Lab(project, monkeypatch)


def test_agents_build_on_the_tuners_best_and_are_tuned_in_turn(lab):
    result = lab.optimize(team(["wide = speed = 2", "speed = 0_5"], ["speed = 1_5"]))
    tuned = ("BLOCK 128 → 4096", "num_warps 4 → 16")
    assert result.changes == (*tuned, "wide = speed = 2", "BLOCK 4096 → 8192", "speed = 1_5")
    assert result.speedup == pytest.approx(3 * TUNER_ALONE) and result.outcome == "optimized"
    assert result.by_agents and result.steps.endswith("later ones may replace earlier ones)")
    first, second, *_ = lab.asked("planner")
    assert "BLOCK=4096, num_warps=16" in first[1]["content"] and "get_inputs" not in first[1]["content"]
    assert "Fake (sm_90)" in first[0]["content"] and "Triton is version 3.6.0" in first[0]["content"]
    assert "BLOCK=8192" in second[1]["content"] and "speed = 0_5: 2.0000 ms, 0.50x" in second[1]["content"]
    count = len(lab.server.requests)
    assert (result.usage.replies, result.usage.tokens) == (count, 120 * count)
    assert sum("no counters" in line for line in lab.said) == 1
    assert {"writing: speed = 1_5", "checking: speed = 1_5", "tuning: speed = 1_5"} <= set(lab.said)


def test_foreign_code_is_checked_first_and_never_shares_the_tuners_runner(lab):
    lab.optimize(team(["speed = 2", "wrong = 1"]), effort=Effort(iterations=1))
    (gpu,) = lab.gpus
    checked = set()
    for job in gpu.jobs:
        texts = [gpu.text(edit) for edit in getattr(job, "overlays", tuple)()]
        if isinstance(job, kinds.CheckVariations) and job.local:
            checked.add(texts[0])
            assert "BLOCK=4096, num_warps=16" in texts[-1] and "speed" not in texts[-1]  # the tuner's, as verified
        if isinstance(job, kinds.ProfileEdit) and "speed" in texts[0]:
            assert texts[0] in checked
        if isinstance(job, kinds.Trials):
            assert bool(job.foreign) == any("speed" in text for text in texts)
        assert isinstance(job, kinds.Inspect | kinds.CheckVariations) or not any("wrong" in text for text in texts)
    assert len(checked) == 2


def test_errors_go_back_into_the_conversation(lab):
    replies = iter(["I would rather not.", code("def scale_kernel(:"), "wrong = 1", "speed = 2"])

    def executor(body):
        reply = next(replies)
        return code(changed(source_in(body), MASK, f"{MASK}    {reply}\n")) if " = " in reply else reply

    result = lab.optimize(team(["x"], executor=executor))
    assert result.speedup == pytest.approx(2 * TUNER_ALONE)
    assert result.rejections == {"static": 2, "correctness": 1, "model": 0, "performance": 0}
    _, second, third, fourth = lab.asked("executor")
    assert "no block of Python" in second[-1]["content"] and "1: def scale_kernel(:" in third[-1]["content"]
    assert "wrong = 1" in fourth[-2]["content"] and "Gate 'correctness': as scripted" in fourth[-1]["content"]
    assert "syntax error" in fourth[-1]["content"] and len(fourth) == 4


def test_the_defaults_bound_the_search(lab):
    result = lab.optimize(team(*[["wrong = 1", "wrong = 2", "wrong = 3", "wrong = 4", "wrong = 5"]] * 9))
    assert (len(lab.asked("planner")), len(lab.asked("executor"))) == (2, 2 * 4 * 4)
    assert result.speedup == pytest.approx(TUNER_ALONE) and "2 iterations of the agents brought no" in result.reason
    assert result.reason.endswith("every plan failed, the last with: Gate 'correctness': as scripted")
    assert lab.optimize(team(*[["speed = 2"]] * 9)).speedup == pytest.approx(2**5 * TUNER_ALONE)


def test_the_beam_keeps_each_chains_fastest_and_then_fills_by_time():
    times = {"a": (1.0, 1.01, 1.02, 1.03), "b": (1.1, 1.12), "c": (1.14,), "hopeless": (1.2,)}
    members = [Member(round(100 * ms), ms, chain) for chain, each in times.items() for ms in each]
    assert [member.attempt for member in beam(members, 4)] == [100, 101, 110, 114]
    assert shares(beam(members, 3), 4) == {100: 2, 110: 1, 114: 1}


def test_the_planner_is_made_to_try_other_approaches(lab):
    same = json.loads(plans("speed = 1_1", "speed = 1_11", "speed = 3"))["plans"]
    other = json.loads(plans("speed = 1_3", approach="tiling"))["plans"]
    rounds = iter([same, [*same, *other]])
    result = lab.optimize(team(planner=lambda _: json.dumps({"plans": next(rounds, [])})), effort=Effort(iterations=2))
    assert "so take others now: algorithm." in lab.asked("planner")[1][1]["content"]
    assert result.speedup == pytest.approx(3 * 1.3 * TUNER_ALONE)


def test_lessons_and_poor_approaches_reach_the_next_run(lab):
    lab.optimize(team(["speed = 1_5", "speed = 1_02", "speed = 0_9", "speed = 0_8"]), effort=Effort(iterations=1))
    assert [each.text for each in recall(Store(lab.project.root)).lessons] == ["of speed = 1_5", "of speed = 0_8"]
    better = json.dumps({"action": "replace", "replaces": 1, "lesson": "better\x1b[2J"})
    lab.optimize(team(["speed = 2"], summarizer=lambda _: better), effort=Effort(iterations=1))
    prompt = lab.asked("planner")[0][1]["content"]
    assert "[algorithm, 1.50x] of speed = 1_5" in prompt and "evidence from the profile: algorithm." in prompt
    assert [each.text for each in recall(Store(lab.project.root)).lessons] == ["of speed = 0_8", "better [2J"]
    many = Experience().plus(Lesson(str(number), "other", "", 2.0) for number in range(10))
    assert [each.id for each in many.lessons] == list("23456789")


def test_the_profiler_and_the_analyst_are_asked_about_several_kernels(lab):
    kernel, names = SCALE[len(IMPORTS) : SCALE.index("def get_inputs")], ["one", "two", "three"]
    text = SCALE + "".join(kernel.replace("scale", name) for name in names)
    text += "def run(x, f):\n    return scale(one(two(three(x, f), f), f), f)\n"
    counters = records.Counters("two_kernel", 12.0, 71.0, advice=(records.Advice("CPIStall", 40.0, "It waits."),))
    lab.prepare = lambda gpu: vars(gpu).update(readings=lambda _: records.Readings((records.Reading(0, (counters,)),)))
    respond = team(
        profiler=lambda _: '{"kernels": ["two_kernel", "one_kernel", "imagined"]}',
        analyst=lambda _: 'Well: {"decision": "fuse", "reason": "They are elementwise."}',
    )
    lab.optimize(respond, text, budget=600)
    ((_, prompt),) = [[message["content"] for message in each] for each in lab.asked("planner")]
    assert "Fuse the kernels. They are elementwise." in prompt and "2 launches of other kernels" in prompt
    assert "class: memory-bound" in prompt and "CPIStall, up to 40%: It waits." in prompt


def test_a_request_stays_under_its_limit(lab):
    long = changed(SCALE, MASK, MASK + "    # a long remark on the mask, such as libraries have\n" * 270)
    lab.optimize(team(["wrong = 1"]), long)
    sizes = [estimate("".join(message["content"] for message in body["messages"])) for body in lab.server.requests]
    assert len(lab.asked("executor")) == 4 and 6000 < max(sizes) < 8000
    result = lab.optimize(team(["speed = 2"]), long, effort=Effort(prompt_tokens=3000))
    assert not lab.server.requests and "see --prompt-tokens" in result.reason and result.outcome == "optimized"


def test_requests_are_out_together_and_while_the_gpu_measures(lab):
    together, measuring = threading.Barrier(2, timeout=20), threading.Event()

    def executor(body):
        together.wait()
        assert title_in(body) == "speed = 2" or measuring.wait(20)
        return writes(body)

    lab.fake = {"cost": lambda text: ("speed = 2" in text and measuring.set()) or cost(text)}
    result = lab.optimize(team(["speed = 2", "speed = 3"], executor=executor), effort=Effort(iterations=1))
    assert result.speedup == pytest.approx(3 * TUNER_ALONE)


@pytest.mark.parametrize(
    ("fault", "limits", "speed"),
    [
        (llm_server.cut_off("```python\ndef"), [16000, 32000], 2),
        (llm_server.completion(""), [16000, 16000], 2),
        (llm_server.error(400, "too many", code="context_length_exceeded"), [16000, 2000], 2),
        (llm_server.error(429, "slow down"), [16000, 16000], 2),
        (llm_server.refusal(), [16000], 1),
    ],
)
def test_a_flawed_reply_gets_the_right_retry(lab, fault, limits, speed):
    faults = [fault]
    result = lab.optimize(team(["speed = 2"], executor=lambda body: faults.pop() if faults else writes(body)))
    sent = [body for body in lab.server.requests if role(body) == "executor"]
    assert [body["max_completion_tokens"] for body in sent] == limits
    assert result.speedup == pytest.approx(speed * TUNER_ALONE)


def test_nonsense_leaves_the_tuners_result(lab):
    result = lab.optimize(lambda _: "The the the")
    assert result.speedup == pytest.approx(TUNER_ALONE) and "the planner gave no plan" in result.reason
    assert result.steps == "BLOCK 128 → 4096, num_warps 4 → 16"
    assert "could not be read" in lab.asked("planner")[1][-1]["content"]


def test_a_key_that_stops_working_loses_nothing_and_the_run_goes_on_later(lab):
    script, calls = team(["speed = 2"], ["speed = 3"]), itertools.count()
    denied = llm_server.error(401, "Incorrect API key provided: sk-secret-of-the-test")
    result = lab.optimize(lambda body: script(body) if next(calls) < 2 else denied)
    assert result.speedup == pytest.approx(2 * TUNER_ALONE) and "OPENAI_API_KEY" in result.reason
    stored = b"".join(path.read_bytes() for path in lab.project.root.rglob("*") if path.is_file())
    assert b"sk-secret" not in stored + str(lab.said).encode()
    assert lab.resume(result.run, script, llm=None).speedup == pytest.approx(6 * TUNER_ALONE)
    assert [title_in({"messages": each}) for each in lab.asked("executor")] == ["speed = 3"]


@pytest.mark.parametrize("from_files", [False, True])
def test_a_run_goes_on_at_no_other_endpoint_unless_that_is_named(lab, monkeypatch, from_files):
    start = functools.partial(lab.resume, lab.optimize().run) if from_files else lab.optimize
    result = start(lambda _: llm_server.error(401, "no"))
    assert f"`kernelopt resume {result.run} --llm m --llm-url {lab.server.url}` goes on" in "".join(lab.said)
    with llm_server.scripted(team(["speed = 2"])) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        refused = lab.resume(result.run, team(), llm_url=None)
        assert not other.requests and "add --llm-url" in refused.reason and refused.diff == result.diff
        assert lab.resume(result.run, team(), llm_url=other.url).speedup == pytest.approx(2 * TUNER_ALONE)
        monkeypatch.delenv("OPENAI_BASE_URL")
        assert lab.resume(result.run, team(), llm_url=None).reason == "the planner sees nothing more to try"


def test_a_finished_run_needs_no_endpoint_for_its_last_lesson(lab):
    script = team(["speed = 2"], summarizer=lambda _: llm_server.error(401, "no"))
    result = lab.optimize(script, effort=Effort(iterations=1))
    assert lab.resume(result.run, script, llm_url=None).speedup == pytest.approx(2 * TUNER_ALONE)


def test_a_run_goes_on_at_the_endpoint_of_the_environment(lab, monkeypatch):
    script, calls = team(["speed = 2"]), itertools.count()
    with llm_server.scripted(lambda body: script(body) if next(calls) else llm_server.error(401, "no")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        run = lab.optimize(script, llm_url=None).run
        assert lab.resume(run, script, llm_url=None).speedup == pytest.approx(2 * TUNER_ALONE)


@pytest.mark.parametrize(
    "respond",
    [
        lambda _: llm_server.cut_off(""),
        lambda _: llm_server.error(400, "too many", code="context_length_exceeded"),
        lambda _: "The the the",
    ],
)
def test_a_planners_dead_end_is_asked_again_only_on_request(lab, respond):
    first = lab.optimize(respond, effort=Effort(iterations=1))
    assert "--ask-again" in first.reason and lab.resume(first.run, team(["speed = 2"])).usage == first.usage
    result = lab.resume(first.run, team(["speed = 2"]), ask_again=True, llm="big", room=50_000)
    assert result.speedup == pytest.approx(2 * TUNER_ALONE)
    assert {(body["model"], body["max_completion_tokens"]) for body in lab.server.requests} == {("big", 50_000)}
    assert result.usage.replies == first.usage.replies + len(lab.server.requests)
    assert lab.resume(first.run, team(), ask_again=True).usage == result.usage


def test_asking_again_for_code_keeps_its_plan(lab):
    first = lab.optimize(team(["speed = 2"], executor=lambda _: llm_server.cut_off("")), effort=Effort(iterations=1))
    assert lab.resume(first.run, team(), ask_again=True).speedup == pytest.approx(2 * TUNER_ALONE)
    assert not lab.asked("planner")


def test_the_budget_of_tokens(lab):
    wordy = llm_server.completion(plans("speed = 2")) | {"usage": {"prompt_tokens": 2000, "completion_tokens": 7500}}
    result = lab.optimize(team(planner=lambda _: wordy), token_budget=10_000)
    assert (result.reason, len(lab.server.requests)) == ("the budget of 10,000 tokens ran out", 1)
    assert lab.resume(result.run, team(), token_budget=20_000).speedup == pytest.approx(2 * TUNER_ALONE)


def test_ctrl_c_while_a_reply_hangs_verifies_the_best_so_far(lab):
    def hang(_):
        lab.control.wrap_up.set()
        return llm_server.delayed(600)

    result = lab.optimize(hang)
    assert (result.reason, result.speedup) == ("the search was interrupted", pytest.approx(TUNER_ALONE))


def test_the_tuners_result_outlasts_finalists_that_fail_late(lab):
    def prepare(gpu):
        run = gpu.run
        late = records.Finding("failed", "only in the whole")
        gpu.run = lambda job: late if isinstance(job, kinds.CheckWhole) and "speed" in gpu.text(job.edit) else run(job)

    lab.prepare = prepare
    result = lab.optimize(team(["speed = 2", "speed = 3"]))
    assert result.speedup == pytest.approx(TUNER_ALONE) and result.rejections["model"] == 4


def test_a_kill_at_any_point_costs_no_reply_and_no_measurement(lab):
    effort, script = Effort(iterations=2, plans=1), team(planner=lambda _: plans("wide = speed = 2"))
    whole = lab.optimize(script, effort=effort)
    runs = lab.project.root / ".kernelopt/runs"
    lines = (runs / whole.run / "journal.jsonl").read_bytes().splitlines(keepends=True)
    kinds_of = [sorted(json.loads(line)) for line in lines]
    for kept in (n for n in range(1, len(lines) + 1) if kinds_of[n - 1] != ["trial"] or n % 25 == 0):
        copy = shutil.copytree(runs / whole.run, lab.project.root / f"killed-{kept}")
        (copy / "journal.jsonl").write_bytes(b"".join(lines[:kept]) + b'{"reply": {"id')
        assert lab.resume(str(copy), script).diff == whole.diff
        left = collections.Counter(name for names in kinds_of[kept:] for name in names)
        jobs = collections.Counter(type(job).__name__ for job in lab.gpus[-1].jobs)
        assert len(lab.server.requests) == left["reply"] and jobs["RunRace"] == left["verdict"]
        assert len(lab.gpus[-1].screened) == left["trial"] - left["measured"]


def test_a_run_travels_and_an_iteration_costs_one_trip(lab):
    attempts = collections.Counter()

    def executor(body):
        attempts[title_in(body)] += 1
        return writes(body) if attempts[title_in(body)] > 1 else changed(writes(body), MASK, f"{MASK}    wrong = 1\n")

    script, trips = team(["speed = 2", "speed = 1_2"], ["speed = 3"], executor=executor), 0
    result = lab.optimize(effort=Effort(iterations=2))
    assert (result.outcome, result.waiting_for, result.speedup, result.diff) == ("waiting", ("replies",), None, "")
    assert result.reason == "the run needs 1 reply; the best so far is 1.62x faster"
    folder = shutil.move(lab.project.root / ".kernelopt/runs" / result.run, lab.project.root / "renamed")
    result = lab.resume(str(folder))
    while result.outcome == "waiting":
        lab.fake = {"name": "A laptop's" if result.requests else "Fake"}
        trips += not result.requests
        result = lab.resume(str(folder), replies=lab.answer(result, script) if result.requests else ())
    assert (trips, result.speedup) == (2, pytest.approx(6 * TUNER_ALONE))
    on_gpu = [job for gpu in lab.gpus[2:] if gpu.machine.gpu for job in gpu.jobs]
    assert sum(isinstance(job, kinds.CheckVariations) for job in on_gpu) == 1  # the winner's

    lab.fake = {"name": None}
    again = lab.resume(str(folder), replies=lab.answer(result, script))
    assert (again.diff, again.requests, len(recall(Store(lab.project.root)).lessons)) == (result.diff, None, 3)


def test_what_only_the_gpu_shows_costs_no_second_trip(lab):
    script = team(["speed = 2"])
    result = lab.optimize()
    lab.fake = {"name": None}
    while result.requests:
        result = lab.resume(result.run, replies=lab.answer(result, script))
    assert result.waiting_for == ("gpu",)

    def prepare(gpu):
        run = gpu.run

        def fail(job):
            if isinstance(job, kinds.ProfileEdit):
                raise JobFailed("an illegal access")
            return run(job)

        gpu.run = fail

    lab.fake, lab.prepare = {}, prepare
    lab.answer(lab.resume(result.run), script)
    (request,) = lab.batch
    assert role(request) == "planner" and "an illegal access" in request["messages"][1]["content"]


def test_another_triton_checks_nothing_and_another_card_times_everything_again(lab):
    script = team(["speed = 2"])
    result = lab.optimize(effort=Effort(iterations=1))
    lab.prepare = lambda gpu: vars(gpu).update(machine=records.Machine("3", 4, triton="3.9.0"))
    while result.requests:
        result = lab.resume(result.run, replies=lab.answer(result, script))
    assert "the run is for Triton 3.6, and this Python has Triton 3.9" in lab.said[-1]
    assert [type(job) for job in lab.gpus[-1].jobs] == [kinds.Describe] * 2
    lab.fake, lab.prepare = {"name": "Other", "cost": lambda text: 5 * cost(text)}, lambda gpu: None
    result = lab.resume(result.run, remeasure=True)
    assert (result.machine.gpu, result.baseline_ms, result.usage.replies) == ("Other", pytest.approx(8.2), 2)
    assert result.speedup == pytest.approx(2 * TUNER_ALONE)


def test_a_run_has_one_writer(lab):
    run = lab.optimize().run
    with Store(lab.project.root).folder(run).claimed(), pytest.raises(KernelOptError, match="in another process"):
        lab.resume(run)


def test_a_plans_title_cannot_pose_as_our_warning(lab):
    lab.optimize(team(["warning: int = 1"]), effort=Effort(iterations=1))
    assert any("before tuning: warning: int" in line for line in lab.said)
    assert not any(line.startswith("warning: int") for line in lab.said)


def test_a_question_that_several_of_the_beam_need_is_put_once():
    consulting = Consulting(History(records.Profile(records.Machine("3", 1), ())), Effort())
    ask = Ask("strategy-1", "deciding", lambda _: [Message("user", "fuse?")])
    assert [consulting.reply(ask) for _ in range(3)] == [None] * 3
    assert [each.id for each in consulting.questions] == ["strategy-1"]
