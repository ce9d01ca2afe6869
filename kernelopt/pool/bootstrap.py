"""Starts a worker under any command that ends in a Python. All of its code travels over standard input."""

import functools
import json
from pathlib import Path

from kernelopt.jobs.wire import digest
from kernelopt.pool.environment import SECRET

# ssh hands its arguments to a shell and `docker exec` does not, so no code given with -c suits both. An interactive
# Python takes a line from its input instead. -I and -S keep start-up files and the current folder out of that.
ARGUMENTS = ("-I", "-S", "-i", "-q")
PROMPT = ">>> "

# Any Python 3 must be able to run this far. It then starts afresh, as one that is not interactive.
OPENING = """
import os, re, sys
try:
    if sys.version_info < (3, 11):
        raise OSError("it is Python %d.%d, and a worker needs 3.11 or later" % sys.version_info[:2])
    if not hasattr(os, "fork"):
        raise OSError("a worker needs Linux; name such a machine with --worker")
    environment = dict(each for each in os.environ.items() if not re.search({secret!r}, each[0], re.I))
    os.execve(sys.executable, [sys.executable, "-c", {stub!r}], dict(environment, **{more!r}))
except BaseException as error:
    os.write(2, ("%s\\n" % error).encode())
    os._exit(1)
"""

# Putting our own folder on the worker's sys.path instead would expose our site-packages to its interpreter.
STUB = """
import sys
sys.path[:] = filter(None, sys.path)  # not the current folder, whose files could pose as Python's own
import contextlib, hashlib, json, os, pathlib
home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
cache, code = pathlib.Path(home, "kernelopt", "files") if {caches!r} else None, b""
with contextlib.suppress(OSError):
    code = (cache / {name!r}).read_bytes() if cache else b""
has_code = hashlib.sha256(code).hexdigest() == {name!r}
print("", json.dumps(dict(has_code=has_code)), sep="\\n", flush=True)
code = code if has_code else sys.stdin.buffer.readline()
sources = json.loads(code)
exec(sources["kernelopt/worker/understudy.py"], understudy := dict())
scratch = understudy["make_scratch"]()
for name, text in sources.items():
    path = scratch / "code" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
sys.path.insert(0, str(scratch / "code"))
from kernelopt.worker.main import serve
serve(scratch, cache, code)
"""


def opening_line(gpu: bool, caches: bool) -> bytes:
    """The worker answers with whether it has its code. Nothing may follow before that: the prompt would read it."""
    stub = STUB.format(name=digest(worker_code()), caches=caches)
    opening = OPENING.format(secret=SECRET.pattern, stub=stub, more={} if gpu else {"CUDA_VISIBLE_DEVICES": ""})
    return f"exec({opening!a})\n".encode()


@functools.cache
def worker_code() -> bytes:
    package = Path(__file__).parent.parent
    paths = [package / "__init__.py", package / "errors.py"]
    paths += sorted(path for folder in ("exports", "jobs", "worker") for path in (package / folder).rglob("*.py"))
    sources = {path.relative_to(package.parent).as_posix(): path.read_text("utf-8") for path in paths}
    return json.dumps(sources).encode() + b"\n"
