"""Objects as the watcher holds them: compressed, beside the few fields by which they are found."""

import marshal
import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from seatrial.kube import EVENTS, NODES, PODS, Object, Resource
from seatrial.kube.objects import labels_of

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
PLAIN_FORMAT = 2  # of marshal, in which equal values have equal bytes


@dataclass(frozen=True, slots=True)
class Item:
    uid: str
    version: str
    packed: bytes
    brief: Object  # shared with other items, so nobody may change it

    def whole(self) -> Object:
        found: Object = unpack(self.packed)
        return found


def pack(value: Any) -> bytes:
    return zlib.compress(marshal.dumps(value), 1)


def unpack(packed: bytes) -> Any:
    return marshal.loads(zlib.decompress(packed))


def item_of(resource: Resource, body: Object) -> Item:
    """It takes out of `body` what is large and what no observer reads."""
    metadata = body["metadata"]
    (metadata.get("annotations") or {}).pop(LAST_APPLIED, None)
    for writer in metadata.get("managedFields") or []:
        writer["fieldsV1"] = {key: {} for key in writer.get("fieldsV1") or {}}
    if resource == NODES:
        body.get("status", {}).pop("images", None)
    if resource == PODS:
        brief = _brief_pod(body)
    elif resource == EVENTS:
        about = body["involvedObject"]
        brief = {"about": about.get("name", ""), "uid": about.get("uid"), "seen": time.monotonic()}
        brief["is_warning"] = body.get("type") == "Warning"
    else:
        brief = {"metadata": {"labels": _shared(labels_of(body))}}
    return Item(metadata["uid"], metadata.get("resourceVersion", ""), pack(body), brief)


def _brief_pod(pod: Object) -> Object:
    """What the observers read of all the pods of a cluster: who owns each, what it holds, and whether it is well."""
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
    own = _only(metadata, ("name", "uid", "deletionTimestamp"))
    own["namespace"], own["creationTimestamp"] = _same(metadata["namespace"]), _same(metadata["creationTimestamp"])
    own["labels"] = {_same(key): _same(value) for key, value in labels_of(pod).items()}
    if owners := metadata.get("ownerReferences"):
        own["ownerReferences"] = _shared(owners)

    asked = _only(spec, ("hostNetwork", "overhead", "resources", "priority"))
    for key in ("containers", "initContainers"):
        asked[key] = [_only(each, ("name", "resources", "restartPolicy")) for each in spec.get(key) or []]
    placed = {"nodeName": _same(spec["nodeName"])} if spec.get("nodeName") else {}

    conditions = [_only(each, ("type", "status", "reason", "message")) for each in status.get("conditions") or []]
    containers = [
        {"name": each["name"], "state": _only(each.get("state") or {}, ("waiting",))}
        for each in status.get("containerStatuses") or []
    ]
    state = {"phase": _same(status.get("phase", "Pending")), **_only(status, ("podIP",))}
    state |= {"conditions": _shared(conditions), "containerStatuses": _shared(containers)}
    return {"metadata": own, "spec": _shared(asked) | placed, "status": state}


def _only(node: Object, keys: Iterable[str]) -> Object:
    return {key: node[key] for key in keys if key in node}


def _shared(value: Any) -> Any:
    """One copy for all the pods of a role."""
    return _loaded(marshal.dumps(value, PLAIN_FORMAT))


@lru_cache(maxsize=2048)
def _loaded(data: bytes) -> Any:
    return marshal.loads(data)


@lru_cache(maxsize=8192)
def _same(text: str) -> str:
    """Not sys.intern, whose strings some Pythons never free."""
    return text
