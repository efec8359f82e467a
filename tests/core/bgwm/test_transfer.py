import numpy as np
import pytest
import torch

from core.bgwm.config import BGWMConfig
from core.bgwm.dataset import build_dataset
from core.bgwm.domains import Domain
from core.bgwm.model import initialize_weights
from core.bgwm.randomness import Stream
from core.bgwm.train import train
from core.bgwm.transfer import ADAPTATION_RATE, evaluate_transfer
from tests.fixtures.reference_model import ReferenceModel

CONFIG = BGWMConfig(domain="linear", transfer_to="pendulum", latent_size=2)


@pytest.fixture
def tiled_observations(monkeypatch):
    monkeypatch.setattr(Domain, "compute_observations", lambda self, states: np.tile(states, 4))


def test_adaptation_matches_plain_torch(tiled_observations):
    target = BGWMConfig(domain="pendulum", latent_size=2)
    data = build_dataset(target, 4).training
    model = ReferenceModel(target, 4)
    model.load_state_dict(initialize_weights(target, (32, 1), 4, Stream.TRANSFER_WEIGHTS))
    states = torch.tensor(data.states[:, :2]).float().view(80, 31, 2)
    actions = torch.tensor(data.actions).float().view(80, 30, 1)
    optimizer = torch.optim.Adam(model.parameters(), ADAPTATION_RATE)
    expected = []
    for _ in range(16):
        predicted = model.prediction(model.compute_hidden(states[:, :-1], actions))[..., :2]
        errors = (predicted - states[:, 1:]).square()
        expected.append(errors[56:].mean().item())
        optimizer.zero_grad()
        errors[:56].mean().backward()
        optimizer.step()

    result = evaluate_transfer(CONFIG, 4, lambda states: states[..., :2])
    metrics = result.metrics
    assert list(result.curves["transfer/error"].values()) == pytest.approx(expected, rel=1e-4)
    assert metrics["transfer_ratio"] == pytest.approx(expected[0] / expected[-1], rel=1e-4)
    variance = states[56:, :-1].var((0, 1), correction=0).mean().item()
    assert metrics["transfer_normalised_error"] ** 2 == pytest.approx(expected[-1] / variance, 1e-4)
    assert metrics["transfer_r2"] == pytest.approx(1, abs=1e-4)


def test_memorized_trajectories_have_low_transfer_r2(tiled_observations):
    config = CONFIG.model_copy(update={"latent_size": 200, "trajectory_length": 4})
    projection = np.random.default_rng(0).normal(0, 2, (6, 200))
    result = evaluate_transfer(config, 0, lambda states: np.sin(states[..., 2:8] @ projection))
    assert result.metrics["transfer_r2"] < 0.05


def test_untrained_method_and_transfer_keep_the_initial_weights():
    config = BGWMConfig(method="untrained", transfer_to="grid", trajectories=2, trajectory_length=2)
    (result,) = train([(config, 0)])
    torch.testing.assert_close(
        result.weights, initialize_weights(config, (32, 2), 0), atol=0, rtol=0
    )
    assert result.metrics["transfer_final_error"] > 0
