"""Reads one Workload of Kueue, or one PodGroup of Volcano, or works out the one that a job from a file would get."""

from seatrial.checks.harness.cohorts import thousandths
from seatrial.checks.harness.queue_fit import PodSet, pod_set
from seatrial.checks.jobs.queue_gangs import least_for_gang
from seatrial.checks.jobs.queue_records import KUEUE, VOLCANO, QueueEntry
from seatrial.checks.jobs.records import PodDryRun
from seatrial.checks.spec import Spec, amounts
from seatrial.kube import VOLCANO_GROUPS, Object
from seatrial.kube.objects import labels_of
from seatrial.names import KUEUE_LABEL
from seatrial.workloads.records import mapping_at
from seatrial.workloads.volcano import VOLCANO_JOB

VOLCANO_ANNOTATION = "scheduling.volcano.sh/queue-name"
FEWEST_PODS = "kueue.x-k8s.io/job-min-parallelism"


def amounts_in(resources: Object | None) -> dict[str, int]:
    return {name: thousandths(amount) for name, amount in (resources or {}).items()}


def queue_entry(item: Object) -> QueueEntry:
    return _of_pod_group(item) if item["kind"] == VOLCANO_GROUPS.kind else _of_workload(item)


def _conditions(item: Object) -> tuple[dict[str, Object], dict[str, Object]]:
    """By type, those that are true and those that are not."""
    conditions = (item.get("status") or {}).get("conditions") or []
    met = {each["type"]: each for each in conditions if each["status"] == "True"}
    return met, {each["type"]: each for each in conditions if each["status"] != "True"}


def _of_workload(item: Object) -> QueueEntry:
    status, spec = item.get("status") or {}, item["spec"]
    met, unmet = _conditions(item)
    evicted, preempted = met.get("Evicted", {}), met.get("Preempted")
    if not preempted and evicted.get("reason") == "Preempted":
        preempted = evicted
    has_quota = "QuotaReserved" in met and not evicted
    blocking = unmet.get("QuotaReserved") or unmet.get("Admitted", {})
    message = blocking.get("message", "")
    checks = [each for each in status.get("admissionChecks") or [] if each["state"] != "Ready"]
    if has_quota and checks:
        message = f"it has its quota, and the admission check {checks[0]['name']} is {checks[0]['state']}"
        if checks[0].get("message"):
            message += f" ({checks[0]['message']})"
    timeouts = 0
    if evicted.get("reason") == "PodsReadyTimeout":
        timeouts = (status.get("requeueState") or {}).get("count") or 1
    latest = met.get("Admitted") or met.get("QuotaReserved") or {}
    pod_sets = spec.get("podSets") or []
    counted = {each["name"]: amounts_in(each.get("resources")) for each in status.get("resourceRequests") or []}
    return {
        "system": KUEUE,
        "name": spec.get("queueName") or labels_of(item).get(KUEUE_LABEL, ""),
        "waits": "Finished" not in met and ("Admitted" not in met or bool(evicted)),
        "for": message,
        "reason": blocking.get("reason", ""),
        "preempted": (preempted.get("message") or "Preempted") if preempted else "",
        "was_preempted": "Preempted" in met or "Preempted" in unmet,
        "evicted": evicted.get("message", ""),
        "is_deactivated": spec.get("active") is False,
        "about": item["metadata"].get("name", ""),
        "since": latest.get("lastTransitionTime") or item["metadata"].get("creationTimestamp"),
        "is_untouched": not met.keys() - {"PodsReady"} and not unmet.keys() - {"PodsReady"},
        "has_quota": has_quota and "Finished" not in met,
        "timeouts": timeouts,
        "pod_sets": [_pod_set(each, status, counted) for each in pod_sets],
        "can_shrink": any(each["minCount"] < each.get("count", 1) for each in pod_sets if "minCount" in each),
    }


