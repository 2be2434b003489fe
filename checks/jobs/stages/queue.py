"""A job that waits in a queue of Kueue or Volcano will get its turn, and so would a job from a file."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches

from seatrial.checks.engine.links import Link, Loss
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs import queue_gangs, queue_kueue, queue_volcano
from seatrial.checks.jobs.last_resort import warnings_about_job
from seatrial.checks.jobs.queue_details import title
from seatrial.checks.jobs.queue_obstacles import Obstacle
from seatrial.checks.jobs.queue_records import KUEUE, QUEUES_UNREAD, VOLCANO, QueueEntry
from seatrial.checks.jobs.records import NODES_UNREAD
from seatrial.checks.jobs.stages.stage import PODS
from seatrial.checks.jobs.suspension import label_command
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import counted, lasting, listed
from seatrial.names import KUEUE_LABEL
from seatrial.products.kueue import PRIORITY_LABEL

KUEUE_SECONDS = 30  # to make a new job's Workload
UNCHECKED_SECONDS = 600  # how long a job may wait for Volcano before it matters that the nodes were not read
KUEUE_ITSELF = Link(Loss.CONTROLLER, "operator/kueue")


def doubt(job: JobView) -> str:
    """Why we cannot tell whether a queued job's turn will come. Empty if we can."""
    if _has_no_workload(job) and job.record.get("saw_workloads") is False:
        return "we may not list Kueue's Workloads, which say whether it can be admitted"
    if not (entry := _entry(job)):
        return ""
    if entry["system"] == KUEUE:
        return queue_kueue.doubt(job, entry)
    if NODES_UNREAD in job.facts["unread"] or (not job.facts["nodes"] and job.age > UNCHECKED_SECONDS):
        return "the nodes were not read, so it may ask for more than any of them has"
    return "" if "volcano" in job.facts.get("queues", {}) else job.facts["unread"].get(QUEUES_UNREAD, "")


def _entry(job: JobView) -> QueueEntry | None:
    """None unless the job waits in a queue, or would be put in one."""
    entry = job.record.get("queue")
    return entry if entry and (job.dry_run or (job.waiting_for and entry["waits"])) else None


def _missing(job: JobView, entry: QueueEntry) -> Obstacle | None:
    return queue_kueue.missing(job, entry) if entry["system"] == KUEUE else queue_volcano.missing(job, entry)


def _closed(job: JobView, entry: QueueEntry) -> Obstacle | None:
    return queue_kueue.closed(job, entry) if entry["system"] == KUEUE else queue_volcano.closed(job, entry)


def _never(job: JobView, entry: QueueEntry) -> Obstacle | None:
    return queue_kueue.never(job, entry) if entry["system"] == KUEUE else queue_volcano.never(job, entry)


def _claim(job: JobView, obstacle: Obstacle, summary: str) -> Claim:
    return Claim(
        subject=job.subject,
        summary=summary,
        evidence=obstacle.evidence,
        fix=obstacle.fix,
        fix_command=obstacle.command,
        confidence=obstacle.confidence,
        severity=obstacle.severity,
        path=("metadata", "labels", KUEUE_LABEL) if KUEUE_LABEL in job.labels else ("spec",),
    )


def _waits_in(job: JobView, entry: QueueEntry) -> str:
    return f"{job.title} {'would wait' if job.dry_run else 'waits'} in the queue {entry['name']}"


@rule("job.queue-missing", PODS, owner="job")
def queue_missing(job: JobView) -> Iterator[Claim]:
    """A job names a Kueue LocalQueue that its namespace does not have, or a queue that Volcano does not have."""
    if (entry := _entry(job)) and (found := _missing(job, entry)):
        summary = f"{_waits_in(job, entry)}, which {found.reason}."
        if not entry["name"]:
            summary = f"{job.title} names no queue, and Kueue is set to hold such jobs until they do."
        yield _claim(job, found, summary)


@rule("job.queue-closed", PODS)
def queue_closed(job: JobView) -> Iterator[Claim]:
    """A job's queue admits nothing: it is stopped, closed or inactive, or its ClusterQueue is missing or not for it."""
    if (entry := _entry(job)) and (found := _closed(job, entry)):
        claim = _claim(job, found, f"{_waits_in(job, entry)}, which admits no job: {found.reason}.")
        yield replace(claim, merge_key=f"{job.namespace}/{entry['name']}")


