"""Publishing on a background thread, so that a slow or unreachable MLflow never blocks training."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import TYPE_CHECKING

from analysis.schema import SweepSpec, TrialRecord
from sweeps.engine.output.log import log_message
from sweeps.engine.storage.store import Store

if TYPE_CHECKING:
    from sweeps.engine.tracking.publisher import Publisher

# Publishing starts this long after a record arrives. The worker that reported it is waiting for the
# Tune loop, which shares the GIL with the publishing thread.
PUBLISH_DELAY_SECONDS = 1
RETRY_SECONDS = 30
CANCEL_TIMEOUT_SECONDS = 3
PROGRESS_INTERVAL_SECONDS = 20


class BackgroundPublisher:
    def __init__(self, store: Store, spec: SweepSpec, sweep_id: str) -> None:
        self._publisher_args = store, spec, sweep_id
        self._publisher: Publisher | None = None
        self._queue: queue.SimpleQueue[TrialRecord | None] = queue.SimpleQueue()
        self._stop_event = threading.Event()
        self._final_task: Callable[[], None] = lambda: None
        self._future: futures.Future[None] = futures.Future()
        threading.Thread(target=self._run_thread, name="publisher", daemon=True).start()

    def submit_records(self, records: Sequence[TrialRecord]) -> None:
        for record in records:
            self._queue.put(record)

    def finish_publishing(
        self, final_task: Callable[[Publisher], None], timeout_seconds: float
    ) -> Publisher:
        """Stop publishing queued records, and run `final_task` on the publishing thread.

        Raises:
            TimeoutError: `final_task` has not returned after `timeout_seconds`.
            Exception: Any error from `final_task` or from connecting to MLflow.
        """
        self._request_stop(lambda: final_task(self._get_publisher()))
        deadline = time.monotonic() + timeout_seconds
        while True:
            wait_seconds = min(PROGRESS_INTERVAL_SECONDS, deadline - time.monotonic())
            if futures.wait([self._future], wait_seconds).done:
                break
            if time.monotonic() >= deadline:
                raise TimeoutError(f"Publishing exceeded timeout={timeout_seconds:.0f} s.")
            trial_count = self._publisher.trial_count if self._publisher else 0
            log_message(
                f"Waiting for MLflow, with {trial_count:,} trials published. "
                "All results are saved, so Ctrl-C is safe."
            )
        self._future.result()
        return self._get_publisher()

    def cancel_publishing(self) -> None:
        """Mark the parent run as killed. The sweep's next run publishes the remaining records."""

        def mark_killed() -> None:
            if self._publisher:
                self._publisher.set_status("KILLED")

        self._request_stop(mark_killed)
        futures.wait([self._future], CANCEL_TIMEOUT_SECONDS)

    def _request_stop(self, final_task: Callable[[], None]) -> None:
        self._final_task = final_task
        self._stop_event.set()
        self._queue.put(None)  # wakes the thread

    def _get_publisher(self) -> Publisher:
        """Return the publisher, connecting to MLflow first if necessary."""
        # Imported here because MLflow and matplotlib take seconds to load.
        from sweeps.engine.tracking.publisher import Publisher

        if self._publisher is None:
            self._publisher = Publisher(*self._publisher_args)
            self._publisher.set_status("RUNNING")
        return self._publisher

    def _run_thread(self) -> None:
        try:
            self._publish_until_stopped()
            self._final_task()
        except Exception as error:
            self._future.set_exception(error)
        else:
            self._future.set_result(None)

    def _publish_until_stopped(self) -> None:
        record = None
        while not self._stop_event.is_set():
            try:
                self._get_publisher().publish_records([record] if record else [])
                was_idle = self._queue.empty()
                record = self._queue.get()
                if was_idle:
                    self._stop_event.wait(PUBLISH_DELAY_SECONDS)
            except Exception:
                self._publisher = None  # A new one finds any run that the failed call created.
                if self._stop_event.is_set():
                    raise  # The final task would only wait for the same error again.
                self._stop_event.wait(RETRY_SECONDS)
