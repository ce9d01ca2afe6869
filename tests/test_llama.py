"""A real llama-server with a model that is too small to rewrite a kernel. docs/agents.md says how to run this."""

import os
import shutil
import socket
import subprocess
import urllib.request

import pytest

from support import SCALE, changed, eventually

MODEL, SERVER = os.environ.get("KERNELOPT_TEST_GGUF"), shutil.which("llama-server")


def is_up(url):
    try:
        with urllib.request.urlopen(f"{url}/health", timeout=5):
            return True
    except OSError:
        return False


@pytest.fixture
def endpoint():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [SERVER, "-m", MODEL, "--host", "127.0.0.1", "--port", port, "-c", "8192"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: is_up(f"http://127.0.0.1:{port}"))
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.skipif(not (MODEL and SERVER), reason="needs llama-server on PATH, and KERNELOPT_TEST_GGUF")
def test_nonsense_ends_in_a_kept_baseline(project, endpoint):
    text = changed(SCALE, "128", "1024")
    path = project.write("k.py", text)
    effort = ("--plans", "2", "--attempts", "2", "--reply-tokens", "400", "--apply", "--accept-unmeasured")
    result = project.json("optimize", path, "--llm", "small", "--llm-url", endpoint, *effort)
    assert (result["outcome"], result["diff"], path.read_text()) == ("kept", "", text)
    assert result["usage"]["completion_tokens"] > 0 and not result["usage"]["estimated"]
    assert "can be resumed" not in result["reason"]
