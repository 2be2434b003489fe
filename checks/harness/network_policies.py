"""What Kubernetes' network policies say of one connection. It tells a policy from a broken network."""

from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial.kube import Object, Resource
from seatrial.kube.objects import matches, name_of

NAMESPACE_NAME = "kubernetes.io/metadata.name"
# A CNI's own kinds, whose rules we do not read.
CILIUM_POLICIES = Resource("cilium.io/v2", "CiliumNetworkPolicy", "ciliumnetworkpolicies")
CALICO_POLICIES = Resource("crd.projectcalico.org/v1", "NetworkPolicy", "networkpolicies")


class BlockingPolicy(TypedDict):
    name: str
    generation: NotRequired[int | None]
    direction: str  # "ingress" or "egress"
    has_rules: bool  # for that direction


@dataclass(frozen=True)
class Endpoint:
    """One of the two pods of a connection."""

    namespace_labels: dict[str, str]
    labels: dict[str, str]
    address: str

    @property
    def namespace(self) -> str:
        return self.namespace_labels[NAMESPACE_NAME]


def blocking_policies(
    policies: list[Object], source: Endpoint, target: Endpoint, port: int, protocol: str = "TCP"
) -> list[BlockingPolicy]:
    """For each direction in which the connection is not allowed, the policies that apply. Any one could allow it."""
    found: list[BlockingPolicy] = []
    for direction, own, side, peer in (("egress", source, "to", target), ("ingress", target, "from", source)):
        applying = [policy for policy in policies if _applies(policy, direction, own)]
        rules = (rule for policy in applying for rule in policy["spec"].get(direction) or [])
        if not any(_has_port(rule, port, protocol) and _has_peer(rule.get(side), own, peer) for rule in rules):
            found += [
                {
                    "name": name_of(policy),
                    "generation": policy["metadata"].get("generation"),
                    "direction": direction,
                    "has_rules": bool(policy["spec"].get(direction)),
                }
                for policy in applying
            ]
    return found


def _applies(policy: Object, direction: str, end: Endpoint) -> bool:
    spec = policy["spec"]
    is_same_namespace = policy["metadata"]["namespace"] == end.namespace
    return (
        is_same_namespace and direction.title() in spec["policyTypes"] and matches(spec.get("podSelector"), end.labels)
    )


def _has_port(rule: Object, port: int, protocol: str) -> bool:
    def allows(entry: Object) -> bool:
        first = entry.get("port", port)
        if isinstance(first, str):  # our pods name no port, and a DNS server's are named after it
            return port == 53 and first.startswith("dns")
        return bool(first <= port <= (entry.get("endPort") or first))

    ports = [each for each in rule.get("ports") or [] if each.get("protocol", "TCP") == protocol]
    return not rule.get("ports") or any(map(allows, ports))


def _has_peer(entries: list[Object] | None, own: Endpoint, peer: Endpoint) -> bool:
    def allows(entry: Object) -> bool:
        if block := entry.get("ipBlock"):
            ranges = [block["cidr"], *block.get("except", [])]
            inside, *excepted = (ip_address(peer.address) in ip_network(each, strict=False) for each in ranges)
            return inside and not any(excepted)
        if "namespaceSelector" not in entry and peer.namespace != own.namespace:
            return False
        in_namespace = matches(entry.get("namespaceSelector"), peer.namespace_labels)
        return in_namespace and matches(entry.get("podSelector"), peer.labels)

    return not entries or any(map(allows, entries))
