"""A Gaussian process model of the metric over the declared space, and of its seed variance.

Trials share their seeds, so seed noise is correlated between trials. It can be a smooth function of
the parameters, which would be mistaken for an effect. The contrasts between seeds isolate that
function. One process is fitted to them, and is used as correlated noise in the process that is
fitted to the mean over seeds.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist

from analysis.stats.axes import Array, Axis
from analysis.stats.kernel import Kernel, compute_axis_evidence, fit_kernel

# Beyond these counts, the most evenly spread trials are used. The cost is cubic in each.
MAX_FITTED_TRIALS = 300
MAX_MODELLED_TRIALS = 1500
# With more nodes on all axes together, each axis is sampled separately. The cost is cubic.
MAX_JOINT_NODES = 3000
PERCENTILES = (50, 2.5, 97.5)
JITTER = 1e-8  # relative to the prior variance, so that a singular covariance can be factorized
ROW_CHUNK_SIZE = 64


@dataclass(frozen=True)
class PosteriorSamples:
    """Samples from the posterior, in units of the surrogate's `scale`."""

    main_variances: list[Array]  # per axis: [draw]
    main_percentiles: list[Array]  # per axis: [PERCENTILES, node]
    interactions: Array  # [draw, probe]
    seed_variance: Array  # [draw]


