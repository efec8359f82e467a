"""Independent random streams for a seed, so that a change to one does not affect the others."""

from enum import IntEnum

import numpy as np
import torch


class Stream(IntEnum):
    TRAINING_DATA = 0
    HELD_OUT_DATA = 1
    WEIGHTS = 2
    BATCH_ORDER = 3
    LATENT_NOISE = 4
    PERTURBATIONS = 5
    GAPS = 6
    LATER_NOISE = 7
    TRANSFER_WEIGHTS = 8
    DISTRACTORS = 9


def create_numpy_rng(seed: int, stream: Stream) -> np.random.RandomState:
    # Unlike Generator, RandomState guarantees the same numbers in every NumPy release.
    return np.random.RandomState([seed, stream])


def create_torch_generator(seed: int, stream: Stream) -> torch.Generator:
    """Return a CPU generator, so that a seed gives the same numbers for every device."""
    return torch.Generator().manual_seed(int(create_numpy_rng(seed, stream).randint(2**31 - 1)))
