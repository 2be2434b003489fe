"""Finds the workloads that are parts of the platform, on any cluster."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches

from seatrial.checks.cluster.control_plane import API_SERVICES
from seatrial.checks.dns import server as dns
from seatrial.checks.engine.links import DNS_SERVER, Link, Loss
from seatrial.checks.harness import reads
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.parts.duties import BACKEND, DUTIES, MOUNTER, PROVISIONER
from seatrial.checks.webhook.discovery import find_webhooks
from seatrial.kube import DAEMON_SETS, DEPLOYMENTS, PODS, SERVICES, STATEFUL_SETS, STORAGE_CLASSES, Object
from seatrial.kube.objects import holds, is_called, labels_of, name_of
from seatrial.names import REGISTRY_NAMESPACE

# Other projects run these programs for ends of their own.
ONLY_IN = {DNS_SERVER: (dns.NAMESPACE, "openshift-dns"), "registry": (REGISTRY_NAMESPACE,)}
STORAGE_PATTERNS = {PROVISIONER: r"provisioner$", MOUNTER: r"node-driver-registrar$"}
COMMON_WORDS = {"csi", "k8s", "sigs", "io", "com", "org", "storage", "kubernetes", "cluster", "local", "driver"}


@dataclass(kw_only=True)
class Found:
    role: str
    workload: Object  # with its kind. A static pod is its own workload.
    services: list[Object] = field(default_factory=list)  # through which the API server calls it
    classes: list[str] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        return str(self.workload["metadata"]["namespace"])

    @property
    def template(self) -> Object:
        return template_of(self.workload)


def template_of(workload: Object) -> Object:
    template: Object = workload["spec"].get("template", workload)
    return template


def work_of(role: str, classes: list[str]) -> list[Link]:
    """What it gives while any of its pods works."""
    return [*DUTIES[role].gives, *Loss.SERVER.on(*(f"storageclass/{name}" for name in classes))]


def answers_of(namespace: str, services: list[str]) -> list[Link]:
    return Loss.SERVER.on(*(f"namespace/{namespace}/service/{name}" for name in services))


def find_parts(run: Run) -> list[Found]:
    """Call it through `run.shared`."""
    reading_services, reading_classes = run.begin(_called_services), run.begin(_provisioners)
    workloads = _workloads(run)
    services, classes = reading_services.result(), reading_classes.result()
    backends = [(service, backend) for service in services for backend in _behind(service, workloads)]
    found = []
    for workload in workloads:
        own_services = [service for service, backend in backends if backend is workload]
        role = _role_by_name(workload) or _storage_role(workload, classes) or (BACKEND if own_services else "")
        if role:
            own_classes = _classes_of(workload, classes) if role == PROVISIONER else []
            found.append(Found(role=role, workload=workload, services=own_services, classes=own_classes))
    for pod in if_allowed(lambda: run.kube.items(PODS, "kube-system", labels="tier=control-plane")) or []:
        if (component := labels_of(pod).get("component", "")) in DUTIES:
            found.append(Found(role=component, workload=PODS.header | pod))
    return found


def _workloads(run: Run) -> list[Object]:
    stateful_sets = if_allowed(lambda: run.kube.items(STATEFUL_SETS))
    return [
        *(DEPLOYMENTS.header | each for each in run.shared(reads.deployments) or []),
        *(DAEMON_SETS.header | each for each in run.shared(reads.daemon_sets) or []),
        *(STATEFUL_SETS.header | each for each in stateful_sets or []),
    ]


def _role_by_name(workload: Object) -> str:
    namespace = workload["metadata"]["namespace"]
    for role, duty in DUTIES.items():
        is_in_place = namespace in ONLY_IN.get(role, [namespace])
        has_form = workload["kind"] == DAEMON_SETS.kind or not duty.gives_node
        if duty.pattern and is_in_place and has_form and is_called(workload, duty.pattern):
            return role
    return ""


def _provisioners(run: Run) -> dict[str, str]:
    """By the name of each storage class."""
    return {name_of(each): each["provisioner"] for each in if_allowed(lambda: run.kube.items(STORAGE_CLASSES)) or []}


def _storage_role(workload: Object, classes: dict[str, str]) -> str:
    role = MOUNTER if workload["kind"] == DAEMON_SETS.kind else PROVISIONER
    return role if is_called(workload, STORAGE_PATTERNS[role]) and _classes_of(workload, classes) else ""


def _classes_of(workload: Object, classes: dict[str, str]) -> list[str]:
    """Nothing ties a driver to its classes. Most have its name in their spec, or its first word in their own name."""

    def is_own(provisioner: str) -> bool:
        words = [word for word in re.split(r"[./]", provisioner) if word not in COMMON_WORDS]
        return provisioner in str(workload["spec"]) or any(word in name_of(workload) for word in words[:2])

    return [name for name, provisioner in classes.items() if is_own(provisioner)]


def _called_services(run: Run) -> list[Object]:
    """Those of the webhooks that jobs meet, and of the aggregated APIs that are not available."""
    webhooks = (each.webhook["service"] for each in if_allowed(lambda: run.shared(find_webhooks)) or [])
    apis = (each for each in if_allowed(lambda: run.kube.items(API_SERVICES)) or [] if not holds(each, "Available"))
    named = [*webhooks, *(each["spec"].get("service") for each in apis)]
    places = sorted({(each["name"], each["namespace"]) for each in named if each})
    return [each for each in if_allowed(lambda: [run.kube.find(SERVICES, *place) for place in places]) or [] if each]


def _behind(service: Object, workloads: list[Object]) -> Iterator[Object]:
    """Those that it selects. If there is none, the one that it was most likely meant for."""
    selector = service["spec"].get("selector", {}).items()
    near = {
        name_of(each): each for each in workloads if each["metadata"]["namespace"] == service["metadata"]["namespace"]
    }
    if not selector:
        return
    if selected := [each for each in near.values() if selector <= labels_of(template_of(each)).items()]:
        yield from selected
    elif len(near) == 1:
        yield from near.values()
    else:
        yield from (near[name] for name in get_close_matches(name_of(service), near, n=1, cutoff=0.7))
