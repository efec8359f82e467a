"""One trained model with a NumPy interface."""

import numpy as np
import torch
from torch import Tensor

from core.bgwm.config import BGWMConfig
from core.bgwm.dataset import Dataset
from core.bgwm.model import WorldModel
from core.bgwm.parameters import Weights
from core.bgwm.trajectories import Array


class TrainedModel:
    def __init__(self, weights: Weights) -> None:
        self.weights = dict(weights)
        self._model = WorldModel(
            {name: weight.view(1, len(weight), -1) for name, weight in weights.items()}
        )

    def encode_observations(self, observations: Array) -> Array:
        """Map [..., observation] to the [..., latent] mean."""
        return _from_batch(self._model.encode_observations(to_batch(observations))[0], observations)

    def compute_variance(self, observations: Array) -> Array:
        """Map [..., observation] to the bottleneck's [..., latent] variance."""
        return _from_batch(
            self._model.encode_observations(to_batch(observations))[1].exp(), observations
        )

    def predict_next(self, latents: Array, actions: Array) -> Array:
        """Map [..., latent] and [..., action] to the next [..., latent]."""
        return _from_batch(
            self._model.dynamics(to_batch(latents), to_batch(actions)).latent, latents
        )


def finalize_model(weights: Weights, config: BGWMConfig, data: Dataset) -> TrainedModel:
    """Return the model with whitening and pruning folded into the adjacent layers."""
    weights = dict(weights)
    if config.whiten:
        matrix, offset = (torch.from_numpy(array).float() for array in data.whitening)
        for name in ["encoder.linear1"] if config.encoder == "mlp" else ["mean", "log_variance"]:
            if (weight := weights.get(f"{name}.weight")) is not None:
                weights[f"{name}.weight"] = weight @ matrix
                weights[f"{name}.bias"] = weights[f"{name}.bias"] + weight @ offset
    model = TrainedModel(weights)
    return _prune_latent(model, data) if config.prune and config.method_spec.bottleneck else model


def _prune_latent(model: TrainedModel, data: Dataset) -> TrainedModel:
    """Make each latent direction constant whose variance is below that of its noise.

    Such a direction does not affect any loss, but a probe on the latent means could decode it.
    """
    observations = data.training.observations
    latents = model.encode_observations(observations)
    noise_std = np.sqrt(model.compute_variance(observations).mean(0))
    if not (np.isfinite(latents).all() and np.isfinite(noise_std).all() and noise_std.all()):
        return model  # training diverged
    signal_to_noise, directions = np.linalg.eigh(np.atleast_2d(np.cov((latents / noise_std).T)))
    kept_directions = directions[:, signal_to_noise > 1]
    projection = torch.from_numpy(
        noise_std[:, None] * (kept_directions @ kept_directions.T) / noise_std
    ).float()
    latent_mean = torch.from_numpy(latents.mean(0)).float()
    weights = model.weights
    pruned = {
        "mean.weight": projection @ weights["mean.weight"],
        "mean.bias": projection @ (weights["mean.bias"] - latent_mean) + latent_mean,
    }
    return TrainedModel(weights | pruned)


def to_batch(rows: Array) -> Tensor:
    """Convert [..., feature] to [1, feature, batch]."""
    return torch.as_tensor(rows, dtype=torch.float32).reshape(1, -1, rows.shape[-1]).mT


def _from_batch(batch: Tensor, inputs: Array) -> Array:
    return batch[0].T.double().numpy().reshape(*inputs.shape[:-1], -1)
