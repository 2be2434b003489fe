"""What the rules need of a job's pod, and how it differs from its template."""

from collections import defaultdict
from collections.abc import Iterator

from seatrial import launchers, meshes, workloads
from seatrial.checks.jobs.observers import container_setup, launches
from seatrial.checks.jobs.records import DEFAULT_SCHEDULER, Constraints, Container, Pod, Termination
from seatrial.checks.report.wording import listed
from seatrial.checks.webhook.injection import mesh_facts
from seatrial.devices import GPU_RESOURCE
from seatrial.kube import Object
from seatrial.kube.objects import condition, holds, labels_of, name_of
from seatrial.quantities import requests_of
from seatrial.workloads import Role, Workload

# Who adds a container, by the beginning of its name.
INJECTORS = {
    **{mesh.container_prefix: f"{mesh.title}'s injector" for mesh in meshes.MESHES},
    "vault-agent": "Vault's injector",
    "gke-gcsfuse": "GKE's Cloud Storage driver",
    "opentelemetry-": "the OpenTelemetry operator",
}
UNPLACEABLE = ("Unschedulable", "SchedulerError")  # reasons of the condition PodScheduled
UNKNOWN_WEBHOOK = "an admission webhook"  # Kubernetes does not record which webhook made a change


def describe(pod: Object) -> Pod:
    metadata, spec, status = pod["metadata"], pod["spec"], pod["status"]
    labels, annotations, scheduled = labels_of(pod), metadata.get("annotations", {}), condition(pod, "PodScheduled")
    all_statuses = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    statuses = {each["name"]: each for each in all_statuses}
    requests = requests_of(spec)
    later_writers = metadata.get("managedFields", [])[1:]
    described: Pod = {
        "name": name_of(pod),
        "namespace": metadata["namespace"],
        "uid": metadata.get("uid", ""),
        "labels": labels,
        "owners": [(owner["kind"], owner["uid"]) for owner in metadata.get("ownerReferences", [])],
        "role": next((labels[key] for key in workloads.ROLE_LABELS if key in labels), ""),
        "node": spec.get("nodeName"),
        "address": status.get("podIP"),
        "phase": status["phase"],
        "reason": status.get("reason", ""),
        "message": status.get("message", ""),
        "created": metadata["creationTimestamp"],
        "deleted": metadata.get("deletionTimestamp"),
        "ready": holds(pod, "Ready"),
        "lost_at": condition(pod, "Ready").get("lastTransitionTime") if _is_lost(pod) else None,
        "disrupted": condition(pod, "DisruptionTarget").get("message", "") if holds(pod, "DisruptionTarget") else "",
        "scheduler": spec.get("schedulerName"),
        "gates": [gate["name"] for gate in spec.get("schedulingGates", [])],
        "unschedulable": scheduled.get("message", "") if scheduled.get("reason") in UNPLACEABLE else None,
        "gpus": requests[GPU_RESOURCE] // 1000,
        "requests": dict(requests),
        "selector": spec.get("nodeSelector", {}),
        "tolerations": [each for each in spec.get("tolerations", []) if "tolerationSeconds" not in each],
        "mesh": mesh_facts(pod),
        "spares_ports": meshes.bypasses_istio(annotations, status.get("podIP")),
        "limit_range": annotations.get("kubernetes.io/limit-ranger", ""),
        "edited_by": [each["manager"] for each in later_writers if "f:spec" in each["fieldsV1"]],
        "containers": [
            _container(each, statuses.get(each["name"], {}), is_init=key == "initContainers")
            for key in ("initContainers", "containers")
            for each in spec.get(key, [])
        ],
        "changes": [],
    }
    launches.add_to_pod(described, pod, config_maps={})
    container_setup.add_to_pod(described, spec)
    if described["deleted"]:
        described["finalizers"] = metadata.get("finalizers", [])
    if not described["node"]:
        described["constraints"] = _constraints(spec)
        described["nominated"] = status.get("nominatedNodeName", "")
    if bypasses := meshes.istio_bypasses(annotations):
        described["bypasses"] = bypasses
    return described


