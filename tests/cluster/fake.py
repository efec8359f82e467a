"""A real Ray head and autoscaler on loopback. Its nodes are processes with logical resources."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_TYPE

from sweeps.engine.execution.watchdog import watch_child_processes

COMMAND_KEYS = (
    "initialization_commands",
    "setup_commands",
    "head_setup_commands",
    "worker_setup_commands",
    "head_start_ray_commands",
    "worker_start_ray_commands",
)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def start_autoscaling_cluster(head, worker, max_workers=1):
    """Start a cluster with no workers, and yield the environment for a process on its head.

    `head` and `worker` are the resources of the two node types.
    """
    port = find_free_port()
    node_types = [(FAKE_HEAD_NODE_TYPE, head, 0), ("worker", worker, max_workers)]
    config = {
        "cluster_name": "fake",
        "max_workers": max_workers,
        "provider": {
            "type": "fake_multinode",
            "gcs_address": f"127.0.0.1:{port}",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "available_node_types": {
            name: {
                "resources": resources,
                "node_config": {},
                "min_workers": 0,
                "max_workers": count,
            }
            for name, resources, count in node_types
        },
        "idle_timeout_minutes": 5,
        "upscaling_speed": 1,
        "cluster_synced_files": [],
        **{name: {} for name in ("auth", "docker", "file_mounts")},
        **{key: [] for key in COMMAND_KEYS},
    }
    with tempfile.TemporaryDirectory() as directory, watch_child_processes() as watchdog_variables:
        # If this file exists in $HOME, the head does not query the cloud metadata addresses.
        config_path = Path(directory, "ray_bootstrap_config.yaml")
        config_path.write_text(json.dumps(config))
        environment = os.environ | {
            "HOME": directory,
            "RAY_TMPDIR": directory,
            "RAY_AUTH_MODE": "disabled",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",
        }
        environment.pop("RAY_ADDRESS", None)
        command = [Path(sys.executable).with_name("ray"), "start", "--head", f"--port={port}"]
        command += [f"--num-{name.lower()}s={count}" for name, count in head.items()]
        command += [f"--autoscaling-config={config_path}", "--include-dashboard=false"]
        provider_variables = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "0"}
        head_environment = environment | provider_variables | watchdog_variables
        subprocess.run(command, cwd=directory, env=head_environment, check=True)
        yield environment
