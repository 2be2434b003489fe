"""Nodes that are down, and nodes on which a pod does not start."""

import shlex
from collections.abc import Iterator

from seatrial.checks.rule import Claim, rule
from seatrial.checks.snapshot import Snapshot
from seatrial.checks.wording import at_most, listed
from seatrial.kube import Object

PROBED = ("network.pairs", "network.services", "dns.names")
PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


def describe_command(node: str) -> str:
    return f"`kubectl describe node {shlex.quote(node)}`"


def unstarted_probes(snapshot: Snapshot) -> list[Object]:
    return next(filter(None, (snapshot.all_seen(check, "unstarted") for check in PROBED)), [])


def pull_failure(pods: list[Object]) -> Iterator[Claim]:
    if failed := [pod for pod in pods if pod["reason"] in PULL_FAILURES]:
        nodes = sorted({pod["node"] for pod in failed})
        yield Claim(
            f"node/{nodes[0]}" if len(nodes) == 1 else "cluster",
            f"{listed(nodes)} cannot pull an image that the checks need.",
            at_most(f"{pod['node']}: {pod['message']}" for pod in failed),
            "Let the nodes reach that registry, or name a mirror in the stack's seatrial:mirror.images.",
            width=len(nodes),
        )


@rule("cluster.no-nodes", "cluster.nodes")
def no_nodes(snapshot: Snapshot) -> Iterator[Claim]:
    """The cluster has no Linux node, so nothing can run."""
    if not snapshot.all_seen("cluster.nodes", "nodes"):
        yield Claim(
            "cluster", "The cluster has no nodes.", ["the API server lists no Linux node"], "Join a node to it."
        )


@rule("cluster.node-not-ready", "cluster.nodes")
def node_not_ready(snapshot: Snapshot) -> Iterator[Claim]:
    """A node's kubelet is silent or reports a fault. On a cordoned node this is only a warning."""
    for node in snapshot.all_seen("cluster.nodes", "nodes"):
        if not node["alive"]:
            yield Claim(
                f"node/{node['name']}",
                f"{node['name']} is not Ready.",
                [node["message"] or "it has never reported", *["it is cordoned"] * node["cordoned"]],
                f"Look at its kubelet and container runtime; {describe_command(node['name'])} has its last word.",
                severity="warning" if node["cordoned"] else "error",
            )


@rule("cluster.image-pull-fails", *PROBED)
def image_pull_fails(snapshot: Snapshot) -> Iterator[Claim]:
    """Nodes cannot pull the stock Python image, on which the probes run."""
    yield from pull_failure(unstarted_probes(snapshot))


@rule("cluster.pod-does-not-start", *PROBED)
def pod_does_not_start(snapshot: Snapshot) -> Iterator[Claim]:
    """A node is Ready, and yet a small pod bound to it does not run."""
    for pod in unstarted_probes(snapshot):
        if pod["reason"] not in PULL_FAILURES:
            sandbox = pod["reason"] == "FailedCreatePodSandBox"
            suspect = "the CNI files in /etc/cni/net.d, and the CNI's pod" if sandbox else "the kubelet and runtime"
            yield Claim(
                f"node/{pod['node']}",
                f"New pods {'get no network' if sandbox else 'do not start'} on {pod['node']}.",
                [f"the node is Ready; a probe pod there shows {pod['reason']}: {pod['message']}"],
                f"Look at {suspect} on {pod['node']}.",
                explains=[("gpu.not-allocated", f"node/{pod['node']}")],
            )
