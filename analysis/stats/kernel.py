"""A Gaussian process whose parts are the terms of the functional ANOVA decomposition.

Each axis has a kernel k_j that is centred, so that its functions average to 0 over the declared
range. The covariance

    offset + sum_j m_j k_j + [prod_j (1 + w_j k_j) - 1 - sum_j w_j k_j] + noise

with main weights m and interaction weights w then splits a function into its mean, one main effect
per axis, and the interactions, however the trials are distributed.

Points are [point, axis] in unit coordinates.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import numpy as np
from scipy import linalg, optimize

from analysis.stats.axes import Array, Axis

# Log-normal priors for values of unit variance: (median, standard deviation of the logarithm).
PRIORS = {"main": (0.3, 2.0), "interaction": (0.3, 2.0), "length": (0.4, 0.8), "offset": (0.3, 3.0)}
NOISE_LOG_STD = 3.0
BOUNDS = {
    "main": (1e-6, 1e3),
    "interaction": (1e-4, 1e2),
    "length": (0.02, 4.0),
    "offset": (1e-6, 1e2),
}
NOISE_BOUNDS = (1e-6, 10.0)


def _compute_matern_kernel(
    axis: Axis, length: float, left: Array, right: Array, derivative: bool
) -> Array:
    """Return Matérn 5/2, or its derivative by log(length). Unordered choices are independent."""
    distances = np.abs(left[:, None] - right)
    if not axis.is_ordered:
        return np.zeros_like(distances) if derivative else (distances < 1e-9).astype(float)
    r = distances * (math.sqrt(5) / length)
    polynomial = r * r * (1 + r) / 3 if derivative else 1 + r * (1 + r / 3)
    return np.asarray(polynomial * np.exp(-r))


def compute_centred_kernel(
    axis: Axis, length: float, left: Array, right: Array, derivative: bool = False
) -> Array:
    """Return the [left, right] Matérn kernel, centred to average 0 over the axis's nodes."""
    if not axis.is_ordered:  # the closed form avoids a matrix of all pairs of choices
        mean = 0 if derivative else 1 / len(axis.nodes)
        return _compute_matern_kernel(axis, length, left, right, derivative) - mean

    def average_over_nodes(points: Array) -> Array:
        node_matrix = _compute_matern_kernel(axis, length, points, axis.nodes, derivative)
        return np.asarray(node_matrix.mean(axis=1))

    matrix = _compute_matern_kernel(axis, length, left, right, derivative)
    matrix -= average_over_nodes(left)[:, None]
    matrix -= average_over_nodes(right) - average_over_nodes(axis.nodes).mean()
    return matrix


@dataclass(frozen=True)
class Kernel:
    """The hyperparameters of the covariance in the module's docstring."""

    axes: Sequence[Axis]
    main_weights: Array  # [axis]
    interaction_weights: Array  # [axis]
    length: Array  # [axis]
    offset: float
    noise: float

    @classmethod
    def from_log_parameters(cls, axes: Sequence[Axis], log_parameters: Array) -> Self:
        values = np.exp(log_parameters)
        main_weights, interaction_weights, length = values[:-2].reshape(3, len(axes))
        return cls(axes, main_weights, interaction_weights, length, values[-2], values[-1])

    def compute_axis_kernel(self, axis_index: int, left: Array, right: Array) -> Array:
        """Return the [left, right] matrix k_j for the axis at `axis_index`."""
        return compute_centred_kernel(self.axes[axis_index], self.length[axis_index], left, right)

    def compute_components(self, left: Array, right: Array) -> tuple[Array, Array]:
        """Return the [left, right] covariances of all main effects and of all interactions."""
        shape = len(left), len(right)
        mains = np.zeros(shape)
        linear = np.ones(shape)
        product = np.ones(shape)
        for axis_index in range(len(self.axes)):
            factor = self.compute_axis_kernel(axis_index, left[:, axis_index], right[:, axis_index])
            mains += self.main_weights[axis_index] * factor
            factor *= self.interaction_weights[axis_index]
            linear += factor
            product *= 1 + factor
        return mains, product - linear

    def compute_covariance(self, left: Array, right: Array) -> Array:
        """Return the [left, right] covariance without noise."""
        mains, interactions = self.compute_components(left, right)
        return self.offset + mains + interactions

    def compute_noisy_covariance(self, points: Array) -> Array:
        """Return the [point, point] covariance of observations, which includes noise."""
        return self.compute_covariance(points, points) + self.noise * np.eye(len(points))


