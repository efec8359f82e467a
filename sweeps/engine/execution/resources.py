"""Choose each worker's resources, and count the workers that Ray has or can add by autoscaling."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import ray
from ray.tune import PlacementGroupFactory

from sweeps.engine.execution.ray_patches import HEAD_NODE_RESOURCE, read_autoscaler_config
from sweeps.engine.plan import Plan
from trainables.errors import BadInput

RESOURCE_UNITS = 10_000  # Ray represents fractional resources in units of 1/10,000.

Resources = Mapping[str, float]


class NodeType(NamedTuple):
    resources: Resources | None  # None if the cluster config does not list them
    max_node_count: int
    is_head: bool = False


class WorkerResources:
    """The resource request of one worker, and the number of such workers on the connected Ray.

    Args:
        may_autoscale: Whether the cluster may have an autoscaler.

    Attributes:
        current_count: The number of workers that fit on the live nodes.
        max_count: The number of workers that fit once the cluster has scaled up.

    Raises:
        BadInput: No existing or possible node satisfies the request.
    """

    def __init__(self, plan: Plan, may_autoscale: bool) -> None:
        self._plan = plan
        self._node_types = _fetch_node_types() if may_autoscale else []
        # The resources of every node type, and of every node that has been alive.
        self._known_resources = [
            node_type.resources for node_type in self._node_types if node_type.resources
        ]
        self._has_gpu_worker_nodes = any(
            node_type.resources.get("GPU")
            for node_type in self._node_types
            if node_type.resources and not node_type.is_head
        )
        self.refresh_nodes()
        if not self.max_count:
            maxima = (
                f"{max(resources.get(name, 0) for resources in self._known_resources):g} {name}s"
                for name in self._request
            )
            raise BadInput(
                f"No node has the {self} that a worker needs, and none can be added. "
                f"The maximum on one node is {' and '.join(maxima)}."
            )

    def __str__(self) -> str:
        return " and ".join(_format_resource(*item) for item in self._request.items())

    @property
    def device(self) -> str:
        return "cuda" if "GPU" in self._request else "cpu"

    def refresh_nodes(self) -> None:
        """Update the request and the counts. GPUs stay requested after their nodes have left."""
        nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        head_id = None
        for node_id, resources in nodes.items():
            if resources not in self._known_resources:
                self._known_resources.append(resources)
            if HEAD_NODE_RESOURCE in resources:
                head_id = head_id or node_id
            elif resources.get("GPU"):
                self._has_gpu_worker_nodes = True
        self._request = self._build_request()
        # If other nodes have GPUs, the head is reserved for the driver.
        self._excluded_node_id = head_id if self._has_gpu_worker_nodes else None
        self.current_count = sum(
            self._count_workers(resources)
            for node_id, resources in nodes.items()
            if node_id != self._excluded_node_id
        )
        autoscaled_count = sum(
            max_node_count * (self._count_workers(resources) if resources else 1)
            for resources, max_node_count, is_head in self._node_types
            if not (is_head and self._has_gpu_worker_nodes)
        )
        self.max_count = max(self.current_count, autoscaled_count)

    def create_placement_group_factory(self) -> PlacementGroupFactory:
        excluded_id = self._excluded_node_id
        selector = [{"ray.io/node-id": f"!{excluded_id}"}] if excluded_id else None
        return PlacementGroupFactory([dict(self._request)], bundle_label_selector=selector)

    def _build_request(self) -> dict[str, float]:
        request: dict[str, float] = {"CPU": self._plan.cpus}
        gpu_nodes = [resources for resources in self._known_resources if resources.get("GPU")]
        if self._plan.gpus:
            request["GPU"] = self._plan.gpus
        elif self._plan.gpus is None and gpu_nodes and self._plan.trainer.can_use_gpu():
            request["GPU"] = self._choose_gpu_fraction(gpu_nodes)
        return request

    def _choose_gpu_fraction(self, gpu_nodes: Sequence[Resources]) -> float:
        """Divide a GPU among up to `trainings_per_gpu` workers, if its node has CPUs for them."""
        cpu_limit = max(node.get("CPU", 0) // self._plan.cpus // node["GPU"] for node in gpu_nodes)
        workers_per_gpu = min(cpu_limit, self._plan.trainer.trainings_per_gpu)
        return 1 if workers_per_gpu < 2 else RESOURCE_UNITS // workers_per_gpu / RESOURCE_UNITS

    def _count_workers(self, resources: Resources) -> int:
        return min(
            int(resources.get(name, 0) / amount + 1e-9) for name, amount in self._request.items()
        )


def _format_resource(name: str, amount: float) -> str:
    if amount < 1:
        return f"{amount:.2g} {name}"
    return f"1 {name}" if amount == 1 else f"{amount:g} {name}s"


def _fetch_node_types() -> list[NodeType]:
    """Return the node types that the autoscaler can launch, by running a task on the head."""
    run_on_head = ray.remote(num_cpus=0, resources={HEAD_NODE_RESOURCE: 0.001})
    config = ray.get(run_on_head(read_autoscaler_config).remote())
    if config is None:  # An external autoscaler, such as KubeRay's, may add nodes.
        return [NodeType(resources=None, max_node_count=1)]
    node_types = []
    for name, type_config in config.get("available_node_types", {}).items():
        resources = type_config.get("resources") or None
        cluster_limit = config["max_workers"]
        if name == config["head_node_type"] and resources:
            node_types.append(NodeType(resources, max_node_count=1, is_head=True))
        if max_node_count := min(cluster_limit, type_config.get("max_workers", cluster_limit)):
            node_types.append(NodeType(resources, max_node_count))
    return node_types
