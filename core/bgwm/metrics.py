"""Evaluates an encoder on held-out trajectories, against the true state if it is known."""

from collections.abc import Callable, Sequence

import numpy as np

from core.bgwm.config import LATENT_METRIC_NAMES, STATE_METRIC_NAMES
from core.bgwm.dataset import Dataset
from core.bgwm.probes import Samples, compute_probe_r2, compute_selectivity
from core.bgwm.randomness import Stream, create_numpy_rng
from core.bgwm.relevance import RelevanceEstimator
from core.bgwm.trajectories import Array, Trajectories
from core.result import TrainingResult

PERTURBATION_STD = 0.5
PERTURBED_STATE_COUNT = 800
ROLLOUT_HORIZON = 10
ROLLOUT_SPACING = 5  # steps between the starts of two rollouts

Encoder = Callable[[Array], Array]  # [..., observation] -> [..., latent]
Predictor = Callable[[Array, Array], Array]  # latents and actions -> next latents


class Evaluator:
    """Held-out data and perturbations for `seed`, reused to evaluate each encoder."""

    def __init__(self, data: Dataset, seed: int) -> None:
        self._data = data
        self._relevance = RelevanceEstimator(data)
        self._metric_names: tuple[str, ...] = LATENT_METRIC_NAMES
        if data.relevant_size:
            self._metric_names = STATE_METRIC_NAMES + LATENT_METRIC_NAMES
            states = _get_start_states(data.held_out)
            rng = create_numpy_rng(seed, Stream.PERTURBATIONS)
            self._is_relevant = np.arange(states.shape[1]) < data.relevant_size
            self._base_indices = rng.randint(len(states), size=PERTURBED_STATE_COUNT)
            base_states = states[self._base_indices]
            perturbations = rng.normal(0, PERTURBATION_STD, base_states.shape)
            self._perturbed_observations = [
                data.compute_observations(base_states + perturbations * mask)
                for mask in (self._is_relevant, ~self._is_relevant)
            ]

    def compute_metrics(self, encode: Encoder, predict: Predictor) -> TrainingResult:
        """Return the metrics and the rollout curve. All metrics are NaN if the encoder diverged."""
        training, held_out = self._data.training, self._data.held_out
        train_latents, test_latents = encode(training.observations), encode(held_out.observations)
        if not (np.isfinite(train_latents).all() and np.isfinite(test_latents).all()):
            return TrainingResult(dict.fromkeys(self._metric_names, np.nan))
        metrics = {}
        if self._data.relevant_size:
            metrics = self._compute_state_metrics(
                train_latents[training.start_frames], test_latents[held_out.start_frames], encode
            )
        errors = compute_rollout_errors(test_latents, held_out, predict)
        metrics |= {
            "estimated_selectivity": self._relevance.compute_selectivity(
                train_latents, test_latents
            ),
            "effective_rank": compute_effective_rank(test_latents[held_out.start_frames]),
            "prediction_error": float(np.mean(errors)),
        }
        return TrainingResult(metrics, {"rollout/error": dict(enumerate(errors, 1))})

    def _compute_state_metrics(
        self, train_latents: Array, test_latents: Array, encode: Encoder
    ) -> dict[str, float]:
        # Consecutive steps are highly correlated, so probes are scored on other trajectories.
        training = Samples(train_latents, _get_start_states(self._data.training))
        r2, r2_in_sample = compute_probe_r2(
            training, Samples(test_latents, _get_start_states(self._data.held_out)), training
        )
        r2_relevant = float(r2[self._is_relevant].mean())
        r2_irrelevant = float(r2[~self._is_relevant].mean())
        base_latents = test_latents[self._base_indices]
        relevant_sensitivity, irrelevant_sensitivity = (
            float(np.linalg.norm(encode(perturbed) - base_latents, axis=1).mean())
            for perturbed in self._perturbed_observations
        )
        ratio = irrelevant_sensitivity / relevant_sensitivity if relevant_sensitivity else np.nan
        return {
            "selectivity": compute_selectivity(r2_relevant, r2_irrelevant),
            "r2_relevant": r2_relevant,
            "r2_irrelevant": r2_irrelevant,
            "r2_relevant_in_sample": float(r2_in_sample[self._is_relevant].mean()),
            "r2_irrelevant_in_sample": float(r2_in_sample[~self._is_relevant].mean()),
            "abstraction_ratio": ratio,
            "relevant_sensitivity": relevant_sensitivity,
            "irrelevant_sensitivity": irrelevant_sensitivity,
        }


def compute_rollout_errors(latents: Array, data: Trajectories, predict: Predictor) -> list[float]:
    """Return the normalized error after each step of an open-loop rollout."""
    horizon = min(ROLLOUT_HORIZON, int(data.lengths.max()))
    first_transitions = np.flatnonzero(
        (data.step_indices % ROLLOUT_SPACING == 0) & (data.remaining_steps >= horizon - 1)
    )
    frames = data.start_frames[first_transitions]
    predicted = latents[frames]
    squared_errors = []
    for step in range(horizon):
        predicted = predict(predicted, data.actions[first_transitions + step])
        with np.errstate(over="ignore", invalid="ignore"):
            squared_errors.append(np.square(predicted - latents[frames + step + 1]).mean())
    return normalize_errors(squared_errors, latents[data.start_frames])


def normalize_errors(squared_errors: Sequence[float], latents: Array) -> list[float]:
    """Return each RMSE divided by the latents' standard deviation. Predicting the mean scores 1."""
    variance = latents.var(0).mean()
    return [float(np.sqrt(error / variance)) if variance else np.nan for error in squared_errors]


def compute_effective_rank(latents: Array) -> float:
    """Return exp(entropy) of the normalized singular values of the centered [sample, latent]."""
    singular_values = np.linalg.svd(latents - latents.mean(0), compute_uv=False)
    if not singular_values.any():
        return 0.0
    probabilities = singular_values[singular_values > 0] / singular_values.sum()
    return float(np.exp(-(probabilities * np.log(probabilities)).sum()))


def _get_start_states(data: Trajectories) -> Array:
    """Return the true state at the start of each transition, as [transition, state]."""
    assert data.states is not None
    return data.states[data.start_frames]
