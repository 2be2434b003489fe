"""network.services: whether the address of a new Service leads to its pod."""

from collections.abc import Iterator
from typing import NotRequired

from seatrial.checks.cluster.host_facts import BRIDGE_FILTER
from seatrial.checks.cluster.hosts import host_facts
from seatrial.checks.cluster.pod_starts import PROBED
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import ends, failed, grouped, narrowed, where
from seatrial.checks.harness import probes, reads
from seatrial.checks.harness.pairing import FAN_OUT
from seatrial.checks.harness.pod_records import PodState, ProbeCoverage
from seatrial.checks.harness.probes import Probe, Prober, Target
from seatrial.checks.harness.run import Run
from seatrial.checks.network import probe_services
from seatrial.checks.network.addresses import LIST_DAEMON_SETS
from seatrial.checks.network.paths import Path, path_line, tally_outcomes
from seatrial.checks.network.probe_services import TO_START_SERVICES, ProbeService
from seatrial.checks.probe import PORT
from seatrial.checks.report.wording import at_most


class ServicePath(Path):
    direct: str  # the outcome of a connection to the same pod's own address


class Services(ProbeCoverage):
    namespace: str
    paths: list[ServicePath]
    within: NotRequired[list[ServicePath]]  # to a second probe on the same node
    troubled_pods: list[PodState]  # kube-proxy's


def observe(run: Run) -> Services:
    """Connects from every node to new Services, on other nodes and on its own, and to the same pods directly."""
    run.usable_nodes()  # blocks the check if there is none
    starting_local = run.begin(probe_services.start_local)
    services, fleet, prober = run.shared(probe_services.start), run.shared(probes.start, run.namespace), Prober(run)
    local = starting_local.result()

    plans = {probe: _some_for(probe, services) for probe in fleet.probes}
    untested = dict(fleet.coverage["untested"])
    for probe, plan in plans.items():
        if probe.node in local:
            plan.append(local[probe.node])
        else:
            untested[f"Services within {probe.node}"] = "no second probe"
    targets = {probe: [target for service in plan for target in _targets(service)] for probe, plan in plans.items()}

    paths, within = [], []
    for probe, outcomes in _reach(run, prober, targets).items():
        for service, outcome, direct in zip(plans[probe], outcomes[::2], outcomes[1::2], strict=True):
            path: ServicePath = {"from": probe.node, "to": service.probe.node, "outcome": outcome, "direct": direct}
            if service is not local.get(probe.node):
                paths.append(path)
            elif outcome == "wrong answer":
                untested[f"Services within {probe.node}"] = "its proxy ignores internalTrafficPolicy"
            else:
                within.append(path)
    return {
        **prober.coverage(fleet),
        "untested": untested,
        "namespace": run.namespace,
        "paths": paths,
        "within": within,
        "troubled_pods": reads.unready_daemon_pods(run, "^kube-proxy") if failed(paths) else [],
    }


def _reach(run: Run, prober: Prober, targets: dict[Probe, list[Target]]) -> dict[Probe, list[str]]:
    """Where only a Service's address fails, kube-proxy may have yet to write its rules, so that is tried for longer."""
    outcomes = prober.reach(targets)
    lagging = {
        probe: [place for place in range(0, len(own), 2) if own[place] != "ok" and own[place + 1] == "ok"]
        for probe, own in outcomes.items()
    }
    again = {probe: [targets[probe][place] for place in places] for probe, places in lagging.items() if places}
    for probe, later in prober.each("connect", again, seconds=run.patience.new_service).items():
        for place, outcome in zip(lagging[probe], later, strict=True):
            outcomes[probe][place] = outcome
    return outcomes


def _some_for(probe: Probe, services: list[ProbeService]) -> list[ProbeService]:
    # A pod that reaches itself through a Service needs hairpin mode, so that is asked only of a lone node.
    others = [service for service in services if service.probe != probe] or services
    first = int(probe.index) % len(others)
    return (others[first:] + others[:first])[:FAN_OUT]


def _targets(service: ProbeService) -> list[Target]:
    """The pod through the Service, and then directly."""
    addresses = (service.address, service.probe.address)
    return [{"way": "tcp", "address": address, "port": PORT, "name": service.probe.pod} for address in addresses]


def summarize(seen: Services) -> str:
    return tally_outcomes([*seen["paths"], *seen.get("within", [])], noun="path")


