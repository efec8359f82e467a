"""Optuna's samplers by name. To add one, add an entry to SAMPLERS."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, override

import numpy as np
import optuna
from optuna import samplers
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial

from analysis.schema import Dimension
from sweeps.engine.search.optuna_patches import reduce_acquisition_budget
from sweeps.engine.search.trial_subset import (
    TrialListStorage,
    TrialSubset,
    get_signed_scores,
    is_successful,
)

SearchSpace = dict[str, BaseDistribution]

TPE_LATEST_TRIAL_COUNT = 500
GP_LATEST_TRIAL_COUNT = 100
GP_STARTUP_TRIAL_COUNT = 4
GP_CLIP_QUANTILE = 0.25
# Beyond either limit the Gaussian process costs many times as much as TPE, so `auto` uses TPE.
AUTO_MAX_GP_TRIAL_COUNT = 128
AUTO_MAX_GP_DIMENSION_COUNT = 12


class SubsetTPESampler(samplers.TPESampler):
    """Optuna's TPE, fitted to a subset of the study's trials."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed=seed)
        self._subset = TrialSubset(TPE_LATEST_TRIAL_COUNT)

    @override
    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: SearchSpace
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        storage = TrialListStorage(self._subset.select_trials(study))
        subset_study = optuna.create_study(
            storage=storage, sampler=self, study_name=study.study_name, directions=study.directions
        )
        return super().sample_relative(subset_study, trial, search_space)


class ClippedGPSampler(samplers.GPSampler):
    """Optuna's Gaussian process, fitted to a subset of the trials with clipped scores.

    Scores below GP_CLIP_QUANTILE are raised to it, and failed and pruned trials get that score.
    Otherwise one outlier would dominate the fit, pruned points would be sampled again, and the
    constraint that marks failures would need a second Gaussian process.
    """

    def __init__(self, seed: int) -> None:
        super().__init__(
            seed=seed, n_startup_trials=GP_STARTUP_TRIAL_COUNT, warn_independent_sampling=False
        )
        reduce_acquisition_budget(self)
        self._subset = TrialSubset(GP_LATEST_TRIAL_COUNT)

    @override
    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: SearchSpace
    ) -> dict[str, Any]:
        subset = self._subset.select_trials(study)
        trials = [other for other in subset if search_space.keys() <= other.params.keys()]
        if not search_space or not any(map(is_successful, trials)):
            return {}
        clipped_study = _create_clipped_study(study, trials)
        clipped_study.ask()
        new_trial = clipped_study.get_trials(deepcopy=False)[-1]
        return super().sample_relative(clipped_study, new_trial, search_space)


def _create_clipped_study(study: optuna.Study, trials: list[FrozenTrial]) -> optuna.Study:
    successful_trials = list(filter(is_successful, trials))
    scores = get_signed_scores(study, successful_trials)  # [trial, objective]
    lower_bound = np.quantile(scores, GP_CLIP_QUANTILE, axis=0, method="lower")  # [objective]
    scores = scores.clip(lower_bound)
    # Optuna treats a standard deviation below 1e-10 as zero, so scores are scaled to [-1, 1].
    scale = np.abs(scores).max(axis=0).clip(1e-300)
    scores_by_number = dict(zip((t.number for t in successful_trials), scores, strict=True))

    clipped_study = optuna.create_study(directions=["maximize"] * len(lower_bound))
    for trial in trials:
        state, values = TrialState.RUNNING, None
        if trial.state.is_finished():
            state = TrialState.COMPLETE
            values = (scores_by_number.get(trial.number, lower_bound) / scale).tolist()
        clipped_study.add_trial(
            create_trial(
                state=state, values=values, params=trial.params, distributions=trial.distributions
            )
        )
    return clipped_study


class AutoSampler(SubsetTPESampler):
    """The Gaussian process for a small single-objective search with a numeric range, else TPE."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed=seed)
        self._gp_sampler = ClippedGPSampler(seed)

    @override
    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: SearchSpace
    ) -> dict[str, Any]:
        has_range = any(not isinstance(d, CategoricalDistribution) for d in search_space.values())
        if (
            has_range
            and len(study.directions) == 1
            and len(search_space) <= AUTO_MAX_GP_DIMENSION_COUNT
            and trial.number < AUTO_MAX_GP_TRIAL_COUNT
        ):
            return self._gp_sampler.sample_relative(study, trial, search_space)
        return super().sample_relative(study, trial, search_space)


def _create_qmc_sampler(seed: int) -> samplers.BaseSampler:
    # The study stores the index in the sequence, so every run needs the same scrambling seed.
    return samplers.QMCSampler(
        scramble=True,
        seed=0,
        independent_sampler=samplers.RandomSampler(seed),
        warn_independent_sampling=False,
    )


class SamplerSpec(NamedTuple):
    """One value of the `sampler` option.

    Attributes:
        factory: Creates the Optuna sampler from a seed.
        is_adaptive: Whether results affect its samples.
        is_grid: Whether it enumerates every dimension, which leaves none to sample.
    """

    factory: Callable[[int], samplers.BaseSampler]
    is_adaptive: bool = True
    is_grid: bool = False

    def select_grid_dimensions(self, dimensions: Iterable[Dimension]) -> list[Dimension]:
        return [dimension for dimension in dimensions if self.is_grid or dimension.kind == "grid"]


DEFAULT_SAMPLER = "auto"
SAMPLERS = {
    "auto": SamplerSpec(AutoSampler),
    "tpe": SamplerSpec(SubsetTPESampler),
    "gp": SamplerSpec(ClippedGPSampler),
    "qmc": SamplerSpec(_create_qmc_sampler, is_adaptive=False),
    "nsga2": SamplerSpec(lambda seed: samplers.NSGAIISampler(population_size=16, seed=seed)),
    "random": SamplerSpec(samplers.RandomSampler, is_adaptive=False),
    "grid": SamplerSpec(samplers.RandomSampler, is_adaptive=False, is_grid=True),
}
