"""Orders one volume, if that costs nothing or the user has asked for it."""

import re
import time

from seatrial.checks.harness.pod_records import WarningEvent
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.kube import CLAIMS, EVENTS, KubeError, Object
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
        warnings = [
            WarningEvent(reason=event["reason"], message=event.get("message", ""))
            for event in events
            if event.get("type") == "Warning"
        ]
        if not all(STILL_WAITING.search(warning["message"]) for warning in warnings):
            return claim, warnings

        is_ignored = not events and HANDED_OVER not in claim["metadata"].get("annotations", {})
        has_begun = any(event["reason"] == "Provisioning" for event in events)
        is_stuck = warnings and is_free(run, storage_class)  # it has only a folder to make
        if is_ignored:
            if waited >= run.patience.endpoints:
                raise KubeError(f"a new claim was not looked at in {waited:.0f} s: is kube-controller-manager running?")
        elif is_stuck or not has_begun:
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
    about = f"involvedObject.name={name_of(claim)}"
    return if_allowed(lambda: run.kube.items(EVENTS, run.namespace, fields=about)) or []
