"""Kill a sweep's driver and workers at random times, then check that the store is consistent."""

import argparse
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from tests.fixtures import slow_sweep

# SIGKILL is listed twice so that it is chosen half of the time.
SIGNALS = signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT


def wait_for_calls(directory: Path, driver: subprocess.Popen, new_call_count: int) -> None:
    """Wait until `new_call_count` more trainings have started, or the driver has exited."""
    expected_count = len(slow_sweep.read_calls(directory)) + new_call_count
    while len(slow_sweep.read_calls(directory)) < expected_count and driver.poll() is None:
        time.sleep(0.02)


def kill_latest_worker(directory: Path, driver: subprocess.Popen) -> bool:
    """Kill the process that started the latest training. Return False if it no longer exists."""
    for process in psutil.Process(driver.pid).children(recursive=True):
        _, _, worker_pid = slow_sweep.read_calls(directory)[-1]
        if process.pid == worker_pid:
            process.kill()
            return True
    return False


def run_soak_test(directory: Path, trial_count: int, kill_count: int, seed: int) -> None:
    rng = random.Random(seed)
    command = slow_sweep.build_command(directory, "--trials", trial_count, "--set", "seconds=0.03")
    kill_counts = Counter()
    previous_records = set()

    while kill_counts.total() < kill_count:
        remaining_kill_count = kill_count - kill_counts.total()
        with slow_sweep.launch_driver(directory, command) as driver:
            if rng.random() < 0.25:
                time.sleep(rng.uniform(0.5, 7))
                phase = "starting"
            else:
                # Spread the kills over the sweep, so that the last one comes before it finishes.
                mean_interval = (trial_count - len(previous_records)) // (remaining_kill_count + 2)
                wait_for_calls(directory, driver, rng.randint(1, 1 + 2 * mean_interval))
                should_kill_worker = rng.random() < 0.4 and remaining_kill_count > 1
                is_running = driver.poll() is None
                if should_kill_worker and is_running and kill_latest_worker(directory, driver):
                    kill_counts["worker: SIGKILL"] += 1
                time.sleep(rng.uniform(0, 0.7))
                phase = "running"
            assert driver.poll() is None, f"The driver exited early:\n{driver.stderr.read()}"
            stop_signal = rng.choice(SIGNALS)
            driver.send_signal(stop_signal)
            driver.communicate()
        kill_counts[f"driver, {phase}: {stop_signal.name}"] += 1
        assert not slow_sweep.find_orphans(directory)
        current_records = set(slow_sweep.dump_records(directory))
        assert previous_records <= current_records, "A finished trial was lost or changed."
        previous_records = current_records
        print(f"{kill_counts.total()} kills, {len(current_records)} trials finished", flush=True)

    with slow_sweep.launch_driver(directory, command) as driver:
        _, stderr = driver.communicate()
    assert driver.returncode == 0, stderr
    records = slow_sweep.read_records(directory)
    calls = slow_sweep.read_calls(directory)
    assert previous_records <= {record.model_dump_json() for record in records}
    assert {x for x, _, _ in calls} == {record.params["x"] for record in records}
    slow_sweep.audit_store(directory, trial_count)
    repeated_count = len(calls) - sum(len(record.seeds) for record in records)
    for description, count in sorted(kill_counts.items()):
        print(f"{count:3} × {description}")
    print(f"All {trial_count} trials are stored once. {repeated_count} trainings were repeated.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        run_soak_test(Path(directory), options.trials, options.kills, options.seed)


if __name__ == "__main__":
    main()
