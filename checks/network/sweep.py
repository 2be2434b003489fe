"""One round of connections between the probes of a namespace, in every way that the network checks ask about."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NotRequired

from typing_extensions import TypedDict

from seatrial.checks.engine.rights import TEAMS, TO_ASK_PROBES, Right
from seatrial.checks.harness import pairing, probes, reads
from seatrial.checks.harness.network_policies import BlockingPolicy, Endpoint, blocking_policies
from seatrial.checks.harness.pod_records import ProbeCoverage
from seatrial.checks.harness.probes import HIGH_PORT, Probe, Prober, Target
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.network.addresses import TO_READ_ADDRESSES, NodeAddresses, addresses_of
from seatrial.checks.network.paths import PolicedPath
from seatrial.checks.probe import PORT
from seatrial.cnis import tunnel_mac
from seatrial.kube.nodes import address as address_of
from seatrial.kube.objects import name_of

LIST_POLICIES = Right(where=TEAMS, group="networking.k8s.io", resources="networkpolicies", verbs="list")
TO_SWEEP = (*TO_ASK_PROBES, *TO_READ_ADDRESSES, LIST_POLICIES)
# By the key of a path that holds the outcome: how the probe connects, to which port, and over which protocol.
CONNECTIONS = {
    "outcome": ("tcp", PORT, "TCP"),
    "high": ("tcp", HIGH_PORT, "TCP"),
    "udp": ("udp", PORT, "UDP"),
    "full": ("full", PORT, "TCP"),
}
MOST_EXAMINED = 40


class PacketSizes(TypedDict):
    mtu: int | None  # the pod's
    largest: int | None  # that arrived


class PairPath(PolicedPath):
    udp: str
    host: NotRequired[str]  # the outcome of a connection to the far node's own address
    arrives: NotRequired[bool]  # on a failed path, whether the far probe heard us
    overlay: NotRequired[str]  # on a failed path, what the far node's tunnel port said


class SweptPath(PairPath):
    high: str  # the outcome on a random high port
    full: str  # that of a full-size segment
    size: NotRequired[PacketSizes]


class ProbedNode(NodeAddresses):
    pod_address: str
    tunnel_mac: NotRequired[str | None]  # as its annotations give it


@dataclass(frozen=True, kw_only=True)
class Sweep:
    paths: list[SweptPath]
    nodes: dict[str, ProbedNode]
    coverage: ProbeCoverage

    def why_no_path(self) -> NotObserved:
        """For a check that needs a working path between nodes."""
        if any(path["from"] != path["to"] for path in self.paths):
            return NotObserved("blocked", "blocked: no path between nodes works")
        return NotObserved("skipped", "only one node runs probes")


def sweep(run: Run, namespace: str) -> Sweep:
    """Call through `run.shared`."""
    twins = run.begin(probes.start_twins, namespace)
    fleet = run.shared(probes.start, namespace)
    sweeper = _Sweeper(run, fleet=fleet.probes, twins=twins.result().probes)
    paths = pairing.survey(list(sweeper.probes), sweeper.connect, _is_healthy)
    sweeper.examine(paths)
    nodes: dict[str, ProbedNode] = {
        name: {
            **addresses_of(run, sweeper.nodes[name]),
            "pod_address": probe.address,
            "tunnel_mac": tunnel_mac(sweeper.nodes[name]["metadata"].get("annotations", {})),
        }
        for name, probe in sweeper.probes.items()
    }
    return Sweep(paths=paths, nodes=nodes, coverage=sweeper.prober.coverage(fleet))


def endpoint_of(run: Run, probe: Probe) -> Endpoint:
    namespace_labels = run.shared(reads.namespace_labels, probe.namespace)
    return Endpoint(namespace_labels=namespace_labels, labels=probe.labels, address=probe.address)


def _is_healthy(path: SweptPath) -> bool:
    return all(path.get(key) == "ok" or key in path["barred"] for key in CONNECTIONS)


@dataclass(frozen=True, kw_only=True)
class _Plan:
    """Both are by the key of the path that will hold the outcome."""

    targets: dict[str, Target]
    barred: dict[str, list[BlockingPolicy]]


class _Sweeper:
    def __init__(self, run: Run, *, fleet: list[Probe], twins: list[Probe]) -> None:
        self._run = run
        self._twins = {twin.node: twin for twin in twins}
        self.probes = {probe.node: probe for probe in fleet}
        self.nodes = {name_of(node): node for node in run.nodes()}
        self.prober = Prober(run)

    def connect(self, pairs: list[pairing.Pair], is_retest: bool) -> list[SweptPath]:
        if not is_retest:
            pairs = [*pairs, *((node, node) for node in self.probes if node in self._twins)]
        plans = {pair: self._plan(*pair) for pair in pairs}
        targets: dict[Probe, list[Target]] = defaultdict(list)
        for (source, _), plan in plans.items():
            targets[self.probes[source]].extend(plan.targets.values())
        if is_retest:
            answers = self.prober.each("connect", targets, seconds=self._run.patience.retest)
        else:
            answers = self.prober.reach(targets)

        # A probe's outcomes come in the order of its targets. One that could not be asked has no paths.
        remaining = {probe.node: iter(outcomes) for probe, outcomes in answers.items()}
        paths = []
        for (source, destination), plan in plans.items():
            if source not in remaining:
                continue
            outcomes = {key: next(remaining[source]) for key in plan.targets}
            path: SweptPath = {
                "from": source,
                "to": destination,
                "barred": plan.barred,
                "outcome": outcomes["outcome"],
                "high": outcomes["high"],
                "udp": outcomes["udp"],
                "full": outcomes["full"],
            }
            if "host" in outcomes:
                path["host"] = outcomes["host"]
            paths.append(path)
        return paths

    def _plan(self, source: str, destination: str) -> _Plan:
        probe = self.probes[source]
        peer = self._twins[destination] if source == destination else self.probes[destination]
        policies = reads.known_policies(self._run, probe.namespace)
        near, far = endpoint_of(self._run, probe), endpoint_of(self._run, peer)
        plan = _Plan(targets={}, barred={})
        for key, (way, port, protocol) in CONNECTIONS.items():
            plan.targets[key] = {"way": way, "address": peer.address, "port": port, "name": peer.pod}
            if blocking := blocking_policies(policies, near, far, port, protocol):
                plan.barred[key] = blocking
                plan.targets[key]["seconds"] = 0
        node = self.nodes[destination]
        if source != destination and address_of(node):
            # This is only evidence, since a firewall may well keep pods from the kubelet.
            port = node["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"]
            plan.targets["host"] = {"way": "host", "address": address_of(node), "port": port, "seconds": 0}
        return plan

    def examine(self, paths: list[SweptPath]) -> None:
        """Adds to failed paths the largest packet that passes, or which direction is lost and what the overlay says."""
        broken = [path for path in paths if path["from"] != path["to"] and not _is_healthy(path)][:MOST_EXAMINED]
        # A far probe is asked even if it has nothing to test, since it says whom it has heard.
        tests: dict[Probe, list[tuple[SweptPath, Target]]] = {self.probes[path["to"]]: [] for path in broken}
        for path in broken:
            own = tests.setdefault(self.probes[path["from"]], [])
            if target := self._further_test(path):
                own.append((path, target))
        targets = {probe: [target for _, target in own] for probe, own in tests.items()}
        answers: dict[Probe, Any] = self.prober.each("examine", targets, seconds=self._run.patience.size_search)
        for probe, answer in answers.items():
            for (path, target), outcome in zip(tests[probe], answer["outcomes"], strict=True):
                if target["look"] == "size":
                    path["size"] = outcome
                else:
                    path["overlay"] = outcome
        for path in broken:
            answer = answers.get(self.probes[path["to"]])
            if answer and "udp" not in path["barred"]:
                path["arrives"] = self.probes[path["from"]].pod in answer["heard"]

    def _further_test(self, path: SweptPath) -> Target | None:
        far = addresses_of(self._run, self.nodes[path["to"]])
        if path["outcome"] == "ok" and path["udp"] == "ok" and path["full"] != "ok":
            return {"look": "size", "address": self.probes[path["to"]].address, "port": PORT}
        if path["outcome"] != "ok" and far["address"] and far["tunnel"] and far["tunnel"]["port"]:
            return {"look": "overlay", "address": far["address"], "port": far["tunnel"]["port"]}
        return None
