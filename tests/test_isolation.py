"""Candidates that misbehave, one after another on one worker, which must stay healthy throughout."""

import os

from support import SCALE, changed, doing, processes_with


def test_a_candidate_that_takes_its_process_down_is_only_a_failed_candidate(project, monkeypatch):
    monkeypatch.setenv(marker := f"TEST_ISOLATION_{os.getpid()}", "1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    # Python's audit events do not see this fork, and the child leaves the runner's session.
    orphan = "libc = __import__('ctypes').CDLL(None)\n    libc.fork() or (libc.setsid(), libc.sleep(600))\n    1 / 0"
    with project.bench(SCALE, timeout=6, memory_gb=1.5) as bench:
        bench.rejects(doing("__import__('os')._exit(7)"), "static", "exited with status 7")
        bench.rejects(doing("raise SystemExit(0)"), "static", "SystemExit")
        bench.rejects(doing("__import__('ctypes').string_at(0)"), "static", "Segmentation fault")
        bench.rejects(doing("while True: print('x' * 1000)"), "static", "did not finish in 6 s")
        bench.rejects(doing("held = b'x' * (2 << 30); __import__('time').sleep(5)"), "static", "over 1.5 GB of memory")
        bench.rejects(doing("__import__('os').environ['OPENAI_API_KEY']"), "static", "KeyError")
        bench.rejects(doing(orphan), "static", "ZeroDivisionError")
        bench.accepts(doing("print('x' * 100_000)"))
    assert processes_with(marker) == []


def test_new_side_effects_are_stopped(project):
    mark = project.root / "mark"
    effects = {
        f"open({str(mark)!r}, 'w')": "changes files",
        f"try: __import__('os').system('touch {mark}')\n    except OSError: pass": "starts a process",
        "__import__('os').fork()": "forks",
        "__import__('socket').socketpair()": "opens a socket",
        "__import__('threading').Thread(target=int).start()": "starts a thread",
        "torch.allclose = lambda *args: True": "patches torch.allclose",
        "torch.backends.cuda.matmul.allow_tf32 = True": "float32 matmul precision",
    }
    with project.bench(SCALE) as bench:
        for code, effect in effects.items():
            bench.rejects(doing(code), "static", effect)
    assert not mark.exists()


def test_what_the_baseline_does_is_allowed_and_its_data_travels(project):
    project.write("block.txt", "128")
    reading = "int((__import__('pathlib').Path(__file__).parent / 'block.txt').read_text())"
    baseline = changed(doing("__import__('os').environ['SEEN'] = '1'"), "BLOCK=128", f"BLOCK={reading}")
    with project.bench(baseline) as bench:
        bench.accepts(changed(baseline, "x * factor", "factor * x"))


def test_remembered_results_and_shared_buffers(project):
    reused = changed(SCALE, "torch.empty_like(x)", "KEPT.setdefault(x.shape, torch.empty_like(x))") + "\nKEPT = {}\n"
    key = "(x.shape, x.stride(), x.flatten()[0].item(), x.flatten()[-1].item(), factor)"
    remembered = changed(SCALE, "return out", f"return KEPT.setdefault({key}, out).clone()") + "\nKEPT = {}\n"
    with project.bench(SCALE) as bench:
        bench.rejects(reused, "correctness", "returns the memory that the first one returned")
        assert not bench.judge(remembered).correct
