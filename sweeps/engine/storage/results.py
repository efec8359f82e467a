"""The `Results` of a stored sweep, for the driver, cluster downloads, `status` and the loaders."""

from dataclasses import dataclass

from analysis.assembly import Confirmation, ConfirmationRound, build_results
from analysis.details import read_details
from analysis.results import Results
from analysis.schema import SweepSpec
from sweeps.engine.storage.paths import SweepDirectory
from sweeps.engine.storage.snapshot import SEARCH_STUDY, StudySnapshot
from sweeps.engine.storage.trial_files import TrialFiles


@dataclass(frozen=True)
class StoredResults:
    results: Results
    confirmation_round: ConfirmationRound | None  # the round of `results.confirmed`
    best_files: TrialFiles  # holds the weights of `results.best`


def load_results(
    directory: SweepDirectory, snapshot: StudySnapshot, spec: SweepSpec | None = None
) -> StoredResults:
    """Build the results. `spec` overrides the stored spec, in which tuples have become lists."""
    search_files = TrialFiles(directory.trials)
    results, confirmation = build_results(
        spec or snapshot.description,
        snapshot.get_records(SEARCH_STUDY),
        get_confirmations(snapshot),
        lambda trial: read_details(search_files.get_trial_directory(trial)),
    )
    if confirmation is None:
        return StoredResults(results, None, search_files)
    confirmation_files = TrialFiles(directory.path / confirmation.study_name)
    return StoredResults(results, confirmation.round, confirmation_files)


def get_confirmations(snapshot: StudySnapshot) -> list[Confirmation]:
    """Return every confirmation, oldest first."""
    return [
        Confirmation(
            ConfirmationRound(**snapshot.studies[name].attributes["round"]),
            snapshot.get_records(name),
            name,
        )
        for name in snapshot.confirmations
    ]
