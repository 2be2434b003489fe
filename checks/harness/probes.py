"""Probe pods, bound to nodes. Plans and results travel through the kubelet, never over the network under test."""

import random
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from seatrial import products, workloads
from seatrial.checks.harness import pods, reads
from seatrial.checks.harness.conversation import Conversation, Ended
from seatrial.checks.harness.pod_records import NO_SANDBOX, PodRecord, ProbeCoverage
from seatrial.checks.harness.pod_specs import ANYWHERE, CONTAINER, probe_command, probe_pod
from seatrial.checks.harness.run import Run
from seatrial.checks.probe import PORT
from seatrial.kube import PODS, Forbidden, KubeError, Object
from seatrial.kube.objects import is_ready, labels_of, name_of
from seatrial.meshes import NO_ISTIO_LABELS
from seatrial.threads import each_in_background

ROLE, TWIN = "agent", "twin"
INDEX_LABEL = "seatrial.dev/index"
HIGH_PORT = random.randint(32768, 60999)  # from the range in which NCCL and gloo are given theirs
MOST_EXECS = 64

Target = dict[str, Any]  # one thing for a probe to try; its keys depend on the command


@dataclass(frozen=True)
class Probe:
    node: str
    pod: str
    namespace: str
    address: str
    labels: dict[str, str] = field(compare=False)
    second_address: str = ""  # on a dual-stack cluster

    @property
    def index(self) -> str:
        return self.labels[INDEX_LABEL]


@dataclass(frozen=True)
class Fleet:
    probes: list[Probe]
    coverage: ProbeCoverage  # for the snapshot: the nodes that have one, and why the others have none


def subdomain(run: Run) -> str:
    return f"{run.name}-{ROLE}s"


def start(run: Run, namespace: str) -> Fleet:
    """Starts a probe on every node in the first namespace, and two in any other. Call through `run.shared`."""
    return serving(run, namespace, ROLE, _nodes_for(run, namespace))


def start_twins(run: Run, namespace: str) -> Fleet:
    """Starts a second probe on each node, for traffic within a node. Call through `run.shared`."""
    nodes = _nodes_for(run, namespace)
    if namespace != run.namespace and len(nodes) != 1:
        nodes = []  # there, a path between two nodes is enough
    return serving(run, namespace, TWIN, nodes)


def _nodes_for(run: Run, namespace: str) -> list[str]:
    nodes = run.usable_nodes()
    if namespace != run.namespace:
        nodes = sorted(nodes, key=lambda node: not run.takes_jobs(node))[:2]
    return list(map(name_of, nodes))


def serving(
    run: Run,
    namespace: str,
    role: str,
    nodes: list[str],
    adapt: Callable[[Object], None] = lambda _: None,
    *,
    seconds: float | None = None,
) -> Fleet:
    """Starts probes that listen for connections. `adapt` may change the spec of each pod."""

    def spec(index: int) -> Object:
        plan = {"name": f"{run.name}-{role}-{index}", "ports": [PORT, HIGH_PORT]}
        pod = probe_pod(run.name, run.image(products.python.IMAGE), "serve", plan, run.patience)
        pod |= {"hostname": f"{role}-{index}", "subdomain": subdomain(run)}
        adapt(pod)
        return pod

    def serves(pod: Object) -> bool:
        return is_ready(pod) and "podIP" in pod["status"]

    found, coverage = bind(run, namespace, role, nodes, spec, done=serves, seconds=seconds)
    probes = [
        Probe(
            node=node,
            pod=name_of(pod),
            namespace=namespace,
            address=pod["status"]["podIP"],
            labels=labels_of(pod),
            second_address=next((each["ip"] for each in pod["status"].get("podIPs", [])[1:]), ""),
        )
        for node, pod in found.items()
    ]
    return Fleet(probes, coverage)


