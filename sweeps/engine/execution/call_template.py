"""Create the template process from which training calls are forked. See trainables/isolation."""

import os
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from multiprocessing.process import BaseProcess
from pathlib import Path

import ray

from sweeps.engine.execution.credentials import erase_process_credentials, remove_credentials
from sweeps.engine.execution.ray_session import RaySession
from sweeps.engine.plan import Plan
from sweeps.engine.storage.errors import StorageError
from trainables.isolation.fork_safety import is_fork_safe
from trainables.isolation.template import Snapshot, fork_template


class CallTemplate(ExitStack):
    """A fork of the driver for a local Ray, or otherwise a snapshot that the workers restore.

    Create it before the driver starts a thread or acquires a lock, because it may fork.
    """

    def __init__(self, plan: Plan, session: RaySession, tracking_uri: str | None) -> None:
        super().__init__()
        self._process: BaseProcess | None = None
        self._source: Path | Snapshot
        if session.uses_local_ray and is_fork_safe():
            erase_credentials = partial(erase_process_credentials, [tracking_uri, plan.checkpoints])
            self._source, self._process = self.enter_context(
                fork_template(plan.trainer, plan.cpus, erase_credentials)
            )
        else:
            variables = remove_credentials(os.environ)
            self._source = Snapshot.from_script(plan.trainer, plan.cpus, variables)

    def get_source(self) -> Path | Snapshot:
        """Return the template's address or its snapshot, for the actors. Ray must be connected."""
        source = self._source
        if isinstance(source, Snapshot):
            runtime_env = ray.get_runtime_context().runtime_env
            if runtime_env.get("working_dir"):
                return replace(source, setup=replace(source.setup, runs_in_copy=True))
        return source

    def check_running(self) -> None:
        """Raise StorageError if the template has exited, since the driver cannot fork another."""
        if self._process and (exit_code := self._process.exitcode) is not None:
            raise StorageError(
                f"The process that trials are forked from exited with status {exit_code}. "
                "Finished trials are kept. Run the same command to continue."
            )
