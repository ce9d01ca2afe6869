"""Scripted replies for the agents."""

import json
import re
from pathlib import Path

from llm_server import completion


def role(body):
    """Which agent a request is from."""
    text = body["messages"][1]["content"]
    marks = {"planner": '{"plans"', "summarizer": '{"action"', "analyst": '"decision"', "profiler": '{"kernels"'}
    return next((name for name, mark in marks.items() if mark in text.rpartition("Answer with")[2]), "executor")


def plans(*titles, approach="algorithm"):
    listed = [{"reason": "because", "approach": approach, "title": title, "change": f"do {title}"} for title in titles]
    return json.dumps({"plans": listed})


def title_in(body):
    return re.search(r"(?:Carry out this plan|A plan was carried out): ([^\n.]*)", body["messages"][1]["content"])[1]


def source_in(body):
    return re.search(r"```python\n(.*?)\n```", body["messages"][1]["content"], re.DOTALL)[1]


def code(text):
    return f"Here it is.\n```python\n{text}\n```"


def answer_batch(requests, replies, respond):
    """As OpenAI's Batch API would. Returns the requests' bodies."""
    lines = [json.loads(line) for line in Path(requests).read_text().splitlines()]
    answers = [
        {"custom_id": line["custom_id"], "response": {"status_code": 200, "body": completion(respond(line["body"]))}}
        for line in reversed(lines)
    ]
    Path(replies).write_text("".join(json.dumps(answer) + "\n" for answer in answers))
    return [line["body"] for line in lines]
