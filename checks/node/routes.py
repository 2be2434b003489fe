"""Follows a packet from one node to a pod on another: the route, and then the overlay's neighbour and FDB entry."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from itertools import permutations

from typing_extensions import TypedDict

from seatrial.checks.harness.node_shell import NodeShell, Outputs
from seatrial.checks.network.sweep import ProbedNode
from seatrial.checks.report.results import Confidence
from seatrial.cnis import CALICO, FLANNEL

DISCARDING = ("blackhole", "unreachable", "prohibit")


class Hop(TypedDict):
    """How one node sends to a pod on another."""

    node: str
    toward: str
    near: ProbedNode
    far: ProbedNode
    route: str  # the most specific one of the main table
    neighbour: str | None  # the MAC address that it has for the route's gateway, on the overlay
    forwarded_to: str | None  # the address that its FDB has for that MAC address
    is_overlay_up: bool  # on both nodes
    far_mac: str | None  # that the far node's overlay device has


@dataclass(frozen=True, kw_only=True)
class RouteFault:
    node: str
    summary: str  # as it follows the node's name
    evidence: str
    fix: str
    confidence: Confidence = "certain"
    is_foreign: bool = False  # someone else added it; else the CNI's pod has failed to write something


def read_hops(shell: NodeShell, ends: dict[str, ProbedNode]) -> list[Hop]:
    """Both ways between two nodes, since the replies need a route too."""
    pairs = list(permutations(ends, 2))
    read = shell.read({node: _commands(ends[node], ends[other]["pod_address"]) for node, other in pairs})
    hops: list[Hop] = []
    for node, other in pairs:
        if node not in read or other not in read or not read[node]["routes"]:
            continue
        route = max(read[node]["routes"].splitlines(), key=_prefix_length).strip()
        neighbour = _entry(read[node], "neighbours", _after("via", route), "lladdr")
        hops.append(
            {
                "node": node,
                "toward": other,
                "near": ends[node],
                "far": ends[other],
                "route": route,
                "neighbour": neighbour,
                "forwarded_to": _entry(read[node], "fdb", neighbour, "dst"),
                "is_overlay_up": all(re.search(r"[<,]UP[,>]", read[end]["link"]) for end in ends),
                "far_mac": _after("link/ether", read[other]["link"]),
            }
        )
    return hops


def _commands(node: ProbedNode, pod_address: str) -> dict[str, str]:
    device = node["tunnel"]["device"] if node["tunnel"] else "lo"
    target = ip_address(pod_address)
    return {
        "routes": f"ip -{target.version} route show match {target}",
        "link": f"ip link show dev {device}",
        "neighbours": f"ip neighbour show dev {device}",
        "fdb": f"bridge fdb show dev {device} || echo unknown",
    }


def _after(word: str, text: str) -> str | None:
    found = re.search(rf"(?<!\S){word} (\S+)", text)
    return found[1] if found else None


def _entry(outputs: Outputs, table: str, key: str | None, field: str) -> str | None:
    if outputs[table] == "unknown":
        return "unknown"
    return next((_after(field, line) for line in outputs[table].splitlines() if line.startswith(f"{key} ")), None)


def _destination(route: str) -> str:
    words = route.split()
    return words[1] if words[0] in DISCARDING else words[0]


def _prefix_length(route: str) -> int:
    try:
        return ip_network(_destination(route)).prefixlen
    except ValueError:  # the default route
        return 0


def faults_of(hop: Hop) -> Iterator[RouteFault]:
    node, route, cni, tunnel = hop["node"], hop["route"], hop["near"]["cni"], hop["near"]["tunnel"]
    taken = f"on {node}, the route to the pod {hop['far']['pod_address']} on {hop['toward']} is: {route}"
    delete = shlex.join(["ip", "route", "del", *route.partition(" proto ")[0].removesuffix(" linkdown").split()])
    if route.startswith(DISCARDING) and _prefix_length(route):
        yield RouteFault(
            node=node,
            summary="has a route that discards packets to other nodes' pods",
            evidence=taken,
            fix=f"On {node}, run `{delete}`, and take it out of whatever added it.",
            is_foreign=True,
        )
        return
    # Only these write a route for each node. Calico does not in a pool without an overlay, so there it is less sure.
    if not hop["is_overlay_up"] or not (cni == FLANNEL or (cni == CALICO and tunnel)):
        return
    confidence: Confidence = "certain" if cni == FLANNEL else "likely"
    device, gateway = _after("dev", route), _after("via", route)
    # The CNI's own route would win over a wider one of the site's, without which the node may be cut off.
    is_of_the_site = gateway and _prefix_length(route) < min(map(_prefix_length, hop["far"]["pod_ranges"]), default=24)
    if not _prefix_length(route) or (is_of_the_site and not (tunnel and device == tunnel["device"])):
        yield RouteFault(
            node=node,
            summary="has lost its route to another node's pods",
            evidence=taken,
            fix=f"Restart {cni}'s pod on {node}, which writes its routes again. If they go again, tell NetworkManager "
            "or systemd-networkd to leave foreign routes alone.",
            confidence=confidence,
        )
    elif tunnel and device == tunnel["device"]:
        if tunnel["port"]:
            yield from _overlay_faults(hop)
    elif (tunnel or gateway) and gateway not in (hop["far"]["address"], hop["far"]["announced"]):
        fix = f"On {node}, run `{delete}`, and take it out of whatever added it. Then restart {cni}'s pod there."
        if " proto kernel " in route:
            fix = f"Give {device} on {node} a network outside the pods' range, or remove it."
        summary = f"sends packets for other nodes' pods the wrong way, out of {device}"
        yield RouteFault(node=node, summary=summary, evidence=taken, fix=fix, confidence=confidence, is_foreign=True)


def _overlay_faults(hop: Hop) -> Iterator[RouteFault]:
    node, other, cni, far_mac = hop["node"], hop["toward"], hop["near"]["cni"], hop["far_mac"]
    published, announced = hop["far"].get("tunnel_mac"), hop["far"]["announced"]
    if published and far_mac and published != far_mac:
        yield RouteFault(
            node=other,
            summary="has another MAC address on its overlay device than it has published",
            evidence=f"on {other}, the device has {far_mac}; the other nodes were told {published}",
            fix=f"Restart {cni}'s pod on {other}. If the address changes again, give that device "
            "MACAddressPolicy=none in a .link file of systemd.",
        )
        return
    if hop["neighbour"] != far_mac:
        evidence = f"its neighbour entry for the route `{hop['route']}` is {hop['neighbour'] or 'missing'}"
        evidence += f"; {other} has {far_mac}"
    elif hop["forwarded_to"] not in (announced, "unknown"):
        evidence = f"its FDB entry for {far_mac} is {hop['forwarded_to'] or 'missing'}; {other} is at {announced}"
    else:
        return
    yield RouteFault(
        node=node,
        summary="has a wrong or missing entry for another node in its overlay",
        evidence=f"on {node}, {evidence}",
        fix=f"Restart {cni}'s pod on {node}, which writes those entries again.",
    )
