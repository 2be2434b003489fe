"""Small readers for the JSON of Kubernetes objects."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

Object = dict[str, Any]


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def labels_of(item: Object) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def is_called(workload: Object, pattern: str) -> bool:
    """Whether the pattern matches the name of a Deployment or a DaemonSet, or the last segment of an image of it."""
    images = (container["image"] for container in workload["spec"]["template"]["spec"]["containers"])
    names = [name_of(workload), *(re.split("[:@]", image.rpartition("/")[2])[0] for image in images)]
    return any(re.search(pattern, name) for name in names)


def is_addon(workload: Object) -> bool:
    """GKE adds these to every cluster, whether it uses them or not."""
    return "addonmanager.kubernetes.io/mode" in labels_of(workload)


def condition(item: Object, kind: str) -> Object:
    """The condition of that type, or an empty one."""
    conditions: list[Object] = item.get("status", {}).get("conditions") or []
    return next((entry for entry in conditions if entry["type"] == kind), {})


def holds(item: Object, kind: str) -> bool:
    return condition(item, kind).get("status") == "True"


def is_ready(item: Object) -> bool:
    return holds(item, "Ready") and "deletionTimestamp" not in item["metadata"]


def tolerates(tolerations: Iterable[Mapping[str, Any]], taint: Mapping[str, Any]) -> bool:
    return any(
        toleration.get("effect") in (None, "", taint["effect"])
        and toleration.get("key") in (None, "", taint["key"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
        for toleration in tolerations
    )


def ready_endpoints(slices: Iterable[Object]) -> list[Object]:
    return [
        endpoint
        for entry in slices
        for endpoint in entry.get("endpoints") or []
        if endpoint.get("conditions", {}).get("ready") is not False
    ]


def matches(selector: Object | None, labels: Mapping[str, str]) -> bool:
    """Whether a label selector takes these labels. An empty one takes all."""

    def is_met(term: Object) -> bool:
        found = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
        return found == (term["operator"] in ("In", "Exists"))

    wanted = (selector or {}).get("matchLabels") or {}
    return wanted.items() <= labels.items() and all(map(is_met, (selector or {}).get("matchExpressions") or []))


def as_selector(labels: Mapping[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())
