"""Real lookups from every node, and the state of the servers that should answer them."""

from seatrial.checks.observers import agents, services
from seatrial.checks.observers.run import Run, if_allowed
from seatrial.kube import DEPLOYMENTS, ENDPOINT_SLICES, PODS, SERVICES, Object
from seatrial.kube.objects import is_ready, name_of, ready_endpoints

NAMESPACE = "kube-system"
SELECTOR = "k8s-app=kube-dns"


def names(run: Run) -> Object:
    fleet, fronts = run.shared(agents.start), run.shared(services.start)

    # Short names, as operators hand them out: no cluster domain is assumed.
    def targets(agent: agents.Agent) -> list[Object]:
        peer = fleet.agents[fleet.agents.index(agent) - 1]  # a pod's own name is in its /etc/hosts
        pod_name = f"{agents.ROLE}-{peer.index}.{agents.subdomain(run)}"
        return [{"kind": "Service", **fronts[peer.node]}, {"kind": "pod", "name": pod_name, "address": peer.address}]

    answers = agents.ask_each(run, fleet.agents, "resolve", targets)
    lookups = [
        {"from": agent.node, "kind": target["kind"], "name": target["name"], "outcome": outcome}
        for agent, answer in zip(fleet.agents, answers, strict=True)
        for target, outcome in zip(targets(agent), answer["outcomes"], strict=True)
    ]
    asked = sorted({server for answer in answers for server in answer["servers"]})
    (server,) = if_allowed(lambda: [_server(run, asked)]) or [None]
    return {"lookups": lookups, "asked": asked, "server": server, **fleet.coverage}


def _server(run: Run, asked: list[str]) -> Object | None:
    kube = run.kube
    found = [service for service in kube.items(SERVICES, NAMESPACE) if service["spec"].get("clusterIP") in asked]
    # With a cache on each node, pods ask another address than the Service's.
    found = found or kube.items(SERVICES, NAMESPACE, labels=SELECTOR)
    if not found:
        return None
    name = name_of(found[0])
    selector = ",".join(f"{key}={value}" for key, value in found[0]["spec"].get("selector", {}).items()) or SELECTOR
    slices = kube.items(ENDPOINT_SLICES, NAMESPACE, labels=f"kubernetes.io/service-name={name}")
    return {
        "namespace": NAMESPACE,
        "service": name,
        "ready_on": [endpoint.get("nodeName") for endpoint in ready_endpoints(slices)],
        "deployments": {name_of(d): d["spec"]["replicas"] for d in kube.items(DEPLOYMENTS, NAMESPACE, labels=selector)},
        "unready_pods": {
            name_of(p): _trouble(p) for p in kube.items(PODS, NAMESPACE, labels=selector) if not is_ready(p)
        },
    }


def _trouble(pod: Object) -> str:
    states = (status["state"].get("waiting", {}) for status in pod["status"].get("containerStatuses", []))
    return next((state["reason"] for state in states if "reason" in state), f"{pod['status']['phase']} and not Ready")
