"""Every check, in the order of the report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from seatrial.checks import summaries
from seatrial.checks.observers import cluster, dns, gpu, network, smoke
from seatrial.checks.observers.run import Run

API = "cluster.api"
SMOKE_PREFIX = "smoke."


@dataclass(frozen=True)
class Check:
    statement: str  # of the healthy state
    observe: Callable[[Run], dict[str, Any]]
    summarize: Callable[[dict[str, Any]], str]
    needs: tuple[str, ...] = ()  # if one of these fails, this is blocked
    holds_gpus: bool = False


CHECKS = {
    API: Check("the API server answers", cluster.api, summaries.api),
    "cluster.nodes": Check("every node is alive", cluster.nodes, summaries.nodes),
    "network.plugin": Check("every node has a pod network", cluster.pod_network, summaries.pod_network),
    "network.pairs": Check("pods on different nodes reach each other", network.pairs, summaries.paths),
    "network.services": Check("pods reach each other through Services", network.services, summaries.paths),
    "dns.names": Check("every node resolves Service and pod names", dns.names, summaries.lookups),
    "gpu.count": Check("every GPU node offers all its GPUs", gpu.count, summaries.gpu_count),
    "gpu.allocation": Check(
        "a pod that asks for one GPU gets exactly one", gpu.allocation, summaries.gpu_allocation, holds_gpus=True
    ),
    "gpu.compute": Check(
        "a GPU computes the same result as a CPU",
        gpu.compute,
        summaries.gpu_compute,
        needs=("gpu.allocation",),
        holds_gpus=True,
    ),
    "smoke.pytorch": Check(
        "a PyTorchJob trains across two nodes",
        smoke.pytorch,
        summaries.training,
        needs=("network.pairs", "dns.names", "gpu.allocation", "gpu.compute"),
        holds_gpus=True,
    ),
}
