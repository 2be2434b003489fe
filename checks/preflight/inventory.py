"""Which of the parts that a stack may install a cluster already has. It only reads."""

from typing import NotRequired, TypedDict

from seatrial import cnis, meshes, products, workloads
from seatrial.devices import gpus
from seatrial.kube import (
    CLAIMS,
    CRDS,
    DAEMON_SETS,
    DEPLOYMENTS,
    MUTATING_WEBHOOKS,
    NAMESPACES,
    NODES,
    SERVICES,
    STORAGE_CLASSES,
    Kube,
    Object,
    Resource,
)
from seatrial.kube.nodes import address, lacks_pod_network
from seatrial.kube.objects import is_called, is_ready, labels_of, name_of
from seatrial.kube.ranges import declared_pod_ranges, service_ranges
from seatrial.kube.storage import default_class
from seatrial.names import CHARTED_LABEL, GUARD, REGISTRY, REGISTRY_NAMESPACE, STACK_LABEL
from seatrial.threads import each_in_background

# How each part is recognised: the kind of its workload, and a pattern for the name of that or of its image.
WORKLOADS = {
    "network": (DAEMON_SETS, cnis.DAEMON_PATTERN),
    "gpu": (DAEMON_SETS, products.device_plugin.PRODUCT.workload_pattern),
    "mesh": (DAEMON_SETS, f"^{meshes.AMBIENT_PROXY}$"),
    **{f"operators.{name}": (DEPLOYMENTS, product.workload_pattern) for name, product in products.OPERATORS.items()},
    "queues": (DEPLOYMENTS, products.kueue.PRODUCT.workload_pattern),
    "registry": (DEPLOYMENTS, products.zot.PRODUCT.workload_pattern),
    "guard": (DEPLOYMENTS, f"^{GUARD}$"),
    "watch": (DEPLOYMENTS, f"^{products.watcher.NAME}$"),
}
# For a namespace that an operator fills, the namespace of that operator.
OPERATOR_NAMESPACES = {products.calico.DAEMON_NAMESPACE: products.calico.PRODUCT.namespace}


class Node(TypedDict):
    name: str
    address: str
    pod_ranges: list[str]
    has_network: bool
    ran_flannel: bool
    gpus: int


class Installed(TypedDict):
    """A Deployment or a DaemonSet that belongs to a part."""

    where: str  # its kind, name and namespace, as a phrase
    stack: str | None  # the stack that installed it
    provider: NotRequired[str]  # only for a product that comes as a chart


class Definition(TypedDict):
    stack: str | None
    versions: list[str]  # those that are served


class VolumeClaim(TypedDict):
    storage_class: str | None
    size: str
    capacity: str | None
    is_bound: bool
    can_grow: bool
    access_modes: list[str]


class Inventory(TypedDict):
    nodes: list[Node]
    service_ranges: list[str]
    pod_ranges: dict[str, list[str]]  # by who declares them
    workloads: dict[str, list[Installed]]  # by part
    crds: dict[str, Definition]  # those of the job kinds, by name
    injector: bool  # whether Istio's sidecar injector is registered
    storage_classes: list[str]
    nfs_exports: dict[str, str]  # SERVER:SHARE, by storage class
    node_ports: dict[str, str]  # NAMESPACE/NAME of the Service, by port
    default_class: str | None
    registry_claim: VolumeClaim | None


def inventory(kube: Kube) -> Inventory:
    listed = {resource: kube.items(resource) for resource in (DAEMON_SETS, DEPLOYMENTS)}
    definitions = sorted({f"{kind.plural}.{kind.group}" for kind in workloads.OPERATOR_KINDS})
    found = each_in_background(lambda name: kube.find(CRDS, name), definitions)
    webhooks = (webhook["name"] for each in kube.items(MUTATING_WEBHOOKS) for webhook in each.get("webhooks", []))
    charted = {name_of(each): labels_of(each).get(STACK_LABEL) for each in kube.items(NAMESPACES, labels=CHARTED_LABEL)}
    running = {
        part: [_workload(resource, item, charted) for item in listed[resource] if is_called(item, pattern)]
        for part, (resource, pattern) in WORKLOADS.items()
    }
    for part, providers in products.PROVIDERS.items():
        installed = running.setdefault(part, [])
        for provider, product in providers.items():
            for item in listed[DEPLOYMENTS]:
                if product.charts and is_called(item, product.workload_pattern):
                    installed.append({**_workload(DEPLOYMENTS, item, charted), "provider": provider})
    classes = {name_of(each): each for each in kube.items(STORAGE_CLASSES)}
    return {
        "nodes": [_node(node) for node in kube.items(NODES)],
        "service_ranges": service_ranges(kube),
        "pod_ranges": declared_pod_ranges(kube),
        "workloads": running,
        "crds": {name_of(definition): _definition(definition) for definition in found if definition},
        "injector": any(name.endswith(meshes.ISTIO_INJECTOR_WEBHOOK) for name in webhooks),
        "storage_classes": list(classes),
        "nfs_exports": {
            name: "{server}:{share}".format_map({"server": "", "share": ""} | each.get("parameters", {}))
            for name, each in classes.items()
            if each["provisioner"] == products.nfs.PROVISIONER
        },
        "node_ports": _node_ports(kube),
        "default_class": default_class(kube),
        "registry_claim": _claim(kube.find(CLAIMS, REGISTRY, REGISTRY_NAMESPACE), classes),
    }


def _node(node: Object) -> Node:
    annotations = node["metadata"].get("annotations", {})
    return {
        "name": name_of(node),
        "address": address(node),
        "pod_ranges": node["spec"].get("podCIDRs", []),
        "has_network": is_ready(node) and not lacks_pod_network(node),
        # k3s has a Flannel built in, which leaves the same annotations as ours.
        "ran_flannel": cnis.FLANNEL_BACKEND in annotations and "k3s.io/node-args" not in annotations,
        "gpus": gpus(node, "capacity"),
    }


def _workload(resource: Resource, item: Object, charted: dict[str, str | None]) -> Installed:
    """A chart's objects do not carry the stack's label, so it is read from their namespace."""
    namespace = item["metadata"]["namespace"]
    stack = labels_of(item).get(STACK_LABEL) or charted.get(OPERATOR_NAMESPACES.get(namespace, namespace))
    return {"where": f"{resource.kind} {name_of(item)} in {namespace}", "stack": stack}


def _definition(definition: Object) -> Definition:
    return {
        "stack": labels_of(definition).get(STACK_LABEL),
        "versions": [version["name"] for version in definition["spec"]["versions"] if version["served"]],
    }


def _claim(claim: Object | None, classes: dict[str, Object]) -> VolumeClaim | None:
    if not claim:
        return None
    spec, status = claim["spec"], claim.get("status", {})
    return {
        "storage_class": spec.get("storageClassName"),
        "size": spec["resources"]["requests"]["storage"],
        "capacity": status.get("capacity", {}).get("storage"),
        "is_bound": status.get("phase") == "Bound",
        "can_grow": bool(classes.get(spec.get("storageClassName", ""), {}).get("allowVolumeExpansion")),
        "access_modes": spec["accessModes"],
    }


def _node_ports(kube: Kube) -> dict[str, str]:
    return {
        str(port["nodePort"]): f"{service['metadata']['namespace']}/{name_of(service)}"
        for service in kube.items(SERVICES)
        for port in service["spec"].get("ports") or []
        if "nodePort" in port
    }
