"""Run commands on a cluster's head node and copy files to and from it, using only ssh."""

import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from sweeps.cluster import head_commands
from sweeps.engine.execution.credentials import remove_credentials
from sweeps.engine.storage.errors import StorageError

REMOTE_PYTHON = ".latentsweep/venv/bin/python"  # cluster/node.sh creates this environment.
SSH_FAILED_STATUS = 255
RSYNC_VANISHED_FILES_STATUS = 24  # This occurs when a checkpoint is replaced during a transfer.
MAX_STDERR_LENGTH = 1500
SSH_OPTIONS = {
    "BatchMode": "yes",
    "ConnectTimeout": 15,
    "LogLevel": "ERROR",
    "ServerAliveInterval": 10,
    "StrictHostKeyChecking": "accept-new",
}


class ClusterError(StorageError):
    """The cluster is unreachable or a command on it failed. Its running jobs are not affected."""


class Job(NamedTuple):
    id: str
    running: bool
    command: str


@dataclass(frozen=True)
class HeadNode:
    """An ssh client for a cluster's head node. Its methods raise ClusterError on failure."""

    config: dict[str, Any]  # the cluster config after Ray's bootstrapping
    node_id: str  # the provider's id, which stays the same when the address changes
    address: str

    def __str__(self) -> str:
        return f"the cluster {self.config['cluster_name']} ({self.address})"

    def get_job(self, sweep_name: str) -> Job | None:
        """Return the sweep's latest job, or None if it has none or Ray is not running."""
        fields = json.loads(self.run_command("print_latest_job", sweep_name=sweep_name))
        return Job(**fields) if fields else None

    def run_command(self, function_name: str, **arguments: Any) -> bytes:
        """Call a function of head_commands.py on the head, and return its standard output."""
        with self.stream_command(function_name, **arguments) as stdout:
            return stdout.read()

    @contextmanager
    def stream_command(self, function_name: str, **arguments: Any) -> Iterator[IO[bytes]]:
        """Call a function of head_commands.py on the head, and yield its standard output."""
        # The arguments go through stdin, because other users can read a command line.
        call = f"\n{function_name}(**json.loads({json.dumps(arguments)!r}))\n"
        program = Path(head_commands.__file__).read_bytes() + call.encode()
        remote_command = shlex.join([REMOTE_PYTHON, "-P", "-"])
        command = [*self._build_ssh_command(), "--", self.address, remote_command]
        with self._start_process(command, program) as stdout:
            yield stdout

    def upload_directory(self, source: Path, target: str, *rsync_options: str) -> None:
        """Copy the contents of `source` into `target`, which is relative to the remote $HOME."""
        remote_rsync = f"mkdir -p {shlex.quote(target)} && cd {shlex.quote(target)} && rsync"
        self._run_rsync(
            source, *rsync_options, "--rsync-path", remote_rsync, "./", f"{self.address}:./"
        )

    def download_directory(self, source: str, target: Path, *rsync_options: str) -> None:
        """Copy the contents of `source`, which is relative to the remote $HOME, into `target`."""
        # Both ends change directory, so that rsync does not expand a sweep's name as a pattern.
        remote_rsync = f"cd {shlex.quote(source)} && rsync"
        self._run_rsync(
            target, *rsync_options, "--rsync-path", remote_rsync, f"{self.address}:./", "./"
        )

    def _run_rsync(self, working_directory: Path, *arguments: str) -> None:
        command = ["rsync", "-rtpz", "--rsh", shlex.join(self._build_ssh_command()), *arguments]
        with self._start_process(command, b"", working_directory) as stdout:
            stdout.read()

    def _build_ssh_command(self) -> list[str]:
        auth = self.config["auth"]
        options = SSH_OPTIONS | {"User": auth["ssh_user"], "HostKeyAlias": self.node_id}
        if proxy_command := auth.get("ssh_proxy_command"):
            options["ProxyCommand"] = proxy_command
        command = ["ssh", "-C"]
        if key_path := auth.get("ssh_private_key"):
            command += ["-i", str(Path(key_path).expanduser())]
        return command + [f"-o{name}={value}" for name, value in options.items()]

    @contextmanager
    def _start_process(
        self, command: list[str], stdin_content: bytes, working_directory: Path | None = None
    ) -> Iterator[IO[bytes]]:
        """Yield the standard output of `command`, and check its exit status afterwards."""
        with tempfile.TemporaryFile() as stderr_file:
            try:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=stderr_file,
                    cwd=working_directory,
                    env=remove_credentials(os.environ),
                )
            except FileNotFoundError:
                raise ClusterError(f"Using a cluster requires {command[0]}. Install it.") from None
            with process:
                assert process.stdin and process.stdout
                try:
                    # If the process has already exited, its exit status is reported below.
                    with suppress(BrokenPipeError), process.stdin:
                        process.stdin.write(stdin_content)
                    yield process.stdout
                except BaseException:
                    process.terminate()
                    raise
            stderr_file.seek(0)
            stderr = stderr_file.read().decode(errors="replace").strip()
            self._check_exit_status(process.returncode, stderr[-MAX_STDERR_LENGTH:])

    def _check_exit_status(self, exit_status: int, stderr: str) -> None:
        if exit_status == SSH_FAILED_STATUS:
            raise ClusterError(
                f"Cannot reach {self}: {stderr}\nA sweep on it keeps running, and the same command "
                "reattaches to it. To run on this machine instead, add --local."
            )
        if exit_status == head_commands.RAY_UNAVAILABLE_STATUS:
            raise ClusterError(
                f"Ray has stopped on {self}. Run `ray up` again, or run `latentsweep pull` to "
                "download the sweep's results and continue on this machine."
            )
        if exit_status not in (0, RSYNC_VANISHED_FILES_STATUS):
            raise ClusterError(f"A command failed on {self} with status {exit_status}:\n{stderr}")