@rule("job.never-admitted", PODS, owner="job")
def never_admitted(job: JobView) -> Iterator[Claim]:
    """A job can never be admitted: it asks for more than its queue could ever give, is refused, or is deactivated."""
    if (entry := _entry(job)) and (found := _never(job, entry)):
        verb = "can never" if found.severity == "error" else "may never"
        yield replace(_claim(job, found, f"{job.title} {verb} be admitted: {found.reason}."), path=("spec",))


@rule("job.priority-missing", PODS, owner="job")
def priority_missing(job: JobView) -> Iterator[Claim]:
    """A job names a WorkloadPriorityClass that does not exist, so Kueue never queues it."""
    if not _lacks_priority_class(job):
        return
    name, classes = job.labels[PRIORITY_LABEL], job.facts["queues"]["priority_classes"]
    meant = get_close_matches(name, classes, n=1)
    fix = f"Remove the label {PRIORITY_LABEL}, or set it to a class that exists."
    yield Claim(
        subject=job.subject,
        summary=f"{job.title} names the priority class {name}, which does not exist, so Kueue cannot queue it.",
        evidence=[f"the WorkloadPriorityClasses: {listed(classes) or 'none'}"],
        fix=f"Set the label {PRIORITY_LABEL} to {meant[0]}, if that is what is meant." if meant else fix,
        fix_command=(label_command(job, PRIORITY_LABEL, meant[0]) or None) if meant else None,
        confidence="certain",
        path=("metadata", "labels", PRIORITY_LABEL),
    )


def _lacks_priority_class(job: JobView) -> bool:
    classes, name = job.facts.get("queues", {}).get("priority_classes"), job.labels.get(PRIORITY_LABEL)
    needs_it = _has_no_workload(job) or bool(job.dry_run and "queue" in job.record)
    return needs_it and classes is not None and bool(name) and name not in classes


@rule("job.not-queued", PODS)
def not_queued(job: JobView) -> Iterator[Claim]:
    """A suspended job names a Kueue queue, and has no Workload, so nothing will resume it."""
    is_overdue = _has_no_workload(job) and job.record.get("saw_workloads") and job.age > KUEUE_SECONDS
    if is_overdue and not _lacks_priority_class(job):
        fix = f"See that Kueue runs, and that it manages {job.kind.kind}s in {job.namespace}."
        if PRIORITY_LABEL in job.labels and "priority_classes" not in job.facts.get("queues", {}):
            fix = f"See that the WorkloadPriorityClass {job.labels[PRIORITY_LABEL]} exists. {fix}"
        yield Claim(
            subject=job.subject,
            summary=f"{job.title} names a queue, and Kueue has not queued it.",
            evidence=[f"after {lasting(job.age)} it is suspended, and has no Workload", *warnings_about_job(job)],
            fix=fix,
            confidence="likely",
            lacks=[KUEUE_ITSELF],
            merge_key="kueue",
        )


def _has_no_workload(job: JobView) -> bool:
    """A job that another object owns is queued through its owner."""
    needs_one = KUEUE_LABEL in job.labels and not job.body["metadata"].get("ownerReferences")
    return needs_one and bool(job.waiting_for) and job.state == "suspended" and not job.record.get("queue")


@rule("job.queue-blocked", PODS)
def queue_blocked(job: JobView) -> Iterator[Claim]:
    """A job waits in a StrictFIFO queue behind one that can never be admitted, and so will never be reached."""
    entry = _entry(job)
    if not entry or "line" not in entry or not (blocker := entry["line"].get("blocker")):
        return
    cluster = queue_kueue.queue_of(job, entry)[1]
    # Any other queue would have looked at this job by now.
    seems_strict = entry.get("is_untouched") and job.since(entry["since"]) > KUEUE_SECONDS
    if cluster["is_strict"] if cluster else seems_strict:
        yield Claim(
            subject=job.subject,
            summary=f"{job.title} waits behind {title(blocker)}, which can never be admitted.",
            evidence=[
                f"the ClusterQueue {cluster['name']} is StrictFIFO, so no job passes the first in line"
                if cluster
                else "Kueue has not looked at it, as in a StrictFIFO queue, and we may not read its ClusterQueue"
            ],
            fix=f"Have {title(blocker)} deleted or made smaller, or the queueingStrategy set to BestEffortFIFO.",
            confidence="certain" if cluster else "likely",
            merge_key=title(blocker),
        )


