"""queue.admits, and our other jobs in a queue, against a made-up Kueue."""

import pytest

from seatrial.checks.harness import pods, queue_room
from seatrial.kube import KubeError
from seatrial.kube.objects import labels_of
from seatrial.names import KUEUE_LABEL
from tests.unit.harness.test_limits import Site
from tests.unit.made_up import outcome, thing
from tests.unit.queues import GPU, cluster_queue, condition, gpus, kueue_object, local_queue

LOCAL = local_queue("default", "default", "ours")
RECLAIMS = {"preemption": {"reclaimWithinCohort": "Any"}}
FLAVORS = "couldn't assign flavors to pod set main: "
ADMITTED = [condition("QuotaReserved"), condition("Admitted")]


def pending(message):
    return [condition("QuotaReserved", "False", "Pending", FLAVORS + message)]


class Kueue(Site):
    """It gives each job of a kind that it manages a Workload with these conditions, or none if they are None."""

    def __init__(self, *queues, conditions=ADMITTED, manages=("Job", "PyTorchJob"), hidden=()):
        queues = queues or [cluster_queue("ours", gpus(2))]
        super().__init__(LOCAL, *queues, admit=self.hold, served=["LocalQueue", "Workload"])
        self.conditions, self.manages, self.hidden = conditions, manages, hidden

    def hold(self, body):
        if body["kind"] in self.manages and body["spec"].get("parallelism") != 0:
            body["metadata"]["labels"] = {KUEUE_LABEL: "default"} | labels_of(body)
            body["spec"]["suspend"] = True

    def create(self, body, strict=False, dry_run=False):
        made = super().create(body, strict, dry_run)
        if not dry_run and KUEUE_LABEL in labels_of(made) and self.conditions is not None:
            workload = kueue_object("Workload", "own", "default", spec={}, status={"conditions": self.conditions})
            workload["metadata"]["labels"] = {"kueue.x-k8s.io/job-uid": made["metadata"]["uid"]}
            self.objects.append(workload)
        return made

    def queued(self):
        return [each["kind"] for each in self.made if KUEUE_LABEL in labels_of(each)]


STRICT = cluster_queue("ours", gpus(2), queueingStrategy="StrictFIFO", status={"pendingWorkloads": 1})
CASES = {
    "sound": (Kueue, "pass", None),
    "only an operator's kind": (lambda: Kueue(manages=["PyTorchJob"]), "pass", None),
    "full": (
        lambda: Kueue(conditions=pending("insufficient unused quota for cpu in flavor any")),
        "inconclusive",
        None,
    ),
    "behind others": (lambda: Kueue(STRICT, conditions=[]), "inconclusive", None),
    "tainted": (lambda: Kueue(conditions=pending("untolerated taint {a} in flavor any")), "inconclusive", None),
    "hidden": (lambda: Kueue(hidden=["Cohort", "ClusterQueue"]), "inconclusive", None),
    "stopped": (lambda: Kueue(cluster_queue("ours", gpus(2), stopPolicy="Hold")), "fail", "queue.closed"),
    "no quota": (
        lambda: Kueue(conditions=pending("insufficient quota for cpu in flavor any")),
        "fail",
        "queue.refuses",
    ),
    "only GPUs": (
        lambda: Kueue(conditions=pending("resource cpu unavailable in ClusterQueue")),
        "inconclusive",
        "queue.refuses",
    ),
    "no Workload": (lambda: Kueue(conditions=None), "fail", "queue.no-answer"),
    "no condition": (lambda: Kueue(conditions=[]), "fail", "queue.no-answer"),
    "manages nothing": (lambda: Kueue(manages=[]), "inconclusive", "queue.bypassed"),
}


@pytest.mark.parametrize("name", CASES)
def test_each_state_of_a_queue(name):
    make, verdict, cause = CASES[name]
    report = make().check("queue.admits")
    assert outcome(report) == (verdict, [f"{cause} namespace/default/localqueue/default"] if cause else []), report
    assert "seatrial itself failed" not in report.checks[0].summary


def test_nothing_is_made_without_kueue():
    cluster = Site()
    assert (cluster.check("queue.admits").checks[0].status, cluster.made) == ("skipped", [])


def test_no_job_is_submitted_where_it_would_preempt(monkeypatch):
    monkeypatch.setattr(queue_room, "RELEASE_SECONDS", 0)
    full = cluster_queue("ours", gpus(2), others=["cpu"], preemption={"withinClusterQueue": "LowerPriority"})
    full["status"]["flavorsReservation"][0]["resources"].append({"name": "cpu", "total": "1Ti"})
    cluster = Kueue(full)
    report = cluster.check("queue.admits", "operator.jobs")
    assert (outcome(report), cluster.queued()) == (("inconclusive", []), [])
    assert all("would preempt another" in each.summary for each in report.checks)


@pytest.mark.parametrize(
    ("borrowed", "options", "hidden", "refusal"),
    [
        (0, RECLAIMS, [], None),
        (1, RECLAIMS, [], "it needs 2 of nvidia.com/gpu, and 1 is free"),
        (1, {}, [], None),
        (0, RECLAIMS, ["ClusterQueue"], "might preempt"),
    ],
)
def test_we_take_back_no_borrowed_gpu(monkeypatch, borrowed, options, hidden, refusal):
    monkeypatch.setattr(queue_room, "RELEASE_SECONDS", 0)
    queues = (
        cluster_queue("ours", gpus(2), "all", **options),
        cluster_queue("theirs", gpus(2), "all", used=2 + borrowed),
    )
    pod = {"containers": [{"resources": {"limits": {GPU: 2}}}]}
    job = {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}}
    if not refusal:
        queue_room.require_room(Kueue(*queues), "default", "default", job)
        return
    with pytest.raises(KubeError, match=refusal):
        queue_room.require_room(Kueue(*queues, hidden=hidden), "default", "default", job)


def test_a_pod_of_ours_behind_kueues_gate_is_no_pod_that_fails_to_start():
    spec = {"containers": [{"name": "probe", "image": "a"}], "schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}
    pod = thing("Pod", "probe", "default", spec=spec, status={"phase": "Pending"})
    with pytest.raises(KubeError, match="waits in a queue"):
        pods.describe(Kueue().run(), pod, "probe")
