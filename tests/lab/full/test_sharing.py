"""Two teams with two GPUs each, on a lab that has four."""

import json

import pytest

from seatrial import stacks, workloads
from seatrial.components.queues.kinds import CLUSTER_QUEUES
from seatrial.kube import KubeError
from seatrial.kube.objects import holds
from seatrial.lab.state import Lab
from seatrial.products.kueue import QUEUE_LABEL
from tests.lab.full.shares import GPU, Holder, await_waiting, cleared, gpu_pod, is_admitted, phase_of, workload_of
from tests.lab.jobs import Job
from tests.lab.support import causes, check, get, in_lab_shell, kubectl, pod, scaled_to_zero
from tests.support import ROOT, eventually

pytestmark = pytest.mark.slow(area="queues")
STACK = stacks.load("lab-full", ROOT)


@pytest.fixture(autouse=True)
def _free_gpus():
    with cleared("team-a", "team-b"):
        yield


def batch_job(namespace, name, limits):
    template = {"spec": pod(name, namespace, "true", container={"resources": {"limits": limits}})["spec"]}
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}}


def test_a_second_up_changes_nothing():
    in_lab_shell("pulumi up -s lab-full --yes --skip-preview --expect-no-changes --diff")


def test_a_team_borrows_idle_gpus_and_gives_them_back():
    borrower = Holder("team-a", "borrower", 2, 2, "high").start()
    assert workload_of("team-a", "borrower")["spec"]["queueName"] == "default"

    owner = Holder("team-b", "owner", 1, 1, "low").start()
    borrower.await_waiting()
    (eviction,) = workload_of("team-a", "borrower")["status"]["schedulingStats"]["evictions"]
    assert eviction["reason"] == "Preempted"

    owner.finish()  # within its share, so the borrower's priority cannot stop it
    assert "schedulingStats" not in workload_of("team-b", "owner")["status"]
    borrower.finish()


def test_two_jobs_that_each_need_most_of_the_gpus_both_finish():
    jobs = [Holder(team, "large", 2, 1).submit() for team in ("team-a", "team-b")]
    (first,) = eventually(lambda: [job for job in jobs if not job.is_suspended()])
    (second,) = (job for job in jobs if job is not first)
    second.await_waiting()
    first.finish()
    second.finish()


def test_bare_pods_borrow_and_give_back_as_jobs_do():
    kube = Lab().kube
    for name in ("first", "second"):
        kube.create(gpu_pod("team-a", name, 2))
        eventually(lambda name=name: phase_of("team-a", name) == "Running")
    with pytest.raises(KubeError, match="exceeded quota"):
        kube.create(gpu_pod("team-a", "third", 1))

    kube.create(gpu_pod("team-b", "owner", 2))
    eventually(lambda: phase_of("team-b", "owner") == "Running")
    assert {phase_of("team-a", name) for name in ("first", "second")} == {"Running", None}
    kube.create(gpu_pod("team-a", "third", 1))
    await_waiting("team-a", "third")
    assert get("pod", "third", "-n", "team-a")["spec"]["schedulingGates"]


def test_a_resource_without_a_quota_holds_no_job_back():
    limits = {GPU: 1, "memory": "64Mi", "ephemeral-storage": "1Gi", "rdma/hca": 1, "hugepages-2Mi": "2Mi"}
    Lab().kube.create(batch_job("team-a", "too-large", {GPU: 5}))
    Lab().kube.create(batch_job("team-a", "rdma", limits))
    eventually(lambda: is_admitted("team-a", "rdma"))
    await_waiting("team-a", "too-large")


@pytest.mark.parametrize(
    "kind",
    [kind for kind in STACK.operators.kinds() if kind.operator not in ("kuberay", "trainer")],
    ids=lambda kind: kind.kind,
)
def test_a_job_that_names_no_queue_goes_to_its_teams(kind):
    made = Lab().kube.create(Job(kind, "team-a").body, dry_run=True)
    assert (made["metadata"]["labels"][QUEUE_LABEL], workloads.state(made)) == ("default", "suspended")


@pytest.mark.parametrize("sets_grace_period", [False, True])
def test_a_train_job_trains_even_with_a_field_that_kueue_would_drop(sets_grace_period):
    job = Job(workloads.TRAIN_JOB, "team-a")
    (patch,) = job.body["spec"]["runtimePatches"]
    if not sets_grace_period:
        (ranks,) = patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]
        del ranks["template"]["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
    job.submit().assert_trained(60)
    assert bool(workload_of("team-a", job.name)) != sets_grace_period


@pytest.mark.parametrize("autoscales", [False, True])
def test_a_ray_cluster_is_queued_whole_unless_it_autoscales(autoscales):
    head = {"template": {"spec": {"containers": [{"name": "ray", "image": "lab.invalid/ray"}]}}}
    body = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": "ray", "namespace": "team-a"}}
    body["spec"] = {"enableInTreeAutoscaling": autoscales, "headGroupSpec": head}
    made = Lab().kube.create(body, dry_run=True)
    assert (QUEUE_LABEL in made["metadata"].get("labels", {})) != autoscales


def test_a_team_reads_the_queues_and_changes_none():
    member = ("--as", "somebody", "--as-group", "team-a")
    assert all(holds(each, "Active") for each in get("clusterqueues", *member)["items"])
    assert get("localqueue", "default", "-n", "team-a", *member)["spec"]["clusterQueue"] == "team-a"
    kubectl("get", "workloads.kueue.x-k8s.io", "-n", "team-a", *member)
    kubectl("get", "workloads.kueue.x-k8s.io", "-n", "team-b", *member, expect=1)
    kubectl("patch", "clusterqueue", "team-a", "--type=merge", "-p", json.dumps({"spec": {}}), *member, expect=1)


def test_a_queue_that_was_edited_by_hand_has_drifted():
    def set_reclaim(policy):
        Lab().kube.patch(CLUSTER_QUEUES, "team-a", None, {"spec": {"preemption": {"reclaimWithinCohort": policy}}})

    assert causes(check("--only", "stack.drift")) == []
    set_reclaim("Never")
    try:
        assert causes(check("--only", "stack.drift", expect=1)) == [("stack.drifted", "namespace/team-a")]
    finally:
        set_reclaim("Any")


def test_while_kueue_is_down_only_what_needs_a_queue_is_refused():
    kube = Lab().kube
    with scaled_to_zero("kueue-system", "kueue-controller-manager"):
        for namespace in ("kube-system", "default"):
            kube.create(gpu_pod(namespace, "outside", 1), dry_run=True)
            kube.create(batch_job(namespace, "outside", {}), dry_run=True)
        kube.create(pod("no-gpu", "team-a", "true"), dry_run=True)
        for body in (gpu_pod("team-a", "gpu", 1), batch_job("team-a", "job", {})):
            with pytest.raises(KubeError, match=r"kueue\.x-k8s\.io"):
                kube.create(body, dry_run=True)
