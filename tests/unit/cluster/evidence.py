"""Edits that give a recording the evidence of a fault in the control plane or on a node."""

LAPSED = {"holder": "cp-1", "seconds_since_renewal": 300, "has_lapsed": True}
NO_SANDBOX = "Failed to create pod sandbox: rpc error: code = Unknown desc = "
RANGE_FULL = (
    'plugin type="flannel" failed (add): failed to allocate for range 0: no IP addresses available in range set: '
    "10.244.2.1-10.244.2.254"
)


def control_plane(recording, **changes):
    seen = {"version": "v1.34.3", "failing": [], "leaders": {}, "unavailable": [], "kubelets": {}}
    recording.put("cluster.control-plane", "observed", seen | {"unsigned": {}, "terminating": {}} | changes)


def controllers(recording, *, acts, leader=None):
    recording.put("cluster.controllers", "observed", {"acts": acts, "seconds": 20, "leader": leader})


def ends_with(recording, message, check="network.services"):
    recording.data["checks"][check] = {"outcome": "error", "reason": message}


def exec_fails(recording, message, nodes=("worker-2",)):
    recording["network.pairs"]["incomplete"] = {node: f"cannot run the probe on {node}: {message}" for node in nodes}


def no_sandbox(recording, message, nodes=("worker-2",), **more):
    pod = {"reason": "FailedCreatePodSandBox", "message": NO_SANDBOX + message, **more}
    recording["network.pairs"]["unstarted"] = [pod | {"node": node} for node in nodes]


def node_has(recording, *names, **state):
    for node in recording["cluster.nodes"]["nodes"]:
        if node["name"] in names:
            node |= state


def metrics_api(message="MissingEndpoints: it has no addresses"):
    where = {"namespace": "kube-system", "service": "metrics-server"}
    return {"name": "v1beta1.metrics.k8s.io", "api_version": "metrics.k8s.io/v1beta1", "message": message, **where}
