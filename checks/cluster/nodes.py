"""cluster.nodes: whether every node's kubelet reports that the node is healthy."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial.checks.cluster.control_plane import visible
from seatrial.checks.cluster.leases import TO_READ_LEASES, seconds_since_renewal
from seatrial.checks.cluster.node_conditions import REASONS, STOPS_PODS, UNKNOWN, problems_of
from seatrial.checks.cluster.start_errors import RUNTIME_DOWN
from seatrial.checks.engine import rights
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import CLUSTER, Loss
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import merged
from seatrial.checks.harness.run import Run
from seatrial.checks.report.known_messages import first_match
from seatrial.checks.report.wording import counted, lasting, listed
from seatrial.kube import EVENTS, LEASES, Object
from seatrial.kube.nodes import is_joining, lacks_pod_network, why_leaving
from seatrial.kube.objects import condition, holds, name_of

JOINING = "it joined in the last five minutes, and may still be starting"
MOST_SECONDS_AHEAD = 60
MOST_SECONDS_BEHIND = 360  # a node may stay Ready for five minutes after its last renewal
SHUTDOWN_TAINT = "node.cloudprovider.kubernetes.io/shutdown"


class NodeHealth(TypedDict):
    name: str
    alive: bool  # it is Ready, or lacks only a pod network
    lacks_pod_network: bool
    joining: NotRequired[bool]
    leaving: NotRequired[str]  # why we take it to be on its way out of the cluster
    cordoned: bool
    message: str  # of the condition that says what is wrong
    problems: NotRequired[dict[str, str]]  # by type, the message of each other condition that is bad news
    warnings: NotRequired[list[str]]  # its latest, if it is down or has a problem
    seconds_since_lease: NotRequired[int]


class Nodes(TypedDict):
    node_count: int
    nodes: list[NodeHealth]


def observe(run: Run) -> Nodes:
    """Reads each node's conditions and lease, and the warnings about those that are not well."""
    nodes = {name_of(node): health_of(run, node) for node in run.nodes()}
    for lease in visible(run, LEASES, "kube-node-lease"):
        if name_of(lease) in nodes:
            nodes[name_of(lease)]["seconds_since_lease"] = seconds_since_renewal(run, lease)
    unwell = {name: node for name, node in nodes.items() if not node["alive"] or node["problems"]}
    events = visible(run, EVENTS, "default", fields="involvedObject.kind=Node,type=Warning") if unwell else []
    for event in events:
        if node := unwell.get(event["involvedObject"].get("name")):
            node["warnings"] = [*node.get("warnings", [])[-2:], f"{event['reason']}: {event.get('message', '')}"]
    return {"node_count": len(run.all_nodes()), "nodes": list(nodes.values())}


def health_of(run: Run, node: Object) -> NodeHealth:
    is_ready = holds(node, "Ready")
    condition_type = "NetworkUnavailable" if is_ready and lacks_pod_network(node) else "Ready"
    message, problems = condition(node, condition_type).get("message", ""), problems_of(node)
    if any(taint["key"] == SHUTDOWN_TAINT for taint in node["spec"].get("taints", [])):
        problems["Taint"] = SHUTDOWN_TAINT
    return {
        "name": name_of(node),
        "alive": is_ready or (lacks_pod_network(node) and not RUNTIME_DOWN.found_in(message)),
        "lacks_pod_network": lacks_pod_network(node),
        "joining": is_joining(node, run.kube.now()),
        "leaving": why_leaving(node),
        "cordoned": node["spec"].get("unschedulable", False),
        "message": message,
        "problems": problems,
    }


def summarize(seen: Nodes) -> str:
    down = [node["name"] for node in seen["nodes"] if not node["alive"]]
    total = counted(len(seen["nodes"]), "node")
    return f"{listed(down)} down, of {total}" if down else total


NODES = Check(
    id="cluster.nodes",
    statement="every node is alive",
    observe=observe,
    summarize=summarize,
    rights=(TO_READ_LEASES, rights.Right(where=rights.CLUSTER, resources="events", verbs="list")),
    order=2,
    only_reads=True,
)


