"""Why Volcano will never admit a job. It says the same of a queue that is full as of one that is too small."""

from seatrial.checks.jobs.node_fit import allocatable
from seatrial.checks.jobs.queue_gangs import least_for_gang
from seatrial.checks.jobs.queue_obstacles import Obstacle, amount, less_than
from seatrial.checks.jobs.queue_records import QueueEntry, VolcanoQueue
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import listed
from seatrial.quantities import written

NO_QUOTA = "queue resource quota insufficient"
ROOT = "root"  # the scheduler keeps its capability at what the nodes have now


def _queues(job: JobView) -> dict[str, VolcanoQueue] | None:
    found = job.facts.get("queues", {}).get("volcano")
    return None if found is None else {each["name"]: each for each in found}


def queue_of(job: JobView, entry: QueueEntry) -> VolcanoQueue | None:
    return (_queues(job) or {}).get(entry["name"])


def _quoted(entry: QueueEntry) -> list[str]:
    return [f"Volcano says: {entry['for']}"] if entry["for"] else []


def requests(job: JobView, entry: QueueEntry) -> dict[str, int]:
    """Of the pods that must start together."""
    if pod_sets := entry.get("pod_sets"):
        return pod_sets[0]["requests"]
    return least_for_gang(job.spec, entry.get("min_member") or 1)


def missing(job: JobView, entry: QueueEntry) -> Obstacle | None:
    queues = _queues(job)
    if queues is None or entry["name"] in queues:
        return None
    names = sorted(name for name, queue in queues.items() if queue["state"] == "Open" and name != ROOT)
    return Obstacle(
        reason="Volcano does not have",
        evidence=[
            f"Volcano's open queues: {listed(names) or 'none'}",
            "its scheduler passes over such a job in silence",
        ],
        fix=f"Submit the job to one of the open queues, or have the Queue {entry['name']} created.",
    )


def closed(job: JobView, entry: QueueEntry) -> Obstacle | None:
    queue = queue_of(job, entry)
    if not queue or queue["state"] == "Open":
        return None
    if not queue["state"]:
        return Obstacle(
            reason="Volcano's controller has not opened it",
            evidence=[f"the Queue {queue['name']} has no status.state", *_quoted(entry)],
            fix="Have Volcano's controller manager started or repaired.",
            confidence="likely",  # an old scheduler does not look at the state
        )
    return Obstacle(
        reason=f"its state is {queue['state']}",
        evidence=[f"the Queue {queue['name']} has status.state: {queue['state']}", *_quoted(entry)],
        fix=f"Ask its administrator to open it with `vcctl queue operate -a open -n {queue['name']}`, or use another.",
    )


def never(job: JobView, entry: QueueEntry) -> Obstacle | None:
    if not (queue := queue_of(job, entry)):
        return None
    for resource, asked in sorted(requests(job, entry).items(), key=lambda each: "/" not in each[0]):
        for most, source, is_fixed in _limits(job, queue, resource):
            if asked > most:
                return Obstacle(
                    reason=f"it needs {amount(resource, asked)} at once, and Volcano's queue {queue['name']} can give "
                    f"at most {written(resource, most)}",
                    evidence=[source, *_quoted(entry)],
                    fix=less_than(resource, most),
                    # The scheduler's configuration may leave out the plugins that enforce these.
                    confidence="certain" if is_fixed and NO_QUOTA in entry["for"] else "likely",
                    severity="warning" if job.dry_run and not is_fixed else "error",
                )
    return None


def _limits(job: JobView, queue: VolcanoQueue, resource: str) -> list[tuple[int, str, bool]]:
    """Each amount, where it comes from, and whether it would stay if nodes were added."""
    queues, lineage = _queues(job) or {}, [queue]
    while (parent := queues.get(lineage[-1]["parent"])) and parent not in lineage and parent["name"] != ROOT:
        lineage.append(parent)
    limits = []
    for each in lineage:
        most = each["capability"].get(resource)
        if most or (most == 0 and "/" in resource):  # for CPU and memory, zero is no limit
            limits.append((most, f"the capability of the Queue {each['name']} is {amount(resource, most)}", True))
    # Of a tree of queues, a parent's guarantee includes those of its children.
    others = [each for each in queues.values() if each not in lineage and each["parent"] in ("", ROOT)]
    reserved = sum(each["guarantee"].get(resource, 0) for each in others if each["name"] != ROOT)
    if reserved and job.facts["nodes"] and not job.scale_up:
        total = sum(allocatable(node)[resource] for node in job.facts["nodes"])
        source = (
            f"the nodes have {amount(resource, total)}, and other queues are guaranteed {written(resource, reserved)}"
        )
        limits.append((max(total - reserved, queue["guarantee"].get(resource, 0)), source, False))
    return limits
