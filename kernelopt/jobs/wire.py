"""The framing of jobs: one JSON object a line, in both directions.

To the worker:   {"version", "kind", "job", "files"}, then perhaps {"cancel": true}
                 or {"version", "offer"}, a list of hashes, whose result is those that the worker lacks
From the worker: any number of {"note"}, {"excused_s"} and {"item"}, then one {"result"} or {"error"};
                 and at any time a pulse
"""

import hashlib
import json
from typing import IO, Any

VERSION = 1
PULSE, PULSE_S = {"alive": True}, 5.0  # a broken link may give no other sign


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def frame(message: dict[str, Any]) -> bytes:
    return json.dumps(message).encode() + b"\n"


def send(stream: IO[bytes], message: dict[str, Any]) -> None:
    stream.write(frame(message))
    stream.flush()
