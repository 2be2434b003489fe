"""Whether a job's pods fit a ClusterQueue: ever, or now. It says no only where Kueue would."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from typing_extensions import TypedDict

from seatrial.checks.harness.kueue import ClusterQueue, Flavor, Quota
from seatrial.kube import Object
from seatrial.kube.objects import matches, tolerates
from seatrial.quantities import requests_of

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
Measure = Literal["most", "free"]


class PodSet(TypedDict):
    """Pods that are alike. Kueue gives all of them the same flavor."""

    name: str
    count: int  # the fewest with which the job may start
    requests: dict[str, int]  # of all of them, in thousandths
    selector: dict[str, str]
    affinity: list[list[Object]]  # the expressions of each term, of which a node must meet one
    tolerations: list[Object]


@dataclass(frozen=True, kw_only=True)
class Shortage:
    resource: str
    asked: int
    offered: int
    quotas: list[Quota]  # of the flavors that could have served
    pod_sets: list[str]  # that ask for it


def pod_set(name: str, count: int, pod: Object) -> PodSet:
    affinity = ((pod.get("affinity") or {}).get("nodeAffinity") or {}).get(REQUIRED) or {}
    return {
        "name": name,
        "count": count,
        "requests": {resource: amount * count for resource, amount in requests_of(pod).items() if count},
        "selector": pod.get("nodeSelector") or {},
        "affinity": [term.get("matchExpressions") or [] for term in affinity.get("nodeSelectorTerms") or []],
        "tolerations": pod.get("tolerations") or [],
    }


def asked_by(pods: PodSet, resource: str) -> int:
    return 1000 * pods["count"] if resource == "pods" else pods["requests"].get(resource, 0)


def uncovered(pod_sets: Sequence[PodSet], queue: ClusterQueue) -> list[str]:
    """The resources for which it has no quota. Kueue refuses them, unless its configuration ignores them."""
    asked = {resource for each in pod_sets for resource, amount in each["requests"].items() if amount}
    return sorted(asked - {quota["resource"] for quota in queue["quotas"]})


def without_flavor(pod_sets: Sequence[PodSet], queue: ClusterQueue) -> tuple[PodSet, list[str]] | None:
    """Pods that no flavor takes, and why each does not."""
    for group in _groups(queue):
        for pods in _asking(pod_sets, group):
            reasons = [_mismatch(pods, queue, flavor) for flavor in group]
            if all(reasons):
                return pods, reasons
    return None


def shortage(pod_sets: Sequence[PodSet], queue: ClusterQueue, measure: Measure) -> Shortage | None:
    for group in _groups(queue):
        asking = _asking(pod_sets, group)
        options = [[flavor for flavor in group if not _mismatch(pods, queue, flavor)] for pods in asking]
        if measure == "free" and queue["stops_at_first_flavor"]:
            options = [flavors[:1] for flavors in options]
        large_enough = [
            [flavor for flavor in flavors if not _lacking(pods, group[flavor], measure)]
            for pods, flavors in zip(asking, options, strict=True)
        ]
        # The first is the easiest to read: all pods together against all their flavors.
        for found in (
            _together(asking, options, group, measure),
            _alone(asking, options, group, measure),
            _together(asking, large_enough, group, measure),
        ):
            if first := next(found, None):
                return first
    return None


Group = dict[str, list[Quota]]  # by flavor. Pods get all of a group's resources from one of its flavors.


def _groups(queue: ClusterQueue) -> list[Group]:
    """The group with devices comes first, since that is the shortage that people ask about."""
    by_flavor: Group = defaultdict(list)
    for quota in sorted(queue["quotas"], key=lambda quota: "/" not in quota["resource"]):
        by_flavor[quota["flavor"]].append(quota)
    groups: dict[frozenset[str], Group] = defaultdict(dict)
    for flavor, quotas in by_flavor.items():
        groups[frozenset(quota["resource"] for quota in quotas)][flavor] = quotas
    return list(groups.values())


def _resources(group: Group) -> list[str]:
    return [quota["resource"] for quota in next(iter(group.values()))]


def _asking(pod_sets: Sequence[PodSet], group: Group) -> list[PodSet]:
    return [pods for pods in pod_sets if any(asked_by(pods, resource) for resource in _resources(group))]


def _amount(quota: Quota, measure: Measure) -> float:
    known = quota[measure]
    return math.inf if known is None else known


def _lacking(pods: PodSet, quotas: list[Quota], measure: Measure) -> list[Quota]:
    return [quota for quota in quotas if asked_by(pods, quota["resource"]) > _amount(quota, measure)]


def _together(asking: list[PodSet], options: list[list[str]], group: Group, measure: Measure) -> Iterator[Shortage]:
    """Pods that can go only to some flavors must fit in the sum of those."""
    for flavors in filter(None, options):
        confined = [pods for pods, own in zip(asking, options, strict=True) if own and set(own) <= set(flavors)]
        for resource in _resources(group):
            quotas = [quota for flavor in flavors for quota in group[flavor] if quota["resource"] == resource]
            asked = sum(asked_by(pods, resource) for pods in confined)
            if asked > (offered := sum(_amount(quota, measure) for quota in quotas)):
                names = [pods["name"] for pods in confined if asked_by(pods, resource)]
                yield Shortage(resource=resource, asked=asked, offered=round(offered), quotas=quotas, pod_sets=names)


def _alone(asking: list[PodSet], options: list[list[str]], group: Group, measure: Measure) -> Iterator[Shortage]:
    """One set of pods is never split between flavors."""
    for pods, flavors in zip(asking, options, strict=True):
        lacking = [_lacking(pods, group[flavor], measure) for flavor in flavors]
        if lacking and all(lacking):
            quotas = [each[0] for each in lacking]
            resource = quotas[0]["resource"]
            offered = max(_amount(quota, measure) for quota in quotas if quota["resource"] == resource)
            asked = asked_by(pods, resource)
            yield Shortage(
                resource=resource, asked=asked, offered=round(offered), quotas=quotas, pod_sets=[pods["name"]]
            )


def _mismatch(pods: PodSet, queue: ClusterQueue, name: str) -> str:
    """Why the flavor does not take these pods. One that we could not read is taken to."""
    flavor = next((each for each in queue["flavors"] if each["name"] == name), None)
    if not flavor:
        return ""
    for taint in flavor["taints"]:
        if not tolerates([*pods["tolerations"], *flavor["tolerations"]], taint):
            return f"the flavor {name} has the taint {taint['key']}, which they do not tolerate"
    if not _selects(pods, flavor):
        labels = ", ".join(f"{key}={value}" for key, value in flavor["selector"].items())
        return f"the flavor {name} is for nodes with {labels}, which they do not select"
    return ""


def _selects(pods: PodSet, flavor: Flavor) -> bool:
    """Only the labels that the flavor itself has count."""
    labels = flavor["selector"]
    if any(labels.get(key, value) != value for key, value in pods["selector"].items()):
        return False
    return not pods["affinity"] or any(_meets(labels, term) for term in pods["affinity"])


def _meets(labels: Mapping[str, str], term: list[Object]) -> bool:
    relevant = [each for each in term if each["key"] in labels and each["operator"] not in ("Gt", "Lt")]
    return matches({"matchExpressions": relevant}, labels)
