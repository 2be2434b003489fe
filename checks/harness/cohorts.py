"""What a ClusterQueue of Kueue can give, by its own quota and by what the tree of cohorts above it lends."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from seatrial.kube import Object
from seatrial.kube.objects import name_of
from seatrial.quantities import quantity

Key = tuple[str, str]  # a flavor and a resource


@dataclass(frozen=True)
class Share:
    """In thousandths."""

    nominal: int = 0
    borrowing_limit: float = math.inf
    lending_limit: float = math.inf


@dataclass(eq=False)
class Member:
    """A ClusterQueue or a cohort."""

    name: str
    shares: dict[Key, Share] = field(default_factory=dict)
    used: dict[Key, int] = field(default_factory=dict)  # of a ClusterQueue
    parent: "Member | None" = None
    children: list["Member"] = field(default_factory=list)
    _totals: dict[Key, tuple[float, float]] = field(default_factory=dict)

    @property
    def root(self) -> "Member":
        return self.parent.root if self.parent else self

    def most(self, key: Key) -> float:
        """What it could have if no job ran anywhere."""
        total, _ = self._total_and_usage(key)
        if not self.parent:
            return total
        return min(self._kept(key) + self.parent.most(key), total + self._share(key).borrowing_limit)

    def free(self, key: Key) -> float:
        """What it can have now, with no job preempted."""
        total, usage = self._total_and_usage(key)
        if not self.parent:
            return total - usage
        from_own = max(self._kept(key) - usage, 0)
        return min(from_own + self.parent.free(key), total + self._share(key).borrowing_limit - usage)

    def _share(self, key: Key) -> Share:
        return self.shares.get(key, Share())

    def _kept(self, key: Key) -> float:
        """The part that it does not lend."""
        return max(self._total_and_usage(key)[0] - self._share(key).lending_limit, 0)

    def _total_and_usage(self, key: Key) -> tuple[float, float]:
        """Its own, with what its children lend and what they use of that."""
        if key not in self._totals:
            total: float = self._share(key).nominal
            usage: float = self.used.get(key, 0)
            for child in self.children:
                childs_total, childs_usage = child._total_and_usage(key)
                total += childs_total - child._kept(key)
                usage += max(childs_usage - child._kept(key), 0)
            self._totals[key] = total, usage
        return self._totals[key]


def thousandths(amount: str | float) -> int:
    return round(min(quantity(amount), 1e30) * 1000)


def cohort_of(item: Object) -> str:
    """Of a ClusterQueue or a Cohort. The field has been renamed from version to version."""
    spec = item.get("spec") or {}
    return str(spec.get("cohortName") or spec.get("cohort") or spec.get("parentName") or spec.get("parent") or "")


def tree_of(cluster_queues: Iterable[Object], cohorts: Iterable[Object]) -> dict[str, Member]:
    """The ClusterQueues by name. A cohort needs no object of its own."""
    named: dict[str, Member] = {}

    def join(member: Member, parent_name: str) -> None:
        if not parent_name:
            return
        parent = named.setdefault(parent_name, Member(parent_name))
        if parent.root is not member:  # Kueue itself stops the queues of a cycle
            member.parent = parent
            parent.children.append(member)

    for item in cohorts:
        cohort = named.setdefault(name_of(item), Member(name_of(item)))
        cohort.shares = _shares(item)
        join(cohort, cohort_of(item))
    queues = {}
    for item in cluster_queues:
        queues[name_of(item)] = Member(name_of(item), shares=_shares(item), used=_used(item))
        join(queues[name_of(item)], cohort_of(item))
    return queues


def _shares(item: Object) -> dict[Key, Share]:
    def limit(resource: Object, key: str) -> float:
        return math.inf if resource.get(key) is None else thousandths(resource[key])

    shares = {}
    for group in (item.get("spec") or {}).get("resourceGroups") or []:
        for flavor in group["flavors"]:
            for each in flavor["resources"]:
                shares[flavor["name"], each["name"]] = Share(
                    nominal=thousandths(each["nominalQuota"]),
                    borrowing_limit=limit(each, "borrowingLimit"),
                    lending_limit=limit(each, "lendingLimit"),
                )
    return shares


def _used(item: Object) -> dict[Key, int]:
    used: dict[Key, int] = defaultdict(int)
    for flavor in (item.get("status") or {}).get("flavorsReservation") or []:
        for each in flavor["resources"]:
            used[flavor["name"], each["name"]] += thousandths(each.get("total", 0))
    return used
