"""Publishing a sweep to MLflow as a parent run with a child run per trial. It is idempotent."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from analysis.details import ARRAYS_FILE, CURVES_FILE, Curves, read_curves
from analysis.escaping import escape_text
from analysis.output_directory import update_output_directory
from analysis.report.builder import upload_report, write_report
from analysis.results import Results
from analysis.schema import SweepSpec, TrialRecord, format_value
from analysis.tracking import keys
from analysis.tracking.client import Metric, Param, RunArtifacts, RunTag, ViewType
from analysis.tracking.reader import PublishedSweep, create_client
from analysis.tracking.saved_view import build_saved_view
from analysis.tracking.trial_tags import encode_record_tags
from sweeps.engine.storage.atomic import ensure_database
from sweeps.engine.storage.results import StoredResults
from sweeps.engine.storage.store import Store
from sweeps.engine.storage.trial_files import TrialFiles

MAX_CURVE_POINTS = 500


class _TrialRun(NamedTuple):
    """An MLflow child run. A trial can have several after a crash or a retry."""

    run_id: str
    revision: str | None
    is_complete: bool  # False if publishing was interrupted, or a failure tag is missing
    is_deleted: bool


class Publisher:
    def __init__(self, store: Store, spec: SweepSpec, sweep_id: str) -> None:
        self._store = store
        self._spec = spec
        self._sweep_id = sweep_id
        self._files = TrialFiles(store.get_directory(spec.name).trials)
        if store.tracking.database:
            ensure_database(store.tracking.database, create_client)
        self._client = create_client(store.tracking.uri)
        self._open_parent_run()
        self._load_trial_runs()

    @property
    def trial_count(self) -> int:
        return len(self._trial_runs)

    def _ensure_experiment(self) -> str:
        """Create or restore the sweep's experiment if necessary, and return its id."""
        name = self._spec.name
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            artifact_location = self._store.get_artifact_location(name)
            return str(self._client.create_experiment(name, artifact_location))
        if experiment.lifecycle_stage != "active":
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _open_parent_run(self) -> None:
        """Create or restore the parent run if necessary, and write the spec to it."""
        client, spec = self._client, self._spec
        experiment_id = self._ensure_experiment()
        filter_string = f"tags.`{keys.SWEEP_TAG}` = '{self._sweep_id}'"
        parents = client.search_runs([experiment_id], filter_string, ViewType.ALL, max_results=1)
        parent = parents[0] if parents else None
        if parent is None:
            tags = {keys.SWEEP_TAG: self._sweep_id}
            parent = client.create_run(experiment_id, tags=tags, run_name=spec.name)
        elif parent.info.lifecycle_stage != "active":
            client.restore_run(parent.info.run_id)
        self.sweep = PublishedSweep(client, spec.name, experiment_id, parent.info.run_id)
        self.sweep.write_description(spec)
        search_space = {dimension.name: str(dimension) for dimension in spec.dimensions}
        params = _build_params(spec.fixed | search_space)
        new_params = [param for param in params if param.key not in parent.data.params]
        client.log_batch(self.sweep.run_id, params=new_params)
        client.set_experiment_tag(experiment_id, *build_saved_view(self.sweep, spec))
        client.set_experiment_tag(experiment_id, keys.LAST_RUN_TAG, datetime.now(UTC).isoformat())

    def _load_trial_runs(self) -> None:
        self._trial_runs: dict[int, list[_TrialRun]] = defaultdict(list)
        for run in self.sweep.iter_trial_runs(ViewType.ALL):
            status, tags = run.info.status, run.data.tags
            has_failure_tags = {keys.FAILURE_TAG, keys.FAILURE_KIND_TAG} <= tags.keys()
            trial_run = _TrialRun(
                run.info.run_id,
                tags.get(keys.REVISION_TAG),
                is_complete=status != "RUNNING" and (has_failure_tags or status != "FAILED"),
                is_deleted=run.info.lifecycle_stage != "active",
            )
            self._trial_runs[int(tags[keys.TRIAL_TAG])].append(trial_run)

    def set_status(self, status: str) -> None:
        if status == "RUNNING":
            self._client.update_run(self.sweep.run_id, status)
        else:
            self._client.set_terminated(self.sweep.run_id, status)

    def publish_records(self, records: Iterable[TrialRecord]) -> None:
        """Leave exactly one complete, active run for each record, reusing one where possible."""
        for record in records:
            revision = repr(record.finished)
            runs = sorted(
                self._trial_runs[record.trial],
                key=lambda run: (run.is_deleted, not run.is_complete),
            )
            reusable = next((run for run in runs if run.revision == revision), None)
            # The others are duplicates or earlier revisions, such as a failure that was retried.
            self._delete_runs(run for run in runs if run is not reusable)
            if reusable and reusable.is_deleted:
                self._client.restore_run(reusable.run_id)
            if reusable and reusable.is_complete:
                run_id = reusable.run_id
            else:
                partial_run_id = reusable.run_id if reusable else None
                run_id = self._publish_trial(record, revision, partial_run_id)
            self._trial_runs[record.trial] = [
                _TrialRun(run_id, revision, is_complete=True, is_deleted=False)
            ]

    def publish_results(
        self, stored_results: StoredResults, provenance: Mapping[str, str], status: str | None
    ) -> None:
        """Publish the missing records, the confirmation and the best trial's weights.

        The parent run ends with `status`. If that is None, it is FINISHED if any trial succeeded.
        """
        results, files = stored_results.results, stored_results.best_files
        experiment_ids = [self.sweep.experiment_id]
        if self._client.search_runs(experiment_ids, "", ViewType.DELETED_ONLY, max_results=1):
            # A user may have deleted runs while the sweep ran.
            self._open_parent_run()
            self._load_trial_runs()
        self.publish_records(results.search)
        for trial in self._trial_runs.keys() - {record.trial for record in results.search}:
            self._delete_runs(self._trial_runs.pop(trial))
        run_id = self.sweep.run_id
        self._client.log_batch(run_id, tags=[RunTag(*tag) for tag in provenance.items()])
        self.sweep.write_confirmation(stored_results.confirmation_round, results.confirmed)
        if results.best and (weights_path := files.get_weights_path(results.best.trial)).exists():
            self._client.log_artifact(run_id, str(weights_path), "winner")
        has_success = any(record.state == "complete" for record in results.search)
        self.set_status(status or ("FINISHED" if has_success else "FAILED"))

    def add_report(self, results: Results, report_directory: Path) -> None:
        upload_report(self.sweep, results, report_directory)

    def _delete_runs(self, runs: Iterable[_TrialRun]) -> None:
        for run in runs:
            if not run.is_deleted:
                if not run.is_complete:
                    self._client.set_terminated(run.run_id, "KILLED")
                self._client.delete_run(run.run_id)

    def _publish_trial(self, record: TrialRecord, revision: str, run_id: str | None) -> str:
        """Create a run for `record`, or complete the run `run_id`, and return its id.

        Logging again adds no duplicates: MLflow skips a point with the same step, value and time.
        """
        tags = {
            keys.PARENT_TAG: self.sweep.run_id,
            keys.TRIAL_TAG: str(record.trial),
            keys.REVISION_TAG: revision,
            **record.provenance,
            **encode_record_tags(record),
        }
        if run_id:
            self._client.log_batch(run_id, tags=[RunTag(*tag) for tag in tags.items()])
            run = self._client.get_run(run_id)
        else:
            start_ms = int(record.started * 1000)
            run_name = f"trial {record.trial}"
            run = self._client.create_run(self.sweep.experiment_id, start_ms, tags, run_name)
            run_id = str(run.info.run_id)
        # MLflow's UI has only linear axes, so log-scale parameters are also logged as log10.
        log10_params = {
            keys.get_log10_key(dimension.name): round(math.log10(record.params[dimension.name]), 4)
            for dimension in self._spec.dimensions
            if dimension.log
        }
        params = _build_params(log10_params | self._spec.get_trial_config(record))
        self._client.log_batch(run_id, self._build_metrics(record), params, synchronous=True)
        directory = self._files.get_trial_directory(record.trial)
        artifacts = RunArtifacts(self._client, run)
        for path in filter(Path.exists, [directory / ARRAYS_FILE, directory / CURVES_FILE]):
            artifacts.upload_file(path)
        self._client.set_terminated(
            run_id, keys.STATUSES[record.state], int(record.finished * 1000)
        )
        return run_id

    def _build_metrics(self, record: TrialRecord) -> list[Metric]:
        series = _average_curves(read_curves(self._files.get_trial_directory(record.trial)))
        for name, mean in record.means().items():
            curve = series.setdefault(name, {})
            curve[max(curve, default=0)] = mean  # the UI shows and sorts by a metric's last value
        if record.failure:  # Without objective values, the UI cannot rank a failed trial.
            for objective in self._spec.objectives:
                series.pop(objective.metric, None)
        keyed_curves = [
            (keys.encode_key(name), curve)
            for name, curve in series.items()
            if keys.is_valid_name(name)
        ]
        keyed_curves += [
            (keys.get_seed_key(seed, name), {0: value})
            for seed, metrics in record.seeds.items()
            for name, value in metrics.items()
            if keys.is_valid_name(name)
        ]
        timestamp_ms = int(record.finished * 1000)
        return [
            # MLflow would store infinity as the largest float.
            Metric(key, value if math.isfinite(value) else math.nan, timestamp_ms, step)
            for key, curve in keyed_curves
            for step, value in curve.items()
        ]


