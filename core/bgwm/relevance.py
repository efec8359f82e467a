"""Estimates selectivity without the true state, from a split that is fitted to the data.

The relevant part of an observation consists of the few linear features that predict the reward and
the action between two frames. The residual of the observation is the irrelevant part.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from core.bgwm.dataset import Dataset
from core.bgwm.probes import RIDGE, Samples, compute_probe_errors, compute_selectivity
from core.bgwm.trajectories import Array, Trajectories

GAPS = 1, 4  # steps between the two frames
MIN_R2_GAIN = 0.02  # the increase in held-out R² that a selected feature must give
MAX_TARGETS = 20  # the number of targets per head that propose features
MAX_SAMPLES = 50_000  # more samples do not change the split
# A lower bound on the irrelevant variance, as a fraction of the observation's variance. If almost
# everything is relevant, keeping the small residual is then penalized only slightly.
MIN_IRRELEVANT_FRACTION = 0.5


class RelevanceEstimator:
    def __init__(self, data: Dataset) -> None:
        matrix, offset = data.whitening
        splits = data.training, data.held_out
        train_frames, test_frames = (split.observations @ matrix + offset for split in splits)
        heads = [_build_head(gap, data, train_frames, test_frames) for gap in (0, *GAPS)]
        basis = _select_features([head for head in heads if head], len(matrix))
        relevant = train_frames @ basis, test_frames @ basis
        coefficients = linalg.lstsq(relevant[0], data.training.observations)[0]
        self._train_targets, self._test_targets = (
            np.hstack([features, split.observations - features @ coefficients])
            for features, split in zip(relevant, splits, strict=True)
        )
        self._relevant_size = basis.shape[1]
        self._variances = self._test_targets.var(0)
        self._min_irrelevant_variance = (
            MIN_IRRELEVANT_FRACTION * data.held_out.observations.var(0).sum()
        )

    def compute_selectivity(self, train_latents: Array, test_latents: Array) -> float:
        """Return the estimate for the latents of the training frames and the held-out frames."""
        if not self._min_irrelevant_variance:
            return 0
        (errors,) = compute_probe_errors(
            Samples(train_latents, self._train_targets), Samples(test_latents, self._test_targets)
        )
        relevant, irrelevant = np.split(self._variances, [self._relevant_size])
        kept, leaked = np.split(self._variances - errors, [self._relevant_size])
        return compute_selectivity(
            kept.sum() / (relevant.sum() or 1),
            leaked.sum() / max(irrelevant.sum(), self._min_irrelevant_variance),
        )


class _Head(NamedTuple):
    """A ridge regression on one or two frames, stored as sufficient statistics."""

    frame_count: int
    gram: Array  # [training or held out, input, input]
    cross_moments: Array  # [training or held out, input, target]

    def project_onto(self, basis: Array) -> "_Head":
        """Return the regression on the features `frame @ basis` of each frame."""
        projection = linalg.block_diag(*[basis] * self.frame_count)
        return _Head(
            self.frame_count,
            projection.T @ self.gram @ projection,
            projection.T @ self.cross_moments,
        )

    def solve_coefficients(self) -> Array:
        return np.linalg.solve(
            self.gram[0] + RIDGE * np.eye(len(self.gram[0])), self.cross_moments[0]
        )

    def compute_r2(self) -> float:
        """Return the held-out R², summed over the targets."""
        coefficients = self.solve_coefficients()
        r2_terms = coefficients * (2 * self.cross_moments[1] - self.gram[1] @ coefficients)
        return float(r2_terms.sum(0).clip(0).sum())


def _build_head(gap: int, data: Dataset, train_frames: Array, test_frames: Array) -> _Head | None:
    """Return the reward head if `gap` is 0, otherwise the action head, or None without samples."""

    def build_table(split: Trajectories, frames: Array) -> Array:
        rows = np.flatnonzero(split.remaining_steps >= gap - 1)[:MAX_SAMPLES]
        starts = split.start_frames[rows]
        if gap:
            return np.hstack([frames[starts], frames[starts + gap], split.actions[rows]])
        return np.hstack([frames[starts], split.rewards[rows, None]])

    training = build_table(data.training, train_frames)
    held_out = build_table(data.held_out, test_frames)
    if min(len(training), len(held_out)) < 10:
        return None
    frame_count = 2 if gap else 1
    input_size = frame_count * train_frames.shape[1]
    scale = np.where(np.ptp(training, axis=0) > 0, training.std(0), np.inf)
    scale[:input_size] = 1
    training, held_out = ((table - table.mean(0)) / scale for table in (training, held_out))
    moments = np.stack([training.T @ training, held_out.T @ held_out / len(held_out)])
    return _Head(
        frame_count, moments[:, :input_size, :input_size], moments[:, :input_size, input_size:]
    )


def _select_features(heads: list[_Head], observation_size: int) -> Array:
    """Select an [observation, feature] basis greedily. Without any signal, return the identity."""
    proposals = [np.zeros((observation_size, 1))]
    for head in heads:
        directions, singular_values, _ = np.linalg.svd(
            head.solve_coefficients(), full_matrices=False
        )
        proposals += np.split((directions * singular_values)[:, :MAX_TARGETS], head.frame_count)
    # Search within the span of the proposals, which is small for any observation size.
    span, candidates = np.linalg.qr(np.hstack(proposals))
    heads = [head.project_onto(span) for head in heads]
    basis = candidates[:, :0]
    best_score = 0.0
    while True:
        residuals = (candidates - basis @ (basis.T @ candidates)).T
        norms = np.linalg.norm(residuals, axis=1)
        candidate_bases = [
            np.column_stack([basis, residual / norm])
            for residual, norm in zip(residuals, norms, strict=True)
            if norm > 1e-6
        ]
        scores = [
            sum(head.project_onto(candidate_basis).compute_r2() for head in heads)
            for candidate_basis in candidate_bases
        ]
        if max(scores, default=0) < best_score + MIN_R2_GAIN:
            return span @ basis if best_score else np.eye(observation_size)
        basis = candidate_bases[int(np.argmax(scores))]
        best_score = max(scores)
