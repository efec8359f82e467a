"""A sweep's Optuna database: one study for the search, and one for each confirmation."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import optuna
from optuna.storages import BaseStorage, InMemoryStorage, RDBStorage
from optuna.trial import FrozenTrial, TrialState

from analysis.schema import SweepSpec, TrialRecord
from analysis.tracking.locations import build_sqlite_uri
from sweeps.engine.plan import Plan
from sweeps.engine.storage.atomic import ensure_database
from sweeps.engine.storage.optuna_tables import create_optuna_study, save_trials
from sweeps.engine.storage.paths import SweepDirectory
from sweeps.engine.storage.recovery import repair_database
from sweeps.engine.storage.resume import decide_resume, discard_checkpoints, refuse_unknown_data
from sweeps.engine.storage.snapshot import (
    BUSY_TIMEOUT_SECONDS,
    RECORD_KEY,
    SEARCH_STUDY,
    Entry,
    StudySnapshot,
    add_to_backup,
    read_database,
    write_backup,
)
from sweeps.engine.storage.trial_files import TrialFiles


def get_trial_records(trials: Iterable[FrozenTrial]) -> dict[int, TrialRecord]:
    """Return the record of each trial that has one, keyed by Optuna's trial number."""
    return {
        trial.number: TrialRecord(**record)
        for trial in trials
        if (record := trial.user_attrs.get(RECORD_KEY))
    }


