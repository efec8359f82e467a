"""Linear probes that are invariant to the scale of the latent."""

from typing import NamedTuple

import numpy as np

from core.bgwm.trajectories import Array

RIDGE = 1.0


class Samples(NamedTuple):
    latents: Array  # [sample, latent]
    states: Array  # [sample, state]


def compute_probe_errors(train_set: Samples, *test_sets: Samples) -> list[Array]:
    """Fit a ridge regression on standardized latents, and return each test set's [state] MSE.

    scikit-learn is not used, because importing it takes longer than all the probes of a sweep.
    """
    latent_mean = train_set.latents.mean(0)
    state_mean = train_set.states.mean(0)
    scale = np.where(np.ptp(train_set.latents, axis=0) > 0, train_set.latents.std(0), np.inf)
    inputs = (train_set.latents - latent_mean) / scale
    gram = inputs.T @ inputs + RIDGE * np.eye(len(latent_mean))
    coefficients = np.linalg.solve(gram, inputs.T @ train_set.states) / scale[:, None]
    intercept = state_mean - latent_mean @ coefficients
    return [
        np.square(latents @ coefficients + intercept - states).mean(0)
        for latents, states in test_sets
    ]


def compute_probe_r2(train_set: Samples, *test_sets: Samples) -> list[Array]:
    """Return each test set's [state] R². A constant dimension scores 1."""
    variances = (states.var(0) for _, states in test_sets)
    return [
        1 - errors / np.where(variance > 0, variance, np.inf)
        for errors, variance in zip(
            compute_probe_errors(train_set, *test_sets), variances, strict=True
        )
    ]


def compute_selectivity(r2_relevant: float, r2_irrelevant: float) -> float:
    """Return 1 for an ideal encoder, and 0 for one that is constant or keeps everything."""
    return float(np.clip(r2_relevant, 0, 1) * (1 - np.clip(r2_irrelevant, 0, 1)))
