import subprocess
import sys
from pathlib import Path


def test_a_compiler_builds_what_a_runner_would():
    checks = Path(__file__).with_name("compiler_checks.py")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", checks], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
