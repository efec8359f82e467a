import math

import pytest
import torch

from core.bgwm.config import BGWMConfig
from core.bgwm.methods import PAPER_METHODS
from core.bgwm.population import Population
from core.bgwm.train import train
from tests.fixtures.reference_model import ReferenceModel

CPU = torch.device("cpu")
MEMBER_SETTINGS = [
    ({}, 0),
    ({"alpha": 7.0, "beta": 0.3, "learning_rate": 2e-3, "max_grad_norm": 0.05}, 1),
    ({"gamma": 0.5, "temperature": 0.7, "reward_weight": 2.0, "weight_decay": 0.5}, 0),
    ({"latent_size": 3, "forward_weight": 0.2}, 0),
    ({"latent_size": 11}, 1),
    ({"alpha": 1e-6, "beta": 0.0, "max_grad_norm": 1e3}, 5),
]


@pytest.mark.parametrize(
    "shared_settings",
    [{"method": method} for method in [*PAPER_METHODS, "bgwm_distributional"]]
    + [
        {"domain": "linear", "target_reward": "predicted"},
        {"domain": "pendulum", "batch_size": 100, "trajectories": 15},
        {"method": "bgwm_plus_with_bisimulation", "learning_rate": 1e-3},
        {"method": "forward_only", "inverse_weight": 2, "inverse_steps": 50},
    ],
    ids=str,
)
def test_each_member_matches_the_plain_reference_step_for_step(shared_settings):
    members = [
        (BGWMConfig(epochs=3, **shared_settings | settings), seed)
        for settings, seed in MEMBER_SETTINGS
    ]
    population = Population(members, CPU)
    references = [ReferenceModel(config, seed) for config, seed in members]
    reference_steps = [reference.train_steps() for reference in references]

    for epoch in range(3):
        for losses in population.train_epoch(epoch):
            for index, reference in enumerate(references):
                reference_epoch, expected = next(reference_steps[index])
                assert reference_epoch == epoch
                actual = {name: values[index].item() for name, values in losses.items()}
                assert actual == pytest.approx(expected, rel=1e-3)
                torch.testing.assert_close(
                    population.parameters.get_member_weights(index),
                    dict(reference.state_dict()),
                    atol=1e-4,
                    rtol=0,
                )
    assert all(next(steps, None) is None for steps in reference_steps)


def test_full_training_matches_the_reference_metrics():
    reference = ReferenceModel(BGWMConfig(), seed=3)
    steps = list(reference.train_steps())
    (result,) = train([(BGWMConfig(), 3)])
    assert result.metrics == pytest.approx(reference.compute_metrics(), rel=2e-3)
    last_epoch = [losses["total"] for epoch, losses in steps if epoch == 39]
    assert result.curves["loss/total"][39] == pytest.approx(sum(last_epoch) / 10, rel=1e-3)


def test_nan_member_does_not_affect_other_members():
    def train_population(learning_rate):
        rates = 5e-4, learning_rate, 1e-3
        return train([(BGWMConfig(epochs=3, learning_rate=rate), 0) for rate in rates])

    healthy, with_divergence = train_population(2e-4), train_population(1e12)
    assert all(math.isnan(value) for value in with_divergence[1].metrics.values())
    for index in 0, 2:
        assert with_divergence[index].metrics == healthy[index].metrics
        assert with_divergence[index].curves == healthy[index].curves
        torch.testing.assert_close(
            with_divergence[index].weights, healthy[index].weights, atol=0, rtol=0
        )


def test_mixed_members_return_in_order_and_match_separate_trainings():
    members = [
        (BGWMConfig(epochs=2, alpha=0.3), 2),
        (BGWMConfig(epochs=2, domain="linear"), 1),
        (BGWMConfig(epochs=1), 0),
        (BGWMConfig(epochs=2, latent_size=1), 0),
        (BGWMConfig(epochs=2, latent_size=32), 0),
        (BGWMConfig(epochs=2, alpha=0), 0),
        (BGWMConfig(epochs=2, beta=0.5), 0),
    ]
    for member, result in zip(members, train(members), strict=True):
        assert tuple(result.metrics) == member[0].metric_names
        assert result.metrics == pytest.approx(train([member])[0].metrics, abs=1e-4)


def test_a_last_batch_of_one_transition_trains():
    config = BGWMConfig(epochs=2, trajectories=13, trajectory_length=5, batch_size=64)
    assert all(map(math.isfinite, train([(config, 0)])[0].curves["loss/total"]))


def test_members_with_different_batching_keys_raise_value_error():
    with pytest.raises(ValueError, match="may differ only in"):
        Population([(BGWMConfig(), 0), (BGWMConfig(epochs=4), 0)], CPU)


@pytest.mark.parametrize("method", [*PAPER_METHODS, "bgwm_plus_with_bisimulation"])
def test_padding_stays_at_exactly_zero(method):
    configs = [BGWMConfig(method=method, latent_size=size, trajectories=20) for size in (2, 7)]
    population = Population([(config, 0) for config in configs], CPU)
    for epoch in range(10):
        list(population.train_epoch(epoch))
    weights = population.parameters.get_member_weights(0)
    parameter_count = sum(weight.numel() for weight in weights.values())
    padded_row = population.parameters.flat[0]
    assert padded_row.count_nonzero() == parameter_count < len(padded_row)


@pytest.mark.parametrize("method", ["bgwm", "bgwm_plus_with_bisimulation"])
def test_training_does_not_copy_tensors_to_the_cpu(method):
    # Meta tensors hold no values, and most operations refuse to mix them with CPU tensors.
    members = [
        (BGWMConfig(method=method, trajectories=4, latent_size=seed + 1), seed) for seed in (0, 1)
    ]
    (losses,) = Population(members, torch.device("meta")).train_epoch(0)
    assert {(value.device.type, value.shape) for value in losses.values()} == {("meta", (2,))}
