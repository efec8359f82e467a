"""Choose where a script's plan runs: in this process, or as a job on a cluster."""

from dataclasses import replace
from pathlib import Path

from analysis.tracking.uri_credentials import register_uri
from sweeps.cluster import discovery
from sweeps.cluster.job_settings import load_job_settings
from sweeps.cluster.submission import run_on_cluster
from sweeps.engine.driver import run_sweep
from sweeps.engine.execution.ray_session import RaySession, is_ray_address_chosen
from sweeps.engine.plan import Plan
from sweeps.engine.storage.store import Store
from trainables.errors import BadInput


def run_plan(
    plan: Plan, root: Path, tracking_uri: str | None, local: bool, cluster_file: Path | None
) -> int:
    """Run `plan` and return the script's exit status.

    Args:
        root: The store's directory.
        tracking_uri: The value of --tracking-uri.
        local: The value of --local.
        cluster_file: The value of --cluster.
    """
    if job := load_job_settings():
        plan = replace(plan, checkpoints=job.checkpoints or plan.checkpoints)
        return _run_in_process(plan, job.store, job.tracking_uri, local=False)
    register_uri(plan.checkpoints)
    if local and cluster_file:
        raise BadInput("Pass --local or --cluster, not both.")
    store = Store(root, tracking_uri)
    head = None
    location_note = ""
    if cluster_file:
        head = discovery.find_head_from_file(cluster_file)
    elif not local and not is_ray_address_chosen():
        head = discovery.get_saved_head(store.get_directory(plan.description.name))
        if head is None:
            head, stopped_names = discovery.find_launched_head()
            if stopped_names:
                location_note = f", as the cluster {' and '.join(stopped_names)} is not running"
    if head:
        return run_on_cluster(head, plan, store)
    return _run_in_process(plan, root, tracking_uri, local, location_note)


def _run_in_process(
    plan: Plan, root: Path, tracking_uri: str | None, local: bool, location_note: str = ""
) -> int:
    register_uri(plan.checkpoints)
    with RaySession(local) as session:
        results = run_sweep(plan, root, tracking_uri, session, location_note)
    failures = [record.failure for record in results.records if record.failure]
    has_errors = any(failure.kind != "diverged" for failure in failures)
    return 1 if has_errors or results.ranked.empty else 0
