import json
import os
import subprocess
import sys

import pytest

from sweeps.engine.execution.credentials import remove_credentials, withhold_credentials
from tests.support import ROOT, run_command

FORKING_SCRIPT = """
import json, os, subprocess, sys
from pathlib import Path
from sweeps.engine.execution.credentials import erase_process_credentials

def print_state():
    state = {name: Path("/proc/self", name).read_text() for name in ("cmdline", "environ")}
    state |= {"argv": sys.argv, "orig_argv": sys.orig_argv, "variables": dict(os.environ)}
    print(json.dumps(state | {"inherited": subprocess.getoutput("env")}), flush=True)

if os.fork() == 0:
    erase_process_credentials([None, os.environ["BUCKET"]])
else:
    os.wait()
print_state()
"""


def test_remove_credentials_keeps_other_variables():
    other = {"MLFLOW_TRACKING_INSECURE_TLS": "true", "HTTPS_PROXY": "http://me:mine@proxy"}
    logins = {f"MLFLOW_TRACKING_{name}": "MARKER" for name in ("TOKEN", "USERNAME", "PASSWORD")}
    environment = other | logins | {"MLFLOW_TRACKING_URI": "https://me:MARKER@host"}
    assert remove_credentials(environment) == other | {"MLFLOW_TRACKING_URI": "https://host"}


def test_withheld_credentials_are_readable_but_not_inherited(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "MARKER")
    with withhold_credentials():
        assert os.environ["MLFLOW_TRACKING_TOKEN"] == "MARKER"
        assert b"MARKER" not in subprocess.check_output("env")
    assert b"MARKER" in subprocess.check_output("env")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_erasing_credentials_in_a_forked_child_does_not_affect_the_parent():
    environment = os.environ | {
        "MLFLOW_TRACKING_TOKEN": "MARKER",
        "MLFLOW_TRACKING_URI": "https://MARKER@host",
        "BUCKET": "s3://key:é/MARKER@bucket",
        "LAST": "unchanged",
    }
    options = "--tracking-uri", "https://me:éMARKER@host", "--checkpoints=s3://b?secret_key=MARKER"
    command = sys.executable, "-c", FORKING_SCRIPT, *options, "--trials=3"
    output = run_command(*command, cwd=ROOT, env=environment).stdout
    child, parent = map(json.loads, output.splitlines())
    assert all("MARKER" in str(value) for value in parent.values())
    assert "MARKER" not in str(child)
    assert child["argv"][2:] == ["https://host", "--checkpoints=s3://b", "--trials=3"]
    assert child["cmdline"].endswith("@host\0--checkpoints=s3://b?secret_key=******\0--trials=3\0")
    assert "\0LAST=unchanged\0" in child["environ"] and "LAST=unchanged" in child["inherited"]
