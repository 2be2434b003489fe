"""The other jobs in a waiting job's queue: who holds its quota, and who is ahead. Only what the caller may list."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial

from seatrial.checks.harness import kueue
from seatrial.checks.harness.kueue import ClusterQueue, Queues
from seatrial.checks.harness.run import Run
from seatrial.checks.jobs import queue_messages, queue_obstacles
from seatrial.checks.jobs.observers.queue_entries import amounts_in, queue_entry
from seatrial.checks.jobs.queue_records import KUEUE, VOLCANO, Line, Neighbour, QueueEntry
from seatrial.checks.jobs.records import JobRecord
from seatrial.kube import VOLCANO_GROUPS, Object
from seatrial.kube.objects import name_of

EVERYWHERE = ""
RESOURCES = {KUEUE: kueue.WORKLOADS, VOLCANO: [VOLCANO_GROUPS]}
MOST_IN_DETAIL, MOST_NEIGHBOURS = 20, 30


@dataclass(frozen=True, kw_only=True)
class Item:
    """A Workload or a PodGroup, without its pod templates, which may hold secrets and would fill the memory."""

    uid: str
    namespace: str
    owners: list[Object]
    entry: QueueEntry
    admitted_to: str  # a ClusterQueue
    requests: dict[str, int]
    turn: tuple[int, str]  # the lowest is first

    def as_neighbour(self, queue: str) -> Neighbour:
        name = f"{RESOURCES[self.entry['system']][0].kind.lower()}/{self.entry['about']}"
        if len(self.owners) == 1:
            name = f"{self.owners[0].get('kind', 'job').lower()}/{self.owners[0].get('name')}"
        return {"name": name, "namespace": self.namespace, "queue": queue, "requests": self.requests}


def items_in(run: Run, system: str, namespace: str) -> list[Item] | None:
    """None if we may not list them."""
    found = kueue.listed(run.kube, RESOURCES[system], namespace or None, keep=partial(_kept, RESOURCES[system][0].kind))
    return None if found is None else [each["item"] for each in found]


def _kept(kind: str, raw: Object) -> Object:
    entry, metadata = queue_entry(raw | {"kind": kind}), raw["metadata"]
    admission = (raw.get("status") or {}).get("admission") or {}
    held = [amounts_in(each.get("resourceUsage")) for each in admission.get("podSetAssignments") or []]
    item = Item(
        uid=metadata.get("uid", ""),
        namespace=metadata.get("namespace", ""),
        owners=metadata.get("ownerReferences") or [],
        entry=entry,
        admitted_to=admission.get("clusterQueue", ""),
        requests=dict(sum(map(Counter, held or [each["requests"] for each in entry["pod_sets"]]), Counter[str]())),
        turn=(-((raw.get("spec") or {}).get("priority") or 0), metadata.get("creationTimestamp", "")),
    )
    return {"item": item}


def add_to(run: Run, system: str, records: list[JobRecord], queues: Queues | None) -> bool:
    """Gives each record's entry its "line". Returns whether we saw every namespace."""
    items = run.shared(items_in, system, EVERYWHERE)
    is_whole = items is not None
    if items is None:
        namespaces = sorted({record["job"]["metadata"]["namespace"] for record in records})
        items = [item for namespace in namespaces for item in run.shared(items_in, system, namespace) or []]
    targets: dict[tuple[str, str], str] = {}
    if system == KUEUE:
        targets, sees_all = _cluster_queues(run, queues)
        is_whole = is_whole and sees_all

    def queue_of(item: Item) -> str:
        if system == VOLCANO:
            return item.entry["name"]
        return item.admitted_to or targets.get((item.namespace, item.entry["name"]), "")

    lines: dict[tuple[str, str], Line] = {}
    waiting: dict[tuple[str, ...], list[Item]] = defaultdict(list)
    blockers: dict[tuple[str, ...], Item] = {}
    is_detailed = len(records) <= MOST_IN_DETAIL
    for item in sorted((each for each in items if each.entry["waits"]), key=lambda each: each.turn):
        key = (queue_of(item),) if queue_of(item) else (item.namespace, item.entry["name"])
        line: Line = {"is_whole": is_whole, "place": 0 if item.entry["has_quota"] else len(waiting[key])}
        if key in blockers and not item.entry["has_quota"]:
            line["blocker"] = blockers[key].as_neighbour(queue_of(item))
        if is_detailed and line["place"]:
            line["ahead"] = [each.as_neighbour(queue_of(each)) for each in waiting[key][:MOST_NEIGHBOURS]]
        lines[item.namespace, item.entry["about"]] = line
        if not _is_in_line(item.entry):
            continue
        if _never_fits(item.entry, queues["cluster"].get(queue_of(item)) if queues and system == KUEUE else None):
            blockers.setdefault(key, item)
        else:
            waiting[key].append(item)

    by_uid = {item.uid: item for item in items}
    holding = [each.as_neighbour(queue_of(each)) for each in items if each.entry["has_quota"]] if is_detailed else []
    for record in records:
        entry, namespace = record["queue"], record["job"]["metadata"]["namespace"]
        if not (own := lines.get((namespace, entry["about"]))):  # it has been admitted since
            continue
        entry["line"] = own
        named = queue_messages.PREEMPTOR.search(entry["preempted"])
        if named and (preemptor := by_uid.get(named[1])):
            own["preemptor"] = preemptor.as_neighbour(queue_of(preemptor))
        if is_detailed and not (system == KUEUE and entry["has_quota"]):
            own["holders"] = _rivals(holding, record, queues)
    return is_whole


