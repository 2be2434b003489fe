"""What keeps every job, or one job, out of a queue of Kueue for good. `why`, `lint` and `check` share these."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from seatrial.checks.engine.rule import Command
from seatrial.checks.harness import queue_fit
from seatrial.checks.harness.kueue import ClusterQueue, LocalQueue, Queues, Quota, behind
from seatrial.checks.harness.queue_fit import PodSet, Shortage
from seatrial.checks.report.commands import kubectl
from seatrial.checks.report.results import Confidence, Severity
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.devices import GPU_RESOURCE
from seatrial.products.kueue import DEFAULT_QUEUE, GROUP
from seatrial.quantities import written


@dataclass(frozen=True, kw_only=True)
class Obstacle:
    reason: str  # a clause
    evidence: Sequence[str]
    fix: str
    command: Command | None = None
    confidence: Confidence = "certain"
    severity: Severity = "error"


def amount(resource: str, thousandths: int) -> str:
    if resource == GPU_RESOURCE:
        return counted(thousandths // 1000, "GPU")
    if resource == "pods":
        return counted(thousandths // 1000, "pod")
    return f"{written(resource, thousandths)} of {resource}"


def patch_command(plural: str, name: str, spec: dict[str, object], *, namespace: str | None = None) -> str:
    return kubectl(
        "patch", f"{plural}.{GROUP}", name, "--type=merge", "-p", json.dumps({"spec": spec}), namespace=namespace
    )


def closure(queues: Queues, namespace: str, name: str) -> Obstacle | None:
    """Why this LocalQueue admits no job at all."""
    local, cluster = behind(queues, namespace, name)
    if not local:
        return None
    target = local["queue"]
    if local["stop_policy"]:
        return _stopped("LocalQueue", local, namespace)
    if cluster and cluster["stop_policy"]:
        return _stopped("ClusterQueue", cluster, None)
    if (target in queues["cluster"] and not cluster) or local["inactive"] == "ClusterQueueDoesNotExist":
        return Obstacle(
            reason=f"its ClusterQueue {target} does not exist",
            evidence=[f"the LocalQueue {name} has spec.clusterQueue: {target}"],
            fix=f"Have the ClusterQueue {target} created.",
        )
    if cluster and cluster["inactive"]:
        return Obstacle(
            reason=f"its ClusterQueue {target} is inactive",
            evidence=[f"Kueue says of {target}: {cluster['inactive']}"],
            fix=f"Have what Kueue names created or repaired, or taken out of the ClusterQueue {target}.",
        )
    if local["inactive"] and not cluster:
        return Obstacle(
            reason=f"its ClusterQueue {target} is stopped or inactive",
            evidence=[f"the LocalQueue {name} is not Active: {local['inactive']}", f"we may not read {target} itself"],
            fix=f"Ask an administrator to resume or repair it. `kubectl describe clusterqueue {target}` shows which.",
        )
    if local["is_shut_out"]:
        return Obstacle(
            reason=f"its ClusterQueue {target} takes no job from {namespace}",
            evidence=[f"the namespaceSelector of {target} is missing, or does not match the labels of {namespace}"],
            fix=f"Have the namespaceSelector of the ClusterQueue {target} take in {namespace}.",
        )
    return None


def _stopped(kind: str, queue: LocalQueue | ClusterQueue, namespace: str | None) -> Obstacle:
    line = patch_command(f"{kind.lower()}s", queue["name"], {"stopPolicy": "None"}, namespace=namespace)
    evidence = [f"it has spec.stopPolicy: {queue['stop_policy']}"]
    if namespace and queue["name"] == DEFAULT_QUEUE:
        evidence.append(
            "meanwhile Kueue gives it no job that names no queue, so such a job may start outside any quota"
        )
    return Obstacle(
        reason=f"the {kind} {queue['name']} is stopped",
        evidence=evidence,
        fix="Someone stopped it on purpose, so ask the queue's administrator first.",
        command=Command(line=line, effect="The command resumes the queue, for every job that waits in it."),
    )


def misfit(pod_sets: Sequence[PodSet], queue: ClusterQueue) -> Obstacle | None:
    """Why these pods would not be admitted even if no job ran anywhere."""
    if found := queue_fit.without_flavor(pod_sets, queue):
        pods, reasons = found
        return Obstacle(
            reason=f"no flavor of the ClusterQueue {queue['name']} takes its {pods['name']} pods",
            evidence=at_most(reasons),
            fix="Give those pods the node selector and the tolerations of one of these flavors, or use another queue.",
        )
    if not (short := queue_fit.shortage(pod_sets, queue, "most")):
        return None
    asked, offered = amount(short.resource, short.asked), written(short.resource, short.offered)
    whose, scope = "it asks", "in all"
    if len(short.pod_sets) < sum(bool(queue_fit.asked_by(each, short.resource)) for each in pod_sets):
        whose, scope = f"its {listed(short.pod_sets)} pods ask", "for those pods"
    return Obstacle(
        reason=f"{whose} for {asked}, and the ClusterQueue {queue['name']} can give at most {offered}",
        evidence=at_most(
            [*_describe_requests(short, pod_sets), *(describe_quota(queue, each) for each in short.quotas)]
        ),
        fix=less_than(short.resource, short.offered, scope=scope),
    )


def less_than(resource: str, most: int, *, scope: str = "in all") -> str:
    if not most:
        return f"Use a queue that has a quota of {resource}, or have this one given some."
    return f"Ask for at most {amount(resource, most)} {scope}, or have the queue's quota raised. Waiting will not help."


def _describe_requests(short: Shortage, pod_sets: Sequence[PodSet]) -> list[str]:
    parts = (
        f"{written(short.resource, queue_fit.asked_by(each, short.resource))} for "
        + counted(each["count"], f"{each['name']} pod")
        for each in pod_sets
        if each["name"] in short.pod_sets
    )
    return [f"of {short.resource} it asks {listed(parts)}"]


def describe_quota(queue: ClusterQueue, quota: Quota) -> str:
    resource, nominal, most = quota["resource"], quota["nominal"], quota["most"]
    own = f"in the flavor {quota['flavor']}, {queue['name']} has {amount(resource, nominal)}"
    if not queue["cohort"]:
        return f"{own}, and is in no cohort to borrow from"
    if most is None:
        return f"{own}, and may borrow in the cohort {queue['cohort']}, which we may not read"
    more = written(resource, most - nominal)
    if most - nominal == quota["borrowing_limit"]:
        return f"{own}, and its borrowingLimit allows {more} more"
    return f"{own}, and can borrow {more} more, which is all that the cohort {queue['cohort']} lends"


def usable(queues: Queues, namespace: str, pod_sets: Sequence[PodSet]) -> list[str]:
    """The LocalQueues of the namespace in which we see nothing that would keep these pods out."""
    found = []
    for local in queues["local"].get(namespace, []):
        cluster = queues["cluster"].get(local["queue"])
        lacks_gpus = cluster and GPU_RESOURCE in queue_fit.uncovered(pod_sets, cluster)
        if not (closure(queues, namespace, local["name"]) or lacks_gpus or (cluster and misfit(pod_sets, cluster))):
            found.append(local["name"])
    return found
