"""The named loss terms and their weighted sum. Each is a [member] tensor.

No term may give a gradient to the zeros that pad a smaller latent (see parameters.py).
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from core.bgwm.batches import Batch
from core.bgwm.bisimulation import compute_bisimulation_loss
from core.bgwm.config import PAPER_WEIGHTS, UNWEIGHTED_TERMS, BGWMConfig
from core.bgwm.custom_losses import compute_custom_loss
from core.bgwm.model import WorldModel

# σ divided by the mean absolute deviation of a normal distribution.
STD_PER_DEVIATION = math.sqrt(math.pi / 2)


def compute_loss_terms(
    model: WorldModel, batch: Batch, config: BGWMConfig, hyperparameters: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Return the unweighted loss terms by name.

    `config` supplies the fields that all members share. `hyperparameters` holds each batchable
    field as a [member] tensor.
    """

    def average_over_latent(values: Tensor) -> Tensor:
        # The padding is zero, so it does not contribute to the sum.
        return values.sum((1, 2)) / (hyperparameters["latent_size"] * values.shape[2])

    terms = {}
    # Only custom losses differentiate the next latent, which costs another backward pass.
    with torch.set_grad_enabled(bool(config.custom_losses)):
        next_mean = model.encode_observations(batch.next_observation)[0]
    next_latent = next_mean.detach()
    encoded = model.encode_observations(batch.observation)
    latent = mean = encoded[0]

    if config.method_spec.bottleneck:
        latent, std = _sample_latent(encoded, batch.noise)
        terms["kl"] = 0.5 * average_over_latent(mean * mean + (std * std - encoded[1] - 1))

    predicted = model.dynamics(latent, batch.action)
    terms["forward"] = average_over_latent(_compute_squared_error(predicted.latent, next_latent))
    terms["reward"] = _compute_squared_error(predicted.reward, batch.reward).mean((1, 2))

    if config.uses_distributions:
        deviation = (predicted.latent.detach() - next_latent).abs() * STD_PER_DEVIATION
        terms["spread"] = average_over_latent(
            _compute_squared_error(model.predict_std(predicted), deviation)
        )
        next_latent = _predict_next_distribution(model, mean, batch.action)

    if config.uses_bisimulation:
        reward = batch.reward if config.target_reward == "observed" else predicted.reward
        # smooth_l1(x, beta=delta) = delta · smooth_l1(x / delta)
        huber_delta = hyperparameters["temperature"][:, None, None]
        gamma = hyperparameters["gamma"][:, None, None]
        terms["bisimulation"] = hyperparameters["temperature"] * compute_bisimulation_loss(
            latent / huber_delta, next_latent * (gamma / huber_delta), reward / huber_delta
        )

    if batch.future:
        encoded = model.encode_observations(batch.future.observation)
        future_latent = encoded[0]
        if config.method_spec.bottleneck:
            future_latent, _ = _sample_latent(encoded, batch.future.noise)
        action = model.infer_action(latent, future_latent, batch.future.gap)
        terms["inverse"] = _compute_squared_error(action, batch.action).mean((1, 2))

    if config.method_spec.decoder:
        errors = _compute_squared_error(model.decode_latent(latent), batch.observation)
        terms["reconstruction"] = errors.mean((1, 2))

    for name, loss in config.custom_losses.items():
        step_fields = latent, next_mean, predicted.latent, predicted.reward, *batch[:4]
        terms[name] = compute_custom_loss(name, loss, step_fields)
    return terms


def compute_total_loss(
    terms: Mapping[str, Tensor], hyperparameters: Mapping[str, Tensor]
) -> Tensor:
    weighted = []
    for name, term in terms.items():
        weight_field = PAPER_WEIGHTS.get(name, f"{name}_weight")
        weighted.append(term if name in UNWEIGHTED_TERMS else hyperparameters[weight_field] * term)
    return torch.stack(weighted).sum(0)


def _sample_latent(encoded: tuple[Tensor, ...], noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return a reparameterized sample from the bottleneck, and its standard deviation."""
    mean, log_variance = encoded
    std = (0.5 * log_variance).exp()
    return torch.addcmul(mean, std, noise), std


@torch.no_grad()
def _predict_next_distribution(model: WorldModel, latent: Tensor, action: Tensor) -> Tensor:
    """Return the next latent's means and standard deviations as [member, 2 × latent, batch].

    Euclidean distances between these vectors are 2-Wasserstein distances. All states use the
    batch's first action, because bisimulation compares states under the same action.
    """
    predicted = model.dynamics(latent, action[:, :, :1].expand_as(action))
    return torch.cat([predicted.latent, model.predict_std(predicted).abs()], dim=1)


def _compute_squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    return functional.mse_loss(prediction, target, reduction="none")
