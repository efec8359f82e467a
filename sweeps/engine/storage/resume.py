"""Deciding whether a run creates a sweep or resumes the stored one, and which trials it retries."""

import logging
import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from analysis.schema import CodeChange, Failure, SweepSpec, TrialRecord
from sweeps.engine.plan import Plan
from sweeps.engine.storage.compatibility import (
    check_code_changes,
    list_differences,
    require_same_configs,
    require_same_experiment,
)
from sweeps.engine.storage.fingerprint import compute_fingerprint
from sweeps.engine.storage.paths import SweepDirectory
from sweeps.engine.storage.preflight import refuse_foreign_paths
from sweeps.engine.storage.snapshot import FORMAT, SEARCH_STUDY, StudySnapshot
from sweeps.engine.storage.trial_files import TrialFiles
from trainables.protocol import Config


@dataclass(frozen=True)
class ResumeDecision:
    is_resumed: bool  # False if the sweep is new, or replaces one that has no results
    has_code_changed: bool
    spec: SweepSpec  # the plan's spec with all accepted code changes
    definition: dict[str, Any]  # the new "definition" attribute of the search study
    retries: dict[str, list[int]]  # the numbers of the trials to retry, keyed by study name


def decide_resume(
    directory: SweepDirectory,
    snapshot: StudySnapshot,
    plan: Plan,
    checkpointed_params: Mapping[int, Config],
) -> ResumeDecision:
    """Compare `plan` with the stored sweep, without modifying any file.

    Raises:
        BadInput: The sweep has results or checkpoints that `plan` is incompatible with.
    """
    fingerprint = compute_fingerprint(plan.trainer)
    success_count = sum(record.state != "failed" for record in snapshot.get_records(SEARCH_STUDY))
    has_progress = bool(success_count or TrialFiles(directory.trials).find_checkpoints())
    is_resumed = bool(snapshot.definition) and not list_differences(snapshot.description, plan)
    code_changes: list[str] = []
    if snapshot.definition and has_progress:
        require_same_experiment(directory, snapshot, plan)
        require_same_configs(directory, snapshot, plan, checkpointed_params)
        code_changes = check_code_changes(directory, snapshot, plan, fingerprint)
    has_code_changed = bool(code_changes)

    history = snapshot.description.code_changes if is_resumed else ()
    if has_code_changed:
        change = CodeChange(changes=tuple(code_changes), finished_trial_count=success_count)
        history = (*history, change)
    spec = plan.description.model_copy(update={"code_changes": history})
    definition = {
        "format": FORMAT,
        "id": snapshot.definition["id"] if is_resumed else uuid.uuid4().hex,
        "description": spec.model_dump(),
        "fingerprint": fingerprint,
    }

    retries = {}
    if is_resumed:
        retries[SEARCH_STUDY] = select_retries(
            snapshot.studies[SEARCH_STUDY].records, plan, has_code_changed
        )
        if snapshot.confirmations and plan.confirm_seeds and not has_code_changed:
            study_name = snapshot.confirmations[-1]
            retries[study_name] = select_retries(snapshot.studies[study_name].records, plan)
    return ResumeDecision(is_resumed, has_code_changed, spec, definition, retries)


def select_retries(
    records: Mapping[int, TrialRecord], plan: Plan, has_code_changed: bool = False
) -> list[int]:
    """Return the numbers of the failed trials that may succeed in this run."""
    # Without any success, the trainable or its environment may have been fixed.
    retry_all = has_code_changed or all(record.state == "failed" for record in records.values())

    def should_retry(failure: Failure) -> bool:
        if retry_all or failure.kind == "lost":
            return True
        is_timeout_longer = (failure.trial_timeout or 0) < plan.trial_timeout < math.inf
        return failure.kind == "timed_out" and is_timeout_longer

    return [
        number
        for number, record in records.items()
        if record.failure and should_retry(record.failure)
    ]


def refuse_unknown_data(
    directory: SweepDirectory, snapshot: StudySnapshot, has_unknown_trials: bool
) -> None:
    """Raise BadInput if this run could overwrite trials that `snapshot` has no record of.

    `has_unknown_trials` is True if the database holds Optuna trials but no sweep definition.
    """
    trial_roots = {directory.path / f"confirm-{len(snapshot.confirmations) + 1}"}
    if not snapshot.definition:
        trial_roots |= {directory.trials, *directory.path.glob("confirm-*")}
    paths = [directory.study] if has_unknown_trials else []
    paths += sorted(root for root in trial_roots if TrialFiles(root).find_files())
    refuse_foreign_paths(directory.path, paths)


def discard_checkpoints(directory: SweepDirectory) -> None:
    """Delete the search's checkpoints, so that no trial is trained by two versions of the code."""
    if trial_count := TrialFiles(directory.trials).remove_checkpoints():
        logging.getLogger(__name__).warning(
            "The code has changed, so %d unfinished trial(s) restart without a checkpoint.",
            trial_count,
        )