def bind(
    run: Run,
    namespace: str,
    role: str,
    nodes: list[str],
    spec: Callable[[int], Object],
    *,
    done: Callable[[Object], bool],
    has_failed: Callable[[Object], bool] = lambda _: False,
    seconds: float | None = None,
    pull_seconds: float | None = None,
) -> tuple[dict[str, Object], ProbeCoverage]:
    """Makes a pod on each node. Returns those that became `done`, by node, and the coverage, which has the rest."""
    incomplete = {}
    labels = run.scope.labels | NO_ISTIO_LABELS | _job_labels(run)

    def create(index: int) -> None:
        # We set the node ourselves, since the scheduler might preempt a pod or wake an autoscaler.
        body = {**PODS.header, "spec": spec(index) | {"nodeName": nodes[index], "tolerations": ANYWHERE}}
        try:
            run.space(namespace).create(body, f"{role}-{index}", role, {INDEX_LABEL: str(index), **labels})
        except Forbidden as refusal:
            if "exceeded quota" not in str(refusal):
                raise
            incomplete[nodes[index]] = f"the quota of {namespace} is full"

    each_in_background(create, range(len(nodes)))
    if nodes and len(incomplete) == len(nodes):
        raise KubeError(f"the quota of {namespace} has no room for a probe pod")
    count = len(nodes) - len(incomplete)

    def is_settled(pod: Object) -> bool:
        return done(pod) or has_failed(pod) or pods.cannot_start(pod)

    found = pods.await_pods(
        run, namespace, role, is_settled, count, seconds or run.patience.pod_start, pull_seconds=pull_seconds
    )
    if len(found) < count:
        raise KubeError(f"someone deleted probe pods in {namespace}")
    found.sort(key=lambda pod: int(labels_of(pod)[INDEX_LABEL]))
    good = {pod["spec"]["nodeName"]: pod for pod in found if done(pod)}
    # Under a queue a pod cannot name its node, and the queue may hold it back or keep it off that node.
    unplaced = {nodes[int(labels_of(pod)[INDEX_LABEL])]: pod for pod in found if "nodeName" not in pod["spec"]}
    off_limits = {node: "the site allows no probe there" for node in unplaced if pods.is_unschedulable(unplaced[node])}
    incomplete |= dict.fromkeys(unplaced.keys() - off_limits, "its probe waits in a queue")
    if nodes and len(unplaced) == count:
        raise KubeError(f"no probe pod got a node in {namespace}: they wait in a queue, or for the scheduler")
    not_done = [pod for pod in found if not done(pod) and "nodeName" in pod["spec"]]
    rest = each_in_background(lambda pod: _describe(run, pod), not_done)
    full = {str(pod["node"]): "full" for pod in rest if pod["reason"].startswith("OutOf")}
    if nodes and len(full) == count:
        raise KubeError("no node has room for a probe pod")
    unstarted = [pod for pod in rest if pod["node"] not in full]
    return good, {
        "node_count": len(run.all_nodes()),
        "probed": list(good),
        "untested": run.unusable_nodes() | off_limits | full | {str(pod["node"]): "no probe" for pod in unstarted},
        "incomplete": incomplete,
        "unstarted": unstarted,
    }


def _describe(run: Run, pod: Object) -> PodRecord:
    record = pods.describe(run, pod, CONTAINER)
    if record["reason"] == NO_SANDBOX and (everywhere := run.shared(reads.all_pods)) is not None:
        specs = (each["spec"] for each in everywhere if "podIP" in each["status"])
        there = [spec for spec in specs if spec["nodeName"] == record["node"] and not spec.get("hostNetwork")]
        record["addresses_in_use"] = len(there)
    return record


def _job_labels(run: Run) -> dict[str, str]:
    """So that network policies treat the probes as they treat ranks."""
    served = run.shared(reads.served_kinds)
    kind: workloads.Workload = workloads.PYTORCH
    if served and kind not in served:
        kind = served[0]
    return kind.pod_labels(run.name)


class Prober:
    """Runs commands in probes, and remembers the nodes on which that could not be done."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._failed: dict[str, str] = {}

    def each(self, command: str, targets: dict[Probe, list[Target]], **plan: Any) -> dict[Probe, Any]:
        """Runs the command in each probe at once. A probe that could not be asked is left out of the answers."""

        def ask(probe: Probe) -> Any:
            whole = {"targets": targets[probe], "own": probe.pod, "seconds": self._run.patience.connection, **plan}
            try:
                return _ask(self._run, probe, command, whole)
            except KubeError as error:
                if isinstance(error, Forbidden) and "resource=nodes" not in str(error):  # else the kubelet refuses
                    raise
                self._failed[probe.node] = f"cannot run the probe on {probe.node}: {error}"
                return None

        answers = zip(targets, each_in_background(ask, targets, at_once=MOST_EXECS), strict=True)
        return {probe: answer for probe, answer in answers if answer is not None}

    def reach(self, targets: dict[Probe, list[Target]]) -> dict[Probe, list[str]]:
        """Connects probes to probes, and tries the failures again once every probe has answered.

        A probe on a busy node may get no CPU for as long as its peer waits. A target with its own `seconds` is not
        tried again.
        """
        outcomes: dict[Probe, list[str]] = self.each("connect", targets)
        failed: dict[Probe, list[int]] = {}  # the places of the targets
        for probe, own in outcomes.items():
            for place, outcome in enumerate(own):
                if outcome != "ok" and "seconds" not in targets[probe][place]:
                    failed.setdefault(probe, []).append(place)
        again = {probe: [targets[probe][place] for place in places] for probe, places in failed.items()}
        for probe, later in self.each("connect", again, seconds=self._run.patience.retest).items():
            for place, outcome in zip(failed[probe], later, strict=True):
                outcomes[probe][place] = outcome
        return outcomes

    def coverage(self, fleet: Fleet) -> ProbeCoverage:
        return {**fleet.coverage, "incomplete": fleet.coverage["incomplete"] | self._failed}


def _ask(run: Run, probe: Probe, command: str, plan: Object) -> Any:
    """An exec costs more than most commands, so it stays open in the first namespace, unless there are many nodes."""
    if probe.namespace == run.namespace and len(run.nodes()) <= MOST_EXECS:
        with suppress(Ended):  # a proxy may have cut it while it was idle
            return run.shared(_open_conversation, probe.pod, probe.namespace).ask(command, plan)
    with closing(_open_conversation(run, probe.pod, probe.namespace)) as conversation:
        return conversation.ask(command, plan)


def _open_conversation(run: Run, pod: str, namespace: str) -> Conversation:
    process = run.kube.start(pod, namespace, CONTAINER, probe_command("answer", {}))
    conversation = Conversation(process, seconds=run.patience.answer)
    run.afterwards.callback(conversation.close)
    return conversation
