"""The findings to which a symptom may be due, by what they take away from a node."""

from collections.abc import Iterable

NO_KUBELET = ("cluster.node-not-ready", "cluster.kubelet-silent")
NO_PODS = (*NO_KUBELET, "cluster.pod-does-not-start", "network.sandbox-fails", "network.no-pod-network")
NO_TRAFFIC = ("network.node-cut-off", "network.nodes-apart", "network.split", "network.paths-fail")
NO_SERVICES = (*NO_TRAFFIC, "network.service-unreachable", "network.same-node-service-fails")
NO_LARGE_PACKETS = ("network.mtu",)


def on(ids: Iterable[str], nodes: Iterable[str | None]) -> list[tuple[str, str]]:
    """For `Claim.follows`: those findings, on one of the nodes or on the whole cluster."""
    subjects = ["cluster", *sorted({f"node/{node}" for node in nodes if node})]
    return [(id, subject) for id in ids for subject in subjects]
