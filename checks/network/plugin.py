"""network.plugin: whether every node has a CNI, and whether the address ranges fit together."""

import re
from collections.abc import Iterator
from ipaddress import ip_address, ip_network
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial import cnis
from seatrial.checks.cluster.hosts import FIRST_CNI_FILE, host_difference
from seatrial.checks.cluster.nodes import JOINING, NodeHealth, health_of
from seatrial.checks.cluster.pod_starts import PROBED, checks_of, explained, unstarted
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import POD_NETWORK, Loss
from seatrial.checks.engine.rights import CLUSTER, Right
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import grouped, where
from seatrial.checks.harness import reads
from seatrial.checks.harness.pod_records import NO_SANDBOX, PodState, ProbeStarts
from seatrial.checks.harness.run import NotObserved, Run, if_allowed
from seatrial.checks.network.addresses import TO_READ_ADDRESSES, NodeAddresses, addresses_of, overlap
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.kube.objects import labels_of, name_of
from seatrial.kube.ranges import flannel_ranges, service_ranges
from seatrial.names import RUN_LABEL


class StrayPod(PodState):
    address: str


class Plugin(TypedDict):
    nodes: list[NodeHealth]  # those that are alive
    addresses: dict[str, NodeAddresses]
    flannel_ranges: list[str]
    stray_pods: NotRequired[list[StrayPod]]
    service_ranges: list[str]
    troubled_pods: list[PodState]  # the CNI's


def observe(run: Run) -> Plugin:
    """Reads whether each node has a CNI, and compares the nodes' pod ranges with Flannel's and the Services'."""
    nodes = [health_of(run, node) for node in run.nodes()]
    alive = [node for node in nodes if node["alive"]]
    if not alive:
        raise NotObserved("blocked", "blocked: no node is alive")
    runs_flannel = any("flannel" in name_of(each) for each in run.shared(reads.daemon_sets) or [])
    flannel = if_allowed(lambda: flannel_ranges(run.kube)) if runs_flannel else None
    return {
        "nodes": alive,
        "addresses": {name_of(node): addresses_of(run, node) for node in run.nodes()},
        "flannel_ranges": flannel or [],
        "stray_pods": _stray_pods(run) if flannel else [],
        "service_ranges": if_allowed(lambda: service_ranges(run.kube)) or [],
        "troubled_pods": reads.unready_daemon_pods(run, cnis.DAEMON_PATTERN),
    }


def _stray_pods(run: Run) -> list[StrayPod]:
    """Those with an address outside their node's range, which Flannel would not have given them."""
    ranges = {name_of(node): list(map(ip_network, node["spec"].get("podCIDRs", []))) for node in run.nodes()}
    stray: list[StrayPod] = []
    for pod in run.shared(reads.all_pods) or []:
        if not pod["status"].get("podIP") or pod["spec"].get("hostNetwork") or RUN_LABEL in labels_of(pod):
            continue
        address = ip_address(pod["status"]["podIP"])
        expected = [each for each in ranges.get(pod["spec"]["nodeName"], []) if each.version == address.version]
        if expected and not any(address in each for each in expected):
            stray.append({**reads.state_of(pod), "address": pod["status"]["podIP"]})
    return stray


def summarize(seen: Plugin) -> str:
    lacking = sum(node["lacks_pod_network"] for node in seen["nodes"])
    total = counted(len(seen["nodes"]), "node")
    return f"no pod network on {lacking} of {total}" if lacking else total


PLUGIN = Check(
    id="network.plugin",
    statement="every node has a pod network",
    observe=observe,
    summarize=summarize,
    rights=(
        *TO_READ_ADDRESSES,
        Right(where=CLUSTER, resources="configmaps", verbs="get", names=cnis.FLANNEL_CONFIG),
        Right(where=CLUSTER, resources="services", verbs="get"),
        Right(where=CLUSTER, group="networking.k8s.io", resources="servicecidrs", verbs="list"),
    ),
    order=1,
    only_reads=True,
)


def cni_pod_trouble(snapshot: Snapshot, node: str | None) -> list[str]:
    """Lines of evidence, if the CNI's own pod on that node is not Ready."""
    seen = PLUGIN.seen(snapshot)
    pods = seen["troubled_pods"] if seen else []
    return [f"the CNI's pod there, {pod['name']}, is {pod['trouble']}" for pod in pods if pod["node"] == node]


def remove_leftovers(subject: str) -> str:
    return f"Remove the old CNI's files from /etc/cni/net.d on {where(subject)}, and restart the pods there."


@PLUGIN.rule("network.no-pod-network")
def no_pod_network(seen: Plugin, snapshot: Snapshot) -> Iterator[Claim]:
    """Nodes report that no network plugin (CNI) is set up on them, so they run no ordinary pod."""
    alive = seen["nodes"]
    lacking = [node for node in alive if node["lacks_pod_network"]]
    if lacking and lacking == alive:
        yield Claim(
            subject="cluster",
            summary="There is no pod network: no CNI is running.",
            evidence=[f"no node has one ({listed(node['name'] for node in lacking)})", lacking[0]["message"]],
            fix="Install one: set seatrial:network to `install` and run `seatrial up`. "
            "If one is installed, get its DaemonSet running.",
            confidence="likely" if seen["troubled_pods"] else "certain",
            takes=[Loss.NEW_PODS],
            lacks=[Loss.POD_ADDRESSES],
            node_count=len(lacking),
        )
        return
    for node in lacking:
        others = f"{counted(len(alive) - len(lacking), 'other node')} can run pods"
        evidence = [node["message"], *cni_pod_trouble(snapshot, node["name"]), others]
        if node.get("joining"):
            evidence.append(JOINING)
        yield Claim(
            subject=f"node/{node['name']}",
            summary=f"There is no pod network on {node['name']}.",
            evidence=evidence,
            fix=f"Get the CNI's pod running on {node['name']}: its DaemonSet must select and tolerate that node.",
            confidence="likely",
            takes=[Loss.NEW_PODS],
            lacks=[Loss.POD_ADDRESSES],
            severity="warning" if node.get("joining") else "error",
        )


