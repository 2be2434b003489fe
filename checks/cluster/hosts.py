"""cluster.hosts: the machines themselves, as --hosts or --deep reads them. Other checks take proof from here."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import product

from seatrial.checks.cluster.host_facts import BRIDGE_FILTER, FORWARDING, HostFacts, Hosts, read_hosts
from seatrial.checks.engine.check import FollowUp
from seatrial.checks.engine.links import CLUSTER, Loss
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.node_shell import may_enter_nodes
from seatrial.checks.report.wording import counted


def summarize(seen: Hosts) -> str:
    return counted(len(seen["hosts"]), "machine")


HOSTS = FollowUp(
    id="cluster.hosts",
    statement="the machines are set up alike",
    is_due=lambda run, _: may_enter_nodes(run),
    if_not_due="only with --hosts or --deep",
    observe=read_hosts,
    summarize=summarize,
    rights=(),
    order=3,
    only_reads=True,
)


def host_facts(snapshot: Snapshot, node: str | None) -> HostFacts | None:
    """None without --hosts or --deep, or if the machine was not read."""
    seen = HOSTS.seen(snapshot)
    return seen["hosts"].get(node) if seen and node else None


def _first_cni_file(facts: HostFacts) -> str | None:
    return f"{facts['cni'][0]['file']} ({facts['cni'][0]['plugin']})" if facts["cni"] else None


def _link_mtu(facts: HostFacts) -> str | None:
    return str(facts["link"]["mtu"]) if facts["link"] else None


def _bridge_filter(facts: HostFacts) -> str:
    return facts["settings"][BRIDGE_FILTER] or "absent (br_netfilter is not loaded)"


FIRST_CNI_FILE = "the first file in /etc/cni/net.d"
LINK_MTU = "the MTU of the node's link"
TRAITS: dict[str, Callable[[HostFacts], str | None]] = {
    FIRST_CNI_FILE: _first_cni_file,
    LINK_MTU: _link_mtu,
    BRIDGE_FILTER: _bridge_filter,
}


def host_difference(snapshot: Snapshot, node: str | None, trait: str) -> list[str]:
    """A line of evidence, if the node differs in one of TRAITS from most of the others."""
    seen = HOSTS.seen(snapshot)
    differences = _differences(seen["hosts"], trait) if seen else {}
    return [differences[node]] if node in differences else []


def _differences(hosts: dict[str, HostFacts], trait: str) -> dict[str, str]:
    """By node. There are none unless more than half of the machines agree."""
    values = {}
    for node, facts in hosts.items():
        if value := TRAITS[trait](facts):
            values[node] = value
    if not values:
        return {}
    usual, count = Counter(values.values()).most_common(1)[0]
    if count <= len(values) / 2:
        return {}
    return {
        node: f"on the host, {trait} is {value}; on most others it is {usual}"
        for node, value in values.items()
        if value != usual
    }


@HOSTS.rule("cluster.host-differs")
def host_differs(seen: Hosts, snapshot: Snapshot) -> Iterator[Claim]:
    """A machine differs from most machines of its type in its first CNI file, its link's MTU or its setting of
    bridge-nf-call-iptables. This is a warning."""
    evidence: dict[str, list[str]] = {}
    pools: dict[str, dict[str, HostFacts]] = {}
    for node, facts in seen["hosts"].items():
        pools.setdefault(seen.get("pools", {}).get(node, ""), {})[node] = facts
    for pool, trait in product(pools.values(), TRAITS):
        for node, line in _differences(pool, trait).items():
            evidence.setdefault(node, []).append(line)
    for node, lines in evidence.items():
        yield Claim(
            subject=f"node/{node}",
            summary=f"{node} is not set up as the other machines are.",
            evidence=lines,
            fix="Configure it like the others, unless the difference is intended.",
            confidence="certain",
            lacks=[
                Loss.NEW_PODS,
                Loss.TRAFFIC,
                Loss.LOCAL_TRAFFIC,
                Loss.OLD_PODS_TRAFFIC,
                Loss.RANDOM_PORTS,
                Loss.LARGE_PACKETS,
                Loss.SERVICES,
            ],
            severity="warning",
        )


@HOSTS.rule("cluster.no-forwarding")
def no_forwarding(seen: Hosts, snapshot: Snapshot) -> Iterator[Claim]:
    """A machine's kernel does not forward packets, so its pods reach nothing beyond it."""
    forwarding = sum(facts["settings"][FORWARDING] != "0" for facts in seen["hosts"].values())
    for node, facts in seen["hosts"].items():
        if facts["settings"][FORWARDING] == "0":
            yield Claim(
                subject=f"node/{node}",
                summary=f"{node} does not forward its pods' packets.",
                evidence=[f"on the host, {FORWARDING} is 0"],
                fix=f"Run `sysctl -w {FORWARDING}=1` there, and keep it in /etc/sysctl.d.",
                confidence="certain",
                takes=Loss.TRAFFIC.on(CLUSTER if forwarding < 2 else f"node/{node}"),
            )
