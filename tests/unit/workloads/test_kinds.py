"""Each kind answers for itself, and a new one is one file."""

import re
import sys

import pytest

from seatrial import workloads
from seatrial.checks.files import shapes
from seatrial.checks.redaction.allowed_fields import allowed
from seatrial.checks.spec import Spec, judge
from seatrial.workloads import BATCH_JOB, JOB_SET, MPI, TRAIN_JOB, Workload

POD = {"restartPolicy": "Never", "containers": [{"name": "node", "image": "x", "env": [], "command": ["train"]}]}
NEW_KIND = """
from seatrial.workloads.base import Workload

TASK = Workload(api_version="example.com/v1", kind="Task", plural="tasks", job_label="example.com/task")
"""


def batch_job(**spec):
    return {**BATCH_JOB.header, "metadata": {"name": "a"}, "spec": {"template": {"spec": POD}, **spec}}


def test_the_operators_kinds_keep_their_order():
    names = "JAXJob PaddleJob PyTorchJob TFJob XGBoostJob MPIJob MPIJob TrainJob JobSet AdaptDLJob RayJob RayCluster"
    assert " ".join(kind.kind for kind in workloads.OPERATOR_KINDS) == names
    assert BATCH_JOB in workloads.KINDS


def test_a_new_file_is_found(tmp_path, monkeypatch):
    (tmp_path / "task.py").write_text(NEW_KIND)
    monkeypatch.setattr(workloads, "__path__", [*workloads.__path__, str(tmp_path)])
    try:
        assert [kind.kind for kind in workloads._find_kinds()] == [*(kind.kind for kind in workloads.KINDS), "Task"]
    finally:
        del sys.modules["seatrial.workloads.task"], workloads.task


def test_a_kind_with_no_field_table_still_has_its_spec_judged():
    kind = Workload(api_version="example.com/v1", kind="Task", plural="tasks", job_label="example.com/task")
    spec = {"anything": 1, "template": {"spec": {"containers": [{"name": "main"}]}}}
    job = {**kind.header, "metadata": {"name": "a"}, "spec": spec}
    assert shapes.conform(kind, job) == (job, [])
    assert [(rule.id, claim.subject) for rule, claim in judge(Spec(kind, job)).claims] == [
        ("job.invalid-pod", "task/a")
    ]


def test_a_rule_that_raises_leaves_the_claims_of_the_others(monkeypatch):
    monkeypatch.delenv("SEATRIAL_DEBUG", raising=False)
    judgement = judge(Spec(BATCH_JOB, batch_job(template={"spec": POD | {"volumes": [1]}}) | {"metadata": {}}))
    assert [rule.id for rule, _ in judgement.claims] == ["job.bad-name"]
    assert re.search(r"the rule job\.[\w-]+ raised AttributeError", judgement.errors["job.spec"])


@pytest.mark.parametrize(
    "kind", [kind for kind in workloads.KINDS if kind.trial_order and not kind.uses_runtime], ids=lambda kind: kind.kind
)
def test_a_trial_has_two_ranks(kind):
    job = {"spec": kind.trial_spec({"spec": POD}, lambda rank: ["rank", str(rank)])}
    assert sum(role.replicas for role in kind.roles(job)) == 2
    assert sum(role.replicas for role in kind.roles(allowed(job))) == 2


def test_a_jobs_own_selector_finds_its_pods_and_survives_in_a_bundle():
    expressions = [{"key": "tier", "operator": "In", "values": ["a", "b"]}, {"key": "old", "operator": "DoesNotExist"}]
    selector = {"matchLabels": {"app": "x"}, "matchExpressions": expressions}
    assert BATCH_JOB.pod_selector(batch_job(selector=selector)) == "job-name=a"
    manual = allowed(batch_job(selector=selector, manualSelector=True))
    assert BATCH_JOB.pod_selector(manual) == "app=x,tier in (a,b),!old"


def test_only_the_ranks_of_an_indexed_job_meet():
    assert not BATCH_JOB.ranks_meet(batch_job(parallelism=2))
    assert not BATCH_JOB.ranks_meet(batch_job(completionMode="Indexed", completions=9))
    assert BATCH_JOB.ranks_meet(batch_job(completionMode="Indexed", completions=2, parallelism=2))


def test_only_the_launcher_of_an_mpijob_runs_the_program():
    assert [role for role in MPI.role_names if MPI.is_rank(role)] == ["Launcher"]


def test_a_trainjob_runs_as_a_jobset_made_from_its_runtime():
    entry = {"name": "node", "template": {"spec": {"template": {"spec": POD}}}}
    runtime = {"spec": {"template": {"spec": {"replicatedJobs": [entry]}}}}
    spec = {"runtimeRef": {"name": "torch"}, "trainer": {"numNodes": 3, "image": "mine"}}
    job = {"metadata": {"name": "a", "namespace": "b"}, "spec": spec}
    (role,) = JOB_SET.roles(TRAIN_JOB.child_from(job, runtime))
    assert (role.replicas, role.pod["containers"][0]["image"], POD["containers"][0]["image"]) == (3, "mine", "x")
    assert TRAIN_JOB.runtime_of(job).namespace is None
    overrides = [{"targetJobs": [{"name": "node"}], "spec": {"nodeSelector": {"pool": "a"}}}]
    assert TRAIN_JOB.child_from(job | {"spec": spec | {"podTemplateOverrides": overrides}}, runtime) is None


def test_only_a_patch_that_changes_something_hides_a_train_jobs_pods():
    runtime = {"spec": {"template": {"spec": {"replicatedJobs": []}}}}
    empty = {
        "manager": "kueue.x-k8s.io/manager",
        "time": "2026-01-01T00:00:00Z",
        "trainingRuntimeSpec": {"template": {}},
    }
    job = {"metadata": {"name": "a", "namespace": "b"}, "spec": {"runtimePatches": [empty]}}
    assert workloads.TRAIN_JOB.child_from(job, runtime)["kind"] == "JobSet"
    empty["trainingRuntimeSpec"]["template"]["spec"] = {"replicatedJobs": [{"name": "node"}]}
    assert workloads.TRAIN_JOB.child_from(job, runtime) is None
