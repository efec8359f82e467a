"""End-to-end cluster tests, with a real `ray up` of cluster_lab.yaml on simulated hosts."""

import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import chain
from pathlib import Path

import psutil
import pytest

import analysis
from tests.cluster.hosts import ADDRESSES, Hosts
from tests.support import ROOT, export_rows, get_mlflow_runs, run_command, wait_until

pytestmark = pytest.mark.hosts

NODE_DIRECTORY = ROOT / "build/node/.latentsweep"  # `make test-cluster` creates it.
NAME = "user's sweep"  # The quote and the space test shell quoting.
SCRIPT = f"""
import socket, time
from pathlib import Path
from ray import tune
from sweeps import Sweep
from helper import read_offset

def train(config, seed):
    Path("~/trained").expanduser().touch()
    time.sleep(1.5)
    while seed and not Path("~/may_finish").expanduser().exists():
        time.sleep(0.2)
    on_worker = socket.gethostname() == "worker"
    score = config["x"] + read_offset() + seed / 1000
    return {{"score": score, "on_worker": on_worker, "timestamp": time.time()}}

sizes = {{"trials": 90, "seeds": 1, "confirm_seeds": 2}}
space = {{"x": tune.uniform(0, 1)}}
Sweep(name={NAME!r}, trainable=train, space=space, maximize="score", **sizes).main()
"""
MARKER = "s3cr3tMARKER"
SECRET_SCRIPT = """
import os, time
from pathlib import Path
from ray import tune
from sweeps import Sweep
import settings, toolbox

def train(config, seed):
    Path("~/trained").expanduser().touch()
    while not Path("~/may_finish").expanduser().exists():
        time.sleep(0.2)
    Path("~/environment").expanduser().write_text(repr(os.environ))
    for step in range(2):
        yield {"score": config["x"] + settings.OFFSET + toolbox.OFFSET}

sizes = {"trials": 2, "seeds": 1, "confirm_seeds": 0, "steps": 2}
space = {"x": tune.uniform(0, 1)}
Sweep(name="private", trainable=train, space=space, maximize="score", **sizes).main()
"""
# MLflow on port 5000 and S3 on port 5001. Each rejects a request without the expected login.
SERVERS = f"""
import base64, os, threading
os.environ |= dict(
    _MLFLOW_SERVER_FILE_STORE="sqlite:////tmp/team.db",
    _MLFLOW_SERVER_ARTIFACT_ROOT="mlflow-artifacts:/",
    _MLFLOW_SERVER_ARTIFACT_DESTINATION="/tmp/artifacts",
    _MLFLOW_SERVER_SERVE_ARTIFACTS="true",
    MLFLOW_SERVER_ALLOWED_HOSTS="*",
    MLFLOW_DISABLE_TELEMETRY="true",
)
import boto3
from mlflow.server import app, handlers
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

marker = {MARKER[::-1]!r}[::-1]

def start_server(port, application, login):
    def check_login(request, start_response):
        if login in request.get("HTTP_AUTHORIZATION", ""):
            return application(request, start_response)
        start_response("401 Unauthorized", [])
        return []
    threading.Thread(target=make_server("0.0.0.0", port, check_login, True).serve_forever).start()

handlers._get_tracking_store()
start_server(5000, app, base64.b64encode(f"me@lab.org:a/{{marker}}".encode()).decode())
start_server(5001, DomainDispatcherApplication(create_backend_app), f"key{{marker}}")
login = dict(aws_access_key_id=f"key{{marker}}", aws_secret_access_key="unchecked")
client = boto3.client("s3", "us-east-1", endpoint_url="http://laptop:5001", **login)
client.create_bucket(Bucket="bucket")
print("ready", flush=True)
"""


