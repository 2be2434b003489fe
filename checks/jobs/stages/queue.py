"""A job that waits in a queue of Kueue or Volcano will get its turn."""

import math
import re
from collections.abc import Iterator

from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs.cluster_records import Node
from seatrial.checks.jobs.node_fit import allocatable
from seatrial.checks.jobs.records import NODES_UNREAD, QueueEntry
from seatrial.checks.jobs.stages.stage import PODS
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import lasting
from seatrial.devices import GPU_RESOURCE
from seatrial.names import KUEUE_LABEL
from seatrial.quantities import requests_of, written
from seatrial.workloads import Role

KUEUE_SECONDS = 30  # to make a new job's Workload
UNCHECKED_SECONDS = 600  # how long a job may wait for Volcano before it matters that the nodes were not read
NO_LOCAL_QUEUE = re.compile(r"LocalQueue \S+ doesn't exist")
CLOSED = re.compile(r"(Local|Cluster)Queue \S+ (doesn't exist|not found|is inactive|is stopped)")
REFUSED = re.compile(r"doesn't match ClusterQueue selector|resources validation failed|didn't satisfy LimitRange")
# Why a pod set does not get a flavor. Only "insufficient unused quota" passes as other jobs end.
FLAVOR = re.compile(r"\bflavor ([\w.-]*\w)")
NEVER_IN_FLAVOR = re.compile(
    r"(?:insufficient quota for \S+ in|untolerated taint .*? in) flavor ([\w.-]*\w)"
    r"|flavor ([\w.-]*\w) (?:doesn't match node affinity|not found)"
)


def doubt(job: JobView) -> str:
    """Why we cannot tell whether a queued job's turn will come. Empty if we can."""
    if _has_no_workload(job) and job.record.get("saw_workloads") is False:
        return "we may not list Kueue's Workloads, which say whether it can be admitted"
    are_nodes_unread = NODES_UNREAD in job.facts["unread"] or (not job.facts["nodes"] and job.age > UNCHECKED_SECONDS)
    if _entry_in(job, "Volcano") and are_nodes_unread:
        return "the nodes were not read, so it may ask for more than any of them has"
    return ""


def _entry_in(job: JobView, system: str) -> QueueEntry | None:
    """None unless the job waits in a queue of this system."""
    entry = job.record.get("queue")
    return entry if job.waiting_for and entry and entry["system"] == system and entry["waits"] else None


@rule("job.queue-missing", PODS, owner="job")
def queue_missing(job: JobView) -> Iterator[Claim]:
    """A job names a Kueue LocalQueue that its namespace does not have."""
    entry = _entry_in(job, "Kueue")
    if entry and NO_LOCAL_QUEUE.search(entry["for"]):
        yield Claim(
            subject=job.subject,
            summary=f"{job.title} waits in the queue {entry['name']}, which {job.namespace} does not have.",
            evidence=[f"Kueue says: {entry['for']}"],
            fix=f"Set the label {KUEUE_LABEL} to one of these: kubectl -n {job.namespace} get localqueues",
            confidence="certain",
        )


@rule("job.queue-closed", PODS)
def queue_closed(job: JobView) -> Iterator[Claim]:
    """A job's Kueue queue admits nothing: it is stopped or inactive, or its ClusterQueue does not exist."""
    entry = _entry_in(job, "Kueue")
    if entry and CLOSED.search(entry["for"]) and not NO_LOCAL_QUEUE.search(entry["for"]):
        yield Claim(
            subject=job.subject,
            summary=f"{job.title} waits in the queue {entry['name']}, which admits no job.",
            evidence=[f"Kueue says: {entry['for']}"],
            fix="Remove the queue's stopPolicy, or create its ClusterQueue and flavors; or use another queue.",
            confidence="certain",
            merge_key=f"{job.namespace}/{entry['name']}",
        )


@rule("job.never-admitted", PODS, owner="job")
def never_admitted(job: JobView) -> Iterator[Claim]:
    """Kueue can never admit a job: it asks for more than its queue and cohort have, is refused, or is deactivated."""
    entry = _entry_in(job, "Kueue")
    if not entry or CLOSED.search(entry["for"]):
        return
    message = entry["for"]
    if entry.get("is_deactivated"):
        message = entry.get("evicted") or message or "its Workload has spec.active: false"
        reason = "its Workload is deactivated"
        fix = "Correct what Kueue names, and set spec.active to true in the Workload."
    elif entry.get("reason") in ("ExceedsMaxQuota", "NoMatchingFlavor") or _fits_no_flavor(message):
        reason = f"it asks for more than the queue {entry['name']} and its cohort have for such pods"
        fix = "Ask for less, use another queue, or have the ClusterQueue's quota raised."
    elif entry.get("reason") in ("Inadmissible", "Misconfigured") or REFUSED.search(message):
        reason = f"the queue {entry['name']} refuses it"
        fix = "Change what Kueue names, or use another queue."
    else:
        return
    yield Claim(
        subject=job.subject,
        summary=f"{job.title} can never be admitted: {reason}.",
        evidence=[f"Kueue says: {message}"],
        fix=fix,
        confidence="certain",
    )


