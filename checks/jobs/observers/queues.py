"""A job's place in a queue, which is Kueue's Workload or Volcano's PodGroup, and the queues themselves."""

from seatrial import workloads
from seatrial.checks.harness import kueue
from seatrial.checks.harness.run import Run
from seatrial.checks.jobs import bugs
from seatrial.checks.jobs.observers import queue_lines
from seatrial.checks.jobs.observers.events import Events
from seatrial.checks.jobs.observers.queue_entries import amounts_in
from seatrial.checks.jobs.observers.queue_lines import EVERYWHERE, Item, items_in
from seatrial.checks.jobs.queue_records import KUEUE, LINE_UNREAD, QUEUES_UNREAD, VOLCANO, QueueFacts, VolcanoQueue
from seatrial.checks.jobs.records import Event, JobRecord
from seatrial.kube import PODS, VOLCANO_GROUPS, KubeError, Object, Resource
from seatrial.kube.objects import labels_of, name_of
from seatrial.names import KUEUE_LABEL
from seatrial.products.kueue import PRIORITY_LABEL
from seatrial.threads import each_in_background

VOLCANO_QUEUES = Resource(VOLCANO_GROUPS.api_version, "Queue", "queues")
GROUP_ANNOTATION = "scheduling.k8s.io/group-name"


def add_to(run: Run, records: list[JobRecord], namespace: str | None, events: Events, unread: dict[str, str]) -> None:
    """Gives "queue" and "saw_workloads" to each record whose job may be waiting."""
    waiting = [record for record in records if _may_wait(record)]
    if not waiting:
        return
    of_kueue, of_volcano = each_in_background(
        lambda system: run.shared(items_in, system, namespace or EVERYWHERE), (KUEUE, VOLCANO)
    )
    by_key: dict[tuple[str, ...], JobRecord] = {}
    for record in waiting:
        record["saw_workloads"] = of_kueue is not None
        with bugs.isolating(record["job"], unread):
            by_key |= dict.fromkeys(_keys_of_job(record), record)
    for item in (*(of_kueue or []), *(of_volcano or [])):
        if own := next((by_key[key] for key in _keys_of_item(item) if key in by_key), None):
            with bugs.isolating(own["job"], unread):
                _add_entry(own, item, None if "events" in unread else events.get(item.uid, []))


def _may_wait(record: JobRecord) -> bool:
    """A suspended job may have pods on nodes, since those of a preempted job take a while to go."""
    state = workloads.state(record["job"])
    is_placed = any(pod["node"] and not pod["deleted"] for pod in record["pods"])
    is_gated = any(gate.startswith("kueue.") for pod in record["pods"] for gate in pod["gates"])
    return state == "suspended" or (state == "active" and (is_gated or not is_placed))


def _keys_of_job(record: JobRecord) -> list[tuple[str, ...]]:
    """Its entry belongs to it or to its pods. Or it is a PodGroup that a user made, and that its pods name."""
    namespace, templates = _namespace_of(record), record["inner"] or record["job"]
    roles = workloads.any_kind_of(templates).roles(templates)
    return [
        *((job["metadata"]["uid"],) for job in (record["job"], record["inner"]) if job),
        *((PODS.kind, namespace, pod["name"]) for pod in record["pods"]),
        *((VOLCANO, namespace, name) for role in roles if (name := role.metadata("annotations").get(GROUP_ANNOTATION))),
    ]


def _keys_of_item(item: Item) -> list[tuple[str, ...]]:
    return [
        *((owner["uid"],) for owner in item.owners),
        *((PODS.kind, item.namespace, owner["name"]) for owner in item.owners if owner.get("kind") == PODS.kind),
        (item.entry["system"], item.namespace, item.entry["about"]),
    ]


def _add_entry(record: JobRecord, item: Item, events: list[Event] | None) -> None:
    """`events` are those of the entry, or None if we may not list them."""
    if "queue" in record and record["queue"]["waits"]:  # a job may be in both systems, and the one that holds it counts
        return
    entry = record["queue"] = item.entry.copy()
    if entry["system"] != VOLCANO:
        return
    # Volcano leaves no condition when it preempts, nor when a queue has no room for a group that has no pods yet.
    latest = {
        (each["reason"], each["type"]): each["message"] for each in sorted(events or [], key=lambda each: each["at"])
    }
    entry["preempted"] = latest.get(("Evict", "Normal"), "")
    if not entry["has_quota"]:
        entry["for"] = latest.get(("Unschedulable", "Normal")) or entry["for"]
    entry["is_untouched"] = entry["is_untouched"] and events == []


