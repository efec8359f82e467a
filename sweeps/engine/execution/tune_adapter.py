"""Run a stage on Ray Tune, with a searcher, stopper and callback that call the dispatcher."""

import re
import tempfile
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import Searcher

from sweeps.engine.execution import ray_patches
from sweeps.engine.execution.call_template import CallTemplate
from sweeps.engine.execution.dispatcher import Dispatcher
from sweeps.engine.trial_manager import TrialManager
from trainables.long_trainable import LongTrainable
from trainables.population_trainable import PopulationTrainable

MAX_WORKERS = 1024
ANSI_COLOR_PATTERN = re.compile(r"\x1b\[\d+m")


def run_tuner(trial_manager: TrialManager, dispatcher: Dispatcher, template: CallTemplate) -> None:
    """Train the unfinished trials of `trial_manager`, in processes forked from `template`."""
    trainable_class = LongTrainable if trial_manager.stage.long_trainer else PopulationTrainable
    trainable = tune.with_parameters(trainable_class, template=template.get_source())
    with (
        tempfile.TemporaryDirectory(prefix="latentsweep-") as storage_path,
        ray_patches.keep_starting_actors(),
    ):
        tune.Tuner(
            tune.with_resources(trainable, lambda config: config["placement"]),
            tune_config=tune.TuneConfig(
                search_alg=_DispatcherSearcher(dispatcher),
                num_samples=-1,
                max_concurrent_trials=min(trial_manager.trial_count, MAX_WORKERS),
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="populations",
                storage_path=storage_path,
                stop=_DispatcherStopper(dispatcher, template),
                callbacks=[_DispatcherCallback(dispatcher)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()


class _DispatcherSearcher(Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self._dispatcher = dispatcher

    def suggest(self, trial_id: str) -> Any:
        if self._dispatcher.finished:
            return Searcher.FINISHED
        population = self._dispatcher.assign_population(trial_id)
        if population is None:
            return None
        placement = self._dispatcher.create_placement_group_factory()
        return {"population": population, "placement": placement}

    def on_trial_complete(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing. The callback handles results, because it can also read the exception."""


class _DispatcherStopper(tune.Stopper):
    def __init__(self, dispatcher: Dispatcher, template: CallTemplate) -> None:
        self._dispatcher = dispatcher
        self._template = template

    def __getstate__(self) -> None:
        """Pickle no state. Tune pickles its stopper, but it is never restored."""

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        intermediate_result = result.pop("intermediate_result", None)
        if intermediate_result is None:
            return False
        return self._dispatcher.record_intermediate_result(trial_id, intermediate_result)

    def stop_all(self) -> bool:
        self._template.check_running()
        return self._dispatcher.run_periodic_checks()


class _DispatcherCallback(tune.Callback):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def on_trial_start(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._dispatcher.register_actor(trial.trial_id, trial.temporary_state.ray_actor)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        # Tune keeps each trial's last result in memory, so the weights are removed from it.
        if trained_trials := result.pop("trained"):
            self._dispatcher.record_trained_trials(trial.trial_id, trained_trials)
        self._dispatcher.release_trials(trial.trial_id, result.pop("released", ()))
        if crash := result.pop("crash", None):
            self._dispatcher.record_crash(trial.trial_id, crash)

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        self._dispatcher.finish_population(trial.trial_id)

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        # Trial.get_error reads a copy of this file that exists only after the Tuner has finished.
        error = Path(trial.error_file).read_text("utf-8", "replace") if trial.error_file else ""
        error = ANSI_COLOR_PATTERN.sub("", error).strip()
        self._dispatcher.finish_population(trial.trial_id, error)