@NODES.rule("cluster.no-nodes")
def no_nodes(seen: Nodes, snapshot: Snapshot) -> Iterator[Claim]:
    """The cluster has no Linux node, so nothing can run."""
    if not seen["nodes"]:
        yield Claim(
            subject="cluster",
            summary="The cluster has no nodes.",
            evidence=["the API server lists no Linux node"],
            fix="Join a node to it.",
            confidence="certain",
        )


@NODES.rule("cluster.node-not-ready")
def node_not_ready(seen: Nodes, snapshot: Snapshot) -> Iterator[Claim]:
    """A node's kubelet is silent or reports a fault. This is a warning if the node is cordoned, new or leaving."""
    down = (node for node in seen["nodes"] if not node["alive"])
    yield from merged((_claim(node, "is not Ready", takes=[Loss.KUBELET]) for node in down), snapshot)


@NODES.rule("cluster.node-unhealthy")
def node_unhealthy(seen: Nodes, snapshot: Snapshot) -> Iterator[Claim]:
    """A Ready node is under pressure, or node-problem-detector reports a fault. It is an error if that stops pods."""
    claims = []
    for node in seen["nodes"]:
        if node["alive"] and (problems := node.get("problems")):
            if any(map(STOPS_PODS.fullmatch, problems)):
                claims.append(_claim(node, "takes no new pods", takes=[Loss.NEW_PODS, Loss.ROOM]))
            else:
                claims.append(replace(_claim(node, "is unhealthy", takes=[]), severity="warning"))
    yield from merged(claims, snapshot)


def _claim(node: NodeHealth, state: str, *, takes: list[Loss]) -> Claim:
    evidence = [f"{kind}: {message}" for kind, message in node.get("problems", {}).items()]
    if not node["alive"]:
        evidence.insert(0, node["message"] or "its kubelet has never reported a status")
    error = first_match(REASONS, "\n".join(evidence)) or UNKNOWN
    reading = error.read("\n".join(evidence), where=node["name"])
    if not node["alive"] and "seconds_since_lease" in node:
        evidence.append(f"its kubelet last renewed its lease {lasting(node['seconds_since_lease'])} ago")
    evidence += node.get("warnings", [])
    excuses = []
    if node["cordoned"]:
        excuses.append("it is cordoned")
    if node.get("joining"):
        excuses.append(JOINING)
    if node.get("leaving"):
        excuses.append(f"it is leaving the cluster: {node['leaving']}")
    return Claim(
        subject=f"node/{node['name']}",
        summary=f"{node['name']} {state}: {reading.cause}.",
        evidence=[*evidence, *excuses],
        fix=reading.fix,
        confidence=error.confidence,
        severity="warning" if excuses else "error",
        takes=takes,
        lacks=Loss.ETCD.on(CLUSTER),
        merge_key=" ".join(node.get("problems", {})) if error is UNKNOWN else error.cause,
    )


@NODES.rule("cluster.clock-skew")
def clock_skew(seen: Nodes, snapshot: Snapshot) -> Iterator[Claim]:
    """A Ready node's clock is minutes away from the API server's, by the times in its lease. This is a warning."""
    claims = []
    for node in seen["nodes"]:
        age = node.get("seconds_since_lease", 0)
        if node["alive"] and not -MOST_SECONDS_AHEAD <= age <= MOST_SECONDS_BEHIND:
            side = "ahead of" if age < 0 else "behind"
            claim = Claim(
                subject=f"node/{node['name']}",
                summary=f"The clock of {node['name']} is about {lasting(abs(age))} {side} the API server's.",
                evidence=["its kubelet wrote such a time in its lease", "new certificates and tokens may be refused"],
                fix=f"Start chrony or systemd-timesyncd on {node['name']}, and on the control plane.",
                confidence="likely",
                severity="warning",
                lacks=[*Loss.CONTROLLERS.on(CLUSTER), *Loss.ETCD.on(CLUSTER), Loss.KUBELET],  # or the lease is stale
                merge_key=side,
            )
            claims.append(claim)
    yield from merged(claims, snapshot)
