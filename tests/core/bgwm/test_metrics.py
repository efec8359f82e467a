import math

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from core.bgwm.config import BGWMConfig
from core.bgwm.dataset import build_dataset
from core.bgwm.domains import DOMAINS, Domain
from core.bgwm.metrics import Evaluator, compute_effective_rank, compute_rollout_errors
from core.bgwm.probes import Samples, compute_probe_r2, compute_selectivity
from core.bgwm.train import train
from core.bgwm.trajectories import Trajectories


def evaluate_encoder(config, encode):
    evaluator = Evaluator(build_dataset(config, 0), 0)
    return evaluator.compute_metrics(encode, lambda latents, actions: latents).metrics


@pytest.fixture
def identity_observations(monkeypatch):
    """Use the true states as observations, so that an encoder can select state dimensions."""
    monkeypatch.setattr(Domain, "compute_observations", lambda self, states: states)


@pytest.mark.parametrize("domain", DOMAINS)
def test_identity_encoder_has_zero_selectivity_and_chi_mean_ratio(identity_observations, domain):
    metrics = evaluate_encoder(BGWMConfig(domain=domain), lambda states: states)
    relevant_size = DOMAINS[domain].relevant_size
    ratio = stats.chi(8 - relevant_size).mean() / stats.chi(relevant_size).mean()
    assert metrics["abstraction_ratio"] == pytest.approx(ratio, rel=0.05)
    assert metrics["r2_relevant"] == pytest.approx(1, abs=1e-4)
    assert metrics["relevant_sensitivity"] == pytest.approx(
        stats.chi(relevant_size).mean() / 2, rel=0.05
    )
    assert metrics["selectivity"] == pytest.approx(0, abs=1e-4)
    assert metrics["estimated_selectivity"] < 0.5


def test_the_ideal_encoder_scores_one_at_any_scale(identity_observations):
    metrics = evaluate_encoder(BGWMConfig(), lambda states: 1e-4 * states[..., :2])
    assert metrics["selectivity"] == pytest.approx(1, abs=1e-3)
    assert metrics["abstraction_ratio"] == 0
    assert metrics["estimated_selectivity"] > 0.9


def test_a_constant_encoder_scores_zero():
    metrics = evaluate_encoder(BGWMConfig(), lambda rows: np.ones_like(rows))
    assert metrics["selectivity"] == metrics["effective_rank"] == 0
    assert metrics["estimated_selectivity"] == 0


def test_memorized_trajectories_have_low_held_out_r2(identity_observations):
    projection = np.random.default_rng(0).normal(0, 5, (6, 200))
    config = BGWMConfig(domain="pendulum", trajectory_length=2)
    metrics = evaluate_encoder(config, lambda states: np.sin(states[..., 2:] @ projection))
    assert metrics["r2_relevant_in_sample"] > 0.9
    assert metrics["r2_relevant"] < 0.05


def test_probe_r2_matches_scikit_learn():
    rng = np.random.default_rng(0)
    latents = rng.normal(5, [1e-3, 1, 0, 100], (2, 40, 4))
    states = np.tanh(latents - 5) @ rng.normal(size=(4, 3)) + 7
    probe = make_pipeline(StandardScaler(), Ridge()).fit(latents[0], states[0])
    (actual,) = compute_probe_r2(*map(Samples, latents, states, strict=True))
    expected = r2_score(states[1], probe.predict(latents[1]), multioutput="raw_values")
    assert actual == pytest.approx(expected)


@pytest.fixture
def random_settings():
    """Ten log-uniform samples of the hyperparameters of bgwm_plus."""
    bounds = {
        "beta": (1e-3, 1e1),
        "forward_weight": (1e-2, 1e1),
        "inverse_weight": (3e-2, 3e1),
        "learning_rate": (1e-3, 1e-1),
    }
    rng = np.random.RandomState(0)
    return [
        {name: math.exp(rng.uniform(*np.log(limits))) for name, limits in bounds.items()}
        for _ in range(10)
    ]


@pytest.mark.parametrize("domain", DOMAINS)
def test_estimated_selectivity_is_rank_correlated_with_selectivity(domain, random_settings):
    configs = [
        BGWMConfig(method="bgwm_plus", domain=domain, **values) for values in random_settings
    ]
    results = train([(config, 0) for config in configs])
    true_scores = [result.metrics["selectivity"] for result in results]
    estimates = [result.metrics["estimated_selectivity"] for result in results]
    assert stats.spearmanr(true_scores, estimates).statistic > 0.8


def test_selectivity_clips_each_r2():
    assert compute_selectivity(0.629, 0.438) == pytest.approx(0.3535, abs=1e-4)
    assert compute_selectivity(-2, 0.5) == 0
    assert compute_selectivity(0.5, -2) == 0.5


def test_effective_rank_counts_equal_directions():
    axes = np.eye(8)[:3]
    assert compute_effective_rank(np.concatenate([axes, -axes]) + 5) == pytest.approx(3)


@pytest.mark.parametrize("scale", [1, 1e-3])
def test_rollout_errors_accumulate_and_are_scale_invariant(scale):
    actions = np.random.default_rng(0).normal(size=(50, 30, 2))
    paths = scale * np.pad(actions, [(0, 0), (1, 0), (0, 0)]).cumsum(1)
    latent_std = np.sqrt(paths[:, :-1].reshape(-1, 2).var(0).mean()) / scale
    latents = paths.reshape(-1, 2)
    data = Trajectories(latents, actions.reshape(-1, 2), np.zeros(1500), np.full(50, 30))
    errors = compute_rollout_errors(
        latents, data, lambda latents, step: latents + scale * (step + 0.1)
    )
    assert errors == pytest.approx(0.1 * np.arange(1, 11) / latent_std)
