"""A store written by commit a65fdb2, whose drivers were killed mid-trial. Never regenerate it.

It holds three sweeps with their scripts and exports, and the latents that each stored encoder gave
for the inputs below. The reports were removed to keep it small.
"""

import csv
import json
import runpy
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest

import analysis
from sweeps import load_encoder
from sweeps.engine.storage.checkpoints import CheckpointStore
from tests.support import export_rows, run_command

ENCODER_INPUTS = {
    "bgwm": np.linspace(-1, 1, 64).reshape(2, 32),
    "factored": (np.arange(2 * 40 * 40 * 3) % 251).reshape(2, 40, 40, 3),
}


@pytest.fixture
def store(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1_unfinished.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def read_stored_export(store, name):
    return list(csv.DictReader((store / f"{name}.csv").read_text().splitlines()))


def test_stored_encoders_give_the_same_latents(store):
    expected_latents = json.loads((store / "latents.json").read_text())
    assert expected_latents.keys() == {"bgwm/0", "bgwm/1", "factored/0"}
    for key, expected in expected_latents.items():
        name, trial = key.split("/")
        latents = load_encoder(name, store, trial=int(trial))(ENCODER_INPUTS[name])
        np.testing.assert_allclose(latents, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["bgwm", "factored", "generator"])
def test_finished_trials_load(store, name):
    expected = read_stored_export(store, name)
    assert export_rows(name, store) == expected
    assert len(analysis.load(name, store).table) == len(expected)


def test_unfinished_generator_trial_resumes_from_checkpoint(store):
    run_command(sys.executable, "generator.py", cwd=store)
    trained_epochs = (store / "epochs.txt").read_text().splitlines()
    assert trained_epochs == [f"2 1 {epoch}" for epoch in range(4, 10)]
    totals = [
        (row["x"], row["seed"], float(row["total"])) for row in export_rows("generator", store)
    ]
    assert totals == [("1", "0", 10), ("1", "1", 20), ("2", "0", 20), ("2", "1", 30)]


def test_unfinished_factored_trial_resumes_from_checkpoint(store, monkeypatch):
    written_checkpoints = []
    monkeypatch.setattr(
        CheckpointStore, "write_checkpoint", lambda *args: written_checkpoints.append(args[-1])
    )
    results = runpy.run_path(str(store / "factored.py"))["sweep"].run(store)

    assert [record.state for record in results.search] == ["complete", "complete"]
    assert export_rows("factored", store)[:1] == read_stored_export(store, "factored")
    assert [checkpoint.segment for checkpoint in written_checkpoints] == list(range(4, 10))
