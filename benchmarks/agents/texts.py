"""Turns a batch of requests into text files, for a model that is reached by hand; and its replies into a batch."""

import argparse
import json
from pathlib import Path


def _stem(folder: Path, request: dict[str, object]) -> Path:
    return folder / "".join(letter if letter.isalnum() else "-" for letter in str(request["custom_id"]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.agents.texts", description=__doc__)
    parser.add_argument("folder", type=Path, help="the benchmark's; NAME.request.txt and NAME.reply.txt go in texts/")
    folder = parser.parse_args().folder
    (texts := folder / "texts").mkdir(exist_ok=True)
    replies = []
    for request in map(json.loads, (folder / "requests.jsonl").read_bytes().splitlines()):
        stem = _stem(texts, request)
        if (reply := stem.with_suffix(".reply.txt")).exists():
            choice = {"message": {"role": "assistant", "content": reply.read_text("utf-8")}, "finish_reason": "stop"}
            response = {"status_code": 200, "body": {"choices": [choice]}}
            replies.append(json.dumps({"custom_id": request["custom_id"], "response": response}) + "\n")
        else:
            turns = (f"=== {each['role']} ===\n{each['content']}\n\n" for each in request["body"]["messages"])
            stem.with_suffix(".request.txt").write_text("".join(turns), "utf-8")
            print(stem.with_suffix(".request.txt"))
    if replies:
        (folder / "replies.jsonl").write_text("".join(replies), "utf-8")


main()