@rule("job.queue-stalled", PODS)
def queue_stalled(job: JobView) -> Iterator[Claim]:
    """Kueue or Volcano does not act on a job. It is a warning if an admission check has held it for half an hour."""
    entry = job.record.get("queue")
    if not entry or not job.waiting_for or not entry.get("since"):
        return
    system, waited = entry["system"], job.since(entry["since"])
    fix = f"See that {'Kueue' if system == KUEUE else 'the scheduler of Volcano'} runs, and read the errors in its log."
    is_checked = system == KUEUE and entry["waits"] and entry.get("has_quota")
    if is_checked and waited > job.patience.long_activity:
        problem, fix = entry["for"], "Have the controller of that admission check examined."
    elif waited < job.patience.overdue:
        return
    elif system == KUEUE and entry.get("has_quota") and not entry["waits"] and job.state == "suspended":
        problem = "it is admitted, and Kueue has not resumed it"
    elif entry["waits"] and entry.get("is_untouched") and _should_be_touched(job, entry):
        problem = f"{system} has not looked at it"
    else:
        return
    yield Claim(
        subject=job.subject,
        summary=f"{job.title} has not moved for {lasting(waited)}: {problem}.",
        evidence=[f"by the status of {entry['about']}", *warnings_about_job(job)],
        fix=fix,
        confidence="likely",
        severity="warning" if is_checked else "error",
        lacks=[KUEUE_ITSELF if system == KUEUE else Link(Loss.SCHEDULING, "scheduler/volcano")],
        merge_key="" if is_checked else system,
    )


def _should_be_touched(job: JobView, entry: QueueEntry) -> bool:
    """Kueue looks only at the first of a StrictFIFO queue, and Volcano at none of a queue that is missing."""
    if _missing(job, entry) or _closed(job, entry) or entry.get("is_deactivated"):
        return False
    if entry["system"] == VOLCANO:
        return queue_volcano.queue_of(job, entry) is not None
    cluster, line = queue_kueue.queue_of(job, entry)[1], entry.get("line")
    is_first = line is not None and line["is_whole"] and not line["place"] and "blocker" not in line
    return is_first or (cluster is not None and not cluster["is_strict"] and line is not None and not line["place"])


@rule("job.not-ready-in-time", PODS, owner="job")
def not_ready_in_time(job: JobView) -> Iterator[Claim]:
    """Kueue admitted a job and took it back, since its pods were not all ready in time. The first time is a warning."""
    if (entry := _entry(job)) and (times := entry.get("timeouts")) and not entry.get("is_deactivated"):
        yield Claim(
            subject=job.subject,
            summary=f"{job.title} has lost its turn {counted(times, 'time')}, because its pods were not ready in time.",
            evidence=[f"Kueue says: {entry['evicted']}", *warnings_about_job(job)],
            fix="Run `seatrial lint` on its file, or ask again when it has pods, and correct what keeps them from "
            "starting. If they are only slow, have the timeout of Kueue's waitForPodsReady raised.",
            confidence="likely",
            severity="error" if times > 1 else "warning",
            lacks=[Loss.PROGRESS],
        )


@rule("job.gang-too-big", PODS, owner="job")
def gang_too_big(job: JobView) -> Iterator[Claim]:
    """A queued job asks for more than any node has, or than all have together. Under Kueue it is a warning."""
    entry, nodes = _entry(job), job.facts["nodes"]
    if not entry or not nodes or job.scale_up or (job.pods and entry["system"] == KUEUE):
        return
    if job.dry_run and not all(queue_gangs.has_node_for(role, nodes) for role in job.spec.roles):
        return  # the rules on one pod say that
    size = entry.get("min_member") or sum(each["count"] for each in entry.get("pod_sets", [])) or job.replicas
    if not (shortfall := queue_gangs.shortfall(job, nodes, size)):
        return
    evidence = [shortfall]
    if entry["for"]:
        evidence.append(f"{entry['system']} says: {entry['for']}")
    summary = f"{job.title} can never be admitted: it asks Volcano for more than the nodes have."
    if entry["system"] == KUEUE:  # whose quota may count on nodes that an autoscaler adds after the admission
        summary = f"{job.title} would not start even if it were admitted: it asks for more than the nodes have."
    yield Claim(
        subject=job.subject,
        summary=summary,
        evidence=evidence,
        fix="Ask for less in each pod or for fewer replicas, or have larger nodes added.",
        confidence="likely",  # a node may be down, or a pool scaled to zero
        severity="warning" if job.dry_run or entry["system"] == KUEUE else "error",
        lacks=[Loss.PROGRESS] if _never(job, entry) else [],
        path=("spec",),
    )
