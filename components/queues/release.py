"""Hands the jobs back once the stack's Kueue is gone. Nothing else would take off its finalizers and gates."""

from collections.abc import Callable
from contextlib import suppress

from seatrial import products
from seatrial.components import ownership
from seatrial.components.pods import selector
from seatrial.components.queues import admission, kinds
from seatrial.components.queues.kueue import NAME, NAMESPACE
from seatrial.components.site import ObjectRef
from seatrial.errors import SeatrialError
from seatrial.kube import (
    CRDS,
    DEPLOYMENTS,
    MUTATING_WEBHOOKS,
    PODS,
    VALIDATING_WEBHOOKS,
    Absent,
    Kube,
    Object,
    Resource,
)
from seatrial.kube.objects import as_selector, holds, is_called, labels_of, name_of
from seatrial.names import PART_LABEL, STACK_LABEL
from seatrial.products.kueue import GROUP, MANAGED_LABEL, QUEUE_LABEL

STOP_SECONDS = 60


class Release:
    def __init__(self, kube: Kube, stack: str, platform: str, say: Callable[[str], None]) -> None:
        self._kube, self._stack, self._platform, self._say = kube, stack, platform, say

    def is_due(self) -> bool:
        """Whether this stack has installed Kueue, and nobody else has since."""
        if not self._is_ours(self._kube.find(CRDS, f"{kinds.WORKLOADS.plural}.{GROUP}")):
            return False
        pattern = products.kueue.PRODUCT.workload_pattern
        return all(self._is_ours(each) for each in self._kube.items(DEPLOYMENTS) if is_called(each, pattern))

    def after_down(self) -> None:
        """Jobs keep their Workloads, so that the next `up` finds each running or waiting as it was."""
        self._stop_kueue()
        waiting = 0
        for workload in self._kube.items(kinds.WORKLOADS):
            self._drop_finalizers(kinds.WORKLOADS, workload)
            waiting += _is_waiting(workload)
        for pod in self._kube.items(PODS, labels=MANAGED_LABEL):
            self._drop_finalizers(PODS, pod)
        self._delete_queues()
        if waiting:
            self._say(f"Jobs that waited in a queue stay suspended until the next `up`: {waiting}")

    def turn_off(self) -> None:
        """Leaves each job as if it had been submitted with no queues: one that waited starts."""
        self._stop_kueue()
        for pod in self._kube.items(PODS, labels=MANAGED_LABEL):
            self._free_pod(pod)
        for workload in self._kube.items(kinds.WORKLOADS):
            for owner in workload["metadata"].get("ownerReferences") or []:
                if owner["kind"] != PODS.kind:
                    with suppress(Absent):
                        self._free_job(owner, workload)
            self._delete(kinds.WORKLOADS, workload)  # last, so that an update which is killed can go on from here
        self._delete_queues()

    def _is_ours(self, item: Object | None) -> bool:
        if not item or labels_of(item).get(STACK_LABEL) != self._stack:
            return False
        return ownership.is_written_by(item, self._platform)

    def _stop_kueue(self) -> None:
        """It would put its finalizers back, and suspend each job that loses its Workload."""
        for resource, name, namespace in (
            (MUTATING_WEBHOOKS, admission.MUTATING, None),
            (VALIDATING_WEBHOOKS, admission.VALIDATING, None),
            (DEPLOYMENTS, NAME, NAMESPACE),
        ):
            if self._is_ours(self._kube.find(resource, name, namespace)):
                self._kube.delete(resource, name, namespace)
        pods = self._kube.wait(PODS, NAMESPACE, lambda pods: not pods, STOP_SECONDS, labels=as_selector(selector(NAME)))
        if pods:
            raise SeatrialError(
                f"Kueue's pod {name_of(pods[0])} in {NAMESPACE} has not ended after {STOP_SECONDS} s, "
                "so the jobs were left as they are: run this again once it is gone"
            )

    def _free_pod(self, pod: Object) -> None:
        changes: Object = {"metadata": {"labels": {MANAGED_LABEL: None, QUEUE_LABEL: None}}}
        if gates := pod["spec"].get("schedulingGates"):
            changes["spec"] = {"schedulingGates": [gate for gate in gates if not gate["name"].startswith(f"{GROUP}/")]}
        self._drop_finalizers(PODS, pod)
        with suppress(Absent):
            self._kube.patch(PODS, name_of(pod), pod["metadata"]["namespace"], changes)

    def _free_job(self, owner: Object, workload: Object) -> None:
        """Without the label, no later Kueue suspends it. A job that its owner deactivated stays suspended."""
        namespace = workload["metadata"]["namespace"]
        ref = ObjectRef(self._kube.resource(owner["apiVersion"], owner["kind"]), owner["name"], namespace)
        job = self._kube.get(ref.resource, ref.name, namespace)
        if job["metadata"]["uid"] != owner["uid"]:
            return
        changes: Object = {"metadata": {"labels": {QUEUE_LABEL: None}}}
        if workload["spec"].get("active", True) and not holds(workload, "Finished"):
            if job["spec"].get("suspend"):
                changes["spec"] = {"suspend": False}
            elif job["spec"].get("runPolicy", {}).get("suspend"):
                changes["spec"] = {"runPolicy": {"suspend": False}}
        self._kube.patch(ref.resource, ref.name, namespace, changes)
        if "spec" in changes:
            self._say(f"{ref} waited in a queue, and now starts")

    def _delete_queues(self) -> None:
        for resource in kinds.DECLARED:
            for item in self._kube.items(resource):
                if self._is_ours(item) and labels_of(item).get(PART_LABEL) == "queues":
                    self._delete(resource, item)
                else:  # an admin's own stays, and can be deleted
                    self._drop_finalizers(resource, item)

    def _delete(self, resource: Resource, item: Object) -> None:
        self._drop_finalizers(resource, item)
        self._kube.delete(resource, name_of(item), item["metadata"].get("namespace"))

    def _drop_finalizers(self, resource: Resource, item: Object) -> None:
        held = item["metadata"].get("finalizers") or []
        others = [each for each in held if not each.startswith(f"{GROUP}/")]
        if others != held:
            changes = {"metadata": {"finalizers": others}}
            with suppress(Absent):
                self._kube.patch(resource, name_of(item), item["metadata"].get("namespace"), changes)


def _is_waiting(workload: Object) -> bool:
    return not holds(workload, "Admitted") and not holds(workload, "Finished")