class Surrogate:
    def __init__(self, axes: Sequence[Axis], points: Array, values: Array) -> None:
        """`points` is [trial, axis] in unit coordinates, and `values` is [trial, seed]."""
        self.axes = axes
        order = _select_farthest_points(points, MAX_MODELLED_TRIALS)
        self.points = points[order]
        values = values[order]
        max_magnitude = np.abs(values).max() or 1  # so that squares cannot overflow
        self.centre = float((values / max_magnitude).mean() * max_magnitude)
        self.scale = float((values / max_magnitude).std() * max_magnitude) or 1.0
        values = (values - self.centre) / self.scale
        fitted = slice(MAX_FITTED_TRIALS)

        self._seed_count = values.shape[1]
        self._seed_variances = np.zeros(len(values))  # [trial], the variance over seeds
        self._seed_covariance = np.zeros((len(values), len(values)))
        mean_seed_covariance = self._seed_covariance
        if self._seed_count > 1:
            contrasts = values @ linalg.helmert(self._seed_count).T  # independent of the mean
            self._seed_variances = np.square(contrasts).mean(axis=1)
            if (variance := self._seed_variances.mean()) > 1e-12:
                standardised_contrasts = contrasts[fitted] / np.sqrt(variance)
                seed_kernel = fit_kernel(
                    axes, self.points[fitted], standardised_contrasts, 0, prior_noise=0.3
                )
                self._seed_covariance = variance * seed_kernel.compute_noisy_covariance(self.points)
                inflated_kernel = _inflate_main_effects(seed_kernel, self._seed_count - 1)
                mean_seed_covariance = (
                    variance
                    * inflated_kernel.compute_noisy_covariance(self.points)
                    / self._seed_count
                )

        self._means = means = values.mean(axis=1)
        prior_noise = 0.1 if self._seed_count == 1 else 1e-4
        self.kernel = fit_kernel(
            axes,
            self.points[fitted],
            means[fitted, None],
            mean_seed_covariance[fitted, fitted],
            prior_noise,
        )
        self._fitted_seed_covariance = mean_seed_covariance[fitted, fitted].copy()
        self._covariance = self.kernel.compute_noisy_covariance(self.points) + mean_seed_covariance
        self._cholesky = linalg.cholesky(self._covariance, lower=True)
        self._weights = linalg.cho_solve((self._cholesky, True), means)
        self.level = self.centre + self.scale * self.kernel.offset * float(self._weights.sum())

    def predict(self, points: Array) -> Array:
        """Return the [point] posterior mean at [point, axis] `points`, in the units of `values`."""
        standardised: Array = self.kernel.compute_covariance(points, self.points) @ self._weights
        return self.centre + self.scale * standardised

    def compute_z_score(self, first: Array, second: Array) -> float:
        """Return the z-score of the metric at the point `first` minus that at `second`."""
        pair = np.stack([first, second])
        signs = np.array([1, -1])
        cross = signs @ self.kernel.compute_covariance(pair, self.points)
        explained = linalg.solve_triangular(self._cholesky, cross, lower=True)
        variance = (
            signs @ self.kernel.compute_covariance(pair, pair) @ signs - explained @ explained
        )
        return float(cross @ self._weights / np.sqrt(max(variance, 1e-12)))

    def predict_pair(self, first: int, second: int, x: Array, y: Array) -> tuple[Array, Array]:
        """Return the [x, y] mean over the other axes, and the pair's [x, y] interaction."""
        kernel = self.kernel
        weights = self.scale * self._weights
        left = kernel.compute_axis_kernel(first, x, self.points[:, first])
        right = kernel.compute_axis_kernel(second, y, self.points[:, second])
        interaction = (
            kernel.interaction_weights[first]
            * kernel.interaction_weights[second]
            * (left * weights)
            @ right.T
        )
        first_main = kernel.main_weights[first] * left @ weights
        second_main = kernel.main_weights[second] * right @ weights
        mains = first_main[:, None] + second_main
        return self.level + mains + interaction, interaction

    def compute_pair_variances(self) -> Array:
        """Return the [axis, axis] variance of each interaction, in units of `scale` squared."""
        kernel = self.kernel
        weights = self._weights
        node_factors = {  # [node, trial]
            j: kernel.compute_axis_kernel(j, axis.nodes, self.points[:, j])
            for j, axis in enumerate(self.axes)
            if axis.is_ordered
        }

        def compute_gram(j: int, rows: slice) -> Array:
            """[row, trial]: the mean over the nodes of the product of two trials' factors."""
            if j in node_factors:
                gram = node_factors[j][:, rows].T @ node_factors[j]
            else:  # the factor of unordered choices is a projection, so it equals its square
                gram = kernel.compute_axis_kernel(j, self.points[rows, j], self.points[:, j])
            return np.asarray(gram * kernel.interaction_weights[j] ** 2 / len(self.axes[j].nodes))

        variances = np.zeros((len(self.axes), len(self.axes)))
        for start in range(0, len(weights), ROW_CHUNK_SIZE):
            rows = slice(start, start + ROW_CHUNK_SIZE)
            grams = np.stack([compute_gram(j, rows).ravel() for j in range(len(self.axes))])
            variances += (grams * np.outer(weights[rows], weights).ravel()) @ grams.T
        upper = np.triu(variances.clip(0), 1)
        return upper + upper.T

    def compute_evidence(self, axis_index: int | None) -> float:
        """Return the log likelihood ratio for an axis's main effect or, for None, interactions."""
        if axis_index is None:
            part = self.kernel.compute_components(self.points, self.points)[1]
        else:
            coordinates = self.points[:, axis_index]
            part = self.kernel.main_weights[axis_index] * self.kernel.compute_axis_kernel(
                axis_index, coordinates, coordinates
            )
        reduced = linalg.cholesky(self._covariance - part, lower=True)
        return _compute_log_likelihood(self._cholesky, self._means) - _compute_log_likelihood(
            reduced, self._means
        )

    def compute_refitted_evidence(self, axis_index: int) -> float:
        """Return the log likelihood ratio against a kernel that is refitted without the axis.

        Unlike `compute_evidence`, it is low for an axis that only absorbs the residuals of the
        others.
        """
        fitted = slice(MAX_FITTED_TRIALS)
        points = self.points[fitted]
        means = self._means[fitted, None]
        return compute_axis_evidence(
            self.kernel, axis_index, points, means, self._fitted_seed_covariance
        )

    def sample_posterior(
        self, probes: Array, draw_count: int, rng: np.random.Generator
    ) -> PosteriorSamples:
        """Sample each main effect on its axis's nodes, and the interactions at the probes."""
        blocks = self._generate_prior_blocks(probes)
        if sum(len(axis.nodes) for axis in self.axes) <= MAX_JOINT_NODES:
            samples = self._sample_jointly(blocks, draw_count, rng)
        else:
            samples = (self._sample_block(prior, cross, draw_count, rng) for prior, cross in blocks)
        variances = []
        percentiles = []
        for _ in self.axes:
            main = next(samples)  # [draw, node], summarized at once to bound the memory
            variances.append(np.square(main).mean(axis=1))
            percentiles.append(np.percentile(main, PERCENTILES, axis=0))
        interactions = next(samples)
        seed_variance = self._draw_seed_variance(probes, draw_count, rng)
        return PosteriorSamples(variances, percentiles, interactions, seed_variance)

    def _generate_prior_blocks(self, probes: Array) -> Iterator[tuple[Array, Array]]:
        """Yield [node, node] and [node, trial] covariances of each axis, then of interactions."""
        kernel = self.kernel
        for j, axis in enumerate(self.axes):
            yield (
                kernel.main_weights[j] * kernel.compute_axis_kernel(j, axis.nodes, axis.nodes),
                kernel.main_weights[j]
                * kernel.compute_axis_kernel(j, axis.nodes, self.points[:, j]),
            )
        yield (
            kernel.compute_components(probes, probes)[1],
            kernel.compute_components(probes, self.points)[1],
        )

    def _sample_jointly(
        self, blocks: Iterable[tuple[Array, Array]], draw_count: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        priors, crosses = zip(*blocks, strict=True)
        mean, covariance = self._compute_posterior(
            linalg.block_diag(*priors), np.concatenate(crosses)
        )
        samples = rng.multivariate_normal(
            mean, covariance, draw_count, check_valid="ignore", method="eigh"
        )
        return iter(np.split(samples, np.cumsum([len(prior) for prior in priors[:-1]]), axis=1))

    def _sample_block(
        self, prior: Array, cross: Array, draw_count: int, rng: np.random.Generator
    ) -> Array:
        mean, covariance = self._compute_posterior(prior, cross)
        covariance += JITTER * (1 + prior.max()) * np.eye(len(prior))
        return rng.multivariate_normal(mean, covariance, draw_count, method="cholesky")

    def _compute_posterior(self, prior: Array, cross: Array) -> tuple[Array, Array]:
        """Return the posterior's [node] mean and [node, node] covariance."""
        explained = linalg.solve_triangular(self._cholesky, cross.T, lower=True)
        return cross @ self._weights, prior - explained.T @ explained

    def _draw_seed_variance(
        self, probes: Array, draw_count: int, rng: np.random.Generator
    ) -> Array:
        if not self._seed_covariance.any():
            return np.zeros(draw_count)
        # Weighting each trial by its Voronoi volume corrects for uneven sampling.
        nearest = cdist(probes, self.points).argmin(axis=1)
        weights = np.bincount(nearest, minlength=len(self.points)) / len(probes)
        covariance = self._seed_covariance
        # Satterthwaite's degrees of freedom, which correlated seed noise reduces.
        degrees_of_freedom = (weights @ np.diag(covariance)) ** 2 / (
            weights @ covariance**2 @ weights
        )
        degrees_of_freedom *= self._seed_count - 1
        return np.asarray(
            weights
            @ self._seed_variances
            * degrees_of_freedom
            / rng.chisquare(degrees_of_freedom, draw_count)
        )


def _inflate_main_effects(kernel: Kernel, replicate_count: int) -> Kernel:
    """Return `kernel` with each main effect's weight inflated by the squared t-to-normal ratio.

    A smooth function has few degrees of freedom, so a few seeds estimate its variance imprecisely.
    """
    factors = (
        kernel.compute_axis_kernel(j, axis.nodes, axis.nodes) for j, axis in enumerate(kernel.axes)
    )
    degrees_of_freedom = replicate_count * np.array(
        [np.trace(f) ** 2 / np.square(f).sum() for f in factors]
    )
    inflation = (special.stdtrit(degrees_of_freedom, 0.975) / special.ndtri(0.975)) ** 2
    return replace(kernel, main_weights=kernel.main_weights * inflation)


def _compute_log_likelihood(cholesky: Array, values: Array) -> float:
    whitened = linalg.solve_triangular(cholesky, values, lower=True)
    return float(-whitened @ whitened / 2 - np.log(np.diag(cholesky)).sum())


def _select_farthest_points(points: Array, max_count: int) -> list[int]:
    """Return the indices of up to `max_count` points, by farthest-point sampling."""
    order = [0]
    distances = np.full(len(points), np.inf)
    while len(order) < min(max_count, len(points)):
        distances = np.minimum(distances, np.square(points - points[order[-1]]).sum(axis=1))
        distances[order[-1]] = -1
        order.append(int(distances.argmax()))
    return order
