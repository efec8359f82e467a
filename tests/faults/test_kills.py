"""The driver is stopped at every stage, and the same command resumes the sweep."""

import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.fixtures import slow_sweep
from tests.support import LATENTSWEEP, run_command, wait_until


def read_status(directory):
    return run_command(LATENTSWEEP, "status", "Slow", cwd=directory).stdout


def test_sweep_stopped_at_each_stage_resumes_to_a_consistent_store(tmp_path):
    command = slow_sweep.build_command(tmp_path, "--trials", 60)
    previous_records = []

    def is_ray_starting():
        with suppress(psutil.NoSuchProcess):  # a short-lived child has exited meanwhile
            return any("raylet" in child.name() for child in psutil.Process(driver.pid).children())
        return False

    def has_new_records():
        return len(slow_sweep.read_records(tmp_path)) > len(previous_records)

    def is_confirming():
        return any(seed >= 1000 for _, seed, _ in slow_sweep.read_calls(tmp_path))

    for condition, stop_signal, expected_exit_code in [
        ((tmp_path / "results/slow/driver.lock").exists, signal.SIGKILL, -9),
        (is_ray_starting, signal.SIGINT, 130),
        (is_ray_starting, signal.SIGKILL, -9),
        (has_new_records, signal.SIGTERM, 143),
        (has_new_records, signal.SIGKILL, -9),
        (is_confirming, signal.SIGINT, 130),
    ]:
        with slow_sweep.launch_driver(tmp_path, command) as driver:
            wait_until(condition)
            driver.send_signal(stop_signal)
            _, stderr = driver.communicate()
        assert driver.returncode == expected_exit_code and "Traceback" not in stderr, stderr
        assert ("Interrupted" in stderr) == (stop_signal != signal.SIGKILL)
        assert not slow_sweep.find_orphans(tmp_path)
        current_records = slow_sweep.dump_records(tmp_path)
        assert set(previous_records) <= set(current_records)
        previous_records = current_records
    assert "State: interrupted\nTrials: 60/60" in read_status(tmp_path)

    run_command(*command, cwd=tmp_path)
    slow_sweep.audit_store(tmp_path, 60)
    assert set(previous_records) <= set(slow_sweep.dump_records(tmp_path))
    calls = slow_sweep.read_calls(tmp_path)
    recorded_values = {record.params["x"] for record in slow_sweep.read_records(tmp_path)}
    assert {x for x, _, _ in calls} == recorded_values
    assert {seed for _, seed, _ in calls} == {0, 1000, 1001}
    status_text = read_status(tmp_path)
    assert "State: finished" in status_text and "score is nan on seed 0" in status_text


def test_two_sweeps_share_a_store_and_a_duplicate_driver_is_refused(tmp_path):
    command = slow_sweep.build_command(tmp_path, "--trials", 20, "--confirm-seeds", 0)
    with (
        slow_sweep.launch_driver(tmp_path, command) as first_driver,
        slow_sweep.launch_driver(tmp_path, [*command, "--name", "other"]) as second_driver,
    ):
        wait_until(lambda: slow_sweep.read_records(tmp_path))
        first_driver.send_signal(signal.SIGSTOP)  # so that it still holds the lock
        try:
            duplicate = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        finally:
            first_driver.send_signal(signal.SIGCONT)
        for driver in first_driver, second_driver:
            driver.communicate()
    assert (first_driver.returncode, second_driver.returncode) == (0, 0)
    assert duplicate.returncode == 2 and "Another process" in duplicate.stderr
    slow_sweep.audit_store(tmp_path, 20)
    rows = run_command(LATENTSWEEP, "list", cwd=tmp_path).stdout.splitlines()
    assert [row.split()[:3] for row in rows if "20/20" in row] == [
        [name, "finished", "20/20"] for name in ("other", "slow")
    ]


@pytest.mark.parametrize(
    ("trial_seconds", "timeout_seconds", "expected_exit_code", "is_confirmed"),
    [(1, 60, 0, True), (600, 30, 1, False)],
    ids=["short trials", "trials longer than the timeout"],
)
def test_timeout_stops_the_search_and_the_report_is_still_written(
    tmp_path, trial_seconds, timeout_seconds, expected_exit_code, is_confirmed
):
    options = "--set", f"seconds={trial_seconds}", "--timeout", f"{timeout_seconds}s"
    command = slow_sweep.build_command(tmp_path, "--trials", 1000, *options)
    with slow_sweep.launch_driver(tmp_path, command) as driver:
        wait_until(lambda: slow_sweep.read_calls(tmp_path))
        assert "State: running" in read_status(tmp_path)
        _, stderr = driver.communicate(timeout=timeout_seconds)
    assert "Out of time after" in stderr and "State: timed out" in read_status(tmp_path)
    assert driver.returncode == expected_exit_code
    report_text = (tmp_path / "results/slow/report/report.html").read_text()
    assert ("fresh seeds" in report_text) == is_confirmed
    records = slow_sweep.read_records(tmp_path)
    assert not any(record.failure and record.failure.kind == "lost" for record in records)


def test_stop_terminates_a_local_sweep_and_logs_shows_the_output(tmp_path):
    command = slow_sweep.build_command(tmp_path, "--trials", 1000)
    with slow_sweep.launch_driver(tmp_path, command) as driver:
        next(line for line in driver.stderr if line.startswith("Searching"))
        assert "has stopped" in run_command(LATENTSWEEP, "stop", "slow", cwd=tmp_path).stdout
        driver.communicate()
    assert driver.returncode == 143
    assert "is not running" in run_command(LATENTSWEEP, "stop", "slow", cwd=tmp_path).stdout
    assert "Searching" in run_command(LATENTSWEEP, "logs", "slow", cwd=tmp_path).stdout