def _is_in_line(entry: QueueEntry) -> bool:
    is_set_aside = queue_messages.CLOSED.search(entry["for"]) or queue_messages.is_refusal(
        entry["for"], entry["reason"]
    )
    return not (entry["has_quota"] or entry.get("is_deactivated") or is_set_aside)


def _never_fits(entry: QueueEntry, cluster: ClusterQueue | None) -> bool:
    """Kueue's message alone can miss it: that is about the job's full size, and may stop at its first pods."""
    if cluster and queue_obstacles.misfit(entry["pod_sets"], cluster):
        return True
    return queue_messages.fits_no_flavor(entry["for"], entry["reason"], can_shrink=entry.get("can_shrink", False))


def _cluster_queues(run: Run, queues: Queues | None) -> tuple[dict[tuple[str, str], str], bool]:
    """By the namespace and name of each LocalQueue, and whether those are all."""
    everyone = kueue.listed(run.kube, kueue.LOCAL_QUEUES)
    if everyone is not None:
        return {(each["metadata"]["namespace"], name_of(each)): kueue.target_of(each) for each in everyone}, True
    local = queues["local"] if queues else {}
    return {(namespace, each["name"]): each["queue"] for namespace, own in local.items() for each in own}, False


def _rivals(holding: list[Neighbour], record: JobRecord, queues: Queues | None) -> list[Neighbour]:
    """Those that hold what it waits for, the ones with the most devices first. Volcano's queues share all nodes."""
    entry, metadata = record["queue"], record["job"]["metadata"]
    own_name = f"{record['job']['kind'].lower()}/{metadata['name']}"
    rivals = [each for each in holding if (each["name"], each["namespace"]) != (own_name, metadata["namespace"])]
    if entry["system"] == KUEUE:
        local, cluster = kueue.behind(queues, metadata["namespace"], entry["name"]) if queues else (None, None)
        names = {peer["name"] for quota in cluster["quotas"] for peer in quota["peers"]} if cluster else set()
        rivals = [each for each in rivals if not local or each["queue"] in (local["queue"], *names)]

    def size(neighbour: Neighbour) -> tuple[int, int]:
        requests = neighbour["requests"]
        return sum(amount for name, amount in requests.items() if "/" in name), requests.get("cpu", 0)

    return sorted(rivals, key=size, reverse=True)[:MOST_NEIGHBOURS]