def build_report(results: Results, report_directory: Path) -> None:
    with update_output_directory(report_directory) as staging_directory:
        write_report(results, staging_directory)


def _build_params(values: Mapping[str, object]) -> list[Param]:
    return [
        Param(keys.encode_key(name), escape_text(format_value(value)))
        for name, value in values.items()
    ]


def _average_curves(curves_by_seed: Sequence[Curves]) -> Curves:
    """Average each metric over seeds, at no more than MAX_CURVE_POINTS of the reported steps."""
    mean_curves = {}
    for name in dict.fromkeys(name for curves in curves_by_seed for name in curves):
        seed_curves = [curves[name] for curves in curves_by_seed if name in curves]
        all_steps = np.unique(np.concatenate([list(curve) for curve in seed_curves]))
        indices = np.linspace(0, len(all_steps) - 1, MAX_CURVE_POINTS).round().astype(int)
        steps = all_steps[np.unique(indices)]
        values = [_forward_fill_curve(curve, steps) for curve in seed_curves]  # [seed, step]
        with np.errstate(invalid="ignore", over="ignore"):
            means = np.mean(values, axis=0)
        mean_curves[name] = dict(zip(steps.tolist(), means.tolist(), strict=True))
    return mean_curves


def _forward_fill_curve(curve: Mapping[int, float], steps: np.ndarray) -> np.ndarray:
    """Return the latest value at each of `steps`, or the first value before the curve starts."""
    indices = (np.searchsorted(list(curve), steps, "right") - 1).clip(0)
    return np.take(list(curve.values()), indices)
