"""Tests of the scripts and the `latentsweep` command in subprocesses."""

import json
import os
import re
import shlex
import sys

import numpy as np
import pytest

from tests.fixtures.slow_sweep import SCRIPT
from tests.support import (
    ALPHA_BETA,
    LATENTSWEEP,
    TINY,
    export_rows,
    get_mlflow_runs,
    require_program,
    run_command,
)

SMALL_SWEEP = [*ALPHA_BETA, *TINY, "--trials", "10", "--seeds", "2", "--confirm-seeds", "3"]


@pytest.fixture(scope="module")
def finished_sweep(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    return store, run_command(*SMALL_SWEEP, cwd=store)


def test_script_prints_only_progress_and_summary(finished_sweep):
    store, process = finished_sweep
    lines = process.stderr.splitlines()
    assert lines[0].startswith("Running alpha_beta on this machine: 10 trials × 2 seeds")
    assert all(re.match("Workers: |Searching |Confirming ", line) for line in lines[1:]), lines
    assert re.search(r"left, best selectivity 0\.\d+", process.stderr)
    assert re.search(r"the paper's setting +1 +0.01 ", process.stdout)
    assert f"Report: {store}/results/alpha_beta/report/report.html" in process.stdout
    assert "latentsweep ui alpha_beta" in process.stdout
    assert "http://127.0.0.1:5000/#/" in process.stdout


def test_mlflow_holds_each_trial_and_the_figures(finished_sweep):
    client, parent, children = get_mlflow_runs(finished_sweep[0], "alpha_beta")
    assert [run.info.status for run in [parent, *children]] == ["FINISHED"] * 11
    baseline = children[0].data
    assert [baseline.params[name] for name in ("alpha", "beta", "epochs")] == ["1.0", "0.01", "2"]
    seeds = [baseline.metrics[f"seed_{seed}/selectivity"] for seed in (0, 1)]
    assert baseline.metrics["selectivity"] == pytest.approx(np.mean(seeds))
    assert baseline.tags["version.torch"].startswith("2.")
    assert re.fullmatch("[0-9a-f]{40}", baseline.tags["mlflow.source.git.commit"])
    for term in "total", "forward", "bisimulation", "reward", "kl":
        assert len(client.get_metric_history(children[0].info.run_id, f"loss/{term}")) == 2
    files = {file.path for file in client.list_artifacts(parent.info.run_id, "report")}
    figures = "landscape_alpha_beta", "sensitivity_alpha", "sensitivity_beta"
    assert files >= {"report/report.html", *(f"report/{name}.png" for name in figures)}


def test_printed_command_reproduces_the_winner_and_mlflow_has_the_weights(finished_sweep, tmp_path):
    store, process = finished_sweep
    _, *arguments = shlex.split(re.search("Reproduce: (.*)", process.stdout)[1])
    metrics = json.loads(run_command(LATENTSWEEP, *arguments, cwd=tmp_path).stdout)
    assert not list(tmp_path.iterdir())
    confirmed = [row for row in export_rows("alpha_beta", store) if row["stage"] == "confirm"]
    (row,) = [
        row for row in confirmed if f"alpha={row['alpha']}" in arguments and row["seed"] == "1000"
    ]
    assert metrics == pytest.approx({name: float(row[name]) for name in metrics}, abs=1e-4)

    client, parent, _ = get_mlflow_runs(store, "alpha_beta")
    weights = np.load(client.download_artifacts(parent.info.run_id, "winner/weights.npz", tmp_path))
    stored_weights = np.load(store / f"results/alpha_beta/confirm-1/{row['trial']}/weights.npz")
    np.testing.assert_array_equal(
        weights["seed_1000/mean.weight"], stored_weights["seed_1000/mean.weight"]
    )


def test_export_has_a_row_per_trial_and_seed(finished_sweep):
    rows = export_rows("Alpha-Beta", finished_sweep[0])
    assert list(rows[0])[:6] == ["trial", "seed", "stage", "state", "alpha", "beta"]
    assert [row["stage"] for row in rows] == ["search"] * 20 + ["confirm"] * 12


def test_rerun_trains_nothing_and_extension_confirms_on_new_seeds(tmp_path):
    run_command(*SMALL_SWEEP, "--trials", "4", cwd=tmp_path)
    before = export_rows("alpha_beta", tmp_path)
    assert "Workers" not in run_command(*SMALL_SWEEP, "--trials", "4", cwd=tmp_path).stderr
    assert "2001" not in {row["seed"] for row in before}

    run_command(*SMALL_SWEEP, "--trials", "6", cwd=tmp_path)
    after = export_rows("alpha_beta", tmp_path)
    assert all(row in after for row in before)
    assert sum(row["seed"] == "2001" for row in after) == 4
    assert len(get_mlflow_runs(tmp_path, "alpha_beta")[2]) == 6


def test_report_is_rebuilt_from_mlflow_without_the_store(finished_sweep, tmp_path):
    uri = f"sqlite:///{finished_sweep[0]}/mlflow.db"
    output = run_command(
        LATENTSWEEP, "report", "alpha_beta", "--tracking-uri", uri, cwd=tmp_path
    ).stdout
    assert output.splitlines()[1] == finished_sweep[1].stdout.splitlines()[1]
    path = "results/alpha_beta/report/report.html"
    assert (tmp_path / path).read_text() == (finished_sweep[0] / path).read_text()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ([*ALPHA_BETA, "--set", "alhpa=1"], "Did you mean 'alpha'"),
        ([*ALPHA_BETA, "--set", "latent_size=0"], "greater than or equal to 1"),
        ([*ALPHA_BETA, "--trails", "3"], "--trials"),
        ([*ALPHA_BETA, "--store", "file/below"], "Cannot write to"),
        ([*ALPHA_BETA, "--tracking-uri", "./mlruns"], "Give a database or a server"),
        ([*ALPHA_BETA, "--tracking-uri", "sqlite:///file"], "not a database"),
        ([LATENTSWEEP, "train", "bgwm", "--set", "method=recon"], "Did you mean 'reconstruction'"),
        ([LATENTSWEEP, "export", "alpha_beta"], "holds no sweep"),
        ([LATENTSWEEP, "report", "alpha_beta"], "holds no such sweep"),
    ],
)
def test_bad_input_exits_2_before_anything_starts(tmp_path, command, message):
    (tmp_path / "file").write_text("This is neither a directory nor a database.")
    ray_directory = tmp_path / "ray"
    process = run_command(
        *command, cwd=tmp_path, status=2, env=os.environ | {"RAY_TMPDIR": str(ray_directory)}
    )
    assert message in process.stderr and "Traceback" not in process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_changed_setting_exits_2_and_suggests_a_new_name(finished_sweep):
    process = run_command(*SMALL_SWEEP, "--set", "domain=linear", cwd=finished_sweep[0], status=2)
    assert "domain: was grid, now linear" in process.stderr and "--name" in process.stderr


