"""What a report says of a job that waits its turn: the quota, who holds it, and what is ahead."""

from collections.abc import Iterator

from seatrial.checks.harness import queue_fit
from seatrial.checks.harness.kueue import ClusterQueue, Quota
from seatrial.checks.jobs import queue_kueue, queue_volcano
from seatrial.checks.jobs.queue_obstacles import amount, describe_quota
from seatrial.checks.jobs.queue_records import KUEUE, Line, Neighbour, QueueEntry
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.quantities import written

# By words of Kueue's message, or by Volcano's whole one.
PREEMPTIONS = {
    "while borrowing": "its queue was borrowing, and a job of a higher priority borrows that quota now",
    "reclamation within the cohort": "its queue had borrowed quota, and the owner took it back",
    "prioritization in the ClusterQueue": "a job of its own queue has a higher priority",
    "Fair Sharing": "its queue had more than its fair share of the cohort",
    "reclaim": "its queue had more than its share, and another queue took that back",
    "preempt": "a job of its own queue has a higher priority",
}


def title(neighbour: Neighbour) -> str:
    return f"{neighbour['name']} in {neighbour['namespace']}"


def details_of(job: JobView) -> tuple[str, ...]:
    entry = job.record.get("queue")
    if not entry or not entry["waits"]:
        return ()
    lines = list(_preemption(entry))
    if entry["system"] != KUEUE:
        resource = _main_resource(queue_volcano.requests(job, entry))
        lines += _volcanos_quota(job, entry, resource)
    elif entry.get("has_quota"):
        return tuple(lines)
    else:
        cluster = queue_kueue.queue_of(job, entry)[1]
        resource = _scarce_in(entry, cluster)
        if cluster:
            lines += _kueues_quota(entry, cluster, resource)
    if line := entry.get("line"):
        lines += [*_holders(line, resource), *_ahead(job, entry, line)]
    return tuple(lines)


def _preemption(entry: QueueEntry) -> Iterator[str]:
    if not entry["preempted"]:
        return
    preemptor = entry["line"].get("preemptor") if "line" in entry else None
    sentence = f"it was preempted for {title(preemptor)}" if preemptor else "it was preempted"
    if reason := next((text for words, text in PREEMPTIONS.items() if words in entry["preempted"]), None):
        sentence += f": {reason}"
    yield sentence
    if entry["system"] == KUEUE:
        yield "it starts again by itself when there is room, with new pods, so only a checkpoint keeps its progress"


def _main_resource(requests: dict[str, int]) -> str:
    asked = sorted(name for name, each in requests.items() if each)
    return next((name for name in asked if "/" in name), asked[0] if asked else "")


def _scarce_in(entry: QueueEntry, cluster: ClusterQueue | None) -> str:
    pod_sets = entry.get("pod_sets", [])
    if cluster and (short := queue_fit.shortage(pod_sets, cluster, "free")):
        return short.resource
    requests = {name: each for pods in pod_sets for name, each in pods["requests"].items() if each}
    named = {name: each for name, each in requests.items() if f"unused quota for {name} " in entry["for"]}
    return _main_resource(named or requests)


def _kueues_quota(entry: QueueEntry, cluster: ClusterQueue, resource: str) -> Iterator[str]:
    quotas = [quota for quota in cluster["quotas"] if quota["resource"] == resource]
    if not quotas:
        return
    asked = sum(queue_fit.asked_by(pods, resource) for pods in entry.get("pod_sets", []))
    if all(quota["free"] is not None for quota in quotas):
        yield f"it asks for {amount(resource, asked)}, which the ClusterQueue {cluster['name']} can give"
    for quota in quotas[:3]:
        yield describe_quota(cluster, quota)
        yield _describe_use(cluster, quota)
        for peer in quota["peers"]:
            if peer.get("is_held") and peer["used"] > peer["nominal"]:
                yield f"{peer['name']} has stopPolicy: Hold, so it keeps what it borrowed until its jobs end"
    nominal = sum(quota["nominal"] for quota in quotas)
    if 0 < nominal < asked:
        share = amount(resource, nominal)
        yield f"it must borrow, so it needs other queues to be idle; only {share} can be counted on"


def _describe_use(cluster: ClusterQueue, quota: Quota) -> str:
    resource = quota["resource"]

    def use(name: str, used: int, nominal: int) -> str:
        borrowed = f" ({written(resource, used - nominal)} borrowed)" if used > nominal else ""
        return f"{name} uses {written(resource, used)}{borrowed}"

    uses = [use(cluster["name"], quota["used"], quota["nominal"])]
    uses += [use(each["name"], each["used"], each["nominal"]) for each in quota["peers"]]
    free = "" if quota["free"] is None else f", which leaves {written(resource, quota['free'])} for it"
    return f"of those, {', '.join(uses)}{free}"


def _volcanos_quota(job: JobView, entry: QueueEntry, resource: str) -> Iterator[str]:
    queue = queue_volcano.queue_of(job, entry)
    if not queue or not resource:
        return
    yield f"it needs {amount(resource, queue_volcano.requests(job, entry)[resource])} at once"
    use = f"the queue {queue['name']} uses {amount(resource, queue['allocated'].get(resource, 0))}"
    if most := queue["capability"].get(resource):
        use += f", and its capability is {written(resource, most)}"
    yield use


def _holders(line: Line, resource: str) -> list[str]:
    holding = (each for each in line.get("holders", []) if each["requests"].get(resource))
    largest = sorted(holding, key=lambda each: -each["requests"][resource])
    return at_most(f"{title(each)} holds {amount(resource, each['requests'][resource])}" for each in largest)


def _ahead(job: JobView, entry: QueueEntry, line: Line) -> Iterator[str]:
    if entry.get("has_quota"):
        return
    where = "" if line["is_whole"] else f" in {job.namespace}"
    if not line["place"]:
        yield f"no job{where} waits ahead of it"
        return
    sentence = f"{counted(line['place'], 'job')}{where} {'waits' if line['place'] == 1 else 'wait'} ahead of it"
    if names := [title(each) for each in line.get("ahead", [])]:
        sentence += f": {listed(names) if len(names) == line['place'] else ', '.join([*names[:3], 'and more'])}"
    yield sentence
    cluster = queue_kueue.queue_of(job, entry)[1] if entry["system"] == KUEUE else None
    if cluster and cluster["is_strict"]:
        yield f"{cluster['name']} is StrictFIFO, so it cannot pass them even if there is room"
