"""The cluster as the observers of `why` see it for one job: from the mirror, and with other teams left out."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from seatrial.checks.harness.reads import UNFINISHED
from seatrial.checks.watch import privacy
from seatrial.checks.watch.incidents import Incident
from seatrial.checks.watch.items import Item
from seatrial.checks.watch.mirror import Mirror
from seatrial.checks.watch.recent import LONGEST_SECONDS, Recent
from seatrial.kube import DEPLOYMENTS, EVENTS, NAMESPACES, PODS, Absent, Forbidden, Kube, Object, Resource, selectors
from seatrial.kube.client import KUBELET_SECONDS, READ_SECONDS
from seatrial.kube.objects import labels_of

FRESH_SECONDS = 15  # less than a finding must hold, so that no stale list can both raise and confirm one
NAME_PART = 20  # so much of a job's name is in the names of all that is made for it


@dataclass(frozen=True, kw_only=True)
class Sources:
    kube: Kube
    mirror: Mirror
    recent: Recent


@dataclass(frozen=True, kw_only=True)
class Target:
    """The job that is looked at. It may be gone by now."""

    resource: Resource
    namespace: str
    name: str
    item: Item
    is_full: bool  # if not, the look is a glance: it reads little, and takes older answers
    incident: Incident | None = None


class TeamView(Kube):
    """What it may not see is `Forbidden`, as for a member of the team, which every observer can do without."""

    def __init__(self, sources: Sources, target: Target) -> None:
        vars(self).update(vars(sources.kube))  # the same connection
        self._live, self._mirror, self._recent = sources.kube, sources.mirror, sources.recent
        self._target = target
        self._seconds = FRESH_SECONDS if target.is_full else LONGEST_SECONDS

    def version(self) -> str:
        return self._recent.get("version", self._live.version)

    def cluster_id(self) -> str:
        return self._recent.get("cluster", self._live.cluster_id)

    def get(self, resource: Resource, name: str, namespace: str | None = None) -> Object:
        target = self._target
        if (resource, namespace, name) == (target.resource, target.namespace, target.name) and resource != PODS:
            return target.item.whole()
        if namespace and namespace != target.namespace and resource not in privacy.OF_THE_PLATFORM:
            raise _hidden(resource)
        if resource == PODS and target.incident and (item := target.incident.pod(name)):
            return item.whole()
        self._require_served(resource, namespace)
        if shelf := self._mirror.current(resource, namespace):
            if item := shelf.get(namespace or "", name):
                return item.whole()
            raise Absent(404, f"there is no {resource.kind} {name}")
        read = partial(self._live.get, resource, name, namespace)
        if target.is_full and resource != NAMESPACES:  # an observer may ask twice to see whether it changes
            return read()
        return self._recent.get((resource, namespace, name), read, seconds=self._seconds)

    def items(
        self,
        resource: Resource,
        namespace: str | None = None,
        *,
        labels: str = "",
        fields: str = "",
        keep: Callable[[Object], Object] = dict,
    ) -> list[Object]:
        is_own = namespace == self._target.namespace
        if resource == PODS:
            found = self._own_pods(labels, fields) if is_own else self._other_pods(namespace, labels, fields)
        elif is_own or resource in privacy.OF_THE_PLATFORM or "involvedObject.kind=Node" in fields:
            found = self._listed(resource, namespace, labels, fields)
        elif namespace or self._is_namespaced(resource):
            raise _hidden(resource)
        else:
            found = self._listed(resource, namespace, labels, fields)
        if resource == EVENTS:
            found = (privacy.without_other_teams(event, self._target.namespace) for event in found)
        return list(map(keep, found))

    def logs(
        self,
        pod: str,
        namespace: str,
        container: str,
        *,
        lines: int = 200,
        previous: bool = False,
        timestamps: bool = False,
        seconds: float = KUBELET_SECONDS,
    ) -> str:
        incident = self._target.incident
        if incident and timestamps and namespace == self._target.namespace:
            saved = incident.log(pod, container, previous=previous)
            if saved is not None:
                return "\n".join(saved.split("\n")[-lines - 1 :])
        self._require_own_pod(pod, namespace)
        return self._live.logs(
            pod, namespace, container, lines=lines, previous=previous, timestamps=timestamps, seconds=seconds
        )

    def log_start(self, pod: str, namespace: str, container: str, *, size: int, seconds: float = READ_SECONDS) -> str:
        self._require_own_pod(pod, namespace)
        return self._live.log_start(pod, namespace, container, size=size, seconds=seconds)

    def _discover(self, api_version: str) -> list[Object]:
        return self._recent.get(api_version, partial(self._live._discover, api_version), seconds=self._seconds)

    def _require_own_pod(self, name: str, namespace: str) -> None:
        if namespace != self._target.namespace:  # an operator's log names every team's jobs
            raise _hidden(PODS)
        incident, shelf = self._target.incident, self._mirror.shelf(PODS, namespace)
        then, now = incident and incident.pod(name), shelf and shelf.get(namespace, name)
        if then and (not now or now.uid != then.uid):  # its successor may have the same name
            raise Absent(404, "its pod is gone")

    def _require_served(self, resource: Resource, namespace: str | None) -> None:
        feed = self._mirror.feed(resource, namespace)
        if feed and feed.state == "absent":
            raise Absent(404, f"the cluster serves no {resource.plural}")

    def _is_namespaced(self, resource: Resource) -> bool:
        entries = self._discover(resource.api_version)
        return any(each["name"] == resource.plural and each.get("namespaced", True) for each in entries)

    def _listed(self, resource: Resource, namespace: str | None, labels: str, fields: str) -> Iterable[Object]:
        self._require_served(resource, namespace)
        shelf = self._mirror.current(resource, namespace)
        if not shelf or fields:
            read = partial(self._live.items, resource, namespace, labels=labels, fields=fields)
            return self._recent.get((resource, namespace, labels, fields), read, seconds=self._seconds)
        if resource == EVENTS:
            return map(Item.whole, self._events_of_job(shelf.items(namespace)))
        return map(Item.whole, _selected(shelf.items(namespace), labels))

    def _events_of_job(self, events: list[Item]) -> Iterable[Item]:
        """A rough choice, which spares the observer the thousands of a busy namespace."""
        part, incident = self._target.name[:NAME_PART], self._target.incident
        owners = {each["uid"] for each in self._target.item.whole()["metadata"].get("ownerReferences") or []}
        for event in events:
            brief = event.brief
            is_clearing_up = incident and incident.crashed_at is not None and brief["seen"] > incident.began
            if (part in brief["about"] or brief["uid"] in owners) and (brief["is_warning"] or not is_clearing_up):
                yield event

    def _own_pods(self, labels: str, fields: str) -> Iterable[Object]:
        namespace, incident = self._target.namespace, self._target.incident
        shelf = self._mirror.shelf(PODS, namespace)
        if not shelf or fields not in ("", UNFINISHED):
            return self._listed(PODS, namespace, labels, fields)
        if not labels:
            return _briefs(shelf.items(namespace), fields)
        return map(Item.whole, _selected(incident.pods if incident else shelf.items(namespace), labels))

    def _other_pods(self, namespace: str | None, labels: str, fields: str) -> Iterable[Object]:
        if namespace:
            places = self._platform_namespaces()
            return (
                pod for pod in self._listed(PODS, namespace, labels, fields) if privacy.is_platform_pod(pod, places)
            )
        shelf = self._mirror.current(PODS, None)
        if not shelf or not self._target.is_full or labels or fields not in ("", UNFINISHED):
            raise _hidden(PODS)
        own, places = self._target.namespace, self._platform_namespaces()
        return (
            pod
            if pod["metadata"]["namespace"] == own or privacy.is_platform_pod(pod, places)
            else privacy.anonymous(pod)
            for pod in _briefs(shelf.items(None), fields)
        )

    def _platform_namespaces(self) -> list[str]:
        def read() -> list[str]:
            return privacy.platform_namespaces(self.items(DEPLOYMENTS))

        with suppress(Forbidden, Absent):
            return self._recent.get("platform", read)
        return []


def _selected(items: Iterable[Item], labels: str) -> Iterable[Item]:
    terms = selectors.parse(labels)
    return (item for item in items if selectors.selects(terms, labels_of(item.brief)))


def _briefs(items: Iterable[Item], fields: str) -> Iterable[Object]:
    return (item.brief for item in items if not fields or item.brief["status"]["phase"] not in ("Succeeded", "Failed"))


def _hidden(resource: Resource) -> Forbidden:
    return Forbidden(403, f"the watcher reads no {resource.plural} outside a job's namespace")
