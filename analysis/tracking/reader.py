"""Reading a sweep from MLflow."""

import json
import logging
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from analysis.assembly import Confirmation, ConfirmationRound, build_results, format_baseline
from analysis.details import ARRAYS_FILE, CURVES_FILE, Details, read_details
from analysis.results import Results
from analysis.schema import SweepSpec, TrialRecord
from analysis.store_layout import get_sweep_directory, read_sweep_id
from analysis.tracking import keys
from analysis.tracking.client import Experiment, Run, RunArtifacts, SweepClient, ViewType
from analysis.tracking.locations import TrackingLocation, relocate_artifacts
from analysis.tracking.trial_tags import decode_config, decode_failure

DESCRIPTION_FILE = "sweep.json"
CONFIRMATION_FILE = "confirmation.json"
STATES = {status: state for state, status in keys.STATUSES.items()}


def create_client(tracking_uri: str) -> SweepClient:
    location = TrackingLocation(Path(), tracking_uri)
    if location.database and not location.is_missing:
        relocate_artifacts(location.database)
    return SweepClient(tracking_uri)


@dataclass(frozen=True)
class PublishedSweep:
    """A sweep's parent run. Its child runs are search trials, and its artifacts hold the rest."""

    client: SweepClient
    name: str
    experiment_id: str
    run_id: str

    def iter_trial_runs(self, view: int = ViewType.ACTIVE_ONLY) -> Iterator[Run]:
        child_filter = f"tags.`{keys.PARENT_TAG}` = '{self.run_id}'"
        token = None
        while True:
            page = self.client.search_runs(
                [self.experiment_id], child_filter, view, page_token=token
            )
            yield from (run for run in page if keys.TRIAL_TAG in run.data.tags)
            if not (token := page.token):
                return

    def write_description(self, description: SweepSpec) -> None:
        self.client.log_text(self.run_id, json.dumps(description.model_dump()), DESCRIPTION_FILE)

    def write_confirmation(
        self, confirmation_round: ConfirmationRound | None, records: Sequence[TrialRecord]
    ) -> None:
        content = {
            "trials": confirmation_round.trials if confirmation_round else 0,  # for older readers
            "round": confirmation_round and confirmation_round.model_dump(),
            "records": [record.model_dump() for record in records],
        }
        self.client.log_text(self.run_id, json.dumps(content), CONFIRMATION_FILE)

    def load_results(self) -> Results:
        artifacts = RunArtifacts(self.client, self.client.get_run(self.run_id))
        spec_fields = artifacts.read_json(DESCRIPTION_FILE)
        if spec_fields is None:
            raise LookupError(
                f"MLflow lacks the artifact {DESCRIPTION_FILE} of {self.name}. "
                "Run the sweep's script again to publish it."
            )
        description = SweepSpec(**spec_fields)
        # Keyed by trial number, because paging may return a run twice while runs are being added.
        search = {}
        run_ids = {}
        for run in self.iter_trial_runs():
            if run.info.status in STATES:
                record = _read_record(run, description)
                search[record.trial] = record
                run_ids[record.trial] = run.info.run_id
        records = [search[trial] for trial in sorted(search)]
        details = lru_cache(16)(lambda trial: self._download_details(run_ids[trial]))
        confirmations = self._read_confirmations(artifacts, description)
        results, _ = build_results(description, records, confirmations, details)
        return results

    @staticmethod
    def _read_confirmations(artifacts: RunArtifacts, description: SweepSpec) -> list[Confirmation]:
        content = artifacts.read_json(CONFIRMATION_FILE)
        if not content or not content["records"]:
            return []
        records = [TrialRecord(**record) for record in content["records"]]
        if "round" in content:
            return [Confirmation(ConfirmationRound(**content["round"]), records)]
        # Older releases published no round. The defaults, if any, were the last record.
        has_baseline = description.is_baseline(records[-1].params)
        confirmation_round = ConfirmationRound(
            trials=content["trials"],
            baseline=format_baseline(description) if has_baseline else None,
            seeds=tuple(records[0].seeds),
            entrants=tuple(record.trial for record in records),
        )
        return [Confirmation(confirmation_round, records)]

    def _download_details(self, run_id: str) -> Details:
        artifacts = RunArtifacts(self.client, self.client.get_run(run_id))
        with tempfile.TemporaryDirectory() as directory:
            for path in artifacts.list_paths() & {ARRAYS_FILE, CURVES_FILE}:
                artifacts.download_file(path, Path(directory))
            return read_details(Path(directory))


