"""One run of a sweep: search, confirm the finalists, publish to MLflow and report."""

import json
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from socket import gethostname

from analysis.results import Results
from analysis.schema import TrialRecord
from sweeps.engine.execution.call_template import CallTemplate
from sweeps.engine.execution.dispatcher import Dispatcher, Listener
from sweeps.engine.execution.ray_session import RaySession
from sweeps.engine.execution.resources import WorkerResources
from sweeps.engine.execution.slow_trials import SlowTrialMonitor
from sweeps.engine.execution.tune_adapter import run_tuner
from sweeps.engine.finalization import finalize_sweep
from sweeps.engine.output.log import log_message, log_to_file
from sweeps.engine.output.progress import Progress
from sweeps.engine.output.summary import print_opening
from sweeps.engine.plan import Plan
from sweeps.engine.stage_spec import StageSpec
from sweeps.engine.stages import create_confirmation_stage, create_search_stage
from sweeps.engine.storage.atomic import open_atomically
from sweeps.engine.storage.database import StudyDatabase
from sweeps.engine.storage.errors import translate_disk_errors
from sweeps.engine.storage.paths import SweepDirectory
from sweeps.engine.storage.results import load_results
from sweeps.engine.storage.store import Store
from sweeps.engine.time_limit import TimeLimit
from sweeps.engine.tracking.background_publisher import BackgroundPublisher
from sweeps.engine.tracking.provenance import collect_provenance
from sweeps.engine.trial_manager import TrialManager
from trainables.errors import BadInput


def run_sweep(
    plan: Plan, root: Path, tracking_uri: str | None, session: RaySession, location_suffix: str = ""
) -> Results:
    """Start or resume the sweep that `plan` describes, and run it to its end or its timeout.

    Args:
        plan: The validated sweep.
        root: The store's directory.
        tracking_uri: The MLflow store, or None for the default under `root`.
        session: The Ray session. It is started only if there is a trial to train.
        location_suffix: Text that follows the location in the first line of output.

    Returns:
        The results of this run and of all earlier runs of the sweep.

    Raises:
        BadInput: The stored sweep is incompatible with `plan`, or is already running.
        StorageError: The store cannot be read or written.
    """
    store = Store(root, tracking_uri)
    directory = store.prepare_directory(plan.description.name)
    with (
        translate_disk_errors(store.root),
        CallTemplate(plan, session, store.tracking.uri) as call_template,
        directory.acquire_lock(),
        _register_driver(directory),
        log_to_file(directory.log),
        closing(StudyDatabase(directory)) as database,
    ):
        directory.cluster_file.unlink(missing_ok=True)
        return _Driver(plan, store, database, session, call_template).run(location_suffix)


class _Driver:
    def __init__(
        self,
        plan: Plan,
        store: Store,
        database: StudyDatabase,
        session: RaySession,
        call_template: CallTemplate,
    ) -> None:
        self._plan = plan
        self._store = store
        self._database = database
        self._session = session
        self._call_template = call_template
        self._slow_trial_monitor = SlowTrialMonitor()
        self._time_limit = TimeLimit(plan)
        self._provenance = collect_provenance()
        self._workers: WorkerResources | None = None  # None until Ray has started.
        self._end_status = "finished"

    def run(self, location_suffix: str) -> Results:
        plan, database = self._plan, self._database
        sweep_id, description = database.create_or_resume_sweep(plan)
        print_opening(plan, self._session.location + location_suffix)
        publisher = BackgroundPublisher(self._store, description, sweep_id)
        try:
            search_records = self._run_search(publisher)
            self._run_confirmation(search_records)

            stored_results = load_results(database.directory, database.read_snapshot(), description)
            database.set_run_status(plan, self._end_status)
            is_published = finalize_sweep(
                stored_results,
                self._store,
                publisher,
                self._provenance,
                self._time_limit.get_publishing_timeout,
            )
            if is_published:
                database.set_run_status(plan, self._end_status, published=True)
        except BaseException as error:
            publisher.cancel_publishing()
            if isinstance(error, BadInput):
                database.set_run_status(plan, "stopped", published=True)
            raise
        return stored_results.results

    def _run_search(self, publisher: BackgroundPublisher) -> list[TrialRecord]:
        stage = create_search_stage(self._database, self._plan)
        listeners: list[Listener] = [
            publisher.submit_records,
            self._time_limit.add_records,
            lambda records: self._update_worker_count(),
            self._slow_trial_monitor.add_records,
        ]
        manager = self._run_stage(stage, self._time_limit.should_stop_search, listeners)
        records = manager.records
        if manager.failure_limit_reached:
            log_message(f"Stopped early: all {len(records)} trials so far have failed.")
        elif len(records) < manager.trial_count:
            self._report_timeout(f"after {len(records)} of {manager.trial_count} trials")
        return records

    def _run_confirmation(self, search_records: Sequence[TrialRecord]) -> None:
        seed_count = self._time_limit.choose_confirmation_seed_count()
        stage = create_confirmation_stage(self._database, self._plan, search_records, seed_count)
        if stage is None:
            return
        manager = self._run_stage(stage, self._time_limit.should_stop_confirmation)
        if len(manager.records) < manager.trial_count:
            self._report_timeout("before the finalists were confirmed")

    def _run_stage(
        self, stage: StageSpec, should_stop: Callable[[], bool], listeners: Sequence[Listener] = ()
    ) -> TrialManager:
        """Train the stage's unfinished trials. `listeners` get the stored and the new records."""
        description = self._plan.description
        manager = TrialManager(self._database, description, stage, self._provenance)
        for listener in listeners:
            listener(manager.records)
        if manager.available_trial_count and not should_stop():
            with Progress(description, manager) as progress:
                workers = self._ensure_workers(progress)
                dispatcher = Dispatcher(
                    manager,
                    self._plan,
                    workers,
                    [*listeners, progress.add_records],
                    should_stop,
                    progress,
                    self._slow_trial_monitor,
                )
                run_tuner(manager, dispatcher, self._call_template)
        manager.close()
        return manager

    def _ensure_workers(self, progress: Progress) -> WorkerResources:
        if self._workers is None:
            self._session.start(self._plan.include)
            self._workers = WorkerResources(
                self._plan, may_autoscale=not self._session.owns_cluster
            )
            progress.report_workers(self._workers)
        return self._workers

    def _update_worker_count(self) -> None:
        if self._workers:
            self._time_limit.worker_count = max(1, self._workers.current_count)

    def _report_timeout(self, detail: str) -> None:
        self._end_status = "timed out"
        log_message(f"Out of time {detail}. Run the same command again to resume.")


@contextmanager
def _register_driver(directory: SweepDirectory) -> Iterator[None]:
    """Write the host, process id and signal with which `latentsweep stop` ends this run."""
    # Without a handler, SIGTERM would terminate the process, which may be a notebook's kernel.
    has_sigterm_handler = callable(signal.getsignal(signal.SIGTERM))
    stop_signal = signal.SIGTERM if has_sigterm_handler else signal.SIGINT
    driver_info = {"host": gethostname(), "pid": os.getpid(), "signal": stop_signal}
    with open_atomically(directory.driver_file) as file:
        file.write(json.dumps(driver_info).encode())
    try:
        yield
    finally:
        directory.driver_file.unlink(missing_ok=True)
