"""Why Kueue will never admit a job. What we can read of its queues counts, and else what Kueue says."""

from dataclasses import replace
from difflib import get_close_matches

from seatrial.checks.engine.rule import Command
from seatrial.checks.harness import queue_fit
from seatrial.checks.harness.cohorts import thousandths
from seatrial.checks.harness.kueue import ClusterQueue, LocalQueue, Queues, behind, is_fully_known
from seatrial.checks.jobs import queue_messages as messages
from seatrial.checks.jobs import queue_obstacles as obstacles
from seatrial.checks.jobs.queue_obstacles import Obstacle
from seatrial.checks.jobs.queue_records import QueueEntry
from seatrial.checks.jobs.suspension import label_command
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import listed
from seatrial.names import KUEUE_LABEL
from seatrial.products.kueue import FLAVOR


def queues_of(job: JobView) -> Queues:
    return job.facts.get("queues", {}).get("kueue") or {"local": {}, "cluster": {}}


def queue_of(job: JobView, entry: QueueEntry) -> tuple[LocalQueue | None, ClusterQueue | None]:
    return behind(queues_of(job), job.namespace, entry["name"])


def _quoted(entry: QueueEntry) -> list[str]:
    return [f"Kueue says: {entry['for']}"] if entry["for"] else []


def missing(job: JobView, entry: QueueEntry) -> Obstacle | None:
    present = queues_of(job)["local"].get(job.namespace)
    if present is None:
        if not messages.NO_LOCAL_QUEUE.search(entry["for"]):
            return None
        fix = f"Set the label {KUEUE_LABEL} to one of these: kubectl -n {job.namespace} get localqueues"
        return Obstacle(reason=f"{job.namespace} does not have", evidence=_quoted(entry), fix=fix)
    names = [each["name"] for each in present]
    if entry["name"] in names:
        return None
    usable = obstacles.usable(queues_of(job), job.namespace, entry.get("pod_sets", []))
    meant = usable if len(usable) == 1 else get_close_matches(entry["name"], usable, n=1)
    fix = f"Set the label {KUEUE_LABEL} to {'one of ' if len(meant or names) > 1 else ''}{listed(meant or names)}."
    if not names:
        fix = f"Have a LocalQueue created in {job.namespace}, or submit the job where there is one."
    return Obstacle(
        reason=f"{job.namespace} does not have",
        evidence=[*_quoted(entry), f"the LocalQueues of {job.namespace}: {listed(names) or 'none'}"],
        fix=fix,
        command=_move_command(job, meant[0]) if meant else None,
    )


def _move_command(job: JobView, queue: str) -> Command | None:
    line = label_command(job, KUEUE_LABEL, queue)
    return Command(line=line, effect=f"The command moves the job to the queue {queue}.") if line else None


def closed(job: JobView, entry: QueueEntry) -> Obstacle | None:
    if queue_of(job, entry)[0]:  # a message may be older than the queue's present state
        found = obstacles.closure(queues_of(job), job.namespace, entry["name"])
        if found and messages.SHUT_OUT not in entry["for"]:  # `never` has that one
            return replace(found, evidence=[*found.evidence, *_quoted(entry)])
        return None
    if messages.CLOSED.search(entry["for"]) and not missing(job, entry):
        return Obstacle(
            reason="it is stopped or inactive",
            evidence=_quoted(entry),
            fix="Have the queue's stopPolicy removed, or its ClusterQueue and flavors created; or use another queue.",
        )
    return None


def never(job: JobView, entry: QueueEntry) -> Obstacle | None:
    if entry.get("is_deactivated"):
        return _deactivated(job, entry)
    if missing(job, entry) or entry.get("has_quota"):
        return None
    cluster, pod_sets = queue_of(job, entry)[1], entry.get("pod_sets", [])
    # Kueue may stop at the first pods for which it has no room now, and not look at the rest.
    found = obstacles.misfit(pod_sets, cluster) if cluster else None
    found = found or _by_message(entry) or (_uncovered(entry, cluster) if cluster and job.dry_run else None)
    if not found:
        return None
    found = replace(found, evidence=[*found.evidence, *_quoted(entry)])
    queues = queues_of(job)
    others = [name for name in obstacles.usable(queues, job.namespace, pod_sets) if name != entry["name"]]
    if larger := [name for name in others if behind(queues, job.namespace, name)[1]]:
        return replace(found, fix=f"{found.fix} By its size it would fit the queue {larger[0]}.")
    return found


