"""Agents from the command line, with real workers: through batch files, and through an endpoint."""

import json
import os
import shutil

import pytest

import llm_server
from scripts import answer_batch, code, plans, role, source_in
from support import SCALE, Project, changed, example

# Nothing that the tuner can edit, so that the agents have all of the time.
PLAIN = changed(SCALE, "128", "1024")
NARROW = changed(
    SCALE, "scale_kernel[(triton.cdiv(n, 128),)](", "launch = scale_kernel[(triton.cdiv(n, 128),)]\n    launch("
)
NARROW += "\n\ndef run(x, factor):\n    return scale(x, factor)\n"


def widening(body):
    """Forgets the mask at first."""
    if role(body) == "planner":
        return plans("wider blocks")
    wide = changed(source_in(body), "128", "1024")
    return code(wide if len(body["messages"]) > 2 else changed(wide, "factor, mask=mask", "factor"))


def test_two_runs_share_each_round_and_one_of_them_moves(project, tmp_path_factory):
    project.write("a.py", NARROW.replace("\n", "\r\n").encode())
    project.write("b.py", PLAIN)
    first, second = (project.json("optimize", name, "--llm", "m", "--llm-batch") for name in ("a.py", "b.py"))
    assert (first["outcome"], first["speedup"], first["waiting_for"]) == ("waiting", None, ["replies"])
    (line,) = map(json.loads, (project.root / first["requests"]).read_text().splitlines())
    assert (line["method"], line["url"], line["body"]["model"]) == ("POST", "/v1/chat/completions", "m")

    def respond(body):
        return plans() if "1024" in source_in(body) else widening(body)

    requests, replies, runs = project.root / "q.jsonl", project.root / "a.jsonl", [first["run"], second["run"]]
    requests.write_bytes(b"".join((project.root / each["requests"]).read_bytes() for each in (first, second)))
    answer_batch(requests, replies, respond)
    results = project.json("resume", *runs, "--replies", replies, "--requests", requests)
    assert [each["outcome"] for each in results] == ["waiting", "kept"]

    elsewhere = Project(tmp_path_factory.mktemp("elsewhere"))
    folder = shutil.move(project.root / ".kernelopt/runs" / runs[0], elsewhere.root / "run")
    assert "kernelopt resume run --replies FILE" in elsewhere.run("resume", "run").stdout
    answer_batch(requests, replies, respond)
    assert elsewhere.json("resume", "run", "--replies", replies, "--requests", requests)["rejections"]["correctness"]
    (retry,) = answer_batch(requests, replies, respond)
    assert "a store out of bounds" in retry["messages"][-1]["content"]
    assert "11: tl.store(out_ptr + offsets, x * factor)" in retry["messages"][-1]["content"]
    assert not any(str(project.root).encode() in path.read_bytes() for path in folder.rglob("*") if path.is_file())

    result = project.json("resume", folder, "--replies", replies, "--apply", "--accept-unmeasured")
    assert (result["outcome"], result["speedup"], result["usage"]["replies"]) == ("unmeasured", None, 3)
    assert (project.root / "a.py").read_bytes() == changed(NARROW, "128", "1024").replace("\n", "\r\n").encode()


def test_no_key_reaches_a_candidate_or_the_store(project):
    def prying(body):
        look = "    import os\n    raise ValueError([each for each in os.environ.values() if 'secret' in each])\n"
        text = changed(source_in(body), "    n = x.numel()\n", f"{look}    n = x.numel()\n")
        return plans("pry") if role(body) == "planner" else code(text)

    with llm_server.scripted(prying) as server:
        secrets = {"OPENAI_API_KEY": "sk-secret-key", "OPENAI_BASE_URL": f"{server.url}?token=secret-token"}
        arguments = ("optimize", project.write("k.py", PLAIN), "--llm", "m", "--attempts", "1", "--format", "json")
        done = project.run(*arguments, env=os.environ | secrets)
    assert json.loads(done.stdout)["outcome"] == "kept" and "ValueError: []" in done.stderr
    assert set(server.authorizations) == {"Bearer sk-secret-key"}
    stored = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    assert b"secret-" not in stored + (done.stdout + done.stderr).encode()


def test_what_is_refused_before_any_work(project, monkeypatch):
    for name in [name for name in os.environ if "OPENAI" in name]:
        monkeypatch.delenv(name)
    project.write("k.py", PLAIN)
    assert "OPENAI_API_KEY" in project.refusal("optimize", "k.py", "--llm", "m")
    assert "add --llm MODEL" in project.refusal("optimize", "k.py", "--llm-batch")
    assert "plans must be a whole number" in project.refusal("optimize", "k.py", "--plans", "0")
    assert "there is no run" in project.refusal("resume", "nothing")
    assert project.json("runs") == []
    project.write("pyproject.toml", '[tool.kernelopt]\nllm = "theirs"\n')
    assert "not llm" in project.refusal("optimize", "k.py")


@pytest.mark.gpu
def test_counters_and_a_rewrite_on_a_gpu(project):
    def respond(body):
        if role(body) != "executor":
            return plans("no pipeline") if role(body) == "planner" else '{"action": "skip"}'
        return code(changed(source_in(body), "tl.store(", "_unused = n_rows\n    tl.store("))

    project.write("k.py", example("column_sum"))
    result = project.json("optimize", "k.py", "--llm", "m", "--llm-batch", "--iterations", "1")
    asked = []
    while result["outcome"] == "waiting":
        asked += answer_batch(project.root / result["requests"], project.root / "a.jsonl", respond)
        result = project.json("resume", result["run"], "--replies", "a.jsonl")
    assert result["outcome"] == "optimized" and not any(result["rejections"].values()) and len(asked) == 2
    assert ("of peak: compute" in asked[0]["messages"][1]["content"]) == bool(result["machine"]["ncu"])