def fit_kernel(
    axes: Sequence[Axis],
    points: Array,
    values: Array,
    fixed_covariance: Array | float,
    prior_noise: float,
) -> Kernel:
    """Return the maximum a posteriori kernel for [point, replicate] `values`.

    `fixed_covariance` is added to the kernel's covariance and is not fitted.
    """
    names = [name for name in ("main", "interaction", "length") for _ in axes] + ["offset"]
    medians, log_stds = np.array([*map(PRIORS.get, names), (prior_noise, NOISE_LOG_STD)]).T
    medians[: 2 * len(axes)] *= min(1, 4 / len(axes))  # caps the total prior variance
    log_medians = np.log(medians)

    def compute_loss(log_parameters: Array) -> tuple[float, Array]:
        negative_log_likelihood, gradient = _compute_negative_log_likelihood(
            Kernel.from_log_parameters(axes, log_parameters), points, values, fixed_covariance
        )
        distances = (log_parameters - log_medians) / log_stds
        prior_penalty = float(distances @ distances) / 2
        return negative_log_likelihood + prior_penalty, gradient + distances / log_stds

    start = log_medians.copy()
    start[-1] = math.log(0.1)  # starting from low noise can converge to an overfitted optimum
    bounds = np.log([*map(BOUNDS.__getitem__, names), NOISE_BOUNDS])
    options = {"maxiter": 80, "ftol": 1e-6}
    result = optimize.minimize(
        compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return Kernel.from_log_parameters(axes, result.x)


def compute_axis_evidence(
    kernel: Kernel, index: int, points: Array, values: Array, fixed_covariance: Array
) -> float:
    """Return the log likelihood ratio of `kernel` to one that is fitted without axis `index`."""
    axes = [axis for j, axis in enumerate(kernel.axes) if j != index]
    other_points = np.delete(points, index, axis=1)
    reduced = fit_kernel(axes, other_points, values, fixed_covariance, prior_noise=0.1)
    reduced_loss, _ = _compute_negative_log_likelihood(
        reduced, other_points, values, fixed_covariance
    )
    full_loss, _ = _compute_negative_log_likelihood(kernel, points, values, fixed_covariance)
    return reduced_loss - full_loss


def _compute_negative_log_likelihood(
    kernel: Kernel, points: Array, values: Array, fixed_covariance: Array | float
) -> tuple[float, Array]:
    """Return the negative log marginal likelihood and its gradient by the log parameters."""
    point_count, replicate_count = values.shape
    factors = np.stack([kernel.compute_axis_kernel(j, x, x) for j, x in enumerate(points.T)])
    terms = [
        1 + weight * factor
        for weight, factor in zip(kernel.interaction_weights, factors, strict=True)
    ]
    # Prefix and suffix products exclude one term without dividing by it, since it may be 0.
    # np.cumprod is slow across matrices.
    prefix_products = list(accumulate(terms, np.multiply, initial=1.0))
    suffix_products = list(accumulate(terms[::-1], np.multiply, initial=1.0))
    covariance = prefix_products[-1] + np.tensordot(
        kernel.main_weights - kernel.interaction_weights, factors, 1
    )
    covariance += kernel.offset - 1 + fixed_covariance + kernel.noise * np.eye(point_count)

    try:
        cholesky = linalg.cho_factor(covariance, check_finite=False)
    except linalg.LinAlgError:  # a line search step exceeded floating-point precision
        return 1e12, np.zeros(3 * len(factors) + 2)
    inverse = linalg.cho_solve(cholesky, np.eye(point_count), check_finite=False)
    weights = inverse @ values
    half_log_determinant = np.log(np.diag(cholesky[0])).sum()
    negative_log_likelihood = (values * weights).sum() / 2 + replicate_count * half_log_determinant

    covariance_gradient = (replicate_count * inverse - weights @ weights.T) / 2
    gradient = np.empty((3, len(factors)))
    for j, (axis, x) in enumerate(zip(kernel.axes, points.T, strict=True)):
        other_terms = prefix_products[j] * suffix_products[-2 - j]
        main_gradient = kernel.main_weights[j] * covariance_gradient
        interaction_gradient = (
            kernel.interaction_weights[j] * covariance_gradient * (other_terms - 1)
        )
        derivative = compute_centred_kernel(axis, kernel.length[j], x, x, derivative=True)
        gradient[:, j] = (
            np.vdot(main_gradient, factors[j]),
            np.vdot(interaction_gradient, factors[j]),
            np.vdot(main_gradient + interaction_gradient, derivative),
        )
    scalar_gradients = [
        kernel.offset * covariance_gradient.sum(),
        kernel.noise * np.trace(covariance_gradient),
    ]
    return float(negative_log_likelihood), np.concatenate([gradient.ravel(), scalar_gradients])
