"""What a look at one team's job may see of the rest of the cluster, since that team gets the Event and the bundle."""

import hmac
import secrets
from collections.abc import Container
from functools import lru_cache

from seatrial import products
from seatrial.checks.jobs.observers.holders import INDEX_LABEL, JOBSET_LABEL
from seatrial.checks.jobs.stages.stopped_pods import PREEMPTOR
from seatrial.kube import DAEMON_SETS, DEPLOYMENTS, ENDPOINT_SLICES, LEASES, SERVICES, Object
from seatrial.kube.objects import is_called

OTHER_TEAMS = "other-teams"  # in place of their namespaces
# Observers read these outside a job's namespace to find the platform's parts, and record only those.
OF_THE_PLATFORM = (DAEMON_SETS, DEPLOYMENTS, ENDPOINT_SLICES, LEASES, SERVICES)
PLATFORM_OWNERS = ("ReplicaSet", "DaemonSet", "Node")
_KEY = secrets.token_bytes(16)  # or a name could be found by guessing


def platform_namespaces(deployments: list[Object]) -> list[str]:
    """Those in which a product that we know runs."""
    providers = (product for each in products.PROVIDERS.values() for product in each.values())
    patterns = [each.workload_pattern for each in (*products.OPERATORS.values(), *providers, products.kueue.PRODUCT)]
    known = (each for each in deployments if any(pattern and is_called(each, pattern) for pattern in patterns))
    return sorted({each["metadata"]["namespace"] for each in known})


def is_platform_pod(pod: Object, namespaces: Container[str]) -> bool:
    metadata = pod["metadata"]
    owner = metadata["ownerReferences"][0]["kind"] if metadata.get("ownerReferences") else ""
    if owner == "DaemonSet":
        return True
    return owner in PLATFORM_OWNERS and (
        metadata["namespace"].startswith("kube-") or metadata["namespace"] in namespaces
    )


def anonymous(pod: Object) -> Object:
    """Of a brief pod: what it holds and where, and which other pods belong with it."""
    metadata = pod["metadata"]
    kind, name = "Pod", metadata["name"]
    if jobset := metadata["labels"].get(JOBSET_LABEL):
        kind, name = "JobSet", jobset
    elif owners := metadata.get("ownerReferences"):
        kind, name = owners[0]["kind"], owners[0]["name"]
    return pod | {"metadata": _stand_in(metadata["namespace"], kind, name, INDEX_LABEL in metadata["labels"])}


def without_other_teams(event: Object, namespace: str) -> Object:
    """The scheduler names the pod that has preempted one: as `related`, and in old releases in the message."""

    def shown(place: str, name: str) -> str:
        return f"{place}/{name}" if place == namespace else f"{OTHER_TEAMS}/{_alias(place, 'Pod', name)}"

    if (related := event.get("related") or {}).get("namespace"):
        place, _, name = shown(related["namespace"], related.get("name", "")).partition("/")
        event = event | {"related": {"kind": related.get("kind"), "namespace": place, "name": name}}
    if found := PREEMPTOR.search(event.get("message", "")):
        event = event | {"message": event["message"].replace(found[1], shown(*found[1].split("/", 1)))}
    return event


def _alias(namespace: str, kind: str, name: str) -> str:
    return "hidden-" + hmac.digest(_KEY, f"{namespace}/{kind}/{name}".encode(), "sha256").hex()[:6]


@lru_cache(maxsize=2048)
def _stand_in(namespace: str, kind: str, name: str, is_indexed: bool) -> Object:
    alias = _alias(namespace, kind, name)
    owner = {"apiVersion": "", "kind": kind, "name": alias, "uid": alias}
    labels = {INDEX_LABEL: "0"} if is_indexed else {}
    return {"name": alias, "namespace": OTHER_TEAMS, "uid": alias, "labels": labels, "ownerReferences": [owner]}