def find_published_sweep(
    client: SweepClient, name: str, sweep_id: str = ""
) -> PublishedSweep | None:
    """Return the sweep with `sweep_id`, or else the newest, with a warning if there are several."""
    runs = _find_parent_runs(client, name, sweep_id)
    if not runs:
        return None
    if not sweep_id and len(runs) > 1:
        logging.getLogger(__name__).warning(
            "%s\nUsing the newest. To select another, pass the store that ran it with --store.",
            _describe_candidates(name, runs),
        )
    return PublishedSweep(client, name, runs[0].info.experiment_id, runs[0].info.run_id)


def _find_parent_runs(client: SweepClient, name: str, sweep_id: str = "") -> list[Run]:
    """Return the parent runs with `sweep_id`, or all of them if it is empty, newest first."""
    experiment = client.get_experiment_by_name(name)
    if experiment is None or experiment.lifecycle_stage != "active":
        return []
    condition = f"tags.`{keys.SWEEP_TAG}` {'=' if sweep_id else '!='} '{sweep_id}'"
    return list(client.search_runs([experiment.experiment_id], condition))


def _describe_candidates(name: str, runs: Sequence[Run]) -> str:
    lines = [f"MLflow holds {len(runs)} sweeps named {name!r}, and the store holds none:"]
    for run in runs:
        start_time = datetime.fromtimestamp(run.info.start_time / 1000)
        lines.append(f"  {run.data.tags[keys.SWEEP_TAG]}, started {start_time:%Y-%m-%d %H:%M}")
    return "\n".join(lines)


def list_published_names(client: SweepClient) -> list[str]:
    """Return the names of the experiments that hold a sweep, the most recently run first."""
    experiments: list[Experiment] = []
    token = None
    while True:
        page = client.search_experiments(
            filter_string=f"tags.`{keys.LAST_RUN_TAG}` != ''", page_token=token
        )
        experiments += page
        if not (token := page.token):
            break
    experiments.sort(key=lambda experiment: experiment.tags[keys.LAST_RUN_TAG], reverse=True)
    return [experiment.name for experiment in experiments]


def load(
    name: str,
    store: str | Path = ".",
    tracking_uri: str | None = None,
    *,
    sweep_id: str | None = None,
) -> Results:
    """Return a sweep's results as MLflow has them, also while it runs.

    Args:
        name: The sweep's name.
        store: The directory that holds results/. Its sweep of that name is the one returned.
        tracking_uri: By default MLFLOW_TRACKING_URI, or else mlflow.db in `store`.
        sweep_id: Selects one of several sweeps named `name`, instead of the one in `store`.

    Returns:
        The results of the trials that have been published so far.

    Raises:
        LookupError: MLflow lacks the sweep, or has several and neither argument selects one.
    """
    root = Path(store).expanduser()
    location = TrackingLocation(root, tracking_uri)
    if location.is_missing:
        raise LookupError(
            f"{location.database} does not exist. Pass the directory that holds it as `store`."
        )
    if sweep_id is not None and not re.fullmatch(r"\w+", str(sweep_id)):
        raise LookupError(f"sweep_id={sweep_id!r} is not a sweep's id, which is hexadecimal.")
    client = create_client(location.uri)
    directory = get_sweep_directory(root, name)
    local_id = read_sweep_id(directory)
    selected_id = sweep_id or local_id or ""
    runs = _find_parent_runs(client, name, selected_id)
    if not runs and sweep_id:
        raise LookupError(f"No sweep named {name!r} has sweep_id={sweep_id!r} at {location}.")
    if not runs and local_id:
        raise LookupError(
            f"The sweep in {directory} is not published at {location}. Run its script to publish "
            "it there, or pass another `store` or `tracking_uri`."
        )
    if not runs:
        raise LookupError(f"No sweep is named {name!r}. Known: {list_published_names(client)}.")
    if not selected_id and len(runs) > 1:
        raise LookupError(
            f"{_describe_candidates(name, runs)}\n"
            "Pass the `store` that ran the sweep, or one of these ids as `sweep_id`."
        )
    sweep = PublishedSweep(client, name, runs[0].info.experiment_id, runs[0].info.run_id)
    return sweep.load_results()


def _read_record(run: Run, description: SweepSpec) -> TrialRecord:
    tags = run.data.tags
    params = run.data.params
    seeds: dict[int, dict[str, float]] = {seed: {} for seed in description.seeds}
    for key, value in run.data.metrics.items():
        if seed_and_metric := keys.split_seed_key(key):
            seed, metric = seed_and_metric
            seeds[seed][metric] = value
    config = decode_config(tags)
    searched = config.get("params") or {
        name: params[keys.encode_key(name)] for name in description.searched
    }
    return TrialRecord(
        trial=int(tags[keys.TRIAL_TAG]),
        state=STATES[run.info.status],
        params={d.name: d.restore_value(searched[d.name]) for d in description.dimensions},
        implied=config.get("implied"),
        seeds=seeds,
        failure=decode_failure(tags),
    )
