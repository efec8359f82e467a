"""Evaluates a frozen encoder in another domain, where only a new dynamics model is trained."""

import numpy as np
import torch

from core.bgwm.config import TRANSFER_METRIC_NAMES, BGWMConfig
from core.bgwm.dataset import build_dataset
from core.bgwm.metrics import Encoder, normalize_errors
from core.bgwm.model import Dynamics, initialize_weights
from core.bgwm.optimizer import PopulationAdamW
from core.bgwm.parameters import PopulationParameters
from core.bgwm.probes import Samples, compute_probe_r2
from core.bgwm.randomness import Stream
from core.bgwm.trained import to_batch
from core.result import TrainingResult

TRAINING_FRACTION = 0.7
ADAPTATION_STEP_COUNT = 15  # full-batch steps
ADAPTATION_RATE = 0.002  # fitted to the Reconstruction rows of the paper's Table 4


def evaluate_transfer(config: BGWMConfig, seed: int, encode: Encoder) -> TrainingResult:
    target = build_dataset(config.model_copy(update={"domain": config.transfer_to}), seed)
    data = target.training
    latents = encode(data.observations)
    if not np.isfinite(latents).all():
        return TrainingResult(dict.fromkeys(TRANSFER_METRIC_NAMES, np.nan))
    start_latents, next_latents = latents[data.start_frames], latents[data.start_frames + 1]
    # Split by trajectory, because consecutive steps are highly correlated.
    training_count = int(TRAINING_FRACTION * config.trajectories) * config.trajectory_length
    training, validation = slice(training_count), slice(training_count, None)

    weights = initialize_weights(config, target.sizes, seed, Stream.TRANSFER_WEIGHTS)
    dynamics_weights = {
        name: weight for name, weight in weights.items() if name.startswith(Dynamics.LAYER_NAMES)
    }
    parameters = PopulationParameters([dynamics_weights], [config.latent_size], torch.device("cpu"))
    optimizer = PopulationAdamW(parameters.flat, weight_decay=torch.zeros(1))
    dynamics = Dynamics(parameters.leaves)

    def compute_error(rows: slice) -> torch.Tensor:
        predicted = dynamics(to_batch(start_latents[rows]), to_batch(data.actions[rows]))
        return torch.nn.functional.mse_loss(predicted.latent, to_batch(next_latents[rows]))

    errors = [compute_error(validation).item()]
    for _ in range(ADAPTATION_STEP_COUNT):
        optimizer.step(
            parameters.compute_gradients(compute_error(training)), torch.tensor([ADAPTATION_RATE])
        )
        errors.append(compute_error(validation).item())

    normalized_errors = normalize_errors(errors, start_latents[validation])
    assert data.states is not None
    states = data.states[data.start_frames, : target.relevant_size]
    (r2,) = compute_probe_r2(
        *(Samples(start_latents[rows], states[rows]) for rows in (training, validation))
    )
    metrics = {
        "transfer_initial_error": errors[0],
        "transfer_final_error": errors[-1],
        "transfer_ratio": errors[0] / errors[-1],
        "transfer_normalised_error": normalized_errors[-1],
        "transfer_r2": float(np.mean(r2)),
    }
    curves = {
        "transfer/error": dict(enumerate(errors)),
        "transfer/normalised_error": dict(enumerate(normalized_errors)),
    }
    return TrainingResult(metrics, curves)
