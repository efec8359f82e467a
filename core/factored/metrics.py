"""How disentangled a latent is. Latents are [state, dimension] and factors [state, factor]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BINS = 20
DEAD_SPREAD = 1e-5  # of a dimension's size: below it, only rounding varies


def mutual_information(latents: Array, factors: Array) -> Array:
    """[dimension, factor], as a share of the factor's entropy. Constant factors are dropped."""
    spread = np.where(_dead(latents), np.inf, np.ptp(latents, axis=0))
    bins = ((latents - latents.min(0)) / spread * BINS).astype(int).clip(max=BINS - 1)
    cells = bins + BINS * np.arange(latents.shape[1])
    columns = []
    for factor in factors.T[np.ptp(factors, axis=0) > 0]:
        values, classes = np.unique(factor, return_inverse=True)
        shape = latents.shape[1], BINS, len(values)
        counts = np.bincount((cells * len(values) + classes[:, None]).ravel(), None, np.prod(shape))
        joint = counts.reshape(shape) / len(factor)
        own = _entropy(joint.sum(1))
        columns.append((own + _entropy(joint.sum(2)) - _entropy(joint.reshape(shape[0], -1))) / own)
    return np.stack(columns, 1).clip(0, 1)


def information_gap(information: Array, block: int = 1) -> float:
    """MIG. A block of dimensions counts as one latent, as informative as its best dimension."""
    by_block = information.reshape(-1, block, information.shape[1]).max(1)
    ranked = np.sort(np.vstack([np.zeros(information.shape[1]), by_block]), axis=0)
    return float((ranked[-1] - ranked[-2]).mean())


def correlation_norm(latents: Array) -> float:
    """The Frobenius norm of correlation − identity. A dead dimension counts as a copy of all."""
    alive = ~_dead(latents)
    correlations = np.ones((len(alive), len(alive)))
    if alive.any():
        correlations[np.ix_(alive, alive)] = np.corrcoef(latents[:, alive], rowvar=False)
    return float(np.linalg.norm(correlations - np.eye(len(alive))))


def _dead(latents: Array) -> NDArray[np.bool_]:
    return np.asarray(np.ptp(latents, axis=0) <= DEAD_SPREAD * np.abs(latents).max(0))


def _entropy(chances: Array) -> Array:
    return np.asarray(-(chances * np.log(np.where(chances > 0, chances, 1))).sum(-1))
