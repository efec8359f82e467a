"""Creating the two stages of a sweep: the search, and the confirmation of its finalists."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from analysis.assembly import ConfirmationRound
from analysis.schema import DEFAULTS_TRIAL, TrialRecord
from sweeps.engine.options import MAX_SEEDS
from sweeps.engine.plan import Plan
from sweeps.engine.search.suggester import ParameterSuggester
from sweeps.engine.stage_spec import StageSpec
from sweeps.engine.storage.checkpoints import CheckpointStore, ExternalCheckpointStore
from sweeps.engine.storage.database import StudyDatabase
from sweeps.engine.storage.results import get_confirmations
from sweeps.engine.storage.snapshot import SEARCH_STUDY
from sweeps.engine.storage.trial_files import TrialFiles
from trainables.protocol import LongTrainer


def create_search_stage(database: StudyDatabase, plan: Plan) -> StageSpec:
    study = database.load_study(SEARCH_STUDY)
    description = plan.description
    suggester = ParameterSuggester(
        study, database.storage, description, plan.sampler, plan.starting_points
    )
    # The points of a grid are compared with each other, so each has to finish.
    prunes = plan.prune and not suggester.has_grid and len(description.objectives) == 1
    return StageSpec(
        name="search",
        study=study,
        trial_count=plan.trials,
        seeds=description.seeds,
        select_params=lambda trial_id, number: (number, suggester.suggest_params(trial_id)),
        files=TrialFiles(database.directory.trials),
        checkpoints=_create_checkpoint_store(database, plan, database.directory.trials),
        resolve_config=plan.resolve_config,
        adaptive=suggester.is_adaptive_within(plan.trials),
        prunes=prunes,
        long_trainer=_get_long_trainer(plan, prunes),
    )


def create_confirmation_stage(
    database: StudyDatabase, plan: Plan, search_records: Sequence[TrialRecord], seed_count: int
) -> StageSpec | None:
    """Return the confirmation of `search_records`, or None if there is nothing to confirm.

    `seed_count` is less than `plan.confirm_seeds` if the timeout allows no more.
    """
    confirmation = _find_or_create_round(database, plan, search_records, seed_count)
    if confirmation is None:
        return None
    study_name, confirmation_round = confirmation
    description = plan.description
    params_by_number = {record.trial: record.params for record in search_records}

    def select_params(trial_id: int, number: int) -> tuple[int, dict[str, Any]]:
        search_number = confirmation_round.entrants[number]
        if search_number == DEFAULTS_TRIAL:
            return search_number, description.baseline or {}
        params = params_by_number[search_number]
        return search_number, {
            dimension.name: dimension.restore_value(params[dimension.name])
            for dimension in description.dimensions
        }

    directory = database.directory.path / study_name
    return StageSpec(
        name="confirm",
        study=database.load_study(study_name),
        trial_count=len(confirmation_round.entrants),
        seeds=confirmation_round.seeds,
        select_params=select_params,
        files=TrialFiles(directory),
        checkpoints=_create_checkpoint_store(database, plan, directory),
        resolve_config=plan.resolve_config,
        long_trainer=_get_long_trainer(plan, prunes=False),
    )


def _find_or_create_round(
    database: StudyDatabase, plan: Plan, search_records: Sequence[TrialRecord], seed_count: int
) -> tuple[str, ConfirmationRound] | None:
    """Return a study name and its round: the latest if it is current, or one on unused seeds."""
    snapshot = database.read_snapshot()
    confirmations = get_confirmations(snapshot)
    round_number = len(confirmations) + 1
    first_seed = round_number * MAX_SEEDS
    # Only the stored description has the accepted code changes.
    planned_round = ConfirmationRound.from_search(
        snapshot.description, search_records, range(first_seed, first_seed + seed_count)
    )
    if confirmations and (latest := confirmations[-1]).round.matches_round(planned_round):
        if seed_count:
            is_reusable = seed_count <= len(latest.round.seeds) <= plan.confirm_seeds
        else:
            is_reusable = latest.is_complete
        if is_reusable:
            return latest.study_name, latest.round
    if not seed_count or not planned_round.entrants:
        return None
    study_name = f"confirm-{round_number}"
    database.create_study(study_name, plan.description, "round", planned_round.model_dump())
    return study_name, planned_round


def _get_long_trainer(plan: Plan, prunes: bool) -> LongTrainer | None:
    """Return the trainer if its trials have to pause, for pruning or for checkpoints."""
    trainer = plan.trainer
    return trainer if isinstance(trainer, LongTrainer) and (prunes or trainer.resumes) else None


def _create_checkpoint_store(
    database: StudyDatabase, plan: Plan, directory: Path
) -> CheckpointStore:
    if plan.checkpoints and isinstance(plan.trainer, LongTrainer):
        snapshot = database.read_snapshot()
        namespace = snapshot.definition["id"]
        if change_count := len(snapshot.description.code_changes):
            namespace += f"-{change_count}"  # Checkpoints of the earlier code must not be loaded.
        return ExternalCheckpointStore(directory, plan.checkpoints, namespace)
    return CheckpointStore(directory)
