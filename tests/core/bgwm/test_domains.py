import numpy as np
import pytest

from analysis.paper import published
from core.bgwm.config import BGWMConfig
from core.bgwm.dataset import build_dataset
from core.bgwm.domains import DOMAINS
from core.bgwm.train import train


@pytest.mark.parametrize("domain", DOMAINS)
def test_reconstruction_r2_is_within_0_1_of_the_papers_table_2(domain):
    config = BGWMConfig(domain=domain, method="reconstruction")
    results = train([(config, seed) for seed in range(3)])
    for name in "r2_relevant", "r2_irrelevant":
        cell = published.TABLES_1_TO_3[name]["reconstruction"][published.DOMAINS.index(domain)]
        actual = np.mean([result.metrics[name] for result in results])
        assert actual == pytest.approx(published.parse_mean(cell), abs=0.10)


@pytest.mark.parametrize(
    ("domain", "mean_magnitude", "mean_reward"),
    [
        ("linear", 2.5964545, -0.3151485),
        ("pendulum", 1.7487226, -0.6187979),
        ("grid", 2.466957, -0.6867696),
    ],
)
def test_domain_statistics_are_unchanged(domain, mean_magnitude, mean_reward):
    data = build_dataset(BGWMConfig(domain=domain), seed=0).training
    assert data.observations.shape == (80 * 31, 32)
    assert np.abs(data.observations).mean() == pytest.approx(mean_magnitude, rel=1e-6)
    assert data.rewards.mean() == pytest.approx(mean_reward, rel=1e-6)


def test_rewards_match_the_papers_formulas():
    linear, pendulum, grid = (
        build_dataset(BGWMConfig(domain=name), 0).training for name in DOMAINS
    )
    np.testing.assert_allclose(
        linear.rewards, -(linear.states[linear.start_frames, :4] ** 2).sum(-1)
    )
    np.testing.assert_allclose(
        pendulum.rewards, -abs(pendulum.states[pendulum.start_frames + 1, 0])
    )
    np.testing.assert_allclose(
        grid.rewards, -((grid.states[grid.start_frames, :2] - 1) ** 2).sum(-1)
    )


@pytest.mark.parametrize("domain", DOMAINS)
def test_actions_affect_only_the_relevant_state(domain):
    data = build_dataset(BGWMConfig(domain=domain), seed=0).training
    changes = data.states[data.start_frames + 1] - data.states[data.start_frames]
    correlations = abs(np.corrcoef(changes.T, data.actions.T)[:8, 8:]).max(1)
    relevant_size = DOMAINS[domain].relevant_size
    assert correlations[:relevant_size].max() > 0.5
    assert correlations[relevant_size:].max() < 0.07
