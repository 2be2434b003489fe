"""Removes what a run has made, with as few waits as a busy cluster allows."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from seatrial.devices import GPU_RESOURCE
from seatrial.kube import NETWORK_POLICIES, PODS, Forbidden, Kube, KubeError, Object, Resource
from seatrial.kube.objects import as_selector, labels_of, name_of
from seatrial.threads import each_in_background

REMOVAL_SECONDS = 5


@dataclass
class CreatedObjects:
    """What a run has made in one namespace."""

    kube: Kube
    namespace: str
    selector: str
    leases: list[Object] = field(default_factory=list)
    made: list[Object] = field(default_factory=list)
    made_for_us: list[tuple[Resource, str]] = field(default_factory=list)  # by operators; each with its selector
    released: list[object] = field(default_factory=list)  # those of the last two that are gone already


def release(own: CreatedObjects, labels: dict[str, str], job: str) -> None:
    """Removes what has these labels, and the parts of that job. If it fails, the end of the run tries again."""
    made = [each for each in own.made if labels.items() <= labels_of(each).items()]
    parts = [each for each in own.made_for_us if each[1].endswith(f"={job}")]
    some = CreatedObjects(own.kube, own.namespace, as_selector(labels), made=made, made_for_us=parts)
    with contextlib.suppress(KubeError):
        _remove_jobs_and_parts(some)
        _delete(some, _listed(some, PODS, some.selector))
        own.released += [*made, *parts]


def remove(everywhere: list[CreatedObjects], progress: Callable[[str], None]) -> None:
    """Removes pods last: that keeps every node and the garbage collector busy, which would delay the rest."""

    def succeeds(step: Callable[[CreatedObjects], None], own: CreatedObjects) -> bool:
        try:
            step(own)
        except KubeError as error:
            progress(f"Could not remove what has the label {own.selector} in {own.namespace}: {error}")
            return False
        return True

    left = [own for own in everywhere if own.leases or own.made]
    for step in (_remove_jobs_and_parts, _remove_pods_and_leases):
        succeeded = each_in_background(partial(succeeds, step), left)
        left = [own for own, has_succeeded in zip(left, succeeded, strict=True) if has_succeeded]


def _remove_jobs_and_parts(own: CreatedObjects) -> None:
    made = [each for each in own.made if each["kind"] not in (PODS.kind, NETWORK_POLICIES.kind)]
    _delete(own, [each for each in made if each not in own.released])
    parts = [each for each in own.made_for_us if each not in own.released]
    each_in_background(lambda each: _delete(own, _listed(own, *each)), parts)


def _remove_pods_and_leases(own: CreatedObjects) -> None:
    pods = _listed(own, PODS, own.selector)
    _delete(own, [*pods, *(each for each in own.made if each["kind"] == NETWORK_POLICIES.kind), *own.leases])
    if any(_holds_gpu_or_volume(pod) or pod["metadata"].get("finalizers") for pod in pods) or own.made_for_us:
        with contextlib.suppress(Forbidden):
            stuck = own.kube.wait(PODS, own.namespace, lambda left: not left, REMOVAL_SECONDS, labels=own.selector)
            for pod in stuck:  # its kubelet is gone
                own.kube.delete(PODS, name_of(pod), own.namespace, grace=0)


def _listed(own: CreatedObjects, resource: Resource, selector: str) -> list[Object]:
    try:
        return [resource.header | each for each in own.kube.items(resource, own.namespace, labels=selector)]
    except Forbidden:
        return []


def _delete(own: CreatedObjects, objects: list[Object]) -> None:
    def delete(each: Object) -> None:
        resource = own.kube.resource_of(each)
        # Nothing waits for a pod that holds neither a GPU nor a volume: its kubelet ends it in its own time.
        grace = 0 if resource == PODS and not _holds_gpu_or_volume(each) else None
        with contextlib.suppress(Forbidden):  # then we could not make it either
            own.kube.delete(resource, name_of(each), own.namespace, grace=grace)

    each_in_background(delete, objects)


def _holds_gpu_or_volume(pod: Object) -> bool:
    return GPU_RESOURCE in str(pod["spec"]["containers"]) or "claimName" in str(pod["spec"].get("volumes"))
