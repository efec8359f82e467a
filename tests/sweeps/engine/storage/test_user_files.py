"""A sweep deletes and overwrites only the files that it wrote."""

import sys
from pathlib import Path

import optuna
import pytest

from analysis.output_directory import update_output_directory
from analysis.paper import HEADING, is_foreign_paper_directory
from analysis.report.builder import upload_report
from analysis.tracking.locations import build_sqlite_uri
from sweeps.cli.status import build_overview_table
from sweeps.engine.storage.store import Store
from tests.support import ROOT, run_command
from tests.sweeps.engine.storage.in_process import (
    NAME,
    create_plan,
    open_search,
    publish_results,
    run_stages,
)
from trainables.errors import BadInput
from trainables.protocol import Outcome


def write_files(directory, contents):
    for name, text in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def read_files(directory):
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_text(errors="replace") for path in paths}


def generate_files(directory, contents):
    with update_output_directory(directory) as staging_directory:
        write_files(staging_directory, contents)


@pytest.mark.parametrize(
    "name",
    [
        "trials/0/weights.npz",
        "trials",
        "report/draft.tex",
        "confirm-1/notes.txt",
        "log.txt",
        "backup.jsonl",
        "cluster.json",
        "driver.json",
        "study.db",
    ],
)
def test_new_sweep_refuses_to_overwrite_user_paths(tmp_path, name):
    directory = Store(tmp_path).get_directory(NAME).path
    write_files(directory, {name: "user content"})
    for _ in range(2):
        with pytest.raises(BadInput, match=f"already holds {Path(name).parts[0]}, .*--name"):
            run_stages(tmp_path, create_plan())
    assert read_files(directory) == {name: "user content"}


@pytest.mark.parametrize("has_lock_file", [False, True])
def test_user_optuna_study_is_preserved(tmp_path, has_lock_file):
    directory = Store(tmp_path).get_directory(NAME)
    write_files(directory.path, {"driver.lock" if has_lock_file else "notes.txt": ""})
    storage = build_sqlite_uri(directory.study)
    study = optuna.create_study(study_name="search", storage=storage)
    study.tell(study.ask(), 1.5)
    build_overview_table(Store(tmp_path))
    with pytest.raises(BadInput, match=r"already holds study\.db"):
        run_stages(tmp_path, create_plan())
    assert optuna.load_study(study_name="search", storage=storage).best_value == 1.5


def test_redefining_and_rebuilding_a_sweep_preserve_user_files(tmp_path):
    directory = Store(tmp_path).get_directory(NAME)
    write_files(directory.path, {"model.pt": "user content"})
    with open_search(tmp_path, create_plan(maximize="typo")) as manager:
        for number in manager.assign_population(2):
            manager.record_outcomes(
                number, {0: Outcome({"score": 1}, curves={"score": {0: 1}})}, 1, 2
            )
    user_files = {"0/notes.txt": "user content", "best/checkpoint.zip": "user content"}
    write_files(directory.trials, user_files)

    run_stages(tmp_path, create_plan())
    directory.study.unlink()
    run_stages(tmp_path, create_plan())
    assert read_files(directory.trials) == user_files
    assert (directory.path / "model.pt").read_text() == "user content"


@pytest.mark.parametrize("name", ["trials", "confirm-2"])
def test_weights_without_a_trial_record_are_preserved(tmp_path, name):
    directory = Store(tmp_path).get_directory(NAME)
    run_stages(tmp_path, create_plan())
    write_files(directory.path, {f"{name}/0/weights.npz": "weights"})
    if name == "trials":
        directory.study.unlink()
        directory.backup.unlink()
    with pytest.raises(BadInput, match=f"already holds {name}"):
        run_stages(tmp_path, create_plan(confirm_seeds=5))
    assert read_files(directory.path / name) == {"0/weights.npz": "weights"}


def test_update_replaces_generated_files_and_preserves_user_files(tmp_path, caplog):
    generate_files(tmp_path, dict.fromkeys(["page", "table", "stale", "stale_edited"], "1"))
    write_files(
        tmp_path, dict.fromkeys(["table", "stale_edited", "notes", "extra/plot"], "user content")
    )
    for version in "23":
        generate_files(tmp_path, {"page": version, "table": version})
    user_paths = ["replaced-1/table", "stale_edited", "notes", "extra/plot"]
    assert read_files(tmp_path) == {"page": "3", "table": "3"} | dict.fromkeys(
        user_paths, "user content"
    )
    assert len(caplog.records) == 1 and "replaced-1" in caplog.text


def test_update_without_a_manifest_preserves_existing_files(tmp_path):
    write_files(tmp_path, {"page": "old", "same": "same", "notes": "user content"})
    generate_files(tmp_path, {"page": "new", "same": "same"})
    expected = {"page": "new", "replaced-1/page": "old", "same": "same", "notes": "user content"}
    assert read_files(tmp_path) == expected


def test_files_of_an_interrupted_update_still_count_as_generated(tmp_path, monkeypatch):
    generate_files(tmp_path, {"a": "1", "b": "1"})
    replace_path = Path.replace

    def replace_or_crash(path, target):
        if path.name == "b":
            raise RuntimeError("simulated crash")
        return replace_path(path, target)

    with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="simulated crash"):
        patch.setattr(Path, "replace", replace_or_crash)
        generate_files(tmp_path, {"a": "2", "b": "2"})
    assert read_files(tmp_path) == {"a": "2", "b": "1"}
    generate_files(tmp_path, {"b": "3"})
    assert read_files(tmp_path) == {"b": "3"}


def test_uploading_a_report_preserves_user_artifacts_and_note(tracked_root):
    results = run_stages(tracked_root, create_plan(confirm_seeds=0))
    sweep = publish_results(tracked_root).sweep
    directory = tracked_root / "report"
    client = sweep.client
    client.set_tag(sweep.run_id, "mlflow.note.content", "An older note.")
    generate_files(directory, {"page": "1", "stale": "1"})
    upload_report(sweep, results, directory)
    tags = client.get_run(sweep.run_id).data.tags
    assert tags["latentsweep.previous_note"] == "An older note."
    client.set_tag(sweep.run_id, "mlflow.note.content", tags["mlflow.note.content"] + " User note.")
    client.log_text(sweep.run_id, "user content", "report/added")
    write_files(directory, {"private": "user content"})

    generate_files(directory, {"page": "2"})
    upload_report(sweep, run_stages(tracked_root, create_plan()), directory)
    (artifact_directory,) = tracked_root.glob("mlruns/**/report")
    assert read_files(artifact_directory) == {"page": "2", "added": "user content"}
    note = client.get_run(sweep.run_id).data.tags["mlflow.note.content"]
    assert "fresh seeds" in note and "Unconfirmed" not in note and note.endswith("\n\nUser note.")


def test_paper_script_refuses_a_user_paper_directory(tmp_path):
    write_files(tmp_path / "paper", {"table_1.tex": "user content"})
    message = run_command(sys.executable, ROOT / "sweeps/paper.py", cwd=tmp_path, status=2).stderr
    assert "latentsweep did not write it" in message
    assert read_files(tmp_path) == {"paper/table_1.tex": "user content"}

    write_files(tmp_path / "legacy", {"paper.md": HEADING})
    generate_files(tmp_path / "current", {"table_1.tex": ""})
    assert not any(
        is_foreign_paper_directory(tmp_path / name) for name in ("legacy", "current", "absent")
    )
