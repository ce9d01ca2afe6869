"""Starts a worker under any interpreter: its code travels as the first line of its standard input."""

from pathlib import Path
from typing import Any

# Putting our own folder on the worker's sys.path instead would expose our site-packages to its interpreter.
STUB = """
import sys
sys.path[:] = filter(None, sys.path)  # not the current folder, whose files could pose as Python's own
import json, pathlib, tempfile
sources = json.loads(sys.stdin.buffer.readline())
scratch = pathlib.Path(tempfile.mkdtemp(prefix="kernelopt-")).resolve()
for name, text in sources.items():
    path = scratch / "code" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
sys.path.insert(0, str(scratch / "code"))
from kernelopt.worker.main import serve
serve(scratch)
"""


def worker_sources() -> dict[str, Any]:
    package = Path(__file__).parent.parent
    paths = [package / "__init__.py", package / "errors.py"]
    paths += [path for folder in ("jobs", "worker") for path in (package / folder).rglob("*.py")]
    return {path.relative_to(package.parent).as_posix(): path.read_text("utf-8") for path in paths}
