"""The shape of a lab: its nodes and address ranges."""

from dataclasses import dataclass
from ipaddress import IPv4Network

API_PORT = 6443
REGISTRY_PORT = 5000
FIRST_NODE_HOST = 10
MAX_WORKERS = 50


@dataclass(frozen=True)
class Node:
    name: str
    address: str
    is_worker: bool


@dataclass(frozen=True)
class Plan:
    workers: int = 2
    gpus_per_worker: int = 2
    control_plane_name: str = "control-plane"
    worker_prefix: str = "worker-"
    node_range: str = "172.30.0.0/24"
    pod_range: str = "10.244.0.0/16"
    service_range: str = "10.96.0.0/16"
    domain: str = "cluster.local"

    @property
    def nodes(self) -> list[Node]:
        names = [self.control_plane_name, *(f"{self.worker_prefix}{n + 1}" for n in range(self.workers))]
        addresses = IPv4Network(self.node_range)
        return [Node(name, str(addresses[FIRST_NODE_HOST + n]), n > 0) for n, name in enumerate(names)]

    @property
    def gateway(self) -> str:
        """The bridge that joins the nodes. It forwards nothing."""
        return str(IPv4Network(self.node_range)[1])

    @property
    def api_service_address(self) -> str:
        return str(IPv4Network(self.service_range)[1])

    @property
    def dns_address(self) -> str:
        return str(IPv4Network(self.service_range)[10])
