"""Every use of Ray's private APIs, each with the reason why no public API is sufficient.

pyproject.toml pins Ray to one minor version, and test_ray_patches.py checks that each target
exists. Tune and the autoscaler are slow to import, so only the functions that use them do so.
"""

import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants, services, utils, worker
from ray._private.node import Node

from sweeps.engine.execution.credentials import remove_credentials

# Only the head has this resource. Ray has no public constant for it, and no field of `ray.nodes()`
# identifies the head.
HEAD_NODE_RESOURCE = "node:__internal_head__"


def override_entrypoint(entrypoint: str) -> AbstractContextManager[None]:
    """Make `ray.init` record `entrypoint` in the job table and the logs.

    Privacy: Ray records the process's command line, which can contain credentials. `ray.init` has
    no parameter for it.
    """
    return _replace_attribute(utils, "get_entrypoint_name", lambda: entrypoint)


def disable_api_server() -> AbstractContextManager[None]:
    """Prevent `ray.init` from starting the API server.

    Privacy: with `include_dashboard=False` the server still starts, only to collect usage
    statistics. It queries the cloud metadata addresses even if those statistics are disabled.
    """
    return _replace_attribute(services, "start_api_server", lambda *args, **kwargs: (None, None))


def bind_to_loopback() -> AbstractContextManager[None]:
    """Make `ray.init` use 127.0.0.1 instead of the machine's external address.

    Privacy: Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER on import, which the user's script has
    already done. It replaces `_node_ip_address="127.0.0.1"` with the external address.
    """
    return _replace_attribute(ray_constants, "ENABLE_RAY_CLUSTER", False)


def start_processes_without_credentials() -> AbstractContextManager[None]:
    """Remove credentials from the environment of the processes that `ray.init` starts.

    Privacy: Ray copies `os.environ`, and every worker would inherit the credentials. They cannot
    be deleted from `os.environ`, because the publisher's thread reads them concurrently.
    """

    def start_process(
        command: list[str], env: dict[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        return subprocess.Popen(command, env=remove_credentials(env), **options)

    return _replace_attribute(services, "ConsolePopen", start_process)


@contextmanager
def disable_signal_handlers() -> Iterator[None]:
    """Prevent `ray.init` from installing its SIGTERM handlers.

    Correctness: the Python handler exits and the C++ handler aborts, before the driver has shut
    down. The first has no option, and Ray reads the variable for the second on import.
    """
    with (
        _replace_attribute(utils, "set_sigterm_handler", lambda handler: None),
        _replace_attribute(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        yield


def disable_worker_error_output() -> AbstractContextManager[None]:
    """Prevent Ray from printing its reports of dead workers.

    Correctness of the output: the trial manager retries or reports those trials itself. Ray prints
    the reports even with `log_to_driver=False`, and not through `logging`.
    """
    return _replace_attribute(worker, "_worker_logs_enabled", False)


def skip_shutdown_grace_period() -> AbstractContextManager[None]:
    """Make `ray.shutdown` kill its processes immediately.

    Speed: Ray waits up to one second for each process in turn, and has no option for that. The
    watchdog kills any child processes that remain.
    """
    kill_all_processes = Node.kill_all_processes

    def kill_immediately(node: Node, **options: Any) -> None:
        kill_all_processes(node, check_alive=False)

    return _replace_attribute(Node, "kill_all_processes", kill_immediately)


def keep_starting_actors() -> AbstractContextManager[None]:
    """Prevent Tune from replacing a trial's actor, while it starts up, with an idle actor.

    Speed: Tune kills the replaced actor. If results arrive faster than an actor starts, the actor
    pool therefore never fills. `reuse_actors=False` would start a new actor for every population.
    """
    from ray.tune.execution.tune_controller import TuneController

    maybe_reuse_cached_actor = TuneController._maybe_reuse_cached_actor

    def reuse_unless_starting(controller: Any, trial: Any) -> bool:
        assigned_actor = controller._trial_to_actor.get(trial)
        if (
            assigned_actor
            and trial not in controller._resetting_trials
            and controller._actor_manager.is_actor_started(assigned_actor)
        ):
            return False
        return maybe_reuse_cached_actor(controller, trial)

    return _replace_attribute(TuneController, "_maybe_reuse_cached_actor", reuse_unless_starting)


def read_ray_start_address() -> str | None:
    """Return the cluster address that `ray start` last wrote on this machine.

    Correctness: the driver has to know where it will run before it forks its template. The public
    `ray.init("auto")` can only find that out by connecting, which starts threads.
    """
    return utils.read_ray_address()


def create_node_provider(cluster_config: dict[str, Any]) -> Any:
    """Return the autoscaler's `NodeProvider` for a cluster.

    Correctness: ssh needs the head's node id as its host key alias, and a stopped cluster has to
    be distinguished from a failed query. `ray.autoscaler.sdk.get_head_node_ip` provides neither.
    """
    from ray.autoscaler._private.providers import _get_node_provider

    return _get_node_provider(
        cluster_config["provider"], cluster_config["cluster_name"], use_cache=False
    )


def read_autoscaler_config() -> dict[str, Any] | None:
    """Return the config that is named in the command line of the autoscaler. Run it on the head.

    Correctness: Tune waits forever for resources that no node type has, and Ray has no public API
    that lists the node types.

    Returns:
        The config, an empty dict if the autoscaler's monitor process has no config, or None if
        this Ray session has no monitor process.
    """
    import psutil
    import yaml

    session_name = ray.get_runtime_context().get_session_name()
    for process in psutil.process_iter(["cmdline"]):
        argv = process.info["cmdline"] or []
        is_monitor = any("autoscaler" in arg and arg.endswith("monitor.py") for arg in argv)
        if is_monitor and any(session_name in arg for arg in argv):
            options = dict(arg.split("=", 1) for arg in argv if "=" in arg)
            path = options.get("--autoscaling-config")
            return dict(yaml.safe_load(Path(path).expanduser().read_text())) if path else {}
    return None


@contextmanager
def _replace_attribute(owner: object, name: str, replacement: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)