def _fits_no_flavor(message: str) -> bool:
    for pod_set in message.split("couldn't assign flavors to pod set ")[1:]:
        never = {name for names in NEVER_IN_FLAVOR.findall(pod_set) for name in names if name}
        if "unavailable in ClusterQueue" in pod_set or (never and never == set(FLAVOR.findall(pod_set))):
            return True
    return False


@rule("job.not-queued", PODS)
def not_queued(job: JobView) -> Iterator[Claim]:
    """A suspended job names a Kueue queue, and has no Workload, so nothing will resume it."""
    if _has_no_workload(job) and job.record.get("saw_workloads") and job.age > KUEUE_SECONDS:
        yield Claim(
            subject=job.subject,
            summary=f"{job.title} names a queue, and Kueue has not queued it.",
            evidence=[f"after {lasting(job.age)} it is suspended, and has no Workload"],
            fix=f"See that Kueue runs, and that it manages {job.kind.kind}s in {job.namespace}.",
            confidence="likely",
            lacks=Loss.CONTROLLER.on("operator/kueue"),
            merge_key="kueue",
        )


def _has_no_workload(job: JobView) -> bool:
    """A job that another object owns is queued through its owner."""
    needs_one = KUEUE_LABEL in job.labels and not job.body["metadata"].get("ownerReferences")
    return needs_one and bool(job.waiting_for) and job.state == "suspended" and not job.record.get("queue")


@rule("job.gang-too-big", PODS, owner="job")
def gang_too_big(job: JobView) -> Iterator[Claim]:
    """A job waits for Volcano, and asks for more than any node has, or than all of them have together."""
    entry, nodes = _entry_in(job, "Volcano"), job.facts["nodes"]
    if not entry or not nodes or job.scale_up:
        return
    if shortfall := _pod_shortfall(job, nodes) or _gang_shortfall(job, nodes, entry.get("min_member") or job.replicas):
        evidence = [shortfall]
        if entry["for"]:
            evidence.append(f"Volcano says: {entry['for']}")
        yield Claim(
            subject=job.subject,
            summary=f"{job.title} can never be admitted: it asks Volcano for more than the nodes have.",
            evidence=evidence,
            fix="Ask for less in each pod or for fewer replicas, or have larger nodes added.",
            confidence="likely",  # a node may be down, or a pool scaled to zero
        )


def _pod_shortfall(job: JobView, nodes: list[Node]) -> str:
    """Why one of its pods fits on no node."""
    for role in job.spec.roles:
        if not role.replicas or any(_room_for(role, node) for node in nodes):
            continue
        for name, amount in requests_of(role.pod).items():
            most = max(allocatable(node)[name] for node in nodes)
            if amount > most and (name == GPU_RESOURCE or all("allocatable" in node for node in nodes)):
                asked = f"a {role.name} pod asks for {written(name, amount)} of {name}"
                return f"{asked}, and no node has more than {written(name, most)}"
        return f"no node that a {role.name} pod may use has all that it asks for"
    return ""


def _gang_shortfall(job: JobView, nodes: list[Node], gang_size: int) -> str:
    """Why the pods that must start together do not fit together."""
    roles = job.spec.roles
    room = sum(min(role.replicas, sum(_room_for(role, node) for node in nodes)) for role in roles)
    if room < min(gang_size, job.replicas):
        return f"{gang_size} pods must start together, and the nodes could hold {room:.0f} even if they were empty"
    if gang_size < job.replicas:
        return ""
    for name in sorted({name for role in roles for name in requests_of(role.pod)}):
        asked = sum(requests_of(role.pod)[name] * role.replicas for role in roles)
        offered = sum(allocatable(node)[name] for node in nodes)
        if 0 < offered < asked:
            return f"its pods ask for {written(name, asked)} of {name}, and all nodes have {written(name, offered)}"
    return ""


def _room_for(role: Role, node: Node) -> float:
    """How many pods of the role the node could hold if it were empty."""
    if not (role.pod.get("nodeSelector") or {}).items() <= node["labels"].items():
        return 0
    offered = allocatable(node)
    asked = {name: amount for name, amount in requests_of(role.pod).items() if "allocatable" in node or name in offered}
    return min((offered[name] // amount for name, amount in asked.items() if amount), default=math.inf)
