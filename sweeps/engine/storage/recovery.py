"""Rebuilding a corrupt or missing study database from its backup."""

import logging
import uuid
from pathlib import Path

from optuna.storages import InMemoryStorage, RDBStorage

from sweeps.engine.storage.atomic import ensure_database
from sweeps.engine.storage.distributions import set_param
from sweeps.engine.storage.errors import CorruptDatabaseError, StorageError
from sweeps.engine.storage.optuna_tables import create_optuna_study, save_trials
from sweeps.engine.storage.paths import SweepDirectory
from sweeps.engine.storage.snapshot import (
    RECORD_KEY,
    SEARCH_STUDY,
    StudySnapshot,
    read_backup,
    read_database,
)
from sweeps.engine.storage.trial_files import TrialFiles


def repair_database(directory: SweepDirectory) -> None:
    """Rebuild the database from the backup if it is corrupt or missing.

    Raises:
        StorageError: The database is corrupt, and the backup is missing or corrupt too.
    """
    try:
        read_database(directory, check_integrity=True)
        return
    except CorruptDatabaseError:
        if not directory.backup.exists():
            raise
    backup = read_backup(directory)
    if not backup.definition:
        raise StorageError(f"Both {directory.study} and its backup are damaged. Restore a copy.")
    # Unfinished trials will get new parameters, which invalidates their checkpoints.
    TrialFiles(directory.trials).remove_checkpoints()
    suffix = f".damaged-{uuid.uuid4().hex[:8]}"
    for path in directory.study.with_suffix(".db-journal"), directory.study:
        if path.exists():
            path.rename(path.with_name(path.name + suffix))
    ensure_database(directory.study, lambda uri: _restore_from_backup(uri, backup))
    logging.getLogger(__name__).warning(
        "%s was damaged or missing, and has been rebuilt from its backup with %d finished trials.",
        directory.study,
        len(backup.get_records(SEARCH_STUDY)),
    )


def _restore_from_backup(uri: str, backup: StudySnapshot) -> None:
    """Write each trial as RUNNING. The TrialManager later reports its record to Optuna."""
    disk, memory = RDBStorage(uri), InMemoryStorage()
    path = Path(str(disk.engine.url.database))
    spec = backup.description
    for name in SEARCH_STUDY, *backup.confirmations:
        stored_study = backup.studies[name]
        dimensions = spec.dimensions if name == SEARCH_STUDY else ()
        create_optuna_study(disk, name, spec, stored_study.attributes)
        study = create_optuna_study(memory, name, spec, {})
        for number in range(max(stored_study.records, default=-1) + 1):
            trial_id = memory.create_new_trial(memory.get_study_id_from_name(name))
            if record := stored_study.records.get(number):
                memory.set_trial_user_attr(trial_id, RECORD_KEY, record.model_dump())
                for dimension in dimensions:
                    set_param(memory, trial_id, dimension, record.params[dimension.name])
        save_trials(path, name, study.get_trials(deepcopy=False), {})
    disk.engine.dispose()
