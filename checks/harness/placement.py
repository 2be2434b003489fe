"""Where our jobs may run: on named nodes that have room, so that no pod is preempted and no autoscaler adds a node."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from seatrial.checks.harness import reads
from seatrial.checks.harness.limits import met
from seatrial.checks.harness.pod_specs import on_one_of
from seatrial.checks.harness.run import NotObserved, Run, if_allowed
from seatrial.checks.report.wording import listed
from seatrial.kube import Object
from seatrial.kube.nodes import why_leaving
from seatrial.kube.objects import name_of, tolerates
from seatrial.quantities import quantity

MOST_CANDIDATES = 20
SMALL = {"cpu": "50m", "memory": "128Mi"}  # a few probe pods
# The taints of the control plane, and those that say that something is wrong with a node.
NOT_TO_TOLERATE = re.compile(r"^node\.(cloudprovider\.)?kubernetes\.io/|not-?ready|/(control-?plane|master|etcd)$")


@dataclass(frozen=True)
class Placement:
    nodes: list[str] = field(default_factory=list)  # empty if we may not see them
    tolerations: list[Object] = field(default_factory=list)

    @property
    def is_one_node(self) -> bool:
        return len(self.nodes) == 1

    def for_pods(self, labels: dict[str, str]) -> Object:
        """The fields that keep the pods with these labels apart, and on the nodes."""
        affinity: Object = {"nodeAffinity": on_one_of(self.nodes)} if self.nodes else {}
        if not self.is_one_node:
            apart = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
            affinity["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
        return {"affinity": affinity, "tolerations": self.tolerations}


def place(run: Run, needs: Mapping[str, str], among: list[str] | None = None) -> Placement:
    if if_allowed(run.nodes) is None:
        return Placement([], run.tolerations)
    candidates = [node for node in run.usable_nodes() if run.takes_jobs(node) and (not among or name_of(node) in among)]
    if not candidates:
        _require_tolerations(run, [node for node in run.usable_nodes() if not among or name_of(node) in among])
        raise NotObserved("skipped", "every node is cordoned or tainted")
    with_room = [name_of(node) for node in candidates if has_room(run, node, needs)]
    if len(with_room) < min(len(candidates), 2) or (run.scope.node and run.scope.node not in with_room):
        raise NotObserved("error", "the nodes have no room for the job now")
    # With --node that node comes first. If we offer only one other, the job has to use both.
    return Placement(with_room[: 2 if run.scope.node else MOST_CANDIDATES], run.tolerations)


def _require_tolerations(run: Run, nodes: list[Object]) -> None:
    """Raises `Limited` if nodes are set aside for some use. It names the taints that most of them have."""
    by_taints: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for node in nodes:
        taints = [each for each in node["spec"].get("taints", []) if each["effect"] != "PreferNoSchedule"]
        taints = [each for each in taints if not tolerates(run.tolerations, each)]
        if taints and not why_leaving(node) and not any(NOT_TO_TOLERATE.search(each["key"]) for each in taints):
            written = (f"{each['key']}={each.get('value', '')}".rstrip("=") + f":{each['effect']}" for each in taints)
            by_taints[tuple(sorted(written))].append(name_of(node))
    if by_taints:
        commonest = max(by_taints, key=lambda each: len(by_taints[each]))
        said = "; ".join(f"{listed(names)}: the taint {listed(own)}" for own, names in by_taints.items())
        flags = [f"--toleration {taint}" for taint in commonest]
        raise met(run.limits, {"cause": "every worker is tainted", "said": said, "flags": flags})


def has_room(run: Run, node: Object, needs: Mapping[str, str]) -> bool:
    taken, offered = run.shared(reads.requested)[name_of(node)], node["status"]["allocatable"]
    wanted = {"pods": "1", **needs}
    return all(quantity(offered.get(key, "0")) - taken[key] / 1000 >= quantity(wanted[key]) for key in wanted)
