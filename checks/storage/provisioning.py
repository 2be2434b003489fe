"""Orders one volume, if that costs nothing or the user has asked for it, and reads why a claim has none."""

import re
import time

from typing_extensions import TypedDict

from seatrial.checks.harness.pod_records import WarningEvent
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.kube import CLAIMS, EVENTS, STORAGE_CLASSES, KubeError, Object
from seatrial.kube.objects import name_of

LOOK_SECONDS = 10
SELECTED_NODE = "volume.kubernetes.io/selected-node"
HANDED_OVER = "volume.kubernetes.io/storage-provisioner"  # kube-controller-manager sets it on a claim
# These carve a volume out of storage that exists already. Any other may order a file system from a cloud.
FREE_PROVISIONERS = re.compile(
    r"nfs\.csi\.k8s\.io|smb\.csi\.k8s\.io|.*nfs-(subdir-external|client)-provisioner|.*cephfs\.csi\.ceph\.com"
    r"|driver\.longhorn\.io|rancher\.io/local-path"
)
# What a provisioner reports while it waits for its storage, whether that is slow or dead.
STILL_WAITING = re.compile(r"code = (DeadlineExceeded|Aborted)|context deadline exceeded")


class UnboundClaim(TypedDict):
    """A user's."""

    name: str
    created: str
    storage_class: str | None  # None if it names none, and "" if it wants a volume that has none
    classes: list[str] | None  # those that exist; None if we may not list them
    provisioner: str | None
    waits_for_pod: bool  # its class makes a volume only once the pod has a node
    is_at_work: bool
    warnings: list[WarningEvent]


def describe_unbound(run: Run, claim: Object) -> UnboundClaim:
    classes, wanted = if_allowed(lambda: run.kube.items(STORAGE_CLASSES)), claim["spec"].get("storageClassName")
    own = next((each for each in classes or [] if name_of(each) == wanted), {})
    events = _events(run, claim)
    warnings = _warnings(events)
    return {
        "name": name_of(claim),
        "created": claim["metadata"]["creationTimestamp"],
        "storage_class": wanted,
        "classes": None if classes is None else list(map(name_of, classes)),
        "provisioner": own.get("provisioner") or claim["metadata"].get("annotations", {}).get(HANDED_OVER),
        "waits_for_pod": any(event["reason"] == "WaitForFirstConsumer" for event in events),
        "is_at_work": _has_begun(events) and not _has_failed(warnings),
        "warnings": warnings,
    }


def is_free(run: Run, storage_class: Object) -> bool:
    storage = run.settings.storage
    is_ours = storage.installed or "storage" in run.settings.simulated
    if is_ours and storage.class_name in (None, name_of(storage_class)):
        return True
    return bool(FREE_PROVISIONERS.fullmatch(storage_class["provisioner"]))


def claim_volume(run: Run, storage_class: Object, *, role: str, node: str) -> tuple[Object, list[WarningEvent]]:
    """The claim, once it is bound, or has failed, or the time is up; and the warnings about it."""
    claim, began = _create_claim(run, storage_class, role=role, node=node), time.monotonic()
    provisioner, is_announced = storage_class["provisioner"], False
    while True:
        claim = _look_again(run, claim)
        if _is_bound([claim]):
            return claim, []
        events, waited = _events(run, claim), time.monotonic() - began
        warnings = _warnings(events)
        if _has_failed(warnings):
            return claim, warnings

        is_ignored = not events and HANDED_OVER not in claim["metadata"].get("annotations", {})
        is_stuck = warnings and is_free(run, storage_class)  # it has only a folder to make
        if is_ignored:
            if waited >= run.patience.endpoints:
                raise KubeError(f"a new claim was not looked at in {waited:.0f} s: is kube-controller-manager running?")
        elif is_stuck or not _has_begun(events):
            if waited >= run.patience.binding:
                return claim, warnings
        elif waited >= run.patience.provisioning:
            raise KubeError(f"{provisioner} was still at work on a volume after {waited:.0f} s; raise --patience")
        elif not is_announced:
            run.progress(f"  {provisioner} is making a volume; this may take {run.patience.provisioning / 60:.0f} min")
            is_announced = True


def _create_claim(run: Run, storage_class: Object, *, role: str, node: str) -> Object:
    spec = {
        "storageClassName": name_of(storage_class),
        "accessModes": ["ReadWriteMany"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    # Such a class waits for the scheduler to choose a node, and our pods bypass the scheduler.
    waits = storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"
    body = {**CLAIMS.header, "metadata": {"annotations": {SELECTED_NODE: node} if waits else {}}, "spec": spec}
    return run.space(run.namespace).create(body, role, role)


def _is_bound(claims: list[Object]) -> bool:
    return all(each["status"]["phase"] == "Bound" for each in claims)


def _look_again(run: Run, claim: Object) -> Object:
    found = run.kube.wait(CLAIMS, run.namespace, _is_bound, LOOK_SECONDS, fields=f"metadata.name={name_of(claim)}")
    if not found:
        raise KubeError(f"someone deleted our claim in {run.namespace}")
    return found[0]


def _events(run: Run, claim: Object) -> list[Object]:
    namespace, about = claim["metadata"]["namespace"], f"involvedObject.uid={claim['metadata']['uid']}"
    return if_allowed(lambda: run.kube.items(EVENTS, namespace, fields=about)) or []


def _warnings(events: list[Object]) -> list[WarningEvent]:
    own = (event for event in events if event.get("type") == "Warning")
    return [{"reason": event["reason"], "message": event.get("message", "")} for event in own]


def _has_begun(events: list[Object]) -> bool:
    return any(event["reason"] == "Provisioning" for event in events)


def _has_failed(warnings: list[WarningEvent]) -> bool:
    return not all(STILL_WAITING.search(warning["message"]) for warning in warnings)
