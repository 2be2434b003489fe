"""A job's place in a queue: Kueue's Workload, or Volcano's PodGroup."""

from seatrial import workloads
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.jobs import bugs
from seatrial.checks.jobs.observers.events import Events
from seatrial.checks.jobs.records import JobRecord, QueueEntry
from seatrial.kube import VOLCANO_GROUPS, Absent, Object, Resource
from seatrial.kube.objects import labels_of
from seatrial.names import KUEUE_LABEL
from seatrial.threads import each_in_background

KUEUE_WORKLOADS = [
    Resource(api_version=f"kueue.x-k8s.io/{version}", kind="Workload", plural="workloads")
    for version in ("v1beta2", "v1beta1")
]


def add_to(run: Run, records: list[JobRecord], namespace: str | None, events: Events, unread: dict[str, str]) -> None:
    """Gives "queue" and "saw_workloads" to each record whose job may be waiting."""
    waiting = [record for record in records if _may_wait(record)]
    if not waiting:
        return

    def list_entries(resource: Resource) -> list[Object] | None:
        try:
            return if_allowed(lambda: run.kube.items(resource, namespace))
        except Absent:
            return []

    *of_kueue, of_volcano = each_in_background(list_entries, [*KUEUE_WORKLOADS, VOLCANO_GROUPS])
    by_uid = {job["metadata"]["uid"]: record for record in waiting for job in (record["job"], record["inner"]) if job}
    for record in waiting:
        record["saw_workloads"] = None not in of_kueue
    for item in (item for items in (*of_kueue, of_volcano) for item in items or []):
        for owner in item["metadata"].get("ownerReferences", []):
            if owner["uid"] in by_uid:
                with bugs.isolating(by_uid[owner["uid"]]["job"], unread):
                    _add_entry(by_uid[owner["uid"]], item, events)


def _may_wait(record: JobRecord) -> bool:
    """A suspended job may have pods on nodes, since those of a preempted job take a while to go."""
    state = workloads.state(record["job"])
    is_placed = any(pod["node"] and not pod["deleted"] for pod in record["pods"])
    return state == "suspended" or (state == "active" and not is_placed)


def _add_entry(record: JobRecord, item: Object, events: Events) -> None:
    if "queue" in record and record["queue"]["waits"]:  # a job may be in both systems, and the one that holds it counts
        return
    record["queue"] = queue_entry(item)
    evictions = [event for event in events.get(item["metadata"].get("uid"), []) if event["reason"] == "Evict"]
    if evictions:  # Volcano leaves no condition when it preempts
        record["queue"]["preempted"] = evictions[-1]["message"]


def queue_entry(item: Object) -> QueueEntry:
    status, spec = item.get("status") or {}, item["spec"]
    conditions = status.get("conditions") or []
    met = {each["type"]: each for each in conditions if each["status"] == "True"}
    if item["kind"] == VOLCANO_GROUPS.kind:
        system, waits = "Volcano", status.get("phase", "Pending") in ("Pending", "Inqueue")
        blocking = met.get("Unschedulable", {})
    else:
        system, waits = "Kueue", "Finished" not in met and ("Admitted" not in met or "Evicted" in met)
        unmet = {each["type"]: each for each in conditions if each["status"] != "True"}
        blocking = unmet.get("QuotaReserved") or unmet.get("Admitted", {})
    evicted, preempted = met.get("Evicted", {}), met.get("Preempted")
    if not preempted and evicted.get("reason") == "Preempted":
        preempted = evicted
    return {
        "system": system,
        "name": spec.get("queueName") or spec.get("queue") or labels_of(item).get(KUEUE_LABEL, "default"),
        "waits": waits,
        "for": blocking.get("message", ""),
        "reason": blocking.get("reason", ""),
        "preempted": (preempted.get("message") or "Preempted") if preempted else "",
        "evicted": evicted.get("message", ""),
        "is_deactivated": spec.get("active") is False,
        "min_member": spec.get("minMember"),
    }
