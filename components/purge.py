"""Removes what destroying a stack keeps: its CRDs with their jobs, its namespaces with their claims, and the CNI."""

import contextlib
from collections.abc import Callable, Iterator

from seatrial.components import flannel
from seatrial.components.access import GROUP
from seatrial.errors import SeatrialError
from seatrial.kube import (
    CONFIG_MAPS,
    CRDS,
    DAEMON_SETS,
    MUTATING_WEBHOOKS,
    NAMESPACES,
    VALIDATING_WEBHOOKS,
    Absent,
    Kube,
    Object,
    Resource,
)
from seatrial.kube.objects import name_of
from seatrial.names import CHARTED_LABEL, PART_LABEL, STACK_LABEL
from seatrial.settings import Settings

SECONDS = 300


def losses(kube: Kube, stack: str, settings: Settings) -> Iterator[str]:
    """What a purge would take from the cluster's users."""
    ours = f"{_selector(stack, settings)},!{CHARTED_LABEL}"
    if namespaces := sorted(map(name_of, kube.items(NAMESPACES, labels=ours))):
        yield f"these namespaces, with their claims and data: {', '.join(namespaces)}"
    if kinds := sorted(each["spec"]["names"]["kind"] for each in kube.items(CRDS, labels=ours)):
        yield f"everyone's objects of these kinds: {', '.join(kinds)}"
    if flannel.NAMESPACE in namespaces:
        yield "the pod network"


def _selector(stack: str, settings: Settings) -> str:
    """A part that has been handed over may still carry our labels."""
    handed_over = [name for name, part in settings.parts().items() if part.mode == "existing"]
    return ",".join([f"{STACK_LABEL}={stack}", *(f"{PART_LABEL}!={name}" for name in handed_over)])


def purge(kube: Kube, stack: str, settings: Settings, say: Callable[[str], None]) -> None:
    ours = _selector(stack, settings)
    # Uninstalling these can wipe disks, and each has its own steps for that.
    for namespace in map(name_of, kube.items(NAMESPACES, labels=f"{ours},{CHARTED_LABEL}")):
        say(f"Leaving the namespace {namespace}. For what Helm still has there: helm list -n {namespace}")
    ours += f",!{CHARTED_LABEL}"

    def remove(resource: Resource, fields: str = "") -> None:
        for item in kube.items(resource, labels=ours, fields=fields):
            say(f"Deleting {resource.kind} {name_of(item)}")
            kube.delete(resource, name_of(item), item["metadata"].get("namespace"))
        if left := kube.wait(resource, None, lambda items: not items, SECONDS, labels=ours, fields=fields):
            names = ", ".join(map(name_of, left))
            raise SeatrialError(f"still there after {SECONDS} s, held by a finalizer: {resource.kind} {names}")

    remove(MUTATING_WEBHOOKS)  # a destroy leaves none, unless the state was lost
    remove(VALIDATING_WEBHOOKS)
    for definition in kube.items(CRDS, labels=ours):
        _delete_instances(kube, definition)
    remove(CRDS)
    # The network goes last, since the other namespaces' pods and volumes need it to end.
    remove(NAMESPACES, f"metadata.name!={flannel.NAMESPACE}")
    remove(NAMESPACES)
    rights = (Resource.of(f"{GROUP}/v1", kind) for kind in ("ClusterRoleBinding", "ClusterRole", "RoleBinding", "Role"))
    for resource in (DAEMON_SETS, CONFIG_MAPS, *rights):
        remove(resource)


def _delete_instances(kube: Kube, definition: Object) -> None:
    """Their controller is gone, so nothing else would take off its finalizers."""
    spec = definition["spec"]
    version = next(each["name"] for each in spec["versions"] if each["storage"])
    resource = Resource(f"{spec['group']}/{version}", spec["names"]["kind"], spec["names"]["plural"])
    for item in kube.items(resource):
        name, namespace = name_of(item), item["metadata"].get("namespace")
        with contextlib.suppress(Absent):
            if item["metadata"].get("finalizers"):
                kube.patch(resource, name, namespace, {"metadata": {"finalizers": None}})
            kube.delete(resource, name, namespace)