@PLUGIN.rule("network.range-mismatch")
def range_mismatch(seen: Plugin, snapshot: Snapshot) -> Iterator[Claim]:
    """Flannel's range does not hold the nodes' pod ranges, or overlaps the nodes' or the Services' addresses."""
    for flannel in seen["flannel_ranges"]:
        evidence = [f"it overlaps the Services' {each}" for each in seen["service_ranges"] if overlap(flannel, each)]
        for name, node in seen["addresses"].items():
            if node["address"] and overlap(flannel, node["address"]):
                evidence.append(f"it holds {node['address']}, the address of {name}")
            same_family = [each for each in node["pod_ranges"] if (":" in each) == (":" in flannel)]
            if same_family and not any(overlap(flannel, each) for each in same_family):
                evidence.append(f"{name} was given {listed(same_family)}")
        if evidence:
            yield Claim(
                subject="cluster",
                summary=f"Flannel's pod range, {flannel}, does not fit the cluster.",
                evidence=at_most(evidence),
                fix=f"Set Network in the ConfigMap {cnis.FLANNEL_CONFIG} (seatrial:network.podCidr) to the controller "
                "manager's --cluster-cidr, which must overlap nothing, and restart Flannel.",
                confidence="certain",
                takes=[Loss.POD_ADDRESSES, *Loss.PREREQUISITES.on(POD_NETWORK)],
                node_count=len(seen["addresses"]),
            )


@PLUGIN.rule("network.stray-pods")
def stray_pods(seen: Plugin, snapshot: Snapshot) -> Iterator[Claim]:
    """Under Flannel, pods have addresses from outside their node's range: another CNI assigned them."""
    for subject, pods in grouped(seen.get("stray_pods", []), seen["addresses"]).items():
        node = str(pods[0]["node"])
        yield Claim(
            subject=subject,
            summary=f"Pods on {where(subject)} have addresses from a leftover CNI, which other nodes cannot reach.",
            evidence=[
                *at_most(f"{pod['name']} has {pod['address']}" for pod in pods),
                f"Flannel's range on {node} is {listed(seen['addresses'][node]['pod_ranges'])}",
            ],
            fix=remove_leftovers(subject),
            confidence="likely",
            takes=[Loss.OLD_PODS_TRAFFIC],
            lacks=[Loss.POD_ADDRESSES],
            node_count=len({pod["node"] for pod in pods}),
        )


def _is_own_cni(snapshot: Snapshot, node: str | None, *, plugin: str) -> bool:
    seen = PLUGIN.seen(snapshot)
    cni = seen["addresses"][node]["cni"] if seen and node and node in seen["addresses"] else None
    return bool(cni and plugin.startswith(cni.lower()))


@PROBED.rule("network.sandbox-fails")
def sandbox_fails(seen: dict[str, ProbeStarts], snapshot: Snapshot) -> Iterator[Claim]:
    """New pods get no sandbox on a node. Common causes are leaked pod addresses, a failing runtime or disk, and an
    earlier CNI's config file that sorts first."""
    yield from explained(seen, snapshot, lambda reason: reason == NO_SANDBOX)
    for subject, pods in unstarted(seen, lambda reason: reason == NO_SANDBOX).items():
        node, message = pods[0]["node"], pods[0]["message"]
        missing = re.search(r'failed to find plugin "(.+?)"', message)
        plugin = missing or re.search(r'plugin type="(.+?)"', message)
        proof = []
        if plugin:
            proof = [line for line in host_difference(snapshot, node, FIRST_CNI_FILE) if f"({plugin[1]});" in line]
        if plugin and proof:
            summary = f"An earlier CNI, {plugin[1]}, has left a file that sorts first on {where(subject)}."
            fix = remove_leftovers(subject)
        elif missing and _is_own_cni(snapshot, node, plugin=missing[1]):
            summary = f"The pod network's own plugin, {missing[1]}, is missing on {where(subject)}."
            fix = (
                f"Delete the pod network's pod on {where(subject)}: its successor installs the plugin again. If it is "
                "still missing, give the container runtime and that pod the same folder for CNI plugins."
            )
        elif missing:
            summary = f"A CNI file on {where(subject)} names the plugin {missing[1]}, which is not installed."
            fix = f"{remove_leftovers(subject)} If it is the right CNI, install its plugins in /opt/cni/bin."
        else:
            summary = f"New pods get no sandbox on {where(subject)}."
            fix = f"Check the container runtime, the files in /etc/cni/net.d and the CNI's pod on {where(subject)}."
        yield Claim(
            subject=subject,
            summary=summary,
            evidence=[f"{node}: {message}", *cni_pod_trouble(snapshot, node), *proof],
            fix=fix,
            confidence="certain" if proof else "likely",
            takes=[Loss.NEW_PODS],
            lacks=[Loss.POD_ADDRESSES],
            node_count=len(pods),
            checks=checks_of(pods),
        )