def _pod_set(given: Object, status: Object, counted: dict[str, dict[str, int]]) -> PodSet:
    """Kueue's own count has the defaults of LimitRanges, and lacks the resources that it is set to ignore."""
    name = given.get("name", "main")
    done = sum(each["count"] for each in status.get("reclaimablePods") or [] if each["name"] == name)
    count = max(given.get("count", 1) - done, 0)
    fewest = min(given.get("minCount") or count, count)
    pods = pod_set(name, fewest, given["template"].get("spec") or {})
    if name in counted:
        pods["requests"] = {resource: total * fewest // max(count, 1) for resource, total in counted[name].items()}
    return pods


def _of_pod_group(item: Object) -> QueueEntry:
    status, spec = item.get("status") or {}, item.get("spec") or {}
    met, _ = _conditions(item)
    blocking, phase = met.get("Unschedulable", {}), status.get("phase") or "Pending"
    gang = pod_set("gang", spec.get("minMember") or 0, {})
    gang["requests"] = amounts_in(spec.get("minResources"))
    return {
        "system": VOLCANO,
        "name": spec.get("queue") or "default",
        "waits": phase in ("Pending", "Inqueue"),
        "for": blocking.get("message", ""),
        "reason": blocking.get("reason", ""),
        "preempted": "",
        "min_member": spec.get("minMember"),
        "about": item["metadata"].get("name", ""),
        "since": item["metadata"].get("creationTimestamp"),
        "is_untouched": phase == "Pending" and not status.get("conditions"),
        "has_quota": phase not in ("Pending", "Completed"),
        "pod_sets": [gang] if gang["requests"] else [],
    }


def of_file(job: Spec, templates: Spec, attempts: list[PodDryRun]) -> QueueEntry | None:
    """`job` is as the cluster admitted it, and `templates` is the job or its child. None if no queue would hold it."""
    is_gated = any(gate["name"].startswith("kueue.") for gate in job.fields.get("schedulingGates") or [])
    queue = labels_of(job.job).get(KUEUE_LABEL)
    if queue and (is_gated or job.kind.state(job.job) == "suspended"):
        fewest = _min_parallelism(templates)
        pod_sets = _pod_sets_of(templates, attempts, fewest=fewest)
        return _unsubmitted(KUEUE, queue) | {"pod_sets": pod_sets, "can_shrink": bool(fewest)}
    if not (queue := _queue_of_volcano(templates)):
        return None
    # Only an operator makes a gang of all the pods. Volcano itself lets the pods of other kinds start one by one.
    is_gang = job.kind.operator or job.kind is VOLCANO_JOB
    size = amounts.gang_size(templates)[1] or (templates.size if is_gang else 1)
    gang = pod_set("gang", size, {})
    gang["requests"] = least_for_gang(templates, size)
    return _unsubmitted(VOLCANO, queue) | {"min_member": size, "pod_sets": [gang]}


def _unsubmitted(system: str, queue: str) -> QueueEntry:
    return {"system": system, "name": queue, "waits": False, "for": "", "preempted": ""}


def _min_parallelism(spec: Spec) -> int | None:
    """Kueue reads this of a plain Job only."""
    given = str((spec.metadata.get("annotations") or {}).get(FEWEST_PODS, ""))
    return int(given) if given.isdecimal() and spec.kind.group == "batch" else None


def _pod_sets_of(spec: Spec, attempts: list[PodDryRun], *, fewest: int | None) -> list[PodSet]:
    admitted = {each["role"]: each["pod"] for each in attempts if "pod" in each}
    found = []
    for role in spec.roles:
        count = min(fewest, role.replicas) if fewest else role.replicas
        pods = pod_set(role.name, count, role.pod)
        if (pod := admitted.get(role.name)) and pod["limit_range"]:
            pods["requests"] = {name: amount * count for name, amount in pod["requests"].items()} | pods["requests"]
        found.append(pods)
    return found


def _queue_of_volcano(spec: Spec) -> str:
    annotations = [spec.metadata.get("annotations") or {}, *(role.metadata("annotations") for role in spec.roles)]
    named = [
        spec.fields.get("queue"),
        mapping_at(spec.job, "spec.runPolicy.schedulingPolicy").get("queue"),
        *(each.get(VOLCANO_ANNOTATION) for each in annotations),
    ]
    # An operator that is set to use Volcano adds the scheduler's name itself, which a file does not show.
    if spec.kind is VOLCANO_JOB or named[1] or any(role.pod.get("schedulerName") == "volcano" for role in spec.roles):
        return str(next(filter(None, named), "default"))
    return ""
