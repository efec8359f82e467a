"""A full disk, corrupt files and a moved store."""

import os
import shutil
import sys

import pytest

import analysis
from tests.fixtures import slow_sweep
from tests.support import LATENTSWEEP, get_mlflow_runs, require_program, run_command

OPTIONS = "--trials", 12, "--set", "seconds=0"

# Runs a sweep on a small tmpfs, fills that once four trials have files, and copies the store out.
FULL_DISK_SCRIPT = """
mount -t tmpfs -o size=20m tmpfs small
(until [ "$(ls small/results/slow/trials | wc -l)" -ge 4 ]; do sleep 0.1; done
 cat /dev/zero > small/filler) 2>/dev/null &
"$@" --store small && status=0 || status=$?
kill $! 2>/dev/null || true
cp -r small/results small/mlruns small/mlflow.db* .
exit $status
"""


@pytest.fixture(scope="module")
def original_store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    run_command(*slow_sweep.build_command(directory, *OPTIONS), cwd=directory)
    return directory


@pytest.fixture
def copied_store(original_store, tmp_path):
    return shutil.copytree(original_store, tmp_path / "a copy é%")


def test_full_disk_is_reported_and_finished_trials_are_preserved(tmp_path):
    (tmp_path / "small").mkdir()
    command = slow_sweep.build_command(tmp_path, "--trials", 60, "--confirm-seeds", 0)
    unshare = [require_program("unshare"), "--mount"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    wrapped_command = [*unshare, "bash", "-ec", FULL_DISK_SCRIPT, "-", *command]
    stderr = run_command(*wrapped_command, cwd=tmp_path, status=1).stderr
    assert "No space left" in stderr or "disk is full" in stderr
    assert "Finished trials are kept" in stderr and "Traceback" not in stderr
    records_before = slow_sweep.dump_records(tmp_path)
    assert 3 <= len(records_before) < 60
    run_command(*command, cwd=tmp_path)
    assert set(records_before) <= set(slow_sweep.dump_records(tmp_path))
    slow_sweep.audit_store(tmp_path, 60)


@pytest.mark.parametrize("remaining_fraction", [0.5, 0])
def test_truncated_study_is_rebuilt_without_retraining(
    original_store, copied_store, remaining_fraction
):
    study_path = copied_store / "results/slow/study.db"
    os.truncate(study_path, int(study_path.stat().st_size * remaining_fraction))
    with (copied_store / "results/slow/backup.jsonl").open("a") as backup:
        backup.write('\n["search", 12, {"tri')
    stderr = run_command(LATENTSWEEP, "export", "slow", cwd=copied_store, status=1).stderr
    assert "study.db is damaged" in stderr and "script again" in stderr

    stderr = run_command(*slow_sweep.build_command(copied_store, *OPTIONS), cwd=copied_store).stderr
    assert "rebuilt from its backup with 12 finished trials" in stderr
    assert slow_sweep.dump_records(copied_store) == slow_sweep.dump_records(original_store)
    assert slow_sweep.read_calls(copied_store) == slow_sweep.read_calls(original_store)
    slow_sweep.audit_store(copied_store, 12)


def test_corrupt_curves_and_mlflow_database_lose_no_scores(copied_store):
    command = slow_sweep.build_command(copied_store, *OPTIONS)
    (copied_store / "mlflow.db").write_text("this is not an SQLite database")
    (copied_store / "results/slow/trials/3/curves.json").write_text('{"0": {"sco')
    assert "rename or delete it" in run_command(*command, cwd=copied_store, status=2).stderr
    (copied_store / "mlflow.db").unlink()
    assert "3/curves.json is damaged" in run_command(*command, cwd=copied_store).stderr
    assert len(analysis.load("slow", copied_store).search) == 12


def test_copied_store_relocates_artifacts_and_does_not_modify_the_original(
    original_store, copied_store
):
    def read_modification_times():
        return {path: path.stat().st_mtime_ns for path in original_store.rglob("*")}

    times_before = read_modification_times()
    run_command(sys.executable, "slow.py", *OPTIONS, "--trials", 14, cwd=copied_store)
    slow_sweep.audit_store(copied_store, 14)
    assert read_modification_times() == times_before
    _, parent, children = get_mlflow_runs(copied_store, "slow")
    for run in parent, *children:
        assert run.info.artifact_uri.startswith(copied_store.as_uri())