def _deactivated(job: JobView, entry: QueueEntry) -> Obstacle:
    command = None
    if "about" in entry:
        line = obstacles.patch_command("workloads", entry["about"], {"active": True}, namespace=job.namespace)
        command = Command(line=line, effect="The command puts the job back in its queue.")
    return Obstacle(
        reason="its Workload is deactivated",
        evidence=[f"Kueue says: {entry.get('evicted') or entry['for'] or 'its Workload has spec.active: false'}"],
        fix="Correct what Kueue names first. If you may not change Workloads, submit the job again.",
        command=command,
    )


def _by_message(entry: QueueEntry) -> Obstacle | None:
    message, reason = entry["for"], entry.get("reason", "")
    if messages.fits_no_flavor(message, reason, can_shrink=entry.get("can_shrink", False)):
        why = f"it asks for more than the queue {entry['name']} and its cohort have for such pods"
        fix = "Ask for less, use another queue, or have the ClusterQueue's quota raised."
        limits = messages.MAXIMUM.findall(message)
        if len(limits) == 1:
            fix = obstacles.less_than(limits[0][0], thousandths(limits[0][1]))
        elif resource := messages.UNCOVERED.search(message):
            why = f"the queue {entry['name']} has no quota of {resource[1]}"
            fix = f"Remove the request for {resource[1]}, or have it added to the ClusterQueue's coveredResources."
        elif not limits and reason != "ExceedsMaxQuota":
            why = f"no flavor of the queue {entry['name']} takes its pods"
            fix = "Change the node selector, the tolerations or the topology that Kueue names, or use another queue."
        return Obstacle(reason=why, evidence=[], fix=fix)
    if messages.is_refusal(message, reason):
        fix = "Change what Kueue names, or use another queue."
        if messages.SHUT_OUT in message:
            fix = "Have the ClusterQueue's namespaceSelector take in this namespace, or use another queue."
        return Obstacle(reason=f"the queue {entry['name']} refuses it", evidence=[], fix=fix)
    return None


def _uncovered(entry: QueueEntry, cluster: ClusterQueue) -> Obstacle | None:
    """Only Kueue's own configuration says which resources it ignores. That of a stack ignores all such."""
    resources = queue_fit.uncovered(entry.get("pod_sets", []), cluster)
    if not resources or any(quota["flavor"] == FLAVOR for quota in cluster["quotas"]):
        return None
    covered = dict.fromkeys(quota["resource"] for quota in cluster["quotas"])
    return Obstacle(
        reason=f"the ClusterQueue {cluster['name']} has no quota of {listed(resources)}",
        evidence=[f"it covers {listed(covered) or 'nothing'}", "we cannot see whether Kueue is set to ignore the rest"],
        fix="Remove that request, or have the resource added to the ClusterQueue's coveredResources.",
        confidence="likely",
        severity="warning",
    )


def doubt(job: JobView, entry: QueueEntry) -> str:
    """Why we cannot tell whether it fits. Empty if we can, or if Kueue has weighed all of its pods."""
    if "kueue" not in job.facts.get("queues", {}) or entry.get("has_quota") or entry.get("evicted"):
        return ""
    cluster, pod_sets = queue_of(job, entry)[1], entry.get("pod_sets", [])
    if cluster and is_fully_known(cluster):
        return ""
    is_weighed = pod_sets and pod_sets[-1]["name"] in messages.POD_SET.findall(entry["for"])
    if is_weighed and not messages.may_fit_another_way(entry["for"], can_shrink=entry.get("can_shrink", False)):
        return ""
    return "we may not read the quotas behind its queue, and Kueue has not yet held all of its pods against them"
