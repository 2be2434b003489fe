"""Real connections between the probe pods."""

from collections.abc import Callable

from seatrial.checks.observers import agents as probes
from seatrial.checks.observers import services as fronts
from seatrial.checks.observers.agents import Agent
from seatrial.checks.observers.run import NotObserved, Run, if_allowed
from seatrial.checks.probe import PORT
from seatrial.kube import NETWORK_POLICIES, Object
from seatrial.kube.nodes import address
from seatrial.kube.objects import name_of
from seatrial.names import STACK_LABEL

FLANNEL = "flannel.alpha.coreos.com"


def pairs(run: Run) -> Object:
    fleet = run.shared(probes.start)
    if len(fleet.agents) < 2 and not fleet.coverage["unstarted"]:
        raise NotObserved("skipped", "only one node can run pods")
    nodes = {name_of(node): node for node in run.nodes()}

    def to_pod(agent: Agent) -> Object:
        return {"address": agent.address, "port": PORT, "name": agent.pod}

    def to_kubelet(agent: Agent) -> Object:
        port = nodes[agent.node]["status"]["daemonEndpoints"]["kubeletEndpoint"]["Port"]
        return {"address": address(nodes[agent.node]), "port": port, "seconds": 0}

    paths, node_paths = _connect(run, fleet.agents, [to_pod, to_kubelet], itself=False)
    # Not the installer's own, which lets a team's pods reach each other.
    policies = if_allowed(
        lambda: map(name_of, run.kube.items(NETWORK_POLICIES, run.namespace, labels=f"!{STACK_LABEL}"))
    )
    return {
        "paths": paths,
        "node_paths": node_paths,  # only evidence: a firewall may well keep pods from the kubelet
        "overlay": {agent.node: _overlay(nodes[agent.node]) for agent in fleet.agents},
        "namespace": run.namespace,
        "policies": policies,
        **fleet.coverage,
    }


def services(run: Run) -> Object:
    fleet, addresses = run.shared(probes.start), run.shared(fronts.start)

    def to_service(agent: Agent) -> Object:
        return {"address": addresses[agent.node]["address"], "port": PORT, "name": agent.pod}

    # A pod that reaches itself through a Service needs hairpin mode, so that is asked only of a lone node.
    (paths,) = _connect(run, fleet.agents, [to_service], itself=len(fleet.agents) == 1)
    return {"paths": paths, **fleet.coverage}


def _connect(
    run: Run, agents: list[Agent], ways: list[Callable[[Agent], Object]], *, itself: bool
) -> list[list[Object]]:
    """For each way to reach a peer, the outcome of every directed pair."""

    def plan(source: Agent) -> list[tuple[int, Agent]]:
        return [(way, peer) for way in range(len(ways)) for peer in agents if itself or peer != source]

    answers = probes.ask_each(run, agents, "connect", lambda source: [ways[way](peer) for way, peer in plan(source)])
    paths: list[list[Object]] = [[] for _ in ways]
    for source, outcomes in zip(agents, answers, strict=True):
        for (way, peer), outcome in zip(plan(source), outcomes, strict=True):
            paths[way].append({"from": source.node, "to": peer.node, "outcome": outcome})
    return paths


def _overlay(node: Object) -> Object:
    annotations = node["metadata"].get("annotations", {})
    return {
        "address": address(node),
        "flannel_backend": annotations.get(f"{FLANNEL}/backend-type"),
        "announced": annotations.get(f"{FLANNEL}/public-ip"),
    }
