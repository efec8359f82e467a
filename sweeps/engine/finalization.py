"""The end of a run: building the report, publishing to MLflow and printing the verdict."""

import math
from collections.abc import Callable, Mapping

from analysis.assembly import escape_results
from sweeps.engine.output.summary import print_summary, print_unpublished_summary
from sweeps.engine.storage.results import StoredResults
from sweeps.engine.storage.store import Store
from sweeps.engine.tracking.background_publisher import BackgroundPublisher


def finalize_sweep(
    stored_results: StoredResults,
    store: Store,
    background_publisher: BackgroundPublisher,
    provenance: Mapping[str, str],
    get_timeout: Callable[[], float] = lambda: math.inf,
    status: str | None = None,
) -> bool:
    """Build the report, publish the results and print the verdict.

    An error from MLflow is printed, not raised. An error from the report is raised last, so that
    it prevents neither publishing nor the verdict.

    Args:
        stored_results: The sweep's results.
        store: The store that holds the sweep.
        background_publisher: The publisher that has received this run's records.
        provenance: The versions and host details to publish.
        get_timeout: Returns the seconds allowed for publishing, once the report is built.
        status: The MLflow status to set if the sweep has not ended.

    Returns:
        Whether everything was published.
    """
    # The publisher's thread imports MLflow through this module too. Importing MLflow through a
    # different one could make both threads import it concurrently.
    from sweeps.engine.tracking.publisher import Publisher, build_report

    results = escape_results(stored_results.results)
    report_directory = store.get_directory(results.description.name).report
    report_error = None
    try:
        build_report(results, report_directory)
    except Exception as error:
        report_error = error

    def publish_remainder(publisher: Publisher) -> None:
        publisher.publish_results(stored_results, provenance, status)
        if not report_error:
            publisher.add_report(results, report_directory)

    try:
        sweep = background_publisher.finish_publishing(publish_remainder, get_timeout()).sweep
    except Exception as error:  # Each MLflow backend raises different exception types.
        print_unpublished_summary(results, store, error)
        is_published = False
    else:
        print_summary(results, store, sweep)
        is_published = True
    if report_error:
        raise report_error
    return is_published
