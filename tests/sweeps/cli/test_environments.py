"""Tests of the commands with credentials in the environment, a long TMPDIR and an ASCII locale."""

import os
import shutil
import socket
import subprocess
import sys
import traceback
import urllib.request
from types import SimpleNamespace

import psutil
import pytest

import analysis
from tests.support import LATENTSWEEP, require_program, run_command

MARKER = "s3cr3tMARKER"
SCRIPT = '''"""Sweeps \\u03b1 \\u00d7 \\u03b2."""
import os, sys
from pathlib import Path
from ray import tune
from sweeps import Sweep

def train(config, seed):
    state = [Path("/proc/self", name).read_bytes() for name in ("cmdline", "environ")]
    Path("trial_state").write_text(ascii([state, sys.argv, os.environ]))
    if config["kind"] == "\\u03b2":
        raise ValueError("\\u03b2 is unsupported")
    return {"score": 1.0}

space = {"kind": tune.grid_search(["\\u03b1", "\\u03b2"])}
Sweep(name="greek", trainable=train, space=space, maximize="score", seeds=1, confirm_seeds=0).main()
'''


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Run SCRIPT once, and trace every program that it starts."""
    root = tmp_path_factory.mktemp("environments")
    (root / "script.py").write_text(SCRIPT)
    (long_directory := root / ("t" * 110)).mkdir()
    uri = f"sqlite:///mlflow.db?password={MARKER}"
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    environment |= {"TMPDIR": str(long_directory), "MLFLOW_TRACKING_URI": uri}
    environment |= {"MLFLOW_TRACKING_TOKEN": MARKER, "MLFLOW_TRACKING_PASSWORD": MARKER}
    environment |= {"PYTHONWARNINGS": "ignore:Query string argument"}  # SQLite takes no password.
    environment.pop("RAY_TMPDIR", None)
    trace = tmp_path_factory.mktemp("trace") / "execve"
    strace = [require_program("strace"), "-f", "--seccomp-bpf", "-v", "-s100000", "-eexecve"]
    options = "--tracking-uri", uri, f"--checkpoints=s3://key:a/{MARKER}@127.0.0.1/unused"
    command = *strace, "-o", trace, sys.executable, "script.py", *options
    result = run_command(*command, cwd=root, env=environment, status=1)
    return SimpleNamespace(
        root=root,
        environment=environment,
        output=result.stdout + result.stderr,
        calls=[line for line in trace.read_text().splitlines() if "execve(" in line],
    )


def test_sweep_runs_with_long_tmpdir_and_ascii_locale(sweep):
    assert "Report: " in sweep.output and "\\u03b2 is unsupported" in sweep.output
    assert "UnicodeEncodeError" not in sweep.output


def test_credentials_reach_no_child_process_output_or_file(sweep):
    script_call, *child_calls = sweep.calls
    assert MARKER in script_call
    assert [call[:200] for call in child_calls if MARKER in call] == []
    assert MARKER not in sweep.output
    raylet_call = next(call for call in child_calls if "--session_dir=" in call)
    session_directory = raylet_call.split("--session_dir=")[1].split('"')[0]
    assert (sweep.root / "trial_state").exists()
    run_command("grep", "-rl", MARKER, sweep.root, session_directory, cwd="/", status=1)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["logs", "greek"], "2 trials \\xd7 1 seed"),
        (["status", "greek"], "\\u03b2 is unsupported"),
        (["export", "greek"], "complete,α"),
        (["list"], "greek"),
    ],
)
def test_commands_print_in_an_ascii_locale(sweep, arguments, expected):
    result = run_command(LATENTSWEEP, *arguments, cwd=sweep.root, env=sweep.environment)
    assert expected in result.stdout


def test_non_ascii_sweep_name_has_the_same_directory_in_an_ascii_locale(sweep, tmp_path):
    source = r"""if True:
        from pathlib import Path
        from sweeps.engine.storage.store import Store
        store = Store(Path())
        store.prepare_directory("\xe9").backup.touch()
        assert store.list_sweep_names() == ["\xe9"]
    """
    run_command(sys.executable, "-c", source, cwd=tmp_path, env=sweep.environment)
    assert (tmp_path / "results/é").is_dir()


def test_load_masks_the_credentials_in_mlflows_error(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as unserved, pytest.raises(Exception, match="API request") as raised:
        unserved.bind(("127.0.0.1", 0))
        analysis.load("s", tmp_path, f"http://me:{MARKER}@127.0.0.1:{unserved.getsockname()[1]}")
    assert MARKER not in "".join(traceback.format_exception(raised.value))


def test_ui_serves_a_database_whose_password_is_in_no_process(sweep):
    options = {"cwd": sweep.root, "env": sweep.environment, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([LATENTSWEEP, "ui"], **options) as ui:
        try:
            address = ui.stdout.readline().partition("/#")[0]
            url = f"{address}/api/2.0/mlflow/experiments/get-by-name?experiment_name=greek"
            with urllib.request.urlopen(url, timeout=60) as response:
                assert b"greek" in response.read()
            children = psutil.Process(ui.pid).children(recursive=True)
            assert len(children) >= 2
            assert not [
                child for child in children if MARKER in f"{child.cmdline()} {child.environ()}"
            ]
        finally:
            ui.terminate()
    assert not psutil.wait_procs(children, timeout=10)[1]


def test_unexpected_error_prints_a_traceback_without_credentials(tmp_path):
    source = "from sweeps.cli.common import exit_cleanly\n"
    source += "import sys\nwith exit_cleanly(): raise OSError(f'GET {sys.argv[1]} failed')"
    uri = f"https://{MARKER}@host/api"
    result = run_command(sys.executable, "-c", source, uri, cwd=tmp_path, status=1)
    assert "OSError: GET https://***@host/api failed" in result.stderr


def test_store_with_a_non_ascii_path_opens_in_an_ascii_locale(sweep, tmp_path):
    store = shutil.copytree(sweep.root, tmp_path / "é")
    environment = sweep.environment | {"MLFLOW_TRACKING_URI": ""}
    result = run_command(LATENTSWEEP, "report", "greek", cwd=store, env=environment)
    assert "Report: " in result.stdout
