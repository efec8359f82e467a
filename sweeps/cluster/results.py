"""Publish and report results that were downloaded from a cluster."""

import math

from analysis.results import Results
from sweeps.engine.finalization import finalize_sweep
from sweeps.engine.storage.paths import SweepDirectory
from sweeps.engine.storage.results import load_results
from sweeps.engine.storage.snapshot import read_database
from sweeps.engine.storage.store import Store
from sweeps.engine.tracking.background_publisher import BackgroundPublisher


def publish_stored_results(
    store: Store, directory: SweepDirectory, running: bool, publish: bool, quiet: bool
) -> Results:
    """Load the results in `directory` and publish them to the store's MLflow.

    Args:
        running: Whether the sweep's job is still running.
        publish: If false, the results are only loaded.
        quiet: Whether to skip the report and the verdict.
    """
    snapshot = read_database(directory)
    stored_results = load_results(directory, snapshot)
    results = stored_results.results
    if not publish:
        return results
    status = None
    if running:
        status = "RUNNING"
    elif not snapshot.run.get("ending"):
        status = "KILLED"
    provenance = results.records[-1].provenance if results.records else {}
    background_publisher = BackgroundPublisher(
        store, snapshot.description, snapshot.definition["id"]
    )
    if quiet:
        background_publisher.finish_publishing(
            lambda publisher: publisher.publish_results(stored_results, provenance, status),
            math.inf,
        )
    else:
        finalize_sweep(stored_results, store, background_publisher, provenance, status=status)
    return results