SERVICES = Check(
    id="network.services",
    statement="pods reach each other through Services",
    observe=observe,
    summarize=summarize,
    rights=(*TO_START_SERVICES, LIST_DAEMON_SETS),
    order=6,
)
PROBED.include(SERVICES, part=lambda seen: seen)


@SERVICES.rule("network.service-unreachable")
def service_unreachable(seen: Services, snapshot: Snapshot) -> Iterator[Claim]:
    """A new Service's address does not lead to its pod. If the pod's own address works, kube-proxy is at fault."""
    tried = [path for path in seen["paths"] if path["direct"] == "ok"]
    for subject, paths in narrowed(failed(tried), tried).items():
        sources = {path["from"] for path in paths}
        if len(sources) == 1:  # a Service's rules are on the node from which the connection comes
            subject = f"node/{paths[0]['from']}"
        proxies = [pod for pod in seen["troubled_pods"] if pod["node"] in sources]
        yield Claim(
            subject=subject,
            summary=f"New Services do not work on {where(subject)}: kube-proxy is dead or stale.",
            evidence=[
                *at_most(map(path_line, paths)),
                "the same pods answer on their own addresses",
                *at_most(f"{pod['name']} is {pod['trouble']}" for pod in proxies),
            ],
            fix=f"Restart kube-proxy, or what stands in for it, on {where(subject)}.",
            confidence="likely",
            takes=[Loss.SERVICES],
            lacks=[Loss.SERVICES, Loss.POD_ADDRESSES],
            node_count=len(sources),
        )


@SERVICES.rule("network.same-node-service-fails")
def same_node_service_fails(seen: Services, snapshot: Snapshot) -> Iterator[Claim]:
    """A Service works across nodes, and not between two pods of one node. Most often bridged traffic skips iptables."""
    without_proxy = {path["from"] for path in failed(seen["paths"]) if path["direct"] == "ok"}
    tried = [path for path in seen.get("within", []) if path["direct"] == "ok" and path["from"] not in without_proxy]
    for subject, paths in grouped(failed(tried), ends(tried), "from").items():
        nodes = sorted(ends(paths))
        values = {}
        for node in nodes:
            if host := host_facts(snapshot, node):
                values[node] = host["settings"][BRIDGE_FILTER]
        proof = [f"on {node}, {BRIDGE_FILTER} is {value or 'absent'}" for node, value in values.items() if value != "1"]
        if values and not proof:
            cause = f"{BRIDGE_FILTER} is on, so something else loses the replies"
            fix = f"Check the firewall's FORWARD chain and kube-proxy's log on {where(subject)}."
        else:
            cause = f"{BRIDGE_FILTER} is {'off' if proof else 'probably off'}"
            fix = (
                f"On {where(subject)}, run `modprobe br_netfilter` and `sysctl -w {BRIDGE_FILTER}=1`. "
                "Keep them in /etc/modules-load.d and /etc/sysctl.d."
            )
        yield Claim(
            subject=subject,
            summary=f"Services fail between pods of the same node, on {where(subject)}: {cause}.",
            evidence=[
                *at_most(f"within {path['from']}: {path['outcome']}" for path in paths),
                "the same pods answer on their own addresses",
                *at_most(proof),
            ],
            fix=fix,
            confidence="certain" if proof else "likely",
            takes=[Loss.SERVICES],
            lacks=[Loss.SERVICES, *on_nodes(nodes, Loss.TRAFFIC)],
            node_count=len(nodes),
        )


@SERVICES.rule("network.service-pods-unreachable")
def service_pods_unreachable(seen: Services, snapshot: Snapshot) -> Iterator[Claim]:
    """A Service does not lead to its pod, and neither does the pod's own address."""
    within = seen.get("within", [])
    groups = grouped(failed(failed(within), "direct"), ends(within), "from")
    groups |= narrowed(failed(failed(seen["paths"]), "direct"), seen["paths"])
    for subject, paths in groups.items():
        yield Claim(
            subject=subject,
            summary=f"Services fail to or from {where(subject)}, as the pods' own addresses do.",
            evidence=at_most(map(path_line, paths)),
            fix="The pod network is at fault, and not kube-proxy: run network.pairs.",
            confidence="likely",
            lacks=[
                *on_nodes(ends(paths), Loss.TRAFFIC, Loss.LOCAL_TRAFFIC),
                *Loss.TRAFFIC.on(f"namespace/{seen['namespace']}"),
            ],
        )