def test_failing_function_prints_the_error_and_exits_1(tmp_path):
    (tmp_path / "slow.py").write_text(SCRIPT.replace('config["seconds"]', "config['typo']"))
    process = run_command(sys.executable, "slow.py", cwd=tmp_path, status=1)
    assert "Stopped early" in process.stderr and "KeyError: 'typo'" in process.stderr
    assert "No trial succeeded" in process.stdout


def test_one_process_runs_consecutive_sweeps(tmp_path):
    script = (
        SCRIPT.replace("0.3", "0")
        .replace('seeds": 2', 'seeds": 0')
        .replace("Sweep(", "sweep = Sweep(trials=4, ")
    )
    script = script.replace(
        ".main()", "\nfor store in 'ab': assert len(sweep.run(store).search) == 4"
    )
    (tmp_path / "twice.py").write_text(script)
    process = run_command(sys.executable, "twice.py", cwd=tmp_path)
    assert process.stderr.count("on this machine") == 2


def test_user_module_that_shadows_analysis_raises_import_error(tmp_path):
    (tmp_path / "analysis.py").touch()
    (tmp_path / "slow.py").write_text(SCRIPT)
    process = run_command(sys.executable, "slow.py", cwd=tmp_path, status=1)
    assert "analysis.py hides" in process.stderr


# An unrouted second interface gives Ray a non-loopback address, which it prefers by default.
NETWORK_SETUP_SCRIPT = """
ip link set lo up
ip link add near type veth peer name far
ip address add 192.0.2.1/32 dev near
ip link set near up
exec "$@"
"""


def test_local_run_uses_only_loopback_by_default(tmp_path):
    tracer = [require_program("strace"), "-f", "--seccomp-bpf", "-qq", "-o", "trace"]
    tracer += ["-e", "trace=bind,connect,sendto,sendmsg,sendmmsg"]
    namespace = [require_program("unshare"), "--net"]
    if os.geteuid() != 0:
        namespace.append("--map-root-user")
    namespace += ["bash", "-ec", NETWORK_SETUP_SCRIPT, "isolated"]
    # Inherit no variable that disables telemetry. MLflow treats CI as one.
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    process = run_command(*namespace, *tracer, *SMALL_SWEEP, cwd=tmp_path, env=environment)
    assert "token" not in process.stderr

    trace = (tmp_path / "trace").read_text()
    calls = re.findall(r'(\w+)\(.*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace)
    assert {"bind", "connect"} <= {call for call, _ in calls}
    assert {address for _, address in calls} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
