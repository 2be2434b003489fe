"""Rules of network.pairs: a node is cut off by the wrong CNI, the wrong interface, or an address that another has."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from seatrial.checks.cluster.hosts import FIRST_CNI_FILE, host_difference
from seatrial.checks.engine.links import CLUSTER, Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import ends, failed, grouped, where
from seatrial.checks.network.addresses import overlap
from seatrial.checks.network.pairs import PAIRS, Pairs, between_nodes
from seatrial.checks.network.paths import Path, path_line
from seatrial.checks.network.plugin import remove_leftovers
from seatrial.checks.network.sweep import ProbedNode
from seatrial.checks.report.wording import at_most, listed
from seatrial.cnis import CALICO, CNIS, FLANNEL

OVERLAY_MAC, NODE_ADDRESS, POD_RANGE = "MAC address on the overlay", "node address", "pod range"
DUPLICATE_FIXES = {
    OVERLAY_MAC: "On all but one of them, delete the overlay's device and the Node's annotation with that address, and "
    "restart the CNI's pod. If they were cloned, first give each a new /etc/machine-id, from which systemd derives it.",
    NODE_ADDRESS: "Give each kubelet its own address with --node-ip, and have the CNI use that interface.",
    POD_RANGE: "Drain all but one of them, delete their Nodes, and join them again, so that each gets a new range.",
}


class NamedNode(ProbedNode):
    node: str


@PAIRS.rule("network.foreign-cni")
def foreign_cni(seen: Pairs, snapshot: Snapshot) -> Iterator[Claim]:
    """No other node reaches a node's pods, whose addresses are outside its range: another CNI's file sorts first."""
    nodes = seen["nodes"]
    most_keep_to_their_range = sum(map(_is_outside_range, nodes.values())) < len(nodes) / 2

    def should_keep_to_range(node: ProbedNode) -> bool:
        # Some CNIs never use the node's range. Flannel does, and so does one that keeps to it on most nodes.
        return node["cni"] == FLANNEL or (most_keep_to_their_range and node["cni"] != CALICO)

    unreached = _without_working_path(seen, lambda path: [path["to"]])
    foreign = [node for node in unreached if _is_outside_range(node) and should_keep_to_range(node)]
    for subject, own in grouped(foreign, nodes).items():
        proof = host_difference(snapshot, own[0]["node"], FIRST_CNI_FILE)
        addresses = (
            f"a pod on {node['node']} got {node['pod_address']}; the node's range is {listed(node['pod_ranges'])}"
            for node in own
        )
        yield Claim(
            subject=subject,
            summary=f"A leftover CNI gives out the pods' addresses on {where(subject)}, "
            "and other nodes cannot reach them.",
            evidence=[*at_most(addresses), *proof],
            fix=remove_leftovers(subject),
            confidence="certain" if proof else "likely",
            takes=[*Loss.POD_ADDRESSES.on(_extent(seen, subject)), Loss.LOCAL_TRAFFIC],
            node_count=len(own),
        )


@PAIRS.rule("network.wrong-interface")
def wrong_interface(seen: Pairs, snapshot: Snapshot) -> Iterator[Claim]:
    """A node is cut off, and its CNI announces an address that is not the node's own."""
    cut_off = _without_working_path(seen, lambda path: [path["from"], path["to"]])
    suspects = [node for node in cut_off if _announces_another_address(node)]
    if len(suspects) < sum(map(_announces_another_address, seen["nodes"].values())):
        return  # it works on some such node, so the overlay has a network of its own here
    for subject, own in grouped(suspects, seen["nodes"]).items():
        cni = str(own[0]["cni"])
        yield Claim(
            subject=subject,
            summary=f"{cni} uses the wrong interface on {where(subject)}.",
            evidence=at_most(
                f"{node['cni']} announces {node['announced']} on {node['node']}, which has {node['address']}"
                for node in own
            ),
            fix=f"Name the right one in seatrial:network.interface ({CNIS[cni].interface}), and drop any "
            "annotation that overrides the address.",
            confidence="likely",
            takes=[*Loss.TRAFFIC.on(_extent(seen, subject)), Loss.LOCAL_TRAFFIC],
            node_count=len(own),
        )


@PAIRS.rule("network.duplicate-address")
def duplicate_address(seen: Pairs, snapshot: Snapshot) -> Iterator[Claim]:
    """Paths fail at nodes that share an overlay's MAC address, a node address or a pod range, as cloned machines
    may."""
    holders: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, node in seen["nodes"].items():
        for kind, value in _unique_addresses(node):
            holders[kind, value].append(name)
    broken = failed(between_nodes(seen, snapshot))
    for (kind, value), names in holders.items():
        own = [path for path in broken if ends([path]).intersection(names)]
        if len(names) > 1 and own:
            yield Claim(
                subject=CLUSTER,
                summary=f"{listed(names)} have the same {kind}, {value}, so packets for one go to another.",
                evidence=[f"each of their Nodes gives {value}", *at_most(map(path_line, own))],
                fix=DUPLICATE_FIXES[kind],
                confidence="certain",
                takes=on_nodes([] if own == broken else ends(own), Loss.TRAFFIC),
                node_count=len(names),
                merge_key=kind,
            )


def _unique_addresses(node: ProbedNode) -> Iterator[tuple[str, str]]:
    """Those that are in use, and that no other node may have."""
    if mac := node.get("tunnel_mac"):
        yield OVERLAY_MAC, mac
    if node["announced"] == node["address"]:
        yield NODE_ADDRESS, node["address"]
    if node["cni"] == FLANNEL:
        yield from ((POD_RANGE, each) for each in node["pod_ranges"])


def _is_outside_range(node: ProbedNode) -> bool:
    return bool(node["pod_ranges"]) and not any(overlap(node["pod_address"], each) for each in node["pod_ranges"])


def _announces_another_address(node: ProbedNode) -> bool:
    return node["announced"] not in (None, node["address"])


def _without_working_path(seen: Pairs, ends_of: Callable[[Path], list[str]]) -> list[NamedNode]:
    """The nodes that are at such an end of some paths between nodes, and of none that works."""
    paths = [path for path in seen["paths"] if path["from"] != path["to"] and "outcome" not in path["barred"]]
    tried = {node for path in paths for node in ends_of(path)}
    working = {node for path in paths if path["outcome"] == "ok" for node in ends_of(path)}
    return [{**seen["nodes"][name], "node": name} for name in sorted(tried - working)]


def _extent(seen: Pairs, subject: str) -> str:
    """With only two nodes, a fault on one breaks every path between nodes."""
    return CLUSTER if len(seen["nodes"]) == 2 else subject
