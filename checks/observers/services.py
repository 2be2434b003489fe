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
LEAST_SERVICES = 3  # with fewer, a node that cannot be reached looks like a fault of all


@dataclass(frozen=True)
class Front:
    name: str
    address: str
    agent: Agent


def start(run: Run) -> list[Front]:
    """Also a headless Service over all the probes. Call through `run.shared`."""
    starting, space = run.begin(agents.start, run.namespace), run.space(run.namespace)

    def create(name: str, spec: Object) -> Object:
        return space.create({**SERVICES.header, "spec": {"ports": [{"port": PORT}], **spec}}, name, ROLE)

    def create_fronts(indexes: list[str]) -> dict[str, Object]:
        specs = {index: {"selector": space.labels(agents.ROLE) | {agents.INDEX_LABEL: index}} for index in indexes}
        return dict(zip(specs, each_in_background(lambda i: create(f"to-{i}", specs[i]), specs), strict=True))

    # While the pods start, so that every node has the rules by the time that they run.
    planned = [str(index) for index in range(len(run.usable_nodes()))]
    create(f"{agents.ROLE}s", {"clusterIP": "None", "selector": space.labels(agents.ROLE)})
    made = create_fronts(_spread(planned))
    if not (fleet := {agent.index: agent for agent in starting.result().agents}):
        raise NotObserved("blocked", "blocked: no probe pod starts")
    if len(made.keys() & fleet.keys()) < min(len(fleet), LEAST_SERVICES):
        made |= create_fronts([index for index in fleet if index not in made][:LEAST_SERVICES])
    fronts = [Front(name_of(made[i]), made[i]["spec"]["clusterIP"], agent) for i, agent in fleet.items() if i in made]

    def all_listed(slices: list[Object]) -> bool:
        return len(ready_endpoints(slices)) >= len(fleet) + len(fronts)

    seconds = run.patience.endpoints
    slices = run.kube.wait(ENDPOINT_SLICES, run.namespace, all_listed, seconds, labels=space.selector(ROLE))
    if not all_listed(slices):
        raise KubeError(f"new Services got no endpoints in {seconds:.0f} s: is kube-controller-manager running?")
    return fronts


def _spread(indexes: list[str]) -> list[str]:
    return indexes[:: -(-len(indexes) // MOST_SERVICES)]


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
        for agent, outcomes in asker.reach(targets).items()
        for front, outcome, direct in zip(fronts_for(agent), outcomes[::2], outcomes[1::2], strict=True)
    ]
    troubled = cluster.troubled_daemons(run, "^kube-proxy") if any(p["outcome"] != "ok" for p in paths) else []
    return {"paths": paths, "namespace": run.namespace, "troubled_pods": troubled, **asker.coverage(fleet)}
