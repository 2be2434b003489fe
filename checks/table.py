"""Every check, in the order of the report."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from seatrial.checks import summaries
from seatrial.checks.observers import (
    cluster,
    dns,
    drift,
    gpu,
    hosts,
    mesh,
    network,
    operators,
    registry,
    services,
    smoke,
    storage,
    webhooks,
)
from seatrial.checks.observers.run import Run

API = "cluster.api"
SMOKE = "smoke.pytorch"
# Without these a job would only hang until its deadline.
RANKS_MEET = ("network.pairs", "dns.names", "dns.headless")


@dataclass(frozen=True)
class Check:
    statement: str  # of the healthy state
    observe: Callable[[Run], dict[str, Any]]
    summarize: Callable[[dict[str, Any]], str]
    needs: tuple[str, ...] = ()  # if one of these fails, this is blocked
    holds_gpus: bool = False
    only_reads: bool = False


CHECKS = {
    API: Check("the API server answers", cluster.api, summaries.api, only_reads=True),
    "cluster.nodes": Check("every node is alive", cluster.nodes, summaries.nodes, only_reads=True),
    "cluster.hosts": Check("the machines are set up alike", hosts.machines, summaries.hosts, only_reads=True),
    "stack.drift": Check(
        "the teams are as the stack declares", drift.declared_objects, summaries.drift, only_reads=True
    ),
    "network.plugin": Check(
        "every node has a pod network", cluster.pod_network, summaries.pod_network, only_reads=True
    ),
    "network.pairs": Check("pods reach each other, within and between nodes", network.pairs, summaries.paths),
    "network.packets": Check("full-size packets pass", network.packets, summaries.paths),
    "network.policy": Check("ranks may use random ports in each namespace", network.policy, summaries.policy),
    "network.throughput": Check("no path between nodes is slow", network.throughput, summaries.throughput),
    "network.services": Check("pods reach each other through Services", services.connections, summaries.services),
    "dns.servers": Check("every DNS replica answers, over UDP and TCP", dns.servers, summaries.lookups),
    "dns.names": Check("every node resolves Service names", dns.names, summaries.lookups),
    "dns.headless": Check("every node resolves pod names", dns.headless, summaries.lookups),
    "webhook.config": Check(
        "every webhook has a server and a valid CA", webhooks.configurations, summaries.webhooks, only_reads=True
    ),
    "webhook.calls": Check("the API server reaches every webhook", webhooks.calls, summaries.webhook_calls),
    "mesh.proxy": Check("training pods get no mesh proxy", mesh.proxy, summaries.mesh),
    "mesh.jobs": Check(
        "no running job has a misplaced mesh opt-out", mesh.live_jobs, summaries.live_jobs, only_reads=True
    ),
    "operator.controllers": Check(
        "every operator runs, and watches every namespace",
        operators.controllers,
        summaries.controllers,
        only_reads=True,
    ),
    "operator.jobs": Check(
        "every operator trains a job in every namespace", operators.trials, summaries.trials, needs=RANKS_MEET
    ),
    "registry.pull": Check(
        "every node pulls an image that was just pushed",
        registry.pull,
        summaries.registry,
        needs=("network.pairs", "network.packets", "network.services"),
    ),
    "storage.shared": Check("a file written on one node is read on another", storage.shared, summaries.storage),
    "storage.claims": Check(
        "no running job shares a claim that one node mounts", storage.claims, summaries.claims, only_reads=True
    ),
    "gpu.count": Check("every GPU node offers all its GPUs", gpu.count, summaries.gpu_count, only_reads=True),
    "gpu.allocation": Check(
        "a pod gets exactly the GPUs that it asks for", gpu.allocation, summaries.gpu_allocation, holds_gpus=True
    ),
    "gpu.compute": Check(
        "every free GPU computes the same result as a CPU",
        gpu.compute,
        summaries.gpu_compute,
        needs=("gpu.allocation",),
        holds_gpus=True,
    ),
    SMOKE: Check(
        "a PyTorchJob trains across two nodes",
        smoke.pytorch,
        summaries.training,
        needs=(
            *RANKS_MEET,
            "network.packets",
            "network.policy",
            "mesh.proxy",
            "operator.jobs",
            "gpu.allocation",
            "gpu.compute",
        ),
        holds_gpus=True,
    ),
}