def _namespace_of(record: JobRecord) -> str:
    return str(record["job"]["metadata"]["namespace"])


def system_of(record: JobRecord) -> str:
    """The one in whose queue the job waits, or would wait. Empty if there is none."""
    if entry := record.get("queue"):
        return entry["system"] if entry["waits"] or "submit" in record else ""
    is_held = workloads.state(record["job"]) == "suspended" and KUEUE_LABEL in labels_of(record["job"])
    return KUEUE if is_held and "submit" not in record else ""


def gather(run: Run, records: list[JobRecord], unread: dict[str, str]) -> QueueFacts:
    """The queues in which these jobs wait. It also gives each waiting job its place in the line."""
    facts: QueueFacts = {}
    for system, read in ((KUEUE, _read_kueue), (VOLCANO, _read_volcano)):
        if not (own := [record for record in records if system_of(record) == system]):
            continue
        try:
            read(run, own, facts, unread)
            waiting = [record for record in own if "queue" in record and record["queue"]["waits"]]
            if waiting and not queue_lines.add_to(run, system, waiting, facts.get("kueue")):
                unread[LINE_UNREAD] = f"we may not list {system}'s objects there"
        except KubeError as error:  # as when Kueue is down, and its webhook cannot convert between versions
            unread[QUEUES_UNREAD] = str(error)
    return facts


def _read_kueue(run: Run, records: list[JobRecord], facts: QueueFacts, unread: dict[str, str]) -> None:
    if not kueue.served(run.kube, kueue.LOCAL_QUEUES):
        return
    queues = facts["kueue"] = kueue.read_queues(run.kube, map(_namespace_of, records))
    for record in (record for record in records if "queue" in record):
        local, cluster = kueue.behind(queues, _namespace_of(record), record["queue"]["name"])
        if _namespace_of(record) not in queues["local"]:
            unread[QUEUES_UNREAD] = "we may not list Kueue's LocalQueues"
        elif local and local["queue"] not in queues["cluster"]:
            unread[QUEUES_UNREAD] = f"we may not read the ClusterQueue {local['queue']}"
        elif cluster and not kueue.is_fully_known(cluster):
            unread[QUEUES_UNREAD] = f"we may not list the ClusterQueues and Cohorts that lend to {cluster['name']}"
    if any(PRIORITY_LABEL in labels_of(record["job"]) for record in records):
        classes = kueue.listed(run.kube, kueue.PRIORITY_CLASSES)
        if classes is not None:
            facts["priority_classes"] = sorted(map(name_of, classes))


def _read_volcano(run: Run, records: list[JobRecord], facts: QueueFacts, unread: dict[str, str]) -> None:
    if not run.kube.serves(VOLCANO_QUEUES):
        return
    if (found := kueue.listed(run.kube, [VOLCANO_QUEUES])) is None:
        unread[QUEUES_UNREAD] = "we may not list Volcano's queues"
    else:
        facts["volcano"] = list(map(_volcano_queue, found))


def _volcano_queue(item: Object) -> VolcanoQueue:
    spec, status = item.get("spec") or {}, item.get("status") or {}
    return {
        "name": name_of(item),
        "state": status.get("state", ""),
        "capability": amounts_in(spec.get("capability")),
        "guarantee": amounts_in((spec.get("guarantee") or {}).get("resource")),
        "allocated": amounts_in(status.get("allocated")),
        "parent": spec.get("parent", ""),
    }


def why_held(run: Run, record: JobRecord) -> str:
    """For one of our own jobs that did not train: how a queue kept it from doing so. Empty if none did."""
    is_held = workloads.state(record["job"]) == "suspended" or any(pod["gates"] for pod in record["pods"])
    if not is_held and KUEUE_LABEL not in labels_of(record["job"]):
        return ""
    keys = set(_keys_of_job(record))
    items = items_in(run, KUEUE, _namespace_of(record)) or []
    entry = next((item.entry for item in items if keys.intersection(_keys_of_item(item))), None)
    if entry and entry["was_preempted"]:
        return "the job was preempted in its queue by someone else's"
    if is_held and entry and entry["for"]:
        return f"the job waits in a queue: {entry['for']}"
    return "the job waits in a queue" if is_held else ""
