"""The tables and statistics of a sweep, from which figures and the summary are built."""

from __future__ import annotations  # inspect.signature() cannot resolve TYPE_CHECKING imports

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from analysis.details import Details
from analysis.fixed_fields import describe_fixed_fields
from analysis.schema import DEFAULTS_TRIAL, Objective, SweepSpec, TrialRecord
from analysis.stats.axes import Axis
from analysis.stats.confirmation import Verdict, compare_finalists
from analysis.stats.score_scale import ScoreScale, fit_record_scale
from analysis.stats.seed_variation import is_seed_independent
from analysis.tidy import build_tidy_rows, to_cell

if TYPE_CHECKING:
    from analysis.stats.ablation import Ablation
    from analysis.stats.sensitivity import Sensitivity

EXTRA_FINALISTS = 2  # in addition to the best trial of each objective


class BaseResults:
    """The tables and statistics of a sweep. Each is computed on first use and cached.

    Args:
        description: The sweep's search space, objectives and fixed fields.
        records: The finished trials of the search and of the current confirmation.
        details: Loads the curves and arrays of a search trial, given its number.

    Attributes:
        search: The records of the search stage.
        confirmed: The records of the confirmation stage.
    """

    def __init__(
        self,
        description: SweepSpec,
        records: Sequence[TrialRecord],
        details: Callable[[int], Details] = lambda trial: Details(),
    ) -> None:
        self.description = description
        self.details = details  # called with the number of a search trial
        self.records = list(records)
        self.search = [record for record in records if record.stage == "search"]
        self.confirmed = [record for record in records if record.stage == "confirm"]
        self._ablations: dict[str, list[Ablation]] = {}
        self._sensitivities: dict[str, Sensitivity | str] = {}  # a string is the failure reason
        self._seed_independence: dict[str, bool] = {}
        self._plot_scales: dict[str, ScoreScale] = {}

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per trial and seed, with the columns of `latentsweep export`."""
        header, rows = build_tidy_rows(self.description, self.records)
        first_metric = header.index(self.get_column(self.description.objectives[0]))
        metrics = dict.fromkeys(header[first_metric:], float)
        return pd.DataFrame(rows, columns=header).astype(metrics)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row per search trial: state, searched fields and mean objectives (NaN if failed)."""
        searched = self.description.searched
        objectives = self.description.objectives
        rows = []
        for record in self.search:
            means = {} if record.state == "failed" else record.means()
            settings = [to_cell(record.params[name]) for name in searched]
            scores = [means.get(objective.metric, np.nan) for objective in objectives]
            rows.append([record.trial, record.state, *settings, *scores])
        header = ["trial", "state", *searched, *map(self.get_column, objectives)]
        return pd.DataFrame(rows, columns=header).set_index("trial")

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """The complete rows of `trials`, sorted by the first objective with the best first."""
        objective = self.description.objectives[0]
        complete = self.trials[self.trials["state"] == "complete"]
        return complete.sort_values(
            self.get_column(objective), ascending=objective.sign < 0, kind="stable"
        )

    @cached_property
    def pareto(self) -> pd.DataFrame:
        """The rows of `ranked` that no other trial dominates."""
        values = self._get_signed_scores(self.ranked).to_numpy()
        on_front = np.ones(len(values), dtype=bool)
        for index, point in enumerate(values):
            if on_front[index]:
                on_front &= (values > point).any(axis=1) | (values == point).all(axis=1)
        return self.ranked[on_front]

    @cached_property
    def baseline_trial(self) -> int:
        """The number of the search trial with the default parameters, or else DEFAULTS_TRIAL."""
        matching_trials = (r.trial for r in self.search if self.description.is_baseline(r.params))
        return next(matching_trials, DEFAULTS_TRIAL)

    def finalists(self) -> list[int]:
        """Select the trials to confirm. The trial with the default parameters is excluded.

        Returns:
            Trial numbers: the best trial of each objective, then those with the best worst-case
                rank over all objectives, Pareto-optimal ones first.
        """
        values = self._get_signed_scores(self.ranked[self.ranked.index != self.baseline_trial])
        if values.empty:
            return []
        order = values.rank(ascending=False).max(axis=1).sort_values(kind="stable").index
        on_front = order.isin(self.pareto.index)
        candidates = dict.fromkeys([*values.idxmax(), *order[on_front], *order[~on_front]])
        return [int(trial) for trial in candidates][: values.shape[1] + EXTRA_FINALISTS]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """One verdict per objective. The list is empty until a finalist is confirmed."""
        verdicts = (
            compare_finalists(self.description, objective, self.search, self.confirmed)
            for objective in self.description.objectives
        )
        return [verdict for verdict in verdicts if verdict]

    @cached_property
    def best(self) -> TrialRecord | None:
        """The complete trial with the best mean of the first objective, or None.

        After confirmation, only the confirmation's trials and seeds are compared.
        """
        return self.description.select_best_trial(self.confirmed or self.search)

    def objective(self, metric: str | None = None) -> Objective:
        """Look up an objective by its metric.

        Args:
            metric: The objective's metric. None selects the first objective.

        Returns:
            The objective, with its `metric` and `direction`.

        Raises:
            LookupError: No objective has that metric.
        """
        for objective in self.description.objectives:
            if metric in (None, objective.metric):
                return objective
        metrics = [objective.metric for objective in self.description.objectives]
        raise LookupError(f"metric={metric!r} is not among the objectives {metrics}.")

    def get_column(self, objective: Objective) -> str:
        """Return the name of the objective's column in `table` and `trials`."""
        return self.description.get_column(objective.metric)

    def is_seed_independent(self, objective: Objective) -> bool:
        """Return whether every complete trial has identical scores on all of its seeds."""
        metric = objective.metric
        if metric not in self._seed_independence:
            self._seed_independence[metric] = is_seed_independent(self.records, metric)
        return self._seed_independence[metric]

    def get_plot_scale(self, objective: Objective) -> ScoreScale:
        """Return the scale for figures of the search, which also show the pruned trials."""
        if objective.metric not in self._plot_scales:
            axes = [Axis(d) for d in self.description.dimensions if d.size > 1]
            plotted_records = [record for record in self.search if record.state != "failed"]
            scale = fit_record_scale(plotted_records, objective, axes)
            if not scale.is_ranked and (sensitivity := self.sensitivity(objective.metric)):
                scale = sensitivity.score_scale
            self._plot_scales[objective.metric] = scale
        return self._plot_scales[objective.metric]

    def sensitivity(self, metric: str | None = None) -> Sensitivity | None:
        """Estimate how an objective depends on each searched field.

        Args:
            metric: The objective's metric. None selects the first objective.

        Returns:
            The analysis, or None if there are too few complete trials or the metric is constant.
                `explain_missing_sensitivity` gives the reason.

        Raises:
            LookupError: No objective has that metric.
        """
        result = self._compute_sensitivity(self.objective(metric))
        return None if isinstance(result, str) else result

    def explain_missing_sensitivity(self, metric: str | None = None) -> str | None:
        """Return the reason why `sensitivity(metric)` is None, if it is."""
        result = self._compute_sensitivity(self.objective(metric))
        return result if isinstance(result, str) else None

    def _compute_sensitivity(self, objective: Objective) -> Sensitivity | str:
        from analysis.stats.sensitivity import SensitivityUnavailableError, compute_sensitivity

        if objective.metric not in self._sensitivities:
            result: Sensitivity | str
            seed_independent = self.is_seed_independent(objective)
            try:
                with threadpool_limits(1):  # threads slow down small matrix operations
                    result = compute_sensitivity(
                        self.description, objective, self.search, seed_independent
                    )
            except SensitivityUnavailableError as error:
                result = str(error)
            except np.linalg.LinAlgError as error:
                result = f"Fitting the Gaussian process to {objective.metric} failed: {error}."
            self._sensitivities[objective.metric] = result
        return self._sensitivities[objective.metric]

    def ablations(self, metric: str | None = None) -> list[Ablation]:
        """Compare the levels of each searched field, with the other fields as strata.

        Args:
            metric: The objective's metric. None selects the first objective.

        Returns:
            One ablation per field. The list is empty unless every field is a list of choices.

        Raises:
            LookupError: No objective has that metric.
        """
        from analysis.stats.ablation import ablate_each_field

        objective = self.objective(metric)
        if objective.metric not in self._ablations:
            ablations = ablate_each_field(
                self.description, objective, self.table, self.is_seed_independent(objective)
            )
            self._ablations[objective.metric] = list(ablations)
        return self._ablations[objective.metric]

    def describe_fixed_fields(self) -> dict[str, str]:
        """Return the value of each field that is not searched, as the trials were trained."""
        return describe_fixed_fields(self.description, self.records)

    def _get_signed_scores(self, trials: pd.DataFrame) -> pd.DataFrame:
        """Return the objective columns of `trials`, signed so that higher is better."""
        objectives = self.description.objectives
        columns = trials[[self.get_column(objective) for objective in objectives]].astype(float)
        return columns * [objective.sign for objective in objectives]
