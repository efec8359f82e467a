"""Deciding whether to stop a long trial early."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, median

import optuna
from optuna.trial import FrozenTrial, TrialState

from analysis.schema import Objective, TrialRecord
from trainables.protocol import SEGMENT_COUNT, Outcome

MIN_COMPLETE_TRIAL_COUNT = 4


class TrialPruner:
    """Prunes a trial that is below the median of the complete trials and will stay below it.

    Optuna's MedianPruner cannot be used: failed trials are COMPLETE in the study (see
    StudyReporter), so it would include them in the median.
    """

    def __init__(self, study: optuna.Study, objective: Objective, learns_suddenly: bool) -> None:
        self._study = study
        self._objective = objective
        self._learns_suddenly = learns_suddenly

    def compute_score(self, outcomes: Mapping[int, Outcome]) -> float | None:
        """Return the objective's mean over the seeds, or None unless it is finite on each."""
        # An objective such as the time to first success may be undefined early in training.
        metric = self._objective.metric
        scores = [outcome.metrics.get(metric, math.nan) for outcome in outcomes.values()]
        return fmean(scores) if scores and all(map(math.isfinite, scores)) else None

    def should_prune(
        self, trial: FrozenTrial, segment: int, records: Mapping[int, TrialRecord]
    ) -> bool:
        """Return whether to stop `trial`, which has just reported its score for `segment`.

        `records` holds the finished trials by Optuna's number.
        """
        # After a crash that lost a checkpoint, later segments may have been reported already.
        scores = {
            index: score for index, score in trial.intermediate_values.items() if index <= segment
        }
        complete_trials = [
            peer
            for peer in self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
            if records[peer.number].state == "complete"
        ]
        if len(scores) < 2 or len(complete_trials) < MIN_COMPLETE_TRIAL_COUNT:
            return False
        return self._is_below_median(scores, complete_trials) and not self._can_reach_median(
            scores, complete_trials
        )

    def _is_below_median(
        self, scores: Mapping[int, float], complete_trials: Sequence[FrozenTrial]
    ) -> bool:
        """Compare the best of `scores` with the complete trials' median at the latest segment."""
        sign, segment = self._objective.sign, max(scores)
        peer_scores = [
            peer.intermediate_values[segment]
            for peer in complete_trials
            if segment in peer.intermediate_values
        ]
        best_signed_score = max(sign * score for score in scores.values())
        return bool(peer_scores) and best_signed_score < sign * median(peer_scores)

    def _can_reach_median(
        self, scores: Mapping[int, float], complete_trials: Sequence[FrozenTrial]
    ) -> bool:
        sign = self._objective.sign
        previous_segment, segment = sorted(scores)[-2:]
        slope = (scores[segment] - scores[previous_segment]) / (segment - previous_segment)
        if sign * slope <= 0:
            return False
        if self._learns_suddenly:
            return True
        # Most curves flatten, so linear extrapolation is an upper bound on the final score.
        extrapolated_score = scores[segment] + slope * (SEGMENT_COUNT - segment)
        final_median = median(peer.values[0] for peer in complete_trials)
        return bool(sign * (extrapolated_score - final_median) >= 0)
