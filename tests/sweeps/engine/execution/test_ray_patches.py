"""The private Ray APIs in ray_patches.py exist, and Ray still uses them."""

import inspect
import os
import subprocess
import sys
from functools import partial

import pytest
import ray
from ray._common.constants import HEAD_NODE_RESOURCE_NAME
from ray._private import ray_constants, services, utils, worker
from ray._private.node import Node
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.autoscaler.node_provider import NodeProvider
from ray.tune.execution.tune_controller import TuneController

from sweeps.engine.execution import ray_patches
from tests.support import ROOT, run_command

# Each patch, the attribute that it replaces, and the Ray code that reads that attribute.
PATCHES = [
    (partial(ray_patches.override_entrypoint, "script"), utils, "get_entrypoint_name", ray.init),
    (ray_patches.disable_api_server, services, "start_api_server", Node.start_api_server),
    (
        ray_patches.bind_to_loopback,
        ray_constants,
        "ENABLE_RAY_CLUSTER",
        services.get_node_ip_address,
    ),
    (
        ray_patches.start_processes_without_credentials,
        services,
        "ConsolePopen",
        services.start_ray_process,
    ),
    (ray_patches.disable_signal_handlers, utils, "set_sigterm_handler", ray.init),
    # Compiled code reads this one, so there is no source to check.
    (
        ray_patches.disable_signal_handlers,
        ray_constants,
        "RAY_DISABLE_FAILURE_SIGNAL_HANDLER",
        None,
    ),
    (
        ray_patches.disable_worker_error_output,
        worker,
        "_worker_logs_enabled",
        worker.print_worker_logs,
    ),
    (ray_patches.skip_shutdown_grace_period, Node, "kill_all_processes", ray.shutdown),
    (
        ray_patches.keep_starting_actors,
        TuneController,
        "_maybe_reuse_cached_actor",
        TuneController._schedule_trial_actor,
    ),
]


@pytest.mark.parametrize(
    ("patch", "owner", "name", "caller"), PATCHES, ids=[name for _, _, name, _ in PATCHES]
)
def test_patch_replaces_and_restores_an_existing_target(patch, owner, name, caller, monkeypatch):
    assert caller is None or name in inspect.getsource(caller)
    # The environment may have set a flag to the patched value already.
    monkeypatch.setattr(owner, name, original := object(), raising=True)
    with pytest.raises(KeyboardInterrupt), patch():
        assert getattr(owner, name) is not original
        raise KeyboardInterrupt
    assert getattr(owner, name) is original


def test_tune_controller_has_the_attributes_that_the_patch_reads():
    source = inspect.getsource(TuneController.__init__)
    for name in "_trial_to_actor", "_resetting_trials", "_actor_manager":
        assert f"self.{name}" in source
    assert callable(RayActorManager.is_actor_started)


def test_kill_all_processes_is_not_graceful_by_default():
    parameters = inspect.signature(Node.kill_all_processes).parameters
    assert "check_alive" in parameters
    assert parameters["allow_graceful"].default is False


def test_ray_processes_start_without_credentials():
    environment = os.environ | {"MLFLOW_TRACKING_TOKEN": "MARKER", "OTHER": "unchanged"}
    with ray_patches.start_processes_without_credentials():
        process = services.ConsolePopen(["env"], env=environment, stdout=subprocess.PIPE)
    output, _ = process.communicate()
    assert b"MARKER" not in output
    assert b"OTHER=unchanged" in output


def test_head_node_resource_matches_ray():
    assert ray_patches.HEAD_NODE_RESOURCE == HEAD_NODE_RESOURCE_NAME


def test_monitor_command_line_names_the_autoscaler_config():
    source = inspect.getsource(services.start_monitor)
    assert "monitor.py" in source
    assert "--autoscaling-config=" in source


def test_ray_start_address_is_read(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    assert ray_patches.read_ray_start_address() is None
    (tmp_path / "ray").mkdir()
    utils.write_ray_address("127.0.0.1:6379")
    assert ray_patches.read_ray_start_address() == "127.0.0.1:6379"


def test_node_provider_is_created():
    config = {"cluster_name": "test", "provider": {"type": "readonly"}}
    assert isinstance(ray_patches.create_node_provider(config), NodeProvider)


def test_importing_discovery_does_not_import_ray():
    program = "import sys, sweeps.cluster.discovery; assert 'ray' not in sys.modules"
    run_command(sys.executable, "-c", program, cwd=ROOT)