@pytest.fixture
def hosts(tmp_path):
    with Hosts(tmp_path, Path(sys.executable).parent) as hosts:
        hosts.start_hosts()
        for node in "head", "worker":  # The hosts have no network access to install packages.
            directory = hosts.get_user_directory(node)
            (directory / ".latentsweep").mkdir()
            (directory / ".latentsweep/venv").symlink_to(NODE_DIRECTORY / "venv")
            (directory / ".bash_profile").write_text(". ~/.bashrc\n")
        laptop = hosts.get_user_directory("laptop")
        shutil.copytree(ROOT / "cluster", laptop / "cluster")
        for name in "pyproject.toml", "constraints.txt":
            shutil.copy(ROOT / name, laptop)
        config = (ROOT / "cluster_lab.yaml").read_text().replace("YOUR_USER", "root")
        (laptop / "cluster_lab.yaml").write_text(config)
        (laptop / "work").mkdir()
        (laptop / "work/script.py").write_text(SCRIPT)
        helper = "def read_offset(): return int(open('offset.txt').read())"
        (laptop / "work/helper.py").write_text(helper)
        (laptop / "work/offset.txt").write_text("10")
        yield hosts


def test_sweep_runs_on_the_cluster_and_results_are_downloaded(hosts):
    work_directory = hosts.get_user_directory("laptop") / "work"
    quoted_name = f'"{NAME}"'

    def run_on_laptop(shell_command, status=0):
        return run_command(*hosts.build_command("laptop", shell_command), cwd="/", status=status)

    def get_finished_trial_count():
        status = run_on_laptop(f"cd work; latentsweep status {quoted_name}").stdout
        assert "On the cluster latentsweep-lab" in status and "State: running" in status, status
        return int(status.split("Trials: ")[1].split("/")[0])

    local_run = run_on_laptop("cd work; python script.py --trials 2 --confirm-seeds 0")
    assert "on this machine:" in local_run.stderr.splitlines()[0]
    local_rows = export_rows(NAME, work_directory)

    run_on_laptop("ray up --yes cluster_lab.yaml")
    request = "import urllib.request as u; u.urlopen('http://127.0.0.1:8265/api/jobs/')"
    unauthenticated = run_command(
        *hosts.build_command("head", f'python -c "{request}"'), cwd="/", status=1
    )
    assert "401" in unauthenticated.stderr

    command = hosts.build_command("laptop", "cd work; echo $$ >pid; exec python script.py")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as submitter:
        first_line = submitter.stderr.readline()
        assert f"on the cluster latentsweep-lab ({ADDRESSES['head']})" in first_line
        assert any(line.startswith("Searching") for line in submitter.stderr)
        run_on_laptop("kill -KILL $(cat work/pid)")
    wait_until((hosts.get_user_directory("worker") / "trained").exists)
    initial_count = get_finished_trial_count()
    wait_until(lambda: get_finished_trial_count() > initial_count + 8)
    hosts.power_off("worker")

    assert "Searching" in run_on_laptop(f"cd work; latentsweep logs {quoted_name}").stdout
    conflicting_run = run_on_laptop("cd work; python script.py --trials 99", status=2)
    assert "already running on the cluster as" in conflicting_run.stderr
    run_on_laptop(f"cd work; latentsweep pull {quoted_name}")
    assert len(get_mlflow_runs(work_directory, NAME)[2]) > initial_count + 8
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as attached:
        assert any("Attaching to the running job" in line for line in attached.stderr)
        (hosts.get_user_directory("head") / "may_finish").touch()
        verdict, stderr = attached.communicate(timeout=300)
    assert attached.returncode == 0 and "fresh seeds" in verdict, stderr

    # A built-in script, stopped from the laptop.
    arguments = "-m sweeps.alpha_beta --set epochs=2 --set trajectories=10"
    arguments += " --seeds 1 --confirm-seeds 0 --trials 5000"
    command = hosts.build_command("laptop", f"cd work; python {arguments}")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as long_sweep:
        assert any(line.startswith("Searching") for line in long_sweep.stderr)
        assert "has stopped" in run_on_laptop("cd work; latentsweep stop alpha_beta").stdout
        assert "was stopped" in long_sweep.stderr.read()
    assert "complete" in {row["state"] for row in export_rows("alpha_beta", work_directory)}

    run_on_laptop("ray down --yes cluster_lab.yaml")
    rerun_stderr = run_on_laptop("cd work; python script.py").stderr
    expected = "this machine, as the cluster latentsweep-lab is not running"
    assert expected in rerun_stderr.splitlines()[0]
    assert "Workers" not in rerun_stderr

    rows = export_rows(NAME, work_directory)
    assert rows[:2] == local_rows and all(float(row["score"]) > 10 for row in rows)
    assert {row["on_worker"] for row in rows[2:]} >= {"0.0", "1.0"}
    analysis.load(NAME, work_directory)  # The store had a different path on the laptop host.
    client, parent, children = get_mlflow_runs(work_directory, NAME)
    assert [child.data.tags["latentsweep.trial"] for child in children] == [*map(str, range(90))]
    assert {run.info.status for run in [parent, *children]} == {"FINISHED"}
    assert client.list_artifacts(parent.info.run_id, "report")


