import math

import numpy as np
import pytest
import torch

from core.bgwm.batches import build_transition_columns
from core.bgwm.config import BGWMConfig
from core.bgwm.dataset import build_dataset
from core.bgwm.domains import PAPER_DOMAINS, Domain
from core.bgwm.model import initialize_weights
from core.bgwm.train import train
from core.bgwm.trained import TrainedModel, finalize_model


@pytest.mark.parametrize("domain", PAPER_DOMAINS)
def test_bgwm_plus_has_high_selectivity(domain):
    results = train([(BGWMConfig(method="bgwm_plus", domain=domain), seed) for seed in range(3)])
    assert np.mean([result.metrics["selectivity"] for result in results]) > 0.8


def test_training_does_not_read_true_states(monkeypatch):
    members = [(BGWMConfig(method="bgwm_plus", epochs=2), 0)]
    (expected,) = train(members)
    original_collect = Domain.collect_trajectories

    def collect_without_states(self, *arguments):
        data = original_collect(self, *arguments)
        data.states[:] = 0
        return data

    monkeypatch.setattr(Domain, "collect_trajectories", collect_without_states)
    torch.testing.assert_close(train(members)[0].weights, expected.weights, atol=0, rtol=0)


def test_explicit_setting_overrides_the_method_default():
    config = BGWMConfig(method="bgwm_plus", beta=0.01)
    assert (config.beta, config.whiten, BGWMConfig().whiten) == (0.01, True, False)


def test_whitening_gives_strong_directions_a_variance_of_one():
    config = BGWMConfig(method="bgwm_plus")
    observations, _, _, rewards = build_transition_columns(config, build_dataset(config, 0))
    assert np.linalg.eigvalsh(np.cov(observations.T))[-8:] == pytest.approx(1, abs=0.1)
    assert (rewards.mean(), rewards.std()) == pytest.approx((0, 1), abs=1e-3)


@pytest.mark.parametrize("encoder", ["mlp", "linear"])
def test_saved_weights_take_raw_observations(encoder):
    config = BGWMConfig(encoder=encoder, whiten=True)
    weights, data = initialize_weights(config, (32, 2), 0), build_dataset(config, 0)
    matrix, offset = data.whitening
    folded_model, raw_model = finalize_model(weights, config, data), TrainedModel(weights)
    for method in TrainedModel.encode_observations, TrainedModel.compute_variance:
        expected = method(raw_model, data.training.observations @ matrix + offset)
        assert method(folded_model, data.training.observations) == pytest.approx(expected, abs=1e-4)


def test_pruning_removes_only_directions_below_the_noise_level():
    config = BGWMConfig(encoder="linear", latent_size=3, prune=True)
    weights, data = initialize_weights(config, (32, 2), 0), build_dataset(config, 0)
    # With a noise std of 0.1: a strong signal, a near duplicate of it, and a weak signal.
    projection = torch.tensor([[1, 0, 0], [1, 0.001, 0], [0, 0, 0.001]])
    weights["mean.weight"] = projection @ torch.eye(3, 32)
    weights["log_variance.weight"].zero_()
    weights["log_variance.bias"].fill_(math.log(0.01))
    before, after = (
        model.encode_observations(data.training.observations).reshape(-1, 3)
        for model in (TrainedModel(weights), finalize_model(weights, config, data))
    )
    assert [np.linalg.matrix_rank(z - z.mean(0), tol=1e-3) for z in (before, after)] == [3, 1]
    assert after == pytest.approx(before, abs=0.02)


@pytest.mark.parametrize("settings", [{"learning_rate": 1e12}, {"beta": 1e4}])
def test_diverged_or_fully_pruned_latent_has_no_positive_selectivity(settings):
    config = BGWMConfig(method="bgwm_plus", epochs=10, transfer_to="linear", **settings)
    assert not train([(config, 0)])[0].metrics["selectivity"] > 0
