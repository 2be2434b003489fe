"""Services in front of the probe pods."""

from seatrial.checks.observers import agents
from seatrial.checks.observers.run import Run
from seatrial.checks.probe import PORT
from seatrial.kube import ENDPOINT_SLICES, KubeError, Object
from seatrial.kube.objects import ready_endpoints
from seatrial.threads import each_in_background

ROLE = "service"
ENDPOINT_SECONDS = 30


def start(run: Run) -> dict[str, Object]:
    """For each node, a Service that leads to its probe; and a headless one over all. Call through `run.shared`."""
    fleet, workspace = run.shared(agents.start).agents, run.workspace

    def create(name: str, spec: Object) -> Object:
        body = {"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": PORT}], **spec}}
        made = workspace.create(body, name, ROLE)
        return {"name": made["metadata"]["name"], "address": made["spec"]["clusterIP"]}

    def create_own(agent: agents.Agent) -> Object:
        return create(
            f"to-{agent.index}", {"selector": {**workspace.labels(agents.ROLE), agents.INDEX_LABEL: agent.index}}
        )

    def all_listed(slices: list[Object]) -> bool:
        return len(ready_endpoints(slices)) >= 2 * len(fleet)

    create(f"{agents.ROLE}s", {"clusterIP": "None", "selector": workspace.labels(agents.ROLE)})
    services = each_in_background(create_own, fleet)
    slices = run.kube.wait(
        ENDPOINT_SLICES, run.namespace, all_listed, ENDPOINT_SECONDS, labels=workspace.selector(ROLE)
    )
    if not all_listed(slices):
        raise KubeError(f"new Services got no endpoints in {ENDPOINT_SECONDS} s: is kube-controller-manager running?")
    return {agent.node: service for agent, service in zip(fleet, services, strict=True)}
