"""Which nodes are worth a closer look, and which sound ones they are compared with."""

from dataclasses import dataclass

from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.symptoms import node_in, open_symptoms, standing_causes
from seatrial.checks.harness.run import Run
from seatrial.kube import Object
from seatrial.kube.nodes import lacks_pod_network
from seatrial.kube.objects import is_ready, labels_of, name_of

MOST_SUSPECTS = 3
PEERS = 2  # so that, beside one suspect, most machines are sound


@dataclass(frozen=True, kw_only=True)
class Lineup:
    suspects: list[str]  # that findings name, the gravest first
    sound: list[str]  # that no finding names, those most like the first suspect first
    silent: set[str]  # whose kubelet may not answer

    @property
    def peers(self) -> list[str]:
        """With no suspect, a sample of nodes that should be alike."""
        return self.sound[: PEERS if self.suspects else PEERS + 1]

    @property
    def answering(self) -> list[str]:
        """The suspects and peers on which a pod can be expected to start."""
        return [node for node in (*self.suspects, *self.peers) if node not in self.silent]


def line_up(run: Run, snapshot: Snapshot) -> Lineup:
    nodes = {name_of(node): node for node in run.nodes()}
    findings = [each for cause in standing_causes(snapshot) for each in (cause, *cause.explains)]
    named = [name for name in dict.fromkeys(node_in(each.subject) for each in findings) if name and name in nodes]
    silent = {name for name, node in nodes.items() if not is_ready(node) and not lacks_pod_network(node)}
    for symptom in open_symptoms(snapshot):
        if symptom["loss"] == Loss.KUBELET.name and (name := node_in(symptom["subject"])):
            silent.add(name)

    sound = [node for name, node in nodes.items() if name not in named and is_ready(node)]
    sound.sort(key=lambda node: not run.takes_jobs(node))
    if sound:
        model = _pool_marks(nodes[named[0]] if named else sound[0])
        sound.sort(key=lambda node: -len(model & _pool_marks(node)))
    suspects = sorted(named, key=lambda name: name in silent)[:MOST_SUSPECTS]
    return Lineup(suspects=suspects, sound=list(map(name_of, sound)), silent=silent)


def _pool_marks(node: Object) -> set[tuple[str, str]]:
    """The nodes of one pool share most of these."""
    return {*labels_of(node).items(), *node["status"]["capacity"].items()}
