"""The pod network and Services."""

from collections.abc import Iterator

from seatrial.checks.rule import Claim, rule
from seatrial.checks.rules.paths import by_node, failed, line, pattern
from seatrial.checks.snapshot import Snapshot
from seatrial.checks.wording import at_most, counted, listed
from seatrial.kube import Object

PAIRS, SERVICES = "network.pairs", "network.services"
OPEN_OVERLAY_PORT = "Allow UDP 8472 between all nodes, in the host firewall or the security group."


@rule("network.no-pod-network", "network.plugin")
def no_pod_network(snapshot: Snapshot) -> Iterator[Claim]:
    """Nodes report that no network plugin (CNI) is set up on them, so they run no ordinary pod."""
    alive = snapshot.all_seen("network.plugin", "nodes")
    lacking = [node for node in alive if node["lacks_pod_network"]]
    if lacking and lacking == alive:
        yield Claim(
            "cluster",
            "There is no pod network: no CNI is running.",
            [f"no node has one ({listed(node['name'] for node in lacking)})", lacking[0]["message"]],
            "Install one: set seatrial:network to `install` and run `seatrial up`. If one is installed, read its logs.",
            width=len(lacking),
        )
        return
    for node in lacking:
        yield Claim(
            f"node/{node['name']}",
            f"There is no pod network on {node['name']}.",
            [node["message"], f"{counted(len(alive) - len(lacking), 'other node')} can run pods"],
            f"See why the CNI's pod does not run on {node['name']}.",
        )


@rule("network.node-cut-off", PAIRS)
def node_cut_off(snapshot: Snapshot) -> Iterator[Claim]:
    """No pod on one node reaches, or is reached from, another node, while the other nodes reach each other."""
    seen = snapshot.seen(PAIRS)
    for node in pattern(seen["paths"]).nodes:
        overlay = seen["overlay"][node]
        evidence = [f"no pod on {node} reaches or is reached from another node; the other nodes reach each other"]
        summary = f"Pod traffic between {node} and the other nodes is lost."
        fix = f"Look at the firewall, the routes and the CNI's pod on {node}."
        if _hosts_meet([path for path in seen["node_paths"] if path["to"] == node]):
            evidence.append(f"{node} answers on its node address, so the host network is up")
            if overlay["announced"] and overlay["announced"] != overlay["address"] and _others_agree(seen, node):
                evidence.append(
                    f"Flannel announces {overlay['announced']} there, and the node has {overlay['address']}"
                )
                summary = f"Flannel uses the wrong interface on {node}."
                fix = "Name the right one in seatrial:network.interface (flanneld's --iface)."
            elif overlay["flannel_backend"] == "vxlan":
                evidence.append(f"Flannel announces {overlay['announced']} there, for VXLAN")
                summary = f"UDP 8472, Flannel's overlay port, is blocked on the way to {node}."
                fix = f"{OPEN_OVERLAY_PORT} If it is open, see that flannel.1 is up on {node}."
        else:
            evidence.append(f"pods get no answer from {node}'s node address either")
        yield Claim(f"node/{node}", summary, evidence, fix, "likely", explains=_consequences(snapshot, node))


@rule("network.nodes-apart", PAIRS)
def nodes_apart(snapshot: Snapshot) -> Iterator[Claim]:
    """No pod reaches a pod on any other node."""
    seen = snapshot.seen(PAIRS)
    if not pattern(seen["paths"]).everywhere:
        return
    evidence = [f"all {counted(len(seen['paths']), 'path')} between nodes fail"]
    summary, fix = (
        "Pod traffic between nodes is lost.",
        "Look at the firewall between the nodes, and at the CNI's logs.",
    )
    hosts_meet = _hosts_meet(seen["node_paths"])
    if hosts_meet:
        evidence.append("nodes answer on their own addresses, so the host network is up")
    if seen["policies"]:
        evidence.append(f"{seen['namespace']} has network policies: {listed(seen['policies'])}")
        summary = f"A network policy in {seen['namespace']}, or a firewall between the nodes, drops pod traffic."
        fix = f"Let the pods of {seen['namespace']} reach each other on any port. {fix}"
    elif hosts_meet and all(node["flannel_backend"] == "vxlan" for node in seen["overlay"].values()):
        summary, fix = "UDP 8472, Flannel's overlay port, is blocked between the nodes.", OPEN_OVERLAY_PORT
    symptoms = [("network.service-unreachable", "*"), ("dns.lookup-fails", "*")]
    yield Claim("cluster", summary, evidence, fix, "likely", explains=symptoms, width=len(seen["overlay"]))


@rule("network.paths-fail", PAIRS)
def paths_fail(snapshot: Snapshot) -> Iterator[Claim]:
    """Some paths to or from a node fail, and others work."""
    for node, paths in by_node(pattern(snapshot.all_seen(PAIRS, "paths")).stray).items():
        yield Claim(
            f"node/{node}",
            f"Pods on {node} lose {counted(len(paths), 'path')} to or from other nodes, and keep the rest.",
            at_most(map(line, paths)),
            "Compare the routes and firewall rules of these nodes with those of a pair that works.",
            "likely",
            explains=[each for path in paths for end in ("from", "to") for each in _consequences(snapshot, path[end])],
        )


@rule("network.service-unreachable", SERVICES)
def service_unreachable(snapshot: Snapshot) -> Iterator[Claim]:
    """A new Service's address does not lead to its pod. If the pod's own address works, kube-proxy is at fault."""
    paths = snapshot.all_seen(SERVICES, "paths")
    direct = {(path["from"], path["to"]): path["outcome"] for path in snapshot.all_seen(PAIRS, "paths")}
    shape = pattern(paths)
    if shape.everywhere:
        groups = {"cluster": paths}
    else:
        # Apart, so that a broken pod network is not held to explain a path on which it works.
        own = [path for path in failed(paths) if direct.get((path["from"], path["to"])) == "ok"]
        rest = [path for path in failed(paths) if path not in own]
        groups = {f"node/{node}": each for node, each in (by_node(rest) | by_node(own)).items()}
    for subject, broken in groups.items():
        where = subject.removeprefix("node/") if subject != "cluster" else "any node"
        evidence = at_most(map(line, broken))
        if all(direct.get((path["from"], path["to"])) == "ok" for path in broken):
            yield Claim(
                subject,
                f"New Services do not work on {where}: kube-proxy is dead or stale.",
                [*evidence, "the same pods answer on their own addresses"],
                f"Restart kube-proxy, or what stands in for it, on {where}, and read its log.",
                "likely",
                explains=[("dns.lookup-fails", "*" if subject == "cluster" else subject)],
                width=len({path["from"] for path in broken}),
            )
        else:
            summary = f"Services fail to or from {where}."
            yield Claim(subject, summary, evidence, "Run network.pairs too, to tell the CNI from kube-proxy.", "likely")


def _hosts_meet(node_paths: list[Object]) -> bool:
    return any(path["outcome"] == "ok" for path in node_paths)


def _others_agree(seen: Object, node: str) -> bool:
    return all(each["announced"] == each["address"] for name, each in seen["overlay"].items() if name != node)


def _consequences(snapshot: Snapshot, node: str) -> list[tuple[str, str]]:
    serves_dns = node in (snapshot.seen("dns.names").get("server") or {}).get("ready_on", [])
    return [
        ("network.service-unreachable", f"node/{node}"),
        ("dns.lookup-fails", "*" if serves_dns else f"node/{node}"),
    ]
