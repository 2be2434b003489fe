"""The events of jobs and of their pods."""

from collections import defaultdict

from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.jobs.observers import stops
from seatrial.checks.jobs.records import NO_SCALE_UP, POD_CREATIONS, SCALE_UPS, Event
from seatrial.checks.redaction.gate import masked
from seatrial.kube import EVENTS, PODS, Object
from seatrial.names import WATCHER
from seatrial.threads import each_in_background

MOST_PER_JOB = 40
USEFUL_NORMAL_REASONS = (*SCALE_UPS, NO_SCALE_UP, "Pulling")

Events = dict[str, list[Event]]  # by the uid of their object, and all but pods' also by `kind_key`


def kind_key(kind: str, namespace: str) -> str:
    """We do not read what stands between a job and its pods, so we do not know the uids of those objects."""
    return f"{kind}/{namespace}"


def read(run: Run, namespace: str | None) -> Events | None:
    """None if we may not list them. Of a whole cluster, it lists only those that a record keeps."""
    reasons = (*USEFUL_NORMAL_REASONS, stops.PREEMPTED)
    selectors = [""] if namespace else ["type=Warning", *(f"reason={reason}" for reason in reasons)]

    def listed(fields: str) -> list[Object]:
        return run.kube.items(EVENTS, namespace, fields=fields, keep=_keyed)

    found = if_allowed(lambda: [each for items in each_in_background(listed, selectors) for each in items])
    if found is None:
        return None
    events: Events = defaultdict(list)
    for each in found:
        for key in each["keys"]:
            events[key].append(each["event"])
    return dict(events)


def is_ours(raw: Object) -> bool:
    return (raw.get("source") or {}).get("component") == WATCHER


def _keyed(raw: Object) -> Object:
    about = raw["involvedObject"]
    last_seen = (raw.get("series") or {}).get("lastObservedTime") or raw.get("lastTimestamp")
    event: Event = {
        "about": about.get("name", ""),
        "at": last_seen or raw.get("eventTime") or raw["metadata"]["creationTimestamp"],
        "type": raw.get("type"),
        "reason": raw.get("reason", ""),
        "message": masked(raw.get("message", ""))[:1000],
        "count": (raw.get("series") or raw).get("count") or 1,
    }
    if is_ours(raw):  # it only repeats an earlier diagnosis
        return {"keys": [], "event": event}
    keys = [about.get("uid")]
    if about.get("kind") != PODS.kind:
        keys.append(kind_key(about.get("kind", ""), about.get("namespace", "")))
    if stops.is_stop(raw):
        stops.add_details(event, raw)
        keys.append(stops.key(about.get("namespace", "")))
    return {"keys": keys, "event": event}


def worth_keeping(events: list[Event]) -> list[Event]:
    """The oldest first."""
    kept = [event for event in events if event["type"] == "Warning" or event["reason"] in USEFUL_NORMAL_REASONS]
    if creations := [event for event in events if event["reason"] in POD_CREATIONS]:
        # One stands for them all, or those of a large job would crowd out the warnings.
        latest = max(creations, key=lambda event: event["at"])
        kept.append({**latest, "count": sum(event.get("count", 1) for event in creations)})
    return sorted(kept, key=lambda event: event["at"])[-MOST_PER_JOB:]