def _constraints(spec: Object) -> Constraints:
    ports = (port for container in spec["containers"] for port in container.get("ports", []))
    return {
        "affinity": spec.get("affinity", {}),
        "topologySpreadConstraints": spec.get("topologySpreadConstraints", []),
        "host_ports": [port["hostPort"] for port in ports if port.get("hostPort")],
    }


def _is_lost(pod: Object) -> bool:
    """The control plane marks a silent node's pods as not Ready, and leaves the rest of their status as it was."""
    ready = condition(pod, "Ready")
    is_marked = ready.get("status") == "False" and not ready.get("reason")
    return pod["status"]["phase"] == "Running" and is_marked and holds(pod, "ContainersReady")


def _container(container: Object, status: Object, *, is_init: bool) -> Container:
    state = status.get("state", {})
    described: Container = {
        "name": container["name"],
        "image": container.get("image"),
        "init": is_init and container.get("restartPolicy") != "Always",
        "memory": container.get("resources", {}).get("limits", {}).get("memory"),
        "is_single_node": launchers.is_single_node(container),
        "has_unguarded_pipe": launchers.has_unguarded_pipe(container),
        "may_hide_exit": launchers.may_hide_exit(container),
        "waiting": state.get("waiting"),
        "running_since": state.get("running", {}).get("startedAt"),
        "restarts": status.get("restartCount", 0),
        "ending": _latest_termination(status),
    }
    # These are rare, and a large cluster has many containers.
    if launchers.ends_in_sleep(container):
        described["ends_in_sleep"] = True
        described["only_sleeps"] = launchers.only_sleeps(container)
    elif is_init and launchers.polls(container):
        described["polls"] = True
    if container.get("stdin"):
        described["has_stdin"] = True
    if "postStart" in container.get("lifecycle", {}):
        described["has_post_start"] = True
    return described


def _latest_termination(status: Object) -> Termination | None:
    current = status.get("state", {}).get("terminated")
    latest = current or status.get("lastState", {}).get("terminated")
    if not latest:
        return None
    return {
        "exitCode": latest.get("exitCode", 0),
        "reason": latest.get("reason"),
        "message": latest.get("message"),
        "startedAt": latest.get("startedAt"),
        "finishedAt": latest.get("finishedAt"),
        "is_past": not current,
    }


def changes(pod: Pod, kind: Workload, role: Role) -> Iterator[str]:
    """How the pod differs from its role's template, as lines of evidence."""
    written = {each.get("name"): each for key in ("initContainers", "containers") for each in role.pod.get(key) or []}
    added: dict[str, list[str]] = defaultdict(list)
    for container in pod["containers"]:
        name = container["name"]
        if name not in written and name not in kind.added_containers:
            injector = next((who for prefix, who in INJECTORS.items() if name.startswith(prefix)), UNKNOWN_WEBHOOK)
            added[injector].append(name)
        elif name in written and container["image"] != written[name].get("image") and kind.rolls_out:
            yield f"its template now has another image for {name}, which a pod gets only when it is replaced"
        elif name in written and container["image"] != written[name].get("image"):
            yield f"{listed(pod['edited_by']) or UNKNOWN_WEBHOOK} changed the image of {name} to {container['image']}"
    for injector, names in added.items():
        yield f"{injector} added {listed(names)}"
    if pod["scheduler"] != role.pod.get("schedulerName", DEFAULT_SCHEDULER):
        yield f"the operator's gang scheduling, or an admission webhook, set schedulerName to {pod['scheduler']}"
    added_selector = pod["selector"].items() - (role.pod.get("nodeSelector") or {}).items()
    if added_selector and not kind.places_pods:
        selector = listed(f"{key}={value}" for key, value in sorted(added_selector))
        yield f"a RuntimeClass, a queue or an admission plugin added the node selector {selector}"
    if "limit for" in pod["limit_range"]:
        yield f"the namespace's LimitRange set the {pod['limit_range'].partition(': ')[2]}"
