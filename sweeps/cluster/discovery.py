"""Find a cluster's head node from the configs that `ray up` cached or that a sweep saved.

Ray is imported only when there is a cluster to query, so `latentsweep status` starts quickly.
"""

import json
import logging
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from sweeps.cluster.ssh_client import ClusterError, HeadNode
from sweeps.engine.storage.atomic import open_atomically
from sweeps.engine.storage.paths import SweepDirectory
from trainables.errors import BadInput

NODE_SCRIPT_MOUNT = "~/.latentsweep/node.sh"  # This file mount identifies a latentsweep cluster.

ClusterConfig = dict[str, Any]


def save_cluster_config(directory: SweepDirectory, head: HeadNode) -> None:
    """Record the cluster that has the sweep's results, since a reboot may clear Ray's cache."""
    with open_atomically(directory.cluster_file) as file:
        file.write(json.dumps(head.config).encode())


def get_saved_head(directory: SweepDirectory) -> HeadNode | None:
    """Return the head that may have results of this sweep that have not been downloaded.

    Raises:
        ClusterError: That head was a cloud instance and is no longer running.
    """
    if not directory.cluster_file.exists():
        return None
    config = json.loads(directory.cluster_file.read_text())
    if head := _find_running_head(config):
        return head
    provider = config["provider"]
    if provider["type"] == "local":  # An on-premises head stays reachable after `ray down`.
        head_ip = provider["head_ip"]
        return HeadNode(config, head_ip, provider.get("external_head_ip", head_ip))
    raise ClusterError(
        f"The cluster {config['cluster_name']} is no longer running, and its head's disk may "
        "contain results that were not downloaded. Run `ray up` to get them, or add --local to "
        "continue without them."
    )


def find_launched_head() -> tuple[HeadNode | None, list[str]]:
    """Return the head of the running cluster, if any, and the names of the stopped clusters.

    Only clusters that have a cached config on this machine are queried.

    Raises:
        BadInput: Several clusters are running.
    """
    running_heads = []
    stopped_names = set()
    for config in _read_cached_configs():
        if head := _find_running_head(config):
            running_heads.append(head)
        else:
            stopped_names.add(config["cluster_name"])
    if len(running_heads) > 1:
        raise BadInput(
            f"Several clusters are running: {' and '.join(map(str, running_heads))}. "
            "Pass --cluster FILE or --local."
        )
    return (running_heads[0] if running_heads else None), sorted(stopped_names)


def find_head_from_file(path: Path) -> HeadNode:
    """Return the head of the cluster that the YAML file at `path` describes.

    Raises:
        BadInput: The file is not a latentsweep cluster config, or the cluster is not running.
    """
    import yaml
    from ray.autoscaler import sdk

    try:
        config = yaml.safe_load(path.expanduser().read_bytes())
        name = config["cluster_name"]
        file_mounts = config.get("file_mounts") or {}
    except (OSError, yaml.YAMLError, KeyError, TypeError, UnicodeError) as error:
        raise BadInput(f"{path} cannot be read as a cluster config: {error}") from None
    if NODE_SCRIPT_MOUNT not in file_mounts:
        raise BadInput(
            f"{path} has no file_mounts entry for {NODE_SCRIPT_MOUNT}. Its nodes must be set up "
            "as in latentsweep's cluster.yaml."
        )
    provider_items = config.get("provider", {}).items()
    matching_configs = (
        cached
        for cached in _read_cached_configs()
        if cached["cluster_name"] == name and provider_items <= cached["provider"].items()
    )
    bootstrapped_config = next(matching_configs, None)
    if bootstrapped_config is None and _find_running_head(config):
        # The cluster was launched from another machine.
        sdk.configure_logging(log_style="record")
        bootstrapped_config = sdk.bootstrap_config(config)
    if bootstrapped_config and (head := _find_running_head(bootstrapped_config)):
        return head
    raise BadInput(f"The cluster {name} is not running. Run `ray up {path}` first.")


def _read_cached_configs() -> list[ClusterConfig]:
    """Return the latest config that `ray up` cached for each of this user's latentsweep clusters.

    Ray has no API that lists launched clusters, so this reads its cache files.
    """
    timestamped_configs = []
    for path in Path(tempfile.gettempdir()).glob("ray-config-*"):
        with suppress(OSError, ValueError, KeyError):
            file_status = path.stat()
            if file_status.st_uid != os.getuid():
                continue
            config = json.loads(path.read_text())["config"]
            if NODE_SCRIPT_MOUNT in config["file_mounts"]:
                timestamped_configs.append((file_status.st_mtime, config))
    latest_configs = {}
    for _, config in sorted(timestamped_configs, key=lambda pair: pair[0]):
        provider = config["provider"]
        cluster_key = config["cluster_name"], provider.get("type"), provider.get("region")
        latest_configs[cluster_key] = config
    return list(latest_configs.values())


def _find_running_head(config: ClusterConfig) -> HeadNode | None:
    from sweeps.engine.execution.ray_patches import create_node_provider

    logging.getLogger("ray.autoscaler").setLevel(logging.ERROR)  # It logs every query.
    try:
        provider = create_node_provider(config)
        for node_id in provider.non_terminated_nodes({"ray-node-type": "head"}):
            if config["provider"].get("use_internal_ips"):
                return HeadNode(config, node_id, provider.internal_ip(node_id))
            return HeadNode(config, node_id, provider.external_ip(node_id))
    except Exception as error:  # Each provider raises different exception types.
        raise ClusterError(
            f"Cannot determine whether the cluster {config['cluster_name']} is running: {error}\n"
            "To run on this machine instead, add --local."
        ) from None
    return None
