"""What a namespace demands of pods. Whatever we may not read is taken to demand nothing."""

import math
from dataclasses import dataclass, field

from seatrial.checks.harness.kueue import LOCAL_QUEUES, served
from seatrial.kube import LIMIT_RANGES, NAMESPACES, QUOTAS, Kube, Object, Refused, Resource
from seatrial.kube.objects import name_of
from seatrial.quantities import quantity
from seatrial.threads import in_background

UID_RANGE, GROUP_RANGE = "openshift.io/sa.scc.uid-range", "openshift.io/sa.scc.supplemental-groups"


@dataclass(frozen=True, kw_only=True)
class Site:
    ranges: list[Object] = field(default_factory=list)  # the entries of its LimitRanges for containers and pods
    counted: set[str] = field(default_factory=set)  # by its quotas, such as "limits.cpu"
    annotations: dict[str, str] = field(default_factory=dict)
    queues: list[str] | None = None  # None if there is no Kueue

    def bound(self, key: str, resource: str) -> float:
        """The strictest "min", "max" or "maxLimitRequestRatio". Our pods run one container at a time."""
        amounts = [quantity(each[key][resource]) for each in self.ranges if resource in each.get(key, {})]
        return max(amounts, default=0) if key == "min" else min(amounts, default=math.inf)

    def governs(self, resource: str) -> bool:
        return resource in str(self.ranges) or any(each.endswith(resource) for each in self.counted)

    def default_devices(self) -> set[str]:
        """Those, such as GPUs, that a container gets unless it says that it wants none."""
        defaulted = (name for each in self.ranges for name in each.get("default", {}))
        return {name for name in defaulted if "/" in name and not self.bound("min", name)}

    def first_id(self, annotation: str) -> int | None:
        """OpenShift writes a range as FIRST/COUNT or FIRST-LAST."""
        first = self.annotations.get(annotation, "").replace("-", "/").partition("/")[0]
        return int(first) if first.isdecimal() else None


def read_site(kube: Kube, namespace: str) -> Site:
    ranges = in_background(lambda: _items(kube, LIMIT_RANGES, namespace))
    quotas = in_background(lambda: _items(kube, QUOTAS, namespace))
    annotations = in_background(lambda: _annotations(kube, namespace))
    kueue = served(kube, LOCAL_QUEUES)
    entries = (entry for each in ranges.result() for entry in each["spec"].get("limits") or [])
    return Site(
        ranges=[entry for entry in entries if entry["type"] in ("Container", "Pod")],
        counted={name for each in quotas.result() for name in each.get("spec", {}).get("hard") or {}},
        annotations=annotations.result(),
        queues=sorted(map(name_of, _items(kube, kueue, namespace))) if kueue else None,
    )


def _items(kube: Kube, resource: Resource, namespace: str) -> list[Object]:
    try:
        return kube.items(resource, namespace)
    except Refused:
        return []


def _annotations(kube: Kube, namespace: str) -> dict[str, str]:
    try:
        found = kube.find(NAMESPACES, namespace)
    except Refused:
        return {}
    return (found or {}).get("metadata", {}).get("annotations") or {}
