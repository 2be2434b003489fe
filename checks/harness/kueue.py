"""Kueue's queues, as far as we may read them. Bundles store these as JSON, so a key cannot be renamed."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial.checks.harness.cohorts import Key, Member, cohort_of, tree_of
from seatrial.kube import NAMESPACES, Absent, Forbidden, Kube, Object, Resource
from seatrial.kube.objects import condition, labels_of, matches, name_of
from seatrial.products.kueue import GROUP
from seatrial.threads import each_in_background
from seatrial.workloads.records import spec_of

MOST_PEERS = 4


def _versions(kind: str, plural: str, *older: str) -> list[Resource]:
    return [Resource(f"{GROUP}/{version}", kind, plural) for version in ("v1beta2", "v1beta1", *older)]


WORKLOADS = _versions("Workload", "workloads")
LOCAL_QUEUES = _versions("LocalQueue", "localqueues")
CLUSTER_QUEUES = _versions("ClusterQueue", "clusterqueues")
COHORTS = _versions("Cohort", "cohorts", "v1alpha1")
FLAVORS = _versions("ResourceFlavor", "resourceflavors")
PRIORITY_CLASSES = _versions("WorkloadPriorityClass", "workloadpriorityclasses")


class Peer(TypedDict):
    """Another ClusterQueue of the same tree of cohorts."""

    name: str
    nominal: int
    used: int
    is_held: NotRequired[bool]  # by a stopPolicy, under which Kueue preempts none of its jobs


class Quota(TypedDict):
    """Of one resource in one flavor, in thousandths. None means that it depends on a cohort that we may not read."""

    flavor: str
    resource: str
    nominal: int
    borrowing_limit: int | None  # None if it has none
    used: int
    most: int | None  # if no job ran anywhere
    free: int | None
    peers: list[Peer]  # those that use the most of it


class Flavor(TypedDict):
    name: str
    selector: dict[str, str]  # the labels of its nodes
    taints: list[Object]
    tolerations: list[Object]  # that it adds to pods


class ClusterQueue(TypedDict):
    name: str
    cohort: str
    stop_policy: str  # empty unless it is stopped
    inactive: str  # Kueue's message, if it admits nothing
    is_strict: bool  # StrictFIFO: no job passes the first in line
    preempts: bool
    stops_at_first_flavor: bool  # it would rather preempt there than try the next
    pending: int
    quotas: list[Quota]
    flavors: list[Flavor]  # those that we could read


class LocalQueue(TypedDict):
    name: str
    queue: str  # its ClusterQueue
    stop_policy: str
    inactive: str  # the reason, if it admits nothing
    is_shut_out: bool  # the namespaceSelector of its ClusterQueue does not take its namespace


class Queues(TypedDict):
    local: dict[str, list[LocalQueue]]  # by each namespace in which we may list them
    cluster: dict[str, ClusterQueue | None]  # those behind them that we may read; None if it does not exist


def listed(
    kube: Kube, versions: list[Resource], namespace: str | None = None, keep: Callable[[Object], Object] = dict
) -> list[Object] | None:
    """In the newest version that is served. None if we may not list them."""
    try:
        return _in_served_version(versions, lambda resource: kube.items(resource, namespace, keep=keep)) or []
    except Forbidden:
        return None


def _in_served_version(versions: list[Resource], read: Callable[[Resource], list[Object]]) -> list[Object] | None:
    for resource in versions:
        try:
            return read(resource)
        except Absent:
            continue
    return None


def served(kube: Kube, versions: list[Resource]) -> Resource | None:
    return next(filter(kube.serves, versions), None)


def read_queues(kube: Kube, namespaces: Iterable[str]) -> Queues:
    names = sorted(set(namespaces))
    lists = each_in_background(partial(listed, kube, LOCAL_QUEUES), names)
    local = {name: items for name, items in zip(names, lists, strict=True) if items is not None}
    wanted = {target_of(each) for items in local.values() for each in items}
    if not wanted:
        return {"local": {name: [] for name in local}, "cluster": {}}

    everyone, cohorts, flavors = each_in_background(partial(listed, kube), [CLUSTER_QUEUES, COHORTS, FLAVORS])
    found: dict[str, Object | None] = dict.fromkeys(wanted) | {name_of(each): each for each in everyone or []}
    if everyone is None:
        found = _by_name(kube, wanted)
    tree = tree_of(filter(None, found.values()), cohorts or [])
    describe = partial(
        _cluster_queue,
        tree=tree,
        flavors={name_of(each): each for each in flavors or []},
        held={name for name, item in found.items() if item and _stop_policy(item) == "Hold"},
        sees_cohort=everyone is not None and cohorts is not None,
    )

    def local_queues(namespace: str) -> list[LocalQueue]:
        labels = _labels_of_namespace(kube, namespace) if local[namespace] else None
        return [_local_queue(each, found.get(target_of(each)), labels) for each in local[namespace]]

    return {
        "local": dict(zip(local, each_in_background(local_queues, local), strict=True)),
        "cluster": {name: describe(item) if item else None for name, item in found.items() if name in wanted},
    }


def target_of(local_queue: Object) -> str:
    return str(spec_of(local_queue).get("clusterQueue", ""))


def behind(queues: Queues, namespace: str, name: str) -> tuple[LocalQueue | None, ClusterQueue | None]:
    """Each is None if it is missing, or if we may not read it."""
    local = next((each for each in queues["local"].get(namespace, []) if each["name"] == name), None)
    return local, queues["cluster"].get(local["queue"]) if local else None


def is_fully_known(queue: ClusterQueue) -> bool:
    """Whether we could also read all that may lend to it."""
    return all(quota["free"] is not None for quota in queue["quotas"])


def _by_name(kube: Kube, names: set[str]) -> dict[str, Object | None]:
    """A team's role may name its own ClusterQueue, and allow no list."""
    found: dict[str, Object | None] = {}
    resource = served(kube, CLUSTER_QUEUES)
    for name in sorted(filter(None, names)):
        try:
            if resource:
                found[name] = kube.find(resource, name)
        except Forbidden:
            continue
    return found


