"""Real faults that the lab can be given. Each makes its changes through a journal, from which `heal` undoes them."""

from seatrial.errors import UsageError, suggest
from seatrial.lab.faults import (
    cni,
    dns,
    gpu,
    health,
    mesh,
    network,
    nodes,
    operators,
    registry,
    storage,
    teams,
    webhooks,
)
from seatrial.lab.faults.journal import Entry, Journal
from seatrial.lab.faults.scene import Fault, Scene
from seatrial.lab.state import Lab

# In the order in which they recover: each area needs those before it.
AREAS = (nodes, cni, network, dns, webhooks, mesh, operators, gpu, registry, storage, teams)
FAULTS: dict[str, Fault] = {name: fault for area in AREAS for name, fault in area.FAULTS.items()}


def describe(name: str, node: str) -> str:
    fault = FAULTS[name]
    return f"{name}{f' on {node}' if fault.on_one_node else ''} ({fault.summary})"


def active(lab: Lab) -> list[list[str]]:
    """Each fault that has not been healed, with its node."""
    return [list(pair) for pair in dict.fromkeys((entry.name, entry.node) for entry in Journal(lab).entries)]


def inject(lab: Lab, name: str, node: str | None = None) -> str:
    """Returns, once the fault is in effect, its node: the last worker unless one is named."""
    if name not in FAULTS:
        raise UsageError(f"there is no fault {name}; {suggest(name, FAULTS)}")
    _require_own_cluster(lab)
    fault, target = FAULTS[name], lab.node(node) if node else lab.plan.nodes[-1]
    if node and not fault.on_one_node:
        raise UsageError(f"{name} is not a fault of one node: leave out --node")
    if fault.place == "worker" and not target.is_worker:
        raise UsageError(f"{name} is a fault of a worker, and {target.name} is none")
    with lab.locked():
        journal, entry = Journal(lab), Entry(name, target.name)
        if not journal.entries:
            journal.baseline = health.baseline(lab.kube)
        journal.entries.append(entry)
        journal.save()  # first, so that an interrupted one is healed too
        try:
            fault.cause(Scene(lab, journal, entry))
        except UsageError:  # the lab lacks what the fault needs
            journal.undo(entry)
            journal.entries.pop()
            journal.save()
            raise
    return target.name


def heal(lab: Lab) -> list[list[str]]:
    """Returns, once the cluster is sound again, what was healed. If it fails it can be run again."""
    _require_own_cluster(lab)
    with lab.locked():
        healed, journal = active(lab), Journal(lab)
        # All are undone before any is waited for, since one fault can hold up the recovery from another.
        for entry in reversed(journal.entries):
            journal.undo(entry)
        for name, node in sorted(healed, key=lambda pair: list(FAULTS).index(pair[0])):
            if recover := FAULTS[name].recover:
                recover(Scene(lab, journal, Entry(name, node)))
        if healed:
            health.await_sound(lab.kube, journal.baseline)
            journal.entries.clear()
            journal.save()
    return healed


def _require_own_cluster(lab: Lab) -> None:
    lab.require_running()
    if lab.kube.cluster_id() != lab.read("started")["cluster_id"]:
        raise UsageError(f"{lab.kubeconfig} leads to a cluster that the lab did not make, so it is left alone")
