"""Submit a sweep's script as a Ray job or attach to its running job, then download the results."""

import json
import re
import shlex
import sys
import tempfile
import uuid
from pathlib import Path

from analysis.results import Results
from analysis.tracking.locations import redact_credentials
from sweeps.cluster import discovery, sync
from sweeps.cluster.job_settings import get_job_credentials, get_job_variables, is_team_server
from sweeps.cluster.results import publish_stored_results
from sweeps.cluster.ssh_client import HeadNode, Job
from sweeps.engine.execution import bundle
from sweeps.engine.execution.credentials import remove_argument_credentials
from sweeps.engine.output.log import log_message
from sweeps.engine.output.summary import print_opening
from sweeps.engine.plan import Plan
from sweeps.engine.storage.errors import translate_disk_errors
from sweeps.engine.storage.store import Store
from trainables.errors import BadInput

LOCK_TIMEOUT_SECONDS = 60  # `latentsweep ui` holds the sweep's lock while it downloads results.
BAD_INPUT_STATUS = 2
SIGINT_STATUS = 130
SIGTERM_STATUS = 143
# The job's opening line, which the client has already printed, and Ray's internal log lines.
HIDDEN_LINE_PATTERN = re.compile(
    r"Running .* on the Ray cluster|Running entrypoint|.*\tINFO job_manager.py"
)


def run_on_cluster(head: HeadNode, plan: Plan, store: Store) -> int:
    """Run the current script as a job on `head`, and return its exit status."""
    name = plan.description.name
    directory = store.prepare_directory(name)
    had_cluster_file = directory.cluster_file.exists()
    print_opening(plan, str(head))
    with (
        translate_disk_errors(store.root),
        directory.acquire_lock(LOCK_TIMEOUT_SECONDS),
        tempfile.TemporaryDirectory() as staging_directory,
    ):
        script_argv = bundle.create_bundle(
            Path(staging_directory, "code"),
            plan.description.inputs,
            plan.include,
            lambda paths: json.loads(head.run_command("print_missing_modules", paths=paths)),
        )
        command = remove_argument_credentials([*script_argv, *sys.argv[1:]])
        job = head.get_job(name)
        if job and job.running:
            _check_same_command(job, command, name)
            log_message("Attaching to the running job, which keeps the code that it started with.")
            job_id = job.id
            discovery.save_cluster_config(directory, head)
        else:
            sync.push_sweep(head, directory)
            upload_path = f".latentsweep/code/{uuid.uuid4().hex}"
            head.upload_directory(Path(staging_directory), upload_path)
            discovery.save_cluster_config(directory, head)
            output = head.run_command(
                "submit_job",
                sweep_name=name,
                upload_path=upload_path,
                command=command,
                variables=get_job_variables(store),
                credentials=get_job_credentials(plan, store),
            )
            job_id = output.decode().strip()
    try:
        exit_status = _follow_job(head, job_id)
    except KeyboardInterrupt:
        stop_command = shlex.join(["latentsweep", "stop", name])
        log_message(
            "The sweep keeps running on the cluster. Run the same command to reattach, or "
            f"`{stop_command}` to stop it."
        )
        raise SystemExit(SIGINT_STATUS) from None
    if exit_status == BAD_INPUT_STATUS:  # The job produced no new results.
        if not had_cluster_file:
            directory.cluster_file.unlink(missing_ok=True)
        return exit_status
    download_results(head, store, name)
    return exit_status


def download_results(
    head: HeadNode, store: Store, name: str, quiet: bool = False
) -> Results | None:
    """Download and publish the sweep's current results. Return None if the head has none.

    Args:
        quiet: Whether to skip the report and the verdict while the job is still running.
    """
    directory = store.prepare_directory(name)
    with translate_disk_errors(store.root), directory.acquire_lock(LOCK_TIMEOUT_SECONDS):
        job = head.get_job(name)
        running = bool(job and job.running)
        exists_on_head = sync.pull_sweep(head, directory)
        if running:
            discovery.save_cluster_config(directory, head)
        else:
            directory.cluster_file.unlink(missing_ok=True)
        if not exists_on_head:
            return None
        is_head_publishing = running and is_team_server(store)
        return publish_stored_results(
            store, directory, running, publish=not is_head_publishing, quiet=quiet and running
        )


def _follow_job(head: HeadNode, job_id: str) -> int:
    """Print the job's log until the job ends, and return the exit status for this process."""
    job_result = None
    with head.stream_command("follow_job", job_id=job_id) as output:
        for line in output:
            text = line.decode(errors="replace").rstrip()
            if text.startswith('{"state": '):
                job_result = json.loads(text)
            elif text and not HIDDEN_LINE_PATTERN.match(text):
                log_message(redact_credentials(text))
    assert job_result
    if job_result["state"] == "STOPPED":
        log_message("The sweep was stopped. Run the same command again to resume it.")
        return SIGTERM_STATUS
    # With these two statuses, the script has already printed its error.
    if job_result["state"] != "SUCCEEDED" and job_result["exit_code"] not in (1, BAD_INPUT_STATUS):
        log_message(redact_credentials(f"The sweep's job failed: {job_result['message']}"))
        return 1
    return int(job_result["exit_code"] or 0)


def _check_same_command(job: Job, command: list[str], name: str) -> None:
    running_command = remove_argument_credentials(shlex.split(job.command))
    if _remove_client_options(running_command) != _remove_client_options(command):
        raise BadInput(
            f"{name} is already running on the cluster as:  {shlex.join(running_command)}\n"
            "Use those options to attach to it, or first run:  "
            f"latentsweep stop {shlex.quote(name)}"
        )


def _remove_client_options(argv: list[str]) -> list[str]:
    """Return `argv` without --store and --cluster, which do not affect the job."""
    return re.sub(r"\0--(store|cluster)[=\0][^\0]*", "", "\0".join(argv)).split("\0")