class StudyDatabase:
    """Write access to the database. Only the process that holds the sweep's lock may open it.

    Studies are loaded into `storage`, which is in memory. A change to a trial there is persisted
    only by `save_trials`.
    """

    def __init__(self, directory: SweepDirectory) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.directory = directory
        repair_database(directory)
        ensure_database(directory.study, lambda uri: RDBStorage(uri).engine.dispose())
        self._disk = RDBStorage(
            build_sqlite_uri(directory.study),
            engine_kwargs={"connect_args": {"timeout": BUSY_TIMEOUT_SECONDS}},
        )
        self.storage = InMemoryStorage()

    def close(self) -> None:
        self._disk.engine.dispose()

    def read_snapshot(self) -> StudySnapshot:
        return read_database(self.directory)

    def load_study(self, name: str) -> optuna.Study:
        """Return the in-memory study, copying it from disk on first use."""
        disk, memory = self._disk, self.storage
        if name not in optuna.get_all_study_names(memory):
            disk_id = disk.get_study_id_from_name(name)
            memory_id = memory.create_new_study(disk.get_study_directions(disk_id), name)
            for key, value in _filter_sampler_state(disk.get_study_system_attrs(disk_id)).items():
                memory.set_study_system_attr(memory_id, key, value)
            for trial in disk.get_all_trials(disk_id):
                memory.create_new_trial(memory_id, trial)
        return optuna.load_study(study_name=name, storage=memory)

    def create_study(self, name: str, spec: SweepSpec, key: str, value: Any) -> None:
        """Create a study with the user attribute `key`, replacing any study of that name.

        Readers ignore a study without the attribute, which a crash in this method can leave.
        """
        if name in optuna.get_all_study_names(self._disk):
            optuna.delete_study(study_name=name, storage=self._disk)
        create_optuna_study(self._disk, name, spec, {key: value})
        add_to_backup(self.directory, Entry(name, key, json.dumps(value)))

    def save_trials(
        self, study_name: str, numbers: Iterable[int], finished_number: int | None = None
    ) -> None:
        """Persist the trials in one transaction, then back up the record of `finished_number`."""
        study_id = self.storage.get_study_id_from_name(study_name)
        trials = {number: _get_trial(self.storage, study_id, number) for number in numbers}
        sampler_state = _filter_sampler_state(self.storage.get_study_system_attrs(study_id))
        if trials:
            save_trials(self.directory.study, study_name, trials.values(), sampler_state)
        if finished_number is not None:
            record = trials[finished_number].user_attrs[RECORD_KEY]
            add_to_backup(self.directory, Entry(study_name, finished_number, json.dumps(record)))

    def set_run_status(
        self, plan: Plan, ending: str | None = None, published: bool = False
    ) -> None:
        """Store the state of the current run, which `latentsweep status` shows."""
        run_status = {"trials": plan.trials, "ending": ending, "published": published}
        self._set_search_attribute("run", run_status)

    def create_or_resume_sweep(self, plan: Plan) -> tuple[str, SweepSpec]:
        """Create the sweep, or check that `plan` can resume the stored one and update that.

        Returns:
            The sweep's unique id, and the plan's spec with all accepted code changes.

        Raises:
            BadInput: The directory holds results that `plan` is incompatible with.
        """
        snapshot = self.read_snapshot()
        has_unknown_trials = not snapshot.definition and self._has_trials()
        refuse_unknown_data(self.directory, snapshot, has_unknown_trials)
        checkpointed_params = self._get_checkpointed_params() if snapshot.definition else {}
        decision = decide_resume(self.directory, snapshot, plan, checkpointed_params)

        if decision.has_code_changed:
            discard_checkpoints(self.directory)
        if decision.is_resumed:
            for study_name, numbers in decision.retries.items():
                self._reopen_trials(study_name, numbers)
            # This comes last, so that a run after a crash detects the code change again.
            self._set_search_attribute("definition", decision.definition)
        else:  # No trial has succeeded and no checkpoint exists, so the definition is replaced.
            self.directory.backup.unlink(missing_ok=True)
            TrialFiles(self.directory.trials).remove_files()
            self.create_study(SEARCH_STUDY, decision.spec, "definition", decision.definition)
        self.set_run_status(plan)
        write_backup(self.directory, self.read_snapshot())
        return str(decision.definition["id"]), decision.spec

    def _set_search_attribute(self, key: str, value: Any) -> None:
        self._disk.set_study_user_attr(self._disk.get_study_id_from_name(SEARCH_STUDY), key, value)

    def _has_trials(self) -> bool:
        study_ids = map(self._disk.get_study_id_from_name, optuna.get_all_study_names(self._disk))
        return any(self._disk.get_n_trials(study_id) for study_id in study_ids)

    def _get_checkpointed_params(self) -> dict[int, dict[str, Any]]:
        """Return Optuna's parameters of each running search trial that has a checkpoint."""
        checkpoints = TrialFiles(self.directory.trials).find_checkpoints()
        numbers = {int(path.parent.name) for path in checkpoints}
        if not numbers:
            return {}
        study_id = self._disk.get_study_id_from_name(SEARCH_STUDY)
        trials = self._disk.get_all_trials(study_id, states=[TrialState.RUNNING])
        return {trial.number: trial.params for trial in trials if trial.number in numbers}

    def _reopen_trials(self, study_name: str, numbers: list[int]) -> None:
        """Reset finished trials to RUNNING, for which Optuna has no API.

        Retrying them as new trials would give one configuration two trial numbers.
        """
        study_id = self._disk.get_study_id_from_name(study_name)
        trials = [_get_trial(self._disk, study_id, number) for number in numbers]
        for trial in trials:
            trial.state = TrialState.RUNNING
            trial.values = None
            trial.datetime_complete = None
            trial.user_attrs.clear()
            trial.system_attrs.pop("constraints:failed", None)
        save_trials(self.directory.study, study_name, trials, {})


def _get_trial(storage: BaseStorage, study_id: int, number: int) -> FrozenTrial:
    return storage.get_trial(storage.get_trial_id_from_study_id_trial_number(study_id, number))


def _filter_sampler_state(system_attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the state that is valid in any storage, such as the QMC sampler's sequence index.

    The lists are NSGA-II's cache of trial ids, which differ between disk and memory.
    """
    return {key: value for key, value in system_attrs.items() if not isinstance(value, list)}
