"""New Services in front of some of the probe pods."""

from dataclasses import dataclass

from seatrial.checks.observers import agents, cluster
from seatrial.checks.observers.agents import Agent, Asker
from seatrial.checks.observers.run import NotObserved, Run
from seatrial.checks.pairing import FAN_OUT
from seatrial.checks.probe import PORT
from seatrial.kube import ENDPOINT_SLICES, SERVICES, KubeError, Object
from seatrial.kube.objects import name_of, ready_endpoints
from seatrial.threads import each_in_background

ROLE = "service"
MOST_SERVICES = 8  # each one makes every node rewrite its rules
ENDPOINT_SECONDS = 30


@dataclass(frozen=True)
class Front:
    name: str
    address: str
    agent: Agent


def start(run: Run) -> list[Front]:
    """Also a headless Service over all the probes. Call through `run.shared`."""
    fleet, space = run.shared(agents.start, run.namespace).agents, run.space(run.namespace)
    if not fleet:
        raise NotObserved("blocked", "blocked: no probe pod starts")
    hubs = fleet[:: -(-len(fleet) // MOST_SERVICES)]

    def create(name: str, spec: Object) -> Object:
        return space.create({**SERVICES.header, "spec": {"ports": [{"port": PORT}], **spec}}, name, ROLE)

    def create_front(agent: Agent) -> Front:
        made = create(f"to-{agent.index}", {"selector": space.labels(agents.ROLE) | {agents.INDEX_LABEL: agent.index}})
        return Front(name_of(made), made["spec"]["clusterIP"], agent)

    def all_listed(slices: list[Object]) -> bool:
        return len(ready_endpoints(slices)) >= len(fleet) + len(hubs)

    create(f"{agents.ROLE}s", {"clusterIP": "None", "selector": space.labels(agents.ROLE)})
    fronts = each_in_background(create_front, hubs)
    slices = run.kube.wait(ENDPOINT_SLICES, run.namespace, all_listed, ENDPOINT_SECONDS, labels=space.selector(ROLE))
    if not all_listed(slices):
        raise KubeError(f"new Services got no endpoints in {ENDPOINT_SECONDS} s: is kube-controller-manager running?")
    return fronts


def connections(run: Run) -> Object:
    """Connects from every node to new Services, and to the same pods by their own addresses."""
    fronts, fleet, asker = run.shared(start), run.shared(agents.start, run.namespace), Asker(run)

    def fronts_for(agent: Agent) -> list[Front]:
        # A pod that reaches itself through a Service needs hairpin mode, so that is asked only of a lone node.
        others = [front for front in fronts if front.agent != agent] or fronts
        first = int(agent.index) % len(others)
        return (others[first:] + others[:first])[:FAN_OUT]

    def target(address: str, front: Front) -> Object:
        return {"way": "tcp", "address": address, "port": PORT, "name": front.agent.pod}

    targets = {
        agent: [
            target(address, front) for front in fronts_for(agent) for address in (front.address, front.agent.address)
        ]
        for agent in fleet.agents
    }
    paths = [
        {"from": agent.node, "to": front.agent.node, "outcome": outcome, "direct": direct}
        for agent, outcomes in asker.each("connect", targets).items()
        for front, outcome, direct in zip(fronts_for(agent), outcomes[::2], outcomes[1::2], strict=True)
    ]
    troubled = cluster.troubled_daemons(run, "^kube-proxy") if any(p["outcome"] != "ok" for p in paths) else []
    return {"paths": paths, "namespace": run.namespace, "troubled_pods": troubled, **asker.coverage(fleet)}
