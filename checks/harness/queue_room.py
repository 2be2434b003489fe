"""Keeps our own jobs from preempting anyone's. A queue that is within its quota does so whatever the job's priority."""

import time

from seatrial import workloads
from seatrial.checks.harness import kueue, queue_fit
from seatrial.checks.harness.queue_fit import PodSet
from seatrial.kube import Kube, KubeError, Object
from seatrial.quantities import written
from seatrial.workloads.records import mapping_at

RELEASE_SECONDS = 3  # for Kueue to take back the quota of a job of ours that has just ended
UNSEEN = "we may not list Kueue's ClusterQueues and Cohorts, so our job might preempt another; see `seatrial rbac`"


def require_room(kube: Kube, namespace: str, queue: str, body: Object) -> None:
    """Raises if Kueue could make room for this job only at another's cost."""
    deadline = time.monotonic() + RELEASE_SECONDS
    while reason := _would_preempt(kube, namespace, queue, _pod_sets(body)):
        if time.monotonic() > deadline:
            raise KubeError(f"the queue {queue} of {namespace} is full, and our job would preempt another: {reason}")
        time.sleep(1)


def _would_preempt(kube: Kube, namespace: str, queue: str, pod_sets: list[PodSet]) -> str:
    queues = kueue.read_queues(kube, [namespace])
    local, cluster = kueue.behind(queues, namespace, queue)
    is_hidden = local["queue"] not in queues["cluster"] if local else namespace not in queues["local"]
    takes_devices = any("/" in name and amount for each in pod_sets for name, amount in each["requests"].items())
    if takes_devices and (is_hidden or (cluster and cluster["preempts"] and not kueue.is_fully_known(cluster))):
        raise KubeError(UNSEEN)
    if not cluster or not cluster["preempts"] or queue_fit.shortage(pod_sets, cluster, "most"):
        return ""
    if not (short := queue_fit.shortage(pod_sets, cluster, "free")):
        return ""
    asked, free = (written(short.resource, each) for each in (short.asked, short.offered))
    return f"it needs {asked} of {short.resource}, and {free} is free"


def _pod_sets(body: Object) -> list[PodSet]:
    kind = workloads.any_kind_of(body)
    if not kind.uses_runtime:
        return [queue_fit.pod_set(role.name, role.replicas, role.pod) for role in kind.roles(body)]
    trainer = mapping_at(body, "spec.trainer")
    pod = {"containers": [{"resources": trainer.get("resourcesPerNode")}], "tolerations": [{"operator": "Exists"}]}
    return [queue_fit.pod_set("node", trainer.get("numNodes", 1), pod)]