def _labels_of_namespace(kube: Kube, namespace: str) -> dict[str, str] | None:
    try:
        found = kube.find(NAMESPACES, namespace)
    except Forbidden:
        return None
    return labels_of(found) if found else None


def _stop_policy(item: Object) -> str:
    policy = spec_of(item).get("stopPolicy") or "None"
    return "" if policy == "None" else str(policy)


def _if_inactive(item: Object, key: str) -> str:
    active = condition(item, "Active")
    return str(active.get(key) or "inactive") if active.get("status") == "False" else ""


def _local_queue(item: Object, cluster_queue: Object | None, namespace_labels: dict[str, str] | None) -> LocalQueue:
    is_shut_out = False
    if cluster_queue:
        selector = spec_of(cluster_queue).get("namespaceSelector")  # with none, it takes no namespace
        is_shut_out = selector is None or (namespace_labels is not None and not matches(selector, namespace_labels))
    return {
        "name": name_of(item),
        "queue": target_of(item),
        "stop_policy": _stop_policy(item),
        "inactive": _if_inactive(item, "reason"),
        "is_shut_out": is_shut_out,
    }


def _cluster_queue(
    item: Object, *, tree: dict[str, Member], flavors: dict[str, Object], held: set[str], sees_cohort: bool
) -> ClusterQueue:
    spec, member = spec_of(item), tree[name_of(item)]
    peers = [each for each in tree.values() if each is not member and each.root is member.root]
    preemption = spec.get("preemption") or {}
    is_known = sees_cohort or not member.parent
    own_flavors = dict.fromkeys(flavor for flavor, _ in member.shares)
    return {
        "name": member.name,
        "cohort": cohort_of(item),
        "stop_policy": _stop_policy(item),
        "inactive": _if_inactive(item, "message"),
        "is_strict": spec.get("queueingStrategy") == "StrictFIFO",
        "preempts": any(
            preemption.get(key, "Never") != "Never" for key in ("reclaimWithinCohort", "withinClusterQueue")
        ),
        "stops_at_first_flavor": (spec.get("flavorFungibility") or {}).get("whenCanPreempt")
        in ("Preempt", "MayStopSearch"),
        "pending": (item.get("status") or {}).get("pendingWorkloads", 0),
        "quotas": [_quota(member, key, peers, held=held, is_known=is_known) for key in member.shares],
        "flavors": [_flavor(flavors[name]) for name in own_flavors if name in flavors],
    }


def _quota(member: Member, key: Key, peers: list[Member], *, held: set[str], is_known: bool) -> Quota:
    share = member.shares[key]
    limit = None if share.borrowing_limit == math.inf else round(share.borrowing_limit)
    most = None if limit is None else share.nominal + limit
    busiest = sorted((each for each in peers if each.used.get(key)), key=lambda each: -each.used[key])[:MOST_PEERS]
    return {
        "flavor": key[0],
        "resource": key[1],
        "nominal": share.nominal,
        "borrowing_limit": limit,
        "used": member.used.get(key, 0),
        "most": round(member.most(key)) if is_known else most,
        "free": max(round(member.free(key)), 0) if is_known else None,
        "peers": [
            {
                "name": each.name,
                "nominal": each.shares[key].nominal if key in each.shares else 0,
                "used": each.used[key],
                "is_held": each.name in held,
            }
            for each in busiest
        ],
    }


def _flavor(item: Object) -> Flavor:
    spec = spec_of(item)
    return {
        "name": name_of(item),
        "selector": spec.get("nodeLabels") or {},
        "taints": [each for each in spec.get("nodeTaints") or [] if each["effect"] != "PreferNoSchedule"],
        "tolerations": spec.get("tolerations") or [],
    }
