"""Queued jobs, by what Kueue and Volcano say of them. In test_queue_quotas.py the queues themselves can be read."""

import pytest

from tests.unit.job_cluster import NAMESPACE, UID, outcome, said, serving

WORKLOADS, POD_GROUPS = "/apis/kueue.x-k8s.io/v1beta2/workloads", "/apis/scheduling.volcano.sh/v1beta1/podgroups"
OWNED = {"name": "entry", "namespace": NAMESPACE, "uid": "entry", "ownerReferences": [{"uid": UID}]}
QUEUED = ("pass", "queued", [])
GPU = "nvidia.com/gpu"
FLAVORS = "couldn't assign flavors to pod set worker: "


def busy(flavor, resource=GPU):
    return f"insufficient unused quota for {resource} in flavor {flavor}, 2 more needed"


def small(flavor):
    sums = "previously considered podsets requests (0) + current podset request (16) > maximum capacity (8)"
    return f"insufficient quota for {GPU} in flavor {flavor}, {sums}"


def condition(type, status, reason, message):
    return {"type": type, "status": status, "reason": reason, "message": message}


@pytest.fixture
def cluster(tmp_path):
    with serving(tmp_path) as served:
        yield served


def in_kueue(cluster, *conditions, age=100, **spec):
    cluster.submit(runPolicy={"suspend": True}, age=age)
    cluster.job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = "main"
    workload = {"kind": "Workload", "metadata": OWNED, "spec": {"queueName": "main", **spec}}
    cluster.lists[WORKLOADS] = [workload | {"status": {"conditions": conditions}}] if conditions else []


@pytest.mark.parametrize(
    ("reason", "message", "cause"),
    [
        ("Inadmissible", "LocalQueue main doesn't exist", "job.queue-missing"),
        ("Misconfigured", "LocalQueue main doesn't exist", "job.queue-missing"),
        ("Inadmissible", "LocalQueue main is inactive", "job.queue-closed"),
        ("Inadmissible", "ClusterQueue all doesn't exist", "job.queue-closed"),
        ("Suspended", "ClusterQueue all is stopped", "job.queue-closed"),
        ("Pending", FLAVORS + small("a100"), "job.never-admitted"),
        ("ExceedsMaxQuota", FLAVORS + small("a100"), "job.never-admitted"),
        ("Pending", f"{FLAVORS}{small('a100')}, {busy('a100', 'cpu')}", "job.never-admitted"),
        ("Pending", f"{FLAVORS}flavor t4 doesn't match node affinity, {small('a100')}", "job.never-admitted"),
        ("Pending", f"{FLAVORS}untolerated taint {{spot true NoSchedule <nil>}} in flavor t4", "job.never-admitted"),
        ("Pending", f"{FLAVORS}resource {GPU} unavailable in ClusterQueue", "job.never-admitted"),
        ("Pending", "workload namespace doesn't match ClusterQueue selector", "job.never-admitted"),
        ("Pending", FLAVORS + busy("a100"), None),
        ("WaitingForQuota", FLAVORS + busy("a100"), None),
        ("Pending", f"{FLAVORS}{small('t4')}, {busy('a100')}", None),
        ("Pending", f"{FLAVORS}{busy('a100')}. Pending the preemption of 1 workload(s)", None),
    ],
)
def test_what_kueue_can_never_admit_is_stuck(cluster, reason, message, cause):
    in_kueue(cluster, condition("QuotaReserved", "False", reason, message))
    report = cluster.why()
    assert outcome(report) == (("fail", "stuck", [cause]) if cause else QUEUED)
    assert message in (said(report) if cause else report.jobs[0].summary)
    assert "preempted" not in report.jobs[0].summary


def test_a_deactivated_workload(cluster):
    in_kueue(cluster, condition("Evicted", "True", "Deactivated", "The workload is deactivated"), active=False)
    assert outcome(cluster.why()) == ("fail", "stuck", ["job.never-admitted"])


@pytest.mark.parametrize("has_pods", [False, True])
def test_a_preempted_job_says_so(cluster, has_pods):
    message = "Preempted to accommodate a workload (UID: 1, JobUID: 2) due to reclamation within the cohort"
    conditions = [condition("Evicted", "True", "Preempted", message)]
    if has_pods:  # it keeps its quota until they are gone
        cluster.start([], [])
        conditions += [condition("QuotaReserved", "True", "QuotaReserved", ""), condition("Admitted", "True", "", "")]
    else:
        conditions += [condition("QuotaReserved", "False", "Pending", FLAVORS + busy("a100"))]
    in_kueue(cluster, *conditions)
    report = cluster.why()
    assert outcome(report) == QUEUED
    assert f"was preempted ({message}), and waits in Kueue's queue main" in report.jobs[0].summary


@pytest.mark.parametrize(
    ("age", "may_list", "expected"),
    [
        (3, True, QUEUED),
        (300, True, ("fail", "stuck", ["job.not-queued"])),
        (300, False, ("inconclusive", "queued", [])),
    ],
)
def test_a_job_with_no_workload(cluster, age, may_list, expected):
    in_kueue(cluster, age=age)
    if not may_list:
        cluster.forbidden.add("workloads")
    assert outcome(cluster.why()) == expected


def in_volcano(cluster, limits, workers=1, min_member=None):
    cluster.submit(limits=limits, workers=workers)
    message = "2/2 tasks in gang unschedulable: pod group is not ready, 2 Pending, 2 minAvailable"
    status = {"phase": "Pending", "conditions": [condition("Unschedulable", "True", "NotEnoughResources", message)]}
    spec = {"queue": "default", "minMember": min_member or workers + 1}
    cluster.lists[POD_GROUPS] = [{"kind": "PodGroup", "metadata": OWNED, "spec": spec, "status": status}]


@pytest.mark.parametrize(
    ("limits", "workers", "min_member", "words"),
    [
        ({GPU: 8}, 1, None, "asks for 8 of nvidia.com/gpu, and no node has more than 4"),
        ({"memory": "1Ti"}, 1, None, "no node has more than 64Gi"),
        ({"amd.com/gpu": 1}, 1, None, "no node has more than 0"),
        ({GPU: 3}, 3, None, "4 pods must start together, and the nodes could hold 3"),
        ({GPU: 4}, 2, None, "its pods ask for 12 of nvidia.com/gpu, and all nodes have 8"),
        ({GPU: 4}, 3, 2, None),
        ({GPU: 4, "cpu": "7500m"}, 1, None, None),
    ],
)
def test_what_volcano_can_never_place_is_stuck(cluster, limits, workers, min_member, words):
    in_volcano(cluster, limits, workers, min_member)
    report = cluster.why()
    assert outcome(report) == (("fail", "stuck", ["job.gang-too-big"]) if words else QUEUED)
    assert (words or "") in said(report)


def test_volcanos_job_does_not_pass_where_the_nodes_are_hidden(cluster):
    in_volcano(cluster, {GPU: 8})
    cluster.forbidden.add("nodes")
    assert outcome(cluster.why()) == ("inconclusive", "queued", [])


def test_a_job_that_volcano_preempted_says_so(cluster):
    in_volcano(cluster, {GPU: 1})
    event = {"type": "Normal", "reason": "Evict", "message": "preempt", "lastTimestamp": "2026-01-01T00:00:00Z"}
    cluster.lists["/api/v1/events"] = [event | {"involvedObject": {"kind": "PodGroup", "uid": "entry"}}]
    assert "was preempted" in cluster.why().jobs[0].summary
