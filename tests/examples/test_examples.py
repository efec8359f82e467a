"""Run each example script with a reduced budget."""

import sys

import numpy as np
import pytest

import analysis
from sweeps import load_encoder, load_weights
from tests.support import ROOT, get_mlflow_runs, run_command
from trainables.errors import BadInput


def run_example(script, name, store, *options):
    run_command(sys.executable, ROOT / "examples" / f"{script}.py", *options, cwd=store)
    return analysis.load(name, store)


def test_scikit_learn_example_prunes_and_finds_an_accurate_model(tmp_path):
    options = "--trials=12", "--seeds=2", "--confirm-seeds=2"
    results = run_example("scikit_learn", "digits", tmp_path, *options)
    assert results.verdicts[0].score.estimate > 0.93
    assert results.search[1].params["alpha"] == 1e-3
    assert set(results.trials["state"]) == {"complete", "pruned"}


def test_pendulum_example_trains_a_selective_encoder_that_can_be_loaded(tmp_path):
    options = "--trials=8", "--seeds=1", "--confirm-seeds=2", "--set=epochs=20"
    results = run_example("pendulum", "pendulum", tmp_path, *options)
    assert results.objective().metric == "estimated_selectivity"
    assert results.best.means()["selectivity"] > 0.5

    encoder = load_encoder("pendulum", tmp_path)
    rest = encoder(np.eye(9)[0])
    swing, noise = encoder(np.eye(9)[0] + np.eye(9)[[1, 5]])
    assert (swing - rest).norm() > 2 * (noise - rest).norm()
    client, parent, _ = get_mlflow_runs(tmp_path, "pendulum")
    published = client.download_artifacts(parent.info.run_id, "winner/weights.npz")
    np.testing.assert_equal(load_weights(published), load_weights("pendulum", tmp_path, seed=1000))
    for seed in 0, 1001:  # A search seed and a confirmation seed.
        expected = load_weights("pendulum", tmp_path, results.best.trial, seed)
        np.testing.assert_equal(load_weights("pendulum", tmp_path, seed=seed), expected)
    with pytest.raises(BadInput, match=r"for the seeds \[0\]"):
        load_encoder("pendulum", tmp_path, trial=3, seed=7)


def test_new_loss_example_lowers_the_loss_with_a_larger_weight(tmp_path):
    options = "--trials=6", "--seeds=1", "--confirm-seeds=0", "--set=epochs=5"
    table = run_example("new_loss", "decorrelation", tmp_path, *options).table
    _, _, children = get_mlflow_runs(tmp_path, "decorrelation")
    losses = [child.data.metrics["loss/decorrelation"] for child in children]
    weights = table["decorrelation_weight"]
    assert losses[weights.argmax()] < losses[weights.argmin()] / 2


def test_population_example_batches_trials_and_saves_weights(tmp_path):
    results = run_example("population", "regression", tmp_path, "--trials=16")
    assert len({record.started for record in results.search}) < 16  # Trials were batched.
    assert load_weights("regression", tmp_path)["slopes"].mean() == pytest.approx(0.012, abs=0.006)
    with pytest.raises(BadInput, match="Use load_weights"):
        load_encoder("regression", tmp_path)
