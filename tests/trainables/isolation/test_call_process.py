"""A call's crash, hang or child processes end with that call."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.support import ROOT, run_command, wait_until
from tests.trainables.isolation.support import call_function, open_template
from trainables.isolation.client import CallCrashError, CallError, TrialTimeoutError


@pytest.fixture(scope="module", params=["fork", "snapshot"])
def address(request):
    def train(config, seed):
        if path := config.get("pid_file"):
            child = subprocess.Popen(["sleep", "600"])
            path.write_text(f"{os.getpid()} {child.pid}")
        match config.get("fault"):
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "raise":
                raise KeyError("missing")
            case "exit":
                os._exit(3)
            case "memory":
                bytearray(1 << 60)
            case "hang":
                time.sleep(600)
        return {"score": 1}

    with ExitStack() as stack:
        yield open_template(stack, request.param, train)


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for_exits(pid_file):
    wait_until(lambda: not any(map(is_running, pid_file.read_text().split())), 10)


@pytest.mark.parametrize(
    ("fault", "error_type", "message"),
    [
        ("kill", CallCrashError, "killed by signal 9"),
        ("exit", CallCrashError, "exited with status 3"),
        ("memory", CallCrashError, "MemoryError"),
        ("hang", TrialTimeoutError, None),
    ],
)
def test_fault_does_not_affect_the_next_call(address, tmp_path, fault, error_type, message):
    config = {"fault": fault, "pid_file": tmp_path / "pids"}
    with pytest.raises(error_type, match=message):
        call_function(address, config, timeout=2 if fault == "hang" else 60)
    wait_for_exits(tmp_path / "pids")
    assert call_function(address) == {"score": 1}


def test_traceback_shows_the_functions_file_and_line(address):
    traceback = call_function(address, {"fault": "raise"})
    assert __file__ in traceback and 'raise KeyError("missing")' in traceback


def test_child_processes_end_with_a_successful_call(address, tmp_path):
    assert call_function(address, {"pid_file": tmp_path / "pids"}) == {"score": 1}
    wait_for_exits(tmp_path / "pids")


@pytest.mark.parametrize("mode", ["fork", "snapshot"])
def test_calls_end_when_the_templates_owner_is_killed(tmp_path, mode):
    source = """if True:
        import os, signal, time
        from tests.trainables.isolation.support import write_results
        OWNER = os.getpid()

        def train(config, seed):
            with open("pids", "w") as file:
                print(os.getpid(), os.getppid(), file=file)
            os.kill(OWNER, signal.SIGKILL)
            time.sleep(600)

        write_results(train, [{}])
    """
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    run_command(sys.executable, "-c", source, mode, cwd=tmp_path, env=environment, status=-9)
    wait_for_exits(tmp_path / "pids")


def test_trainer_that_cannot_be_loaded_fails_each_call_with_the_cause(tmp_path, monkeypatch):
    (tmp_path / "driver_only.py").write_text("def train(config, seed): return {}")
    monkeypatch.syspath_prepend(tmp_path)
    import driver_only

    with ExitStack() as stack:
        (tmp_path / "driver_only.py").write_text("raise ImportError('not on this node')")
        address = open_template(stack, "snapshot", driver_only.train)
        with pytest.raises(CallError, match="not on this node"):
            call_function(address)


def test_state_that_a_fork_would_break_is_loaded_in_each_call(tmp_path, monkeypatch):
    (tmp_path / "pooled.py").write_text(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "POOL = ThreadPoolExecutor(1)\n"
        "POOL.submit(int).result()\n"
        "def train(config, seed): return {'score': POOL.submit(abs, -1).result()}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import pooled

    with pooled.POOL, ExitStack() as stack:
        address = open_template(stack, "snapshot", pooled.train)
        assert [call_function(address, timeout=20) for _ in range(2)] == [{"score": 1}] * 2
