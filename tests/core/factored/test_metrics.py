import itertools

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score

from core.factored.metrics import correlation_norm, information_gap, mutual_information

GRID = np.array(list(itertools.product(range(4), repeat=2)))
Y0, Y1 = GRID.T.astype(float)


@pytest.mark.parametrize(
    ("latents", "block", "expected"),
    [
        ([Y0, Y1], 1, 1),
        ([Y0, Y0, Y1, Y1], 1, 0),
        ([Y0 + Y1, Y1], 1, 0.5),
        ([Y0, Y0, Y1, Y1], 2, 1),
        ([Y0, Y1, Y0, Y1], 2, 0),
        ([1e-3 * Y0, 1e6 * Y1, 0 * Y0], 1, 1),
        ([0 * Y0, 0 * Y0 + 3], 1, 0),
        ([Y0], 1, 0.5),
    ],
)
def test_mig_has_the_known_answers(latents, block, expected):
    with_a_constant = np.column_stack([GRID, np.full(16, 7)])
    information = mutual_information(np.column_stack(latents), with_a_constant)
    assert information_gap(information, block) == pytest.approx(expected)


def test_information_is_scikit_learns():
    rng = np.random.default_rng(0)
    factors = rng.integers(5, size=(1000, 3))
    latents = factors @ rng.normal(size=(3, 4)) + rng.normal(size=(1000, 4))
    ours = mutual_information(latents, factors)
    for (row, latent), (column, factor) in itertools.product(
        enumerate(latents.T), enumerate(factors.T)
    ):
        bins = np.digitize(latent, np.histogram_bin_edges(latent, 20)[:-1])
        expected = mutual_info_score(bins, factor) / mutual_info_score(factor, factor)
        assert ours[row, column] == pytest.approx(expected)


def test_a_dead_unit_never_improves_the_correlation_norm():
    assert correlation_norm(np.column_stack([Y0, Y1])) == pytest.approx(0)
    assert correlation_norm(np.column_stack([Y0, -Y0])) == pytest.approx(2**0.5)
    copied = correlation_norm(np.column_stack([Y0, Y1, Y1]))
    assert correlation_norm(np.column_stack([Y0, Y1, 0 * Y1])) >= copied
    assert correlation_norm(np.ones((16, 3))) == pytest.approx(6**0.5)
