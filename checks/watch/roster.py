"""The jobs that are followed. It hears of each change from the mirror, and passes it on to the job that it is about."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from seatrial import workloads
from seatrial.checks.jobs.observers.family import owners_of
from seatrial.checks.jobs.observers.listing import is_as_written, is_training_job, wrappers_of
from seatrial.checks.jobs.records import timestamp
from seatrial.checks.watch.followed import NEVER, Followed
from seatrial.checks.watch.incidents import (
    BEFORE_ANY_CRASH,
    SETTLE_SECONDS,
    Incident,
    LogReader,
    is_going,
    is_removed,
    new_crashes,
)
from seatrial.checks.watch.items import Item
from seatrial.checks.watch.mirror import KINDS, Mirror
from seatrial.kube import PODS, Kube, Object, Resource, selectors
from seatrial.kube.objects import labels_of, name_of
from seatrial.workloads import Workload

LINGER_SECONDS = 10  # news of a job's pods may come after that of its deletion
RECENT_SECONDS = 24 * 3600  # a job that had succeeded earlier when we first saw it is not looked at

Anchor = tuple[str, str, str]  # a namespace, and a label with its value. The label is empty if the value is a uid.


class Roster:
    """Hold `lock` to call it, or to change one of its jobs."""

    def __init__(self, kube: Kube, mirror: Mirror) -> None:
        self.lock = threading.RLock()
        self._kube, self._mirror = kube, mirror
        self._reader = LogReader(kube)
        self._jobs: dict[str, Followed] = {}  # by uid
        self._anchored: dict[Anchor, set[Followed]] = defaultdict(set)
        self._wrapped: Counter[str] = Counter()  # by a wrapper's uid, the jobs that it has made
        self._crashed_before: list[Object] = []  # brief pods, of the first lists

    def jobs(self) -> list[Followed]:
        return [job for job in self._jobs.values() if not self._is_covered(job)]

    def on_change(self, resource: Resource, body: Object, old: Item | None, new: Item | None) -> None:
        if kind := KINDS.get(resource):
            self._on_job(kind, body | kind.header, new)
        if resource == PODS:
            self._on_pod(body, old, new)

    def begin(self) -> None:
        """Once the first lists are read, the jobs with a failed container are the first to be looked at."""
        for pod in self._crashed_before:
            for job in self._jobs_of(pod):
                job.changed_at = time.monotonic()
        self._crashed_before = []

    def forget_gone(self, now: float) -> None:
        for uid, job in list(self._jobs.items()):
            if now > job.gone_at + LINGER_SECONDS and not job.incident and not job.is_busy:
                self._unanchor(job)
                self._wrapped -= Counter(job.wrappers)
                del self._jobs[uid]

    def _is_covered(self, job: Followed) -> bool:
        """Another job is judged in its place."""
        if job.parent and (feed := self._mirror.feed(job.parent, job.namespace)):
            return feed.has_listed or feed.state not in ("forbidden", "absent")
        return job.item.uid in self._wrapped

    def _on_job(self, kind: Workload, body: Object, new: Item | None) -> None:
        job, now = self._jobs.get(body["metadata"]["uid"]), time.monotonic()
        if job and job.kind is not kind and not (new and is_as_written(body)):  # it is served in two versions
            return
        if not new:
            if job:
                job.gone_at = now
            return
        if not job and not is_training_job(kind, body):
            return
        phase, generation = kind.state(body), body["metadata"].get("generation", 0)
        if not job:
            job = self._add(kind, body, new, now)
        elif phase == "failed" and job.phase != phase and not is_going(body):  # it or its pods may be about to go
            job.incident = job.incident or Incident(self._reader, self._pods_of(job), crashed_at=BEFORE_ANY_CRASH)
        elif (phase, generation) != (job.phase, job.generation) or job.gone_at < NEVER:
            job.touch(now)
        self._unanchor(job)
        job.kind, job.item, job.phase, job.generation = kind, new, phase, generation
        job.is_deleted, job.gone_at = is_going(body), NEVER
        if kind.kind != PODS.kind:
            job.selectors = [selectors.parse(each) for each in kind.pod_selectors(body)]
        for anchor in _anchors(job):
            self._anchored[anchor].add(job)

    def _add(self, kind: Workload, body: Object, item: Item, now: float) -> Followed:
        namespace = body["metadata"]["namespace"]
        job = Followed(kind=kind, namespace=namespace, name=name_of(body), item=item, phase=kind.state(body))
        owners = filter(None, map(workloads.kind_of, owners_of(body)))
        job.parent = next((Resource.of(owner) for owner in owners if kind in owner.children()), None)
        job.wrappers = wrappers_of(body)
        self._wrapped.update(job.wrappers)
        self._jobs[item.uid] = job
        feed = self._mirror.feed(Resource.of(kind), namespace)
        if job.phase != "active":
            job.state = job.phase
        if feed and feed.has_listed:
            job.touch(now)
        elif job.phase != "succeeded" or self._kube.now() - _last_change(body) < RECENT_SECONDS:
            job.timer_at = now
        return job

    def _unanchor(self, job: Followed) -> None:
        for anchor in _anchors(job):
            self._anchored[anchor].discard(job)
            if not self._anchored[anchor]:
                del self._anchored[anchor]

    def _jobs_of(self, pod: Object) -> list[Followed]:
        namespace, labels = pod["metadata"]["namespace"], labels_of(pod)
        pairs = [("", pod["metadata"]["uid"]), ("", ""), *labels.items()]
        near = {job for pair in pairs for job in self._anchored.get((namespace, *pair), ())}
        return [job for job in near if _selects(job, pod) and not self._is_covered(job)]

    def _on_pod(self, pod: Object, old: Item | None, new: Item | None) -> None:
        feed, now = self._mirror.feed(PODS, pod["metadata"]["namespace"]), time.monotonic()
        if not feed or not feed.has_listed:
            if new and new_crashes(pod, None):
                self._crashed_before.append(new.brief)
            return
        for job in self._jobs_of(pod):
            job.touch(now)
            if not new:
                continue
            crashes = new_crashes(pod, old)
            is_crash = bool(crashes) and not is_going(pod)
            was_removed = is_removed(pod) and not (old and is_removed(old.whole()))
            if not job.incident and (is_crash or was_removed) and job.may_have_incident(now):
                crashed_at = max(crash.finished for crash in crashes) if is_crash else None
                job.incident = Incident(self._reader, self._pods_of(job), crashed_at=crashed_at)
                job.incidents, job.incident_at = job.incidents + 1, now
            if job.incident and now < job.incident.began + SETTLE_SECONDS:
                job.incident.add(pod, new, crashes)

    def _pods_of(self, job: Followed) -> list[Item]:
        shelf = self._mirror.shelf(PODS, job.namespace)
        return [item for item in shelf.items(job.namespace) if _selects(job, item.brief)] if shelf else []


def _selects(job: Followed, pod: Object) -> bool:
    """The observers then ask its owners."""
    is_itself = pod["metadata"]["uid"] == job.item.uid
    return is_itself or any(selectors.selects(terms, labels_of(pod)) for terms in job.selectors)


def _anchors(job: Followed) -> Iterator[Anchor]:
    """Each of its pods has one of these. One with neither a label nor a uid stands for any pod."""
    yield job.namespace, "", job.item.uid
    for terms in job.selectors:
        if term := next((each for each in terms if each.is_wanted and each.values), None):
            yield from ((job.namespace, term.key, value) for value in term.values or ())
        else:
            yield job.namespace, "", ""


def _last_change(job: Object) -> float:
    conditions = (job.get("status") or {}).get("conditions") or []
    times = [job["metadata"]["creationTimestamp"], *(each.get("lastTransitionTime") for each in conditions)]
    return max(map(timestamp, times))
