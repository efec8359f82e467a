"""Simulate a laptop, a head and a worker with Linux namespaces. This requires root.

Each host has a separate network, process table, /tmp and /home, and the rest of the file system is
read-only. The hosts can reach only each other.
"""

import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.support import ROOT, require_program, wait_until

ADDRESSES = {"laptop": "192.0.2.10", "head": "192.0.2.11", "worker": "192.0.2.12"}
USER_DIRECTORY = "/home/tester"
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# The hosts need these paths, which their private /home or /tmp would otherwise hide.
BIND_MOUNTS = [
    path for path in (str(ROOT), sys.base_prefix) if path.startswith(("/home/", "/tmp/"))
]

BOOT_SCRIPT = """
hostname "$1"
mount --make-rprivate /
mount --bind "$2/passwd" /etc/passwd
mount --bind "$2/hosts" /etc/hosts
mount -t tmpfs none /run
mount -t tmpfs none /dev/shm
mkdir /run/sshd
for path in "${@:4}"; do mkdir -p "$2$path"; mount --bind -o ro "$path" "$2$path"; done
mount --rbind "$2/home" /home
mount --rbind "$2/tmp" /tmp
mount -o remount,bind,ro /
"$3" -D -f /dev/null -h ~/.ssh/host_key -o UsePAM=no -o StrictModes=no -o PidFile=none &
touch /tmp/booted
sleep infinity &
wait
"""


class Hosts(ExitStack):
    def __init__(self, root: Path, laptop_bin: Path) -> None:
        super().__init__()
        self._root = root
        self._laptop_bin = laptop_bin
        self._init_pids = {}

    def start_hosts(self) -> None:
        key = self._root / "key"
        subprocess.run(
            [require_program("ssh-keygen"), "-qN", "", "-t", "ed25519", "-f", key], check=True
        )
        switch_pid = self._start_in_namespaces("sleep", "infinity")
        self._run_in_network_namespace(
            switch_pid, "ip link add switch type bridge; ip link set switch up"
        )
        for name, address in ADDRESSES.items():
            self._create_host_files(name, key)
            sshd = require_program("sshd")
            self._init_pids[name] = init_pid = self._start_in_namespaces(
                "bash", "-ec", BOOT_SCRIPT, "boot", name, self._root / name, sshd, *BIND_MOUNTS
            )
            wait_until((self._root / name / "tmp/booted").exists, 20)
            self._run_in_network_namespace(
                switch_pid,
                f"ip link add {name} type veth peer name eth0 netns {init_pid}; "
                f"ip link set {name} master switch up",
            )
            self._run_in_network_namespace(
                init_pid,
                f"ip link set lo up; ip address add {address}/24 dev eth0; ip link set eth0 up",
            )

    def get_user_directory(self, name: str) -> Path:
        return self._root / name / USER_DIRECTORY.lstrip("/")

    def build_command(self, name: str, shell_command: str) -> list[str]:
        """Return the argv that runs `shell_command` in $HOME on the host `name`."""
        path = f"{self._laptop_bin}:{SYSTEM_PATH}"
        namespaces = "--mount", "--net", "--pid", "--uts"
        nsenter = ["nsenter", "--target", str(self._init_pids[name]), *namespaces]
        environment = [
            "env",
            "-i",
            f"HOME={USER_DIRECTORY}",
            f"PATH={path}",
            "USER=root",
            "LANG=C.UTF-8",
        ]
        if name == "laptop":  # Use this checkout, even if another one is installed.
            environment.append(f"PYTHONPATH={ROOT}")
        return [*nsenter, *environment, "bash", "-c", f"cd; {shell_command}"]

    def list_processes(self, name: str) -> list[psutil.Process]:
        namespace = Path(f"/proc/{self._init_pids[name]}/ns/pid").readlink()
        processes = []
        for process in psutil.process_iter():
            with suppress(OSError):  # The process has exited.
                if Path(f"/proc/{process.pid}/ns/pid").readlink() == namespace:
                    processes.append(process)
        return processes

    def power_off(self, name: str) -> None:
        psutil.Process(self._init_pids[name]).kill()

    def _start_in_namespaces(self, *command: object) -> int:
        """Return the pid of the namespaces' init process, whose exit kills all the others."""
        unshare_command = ["unshare", "--net", "--pid", "--uts", "--mount-proc", "--kill-child"]
        environment = {"HOME": USER_DIRECTORY, "PATH": SYSTEM_PATH}
        process = subprocess.Popen([*unshare_command, *map(str, command)], env=environment, cwd="/")
        self.callback(process.wait)
        self.callback(process.kill)
        wait_until(psutil.Process(process.pid).children, 20)
        return psutil.Process(process.pid).children()[0].pid

    def _run_in_network_namespace(self, pid: int, shell_command: str) -> None:
        subprocess.run(
            ["nsenter", "--target", str(pid), "--net", "sh", "-ec", shell_command], check=True
        )

    def _create_host_files(self, name: str, key: Path) -> None:
        root = self._root / name
        ssh_directory = self.get_user_directory(name) / ".ssh"
        ssh_directory.mkdir(parents=True)
        (root / "tmp").mkdir()
        (root / "passwd").write_text(
            f"root:*:0:0::{USER_DIRECTORY}:/bin/bash\nsshd:*:99:99::/run/sshd:/bin/false\n"
        )
        addresses = {"localhost": "127.0.0.1", **ADDRESSES}
        (root / "hosts").write_text("".join(f"{ip} {host}\n" for host, ip in addresses.items()))
        shutil.copy(key.with_suffix(".pub"), ssh_directory / "authorized_keys")
        shutil.copy(key, ssh_directory / "host_key")
        if name == "laptop":
            shutil.copy(key, ssh_directory / "id_ed25519")
        (root / "tmp").chmod(0o1777)
