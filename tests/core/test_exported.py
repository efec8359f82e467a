"""An exported encoder returns the same latents as the model that it was exported from."""

import numpy as np
import pytest
import torch

from core.bgwm import exported as bgwm
from core.bgwm.config import BGWMConfig
from core.bgwm.train import train
from core.bgwm.trained import TrainedModel
from core.factored import exported as factored
from core.factored.config import FactoredConfig
from core.factored.train import Training
from core.gridworld.drawing import pixels, tiles


@pytest.mark.parametrize("method", ["bgwm", "bgwm_plus"])
def test_exported_bgwm_encoder_matches_the_trained_model(method):
    (result,) = train([(BGWMConfig(method=method, epochs=2), 0)])
    rows = np.random.default_rng(0).normal(size=(2, 5, 32))
    expected = TrainedModel(result.weights).encode_observations(rows)
    assert bgwm.Encoder(result.weights)(rows).detach().numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("encoder", ["small", "impala"])
def test_exported_factored_encoder_matches_the_agent(encoder):
    config = FactoredConfig(env="MiniGrid-BlockedUnlockPickup-v0", encoder=encoder)
    agent = Training(config, 0).learners[0].agent
    for parameter in agent.parameters():
        parameter.data += torch.randn_like(parameter) / 100  # biases start at 0
    scene = agent.representation.scene
    exported = factored.Encoder(agent.state_dict())
    frames = pixels(tiles(scene.states[:4], scene.canvas))
    torch.testing.assert_close(exported(frames), agent.encode(scene.states[:4]), atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="another size"):
        exported(frames[:, :, :48])
