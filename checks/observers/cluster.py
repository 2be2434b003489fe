"""What the API server says of itself and of the nodes."""

from seatrial.checks.observers.run import NotObserved, Run
from seatrial.kube import Object
from seatrial.kube.nodes import lacks_pod_network
from seatrial.kube.objects import condition, is_ready, name_of


def api(run: Run) -> Object:
    return {"version": run.kube.version()}


def nodes(run: Run) -> Object:
    return {
        "nodes": [
            {
                "name": name_of(node),
                "alive": is_ready(node) or lacks_pod_network(node),
                "lacks_pod_network": lacks_pod_network(node),
                "cordoned": node["spec"].get("unschedulable", False),
                "message": _complaint(node),
            }
            for node in run.nodes()
        ]
    }


def pod_network(run: Run) -> Object:
    if alive := [node for node in nodes(run)["nodes"] if node["alive"]]:
        return {"nodes": alive}
    raise NotObserved("blocked", "blocked: no node is alive")


def _complaint(node: Object) -> str:
    kind = "NetworkUnavailable" if is_ready(node) and lacks_pod_network(node) else "Ready"
    return str(condition(node, kind).get("message", ""))