def test_credentials_and_ignored_files_do_not_leak(hosts, tmp_path):
    laptop_directory = hosts.get_user_directory("laptop")
    (laptop_directory / "library").mkdir()
    files = {
        "servers.py": SERVERS,
        "library/toolbox.py": "OFFSET = 10",
        "work/script.py": SECRET_SCRIPT,
        "work/settings.py": "OFFSET = 100",
        "work/keys.py": f"KEY = {MARKER!r}",
        "work/.gitignore": "keys.py\nsettings.py\n",
    }
    for name, content in files.items():
        (laptop_directory / name).write_text(content)
    laptop_address = ADDRESSES["laptop"]
    tracking_uri = f"http://me@lab.org:a/{MARKER}@{laptop_address}:5000"
    bucket = f"s3://key{MARKER}:b/{MARKER}@bucket/x?scheme=http&region=us-east-1"
    prefix = f"cd work; MLFLOW_TRACKING_TOKEN={MARKER} PYTHONPATH=$PYTHONPATH:$HOME/library exec"
    sweep_command = f"{prefix} python script.py --tracking-uri {tracking_uri}"
    sweep_command += f" '--checkpoints={bucket}&endpoint_override={laptop_address}:5001'"

    def run_on_host(name, shell_command, status=0):
        result = run_command(*hosts.build_command(name, shell_command), cwd="/", status=status)
        assert MARKER not in result.stdout + result.stderr
        return result

    command = hosts.build_command("laptop", "exec python servers.py 2>servers.log")
    servers = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    hosts.callback(servers.communicate)
    hosts.callback(hosts.power_off, "laptop")
    run_on_host("laptop", "git -C work init; ray up --yes cluster_lab.yaml")
    assert servers.stdout.readline() == "ready\n", (laptop_directory / "servers.log").read_text()

    stderr = run_on_host("laptop", sweep_command, status=2).stderr
    assert "--include settings.py" in stderr and "--include ../library/toolbox.py" in stderr

    sweep_command += " --include settings.py --include ../library/toolbox.py"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(hosts.build_command("laptop", sweep_command), **pipes) as submitter:
        try:
            start_markers = [
                hosts.get_user_directory(node) / "trained" for node in ("head", "worker")
            ]
            wait_until(
                lambda: any(map(Path.exists, start_markers)) or submitter.poll() is not None, 240
            )
            leaks = []
            for process in chain.from_iterable(map(hosts.list_processes, ADDRESSES)):
                with suppress(psutil.Error):
                    state = f"{process.cmdline()} {process.environ()}"
                    if MARKER in state and process.ppid() != submitter.pid:
                        leaks.append(state)
        finally:
            for node in "head", "worker":
                (hosts.get_user_directory(node) / "may_finish").touch()
        output = submitter.communicate(timeout=300)[0]
    assert submitter.returncode == 0 and f"MLflow: http://{laptop_address}:5000/#" in output, output
    assert not leaks and MARKER not in output
    rows = export_rows("private", laptop_directory / "work")
    assert all(float(row["score"]) > 110 for row in rows)

    log = run_on_host("laptop", f"{prefix} latentsweep logs private").stdout
    assert "Searching" in log and "could not be brought up to date" not in log
    assert "PUT /bucket/x/" in (laptop_directory / "servers.log").read_text()
    program = "from ray.job_submission import JobSubmissionClient; "
    program += "print(JobSubmissionClient('http://127.0.0.1:8265').list_jobs())"
    query = f'RAY_AUTH_MODE=token .latentsweep/venv/bin/python -c "{program}"'
    assert "script.py" in run_on_host("head", query).stdout
    assert not list(hosts.get_user_directory("head").glob(".latentsweep/code/*"))
    (laptop_directory / "work/keys.py").unlink()
    # Status 1 means no match. The hosts' /tmp and home directories are all below tmp_path.
    run_command("grep", "--recursive", "--files-with-matches", MARKER, tmp_path, cwd="/", status=1)
