"""From the observers, through the gate, to a report, for each way in which one of our jobs can end."""

import json
from datetime import datetime

import pytest

from seatrial import facts
from seatrial.checks.engine.judge import judge
from seatrial.checks.engine.schedule import Schedule
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.patience import Patience
from seatrial.checks.harness.run import Run, Scope
from seatrial.checks.probe import POLICY_VARIABLE, RESULT_PREFIX
from seatrial.checks.redaction.gate import redacted
from seatrial.checks.replay import type_errors
from seatrial.kube import Refused
from seatrial.kube.objects import name_of
from tests.unit.made_up import CREATED, Cluster, node, thing
from tests.unit.recordings import Recording
from tests.unit.smoke.test_runtimes import runtime

HASTY = Patience(creation=0.01, takeover=0, rank_start=0.01, stall=0.01, overtime=0, image_pull=0)
RUNNING = {"running": {"startedAt": CREATED}}
CRASHED = {"terminated": {"exitCode": 3, "reason": "Error", "startedAt": CREATED, "finishedAt": CREATED}}


class Operator(Cluster):
    """Gives each job the fate that it is told to."""

    def __init__(self, kind, check, fate, hidden=()):
        super().__init__(node("a"), node("b"), runtime(), served=[kind], hidden=hidden)
        self.check, self.fate, self.listed = check, fate, []

    def observe(self):
        run = Run(self, facts.settings_from({}), {}, None, Scope(), print, patience=HASTY)
        snapshot = Snapshot(limits=run.limits)
        Schedule(run, snapshot, None).finish([self.check])
        run.space(run.namespace).stop()
        return Snapshot.from_json(redacted(snapshot))

    def now(self):
        return datetime.fromisoformat(CREATED).timestamp() + 100

    def items(self, resource, namespace=None, labels="", keep=lambda each: each, **_):
        self.listed.append(resource.kind)
        return list(map(keep, super().items(resource, namespace, labels)))

    def get(self, resource, name, namespace):
        self.listed.append(resource.kind)
        return self.of_kind(resource.kind)[0]

    def create(self, body, strict=False):
        if self.fate == "refused" and body["kind"] in self.served:
            raise Refused(400, 'admission webhook "validator.kubeflow.org" denied the request')
        return super().create(body, strict)

    def operate(self, job):
        if self.fate == "policy":
            self.warn(job, "FailedCreate", 'admission webhook "policy" denied the request: it needs the label team')
            return
        if self.fate in ("no pods", "quota"):
            self.warn(job, "FailedCreate", "exceeded quota" if self.fate == "quota" else "it broke")
            return
        super().operate(job)
        pods = self.objects[-2:]
        for pod in pods:
            if self.fate in ("not started", "no image", "gated"):
                reason = "ErrImagePull" if self.fate == "no image" else "ContainerCreating"
                self.set(pod, "Pending", {"waiting": {"reason": reason, "message": "it broke"}})
                self.warn(pod, "FailedMount" if self.fate == "not started" else "Failed", "it broke")
            elif self.fate in ("hung", "crashed"):
                self.set(pod, "Running", RUNNING)
        if self.fate == "crashed":
            self.set(pods[1], "Failed", CRASHED)
        if self.fate == "gated":
            pods[0]["spec"]["schedulingGates"] = [{"name": "queue"}]

    def set(self, pod, phase, state):
        pod["status"] |= {"phase": phase, "startTime": CREATED}
        pod["status"]["containerStatuses"][0]["state"] = state

    def warn(self, about, reason, message):
        involved = {"kind": about["kind"], **{key: about["metadata"][key] for key in ("name", "namespace", "uid")}}
        fields = {"type": "Warning", "reason": reason, "message": message, "lastTimestamp": CREATED}
        self.objects.append(thing("Event", name_of(about) + ".1", "default", involvedObject=involved, **fields))

    def logs(self, pod, *_, timestamps=False, **__):
        rank = int(pod[-1])
        if self.fate != "trains":
            return f"{CREATED} it broke\n" if timestamps else "it broke\n"
        regression = {"rank": rank, "slope": 3.0, "offset": 1.0}
        return RESULT_PREFIX + json.dumps(regression if self.check == "operator.jobs" else Recording().results[rank])


pytestmark = [
    pytest.mark.parametrize("kind", ["PyTorchJob", "TrainJob"]),
    pytest.mark.parametrize("check", ["operator.jobs", "smoke.pytorch"]),
]


def test_nothing_more_is_read_of_a_job_that_trains(kind, check):
    cluster = Operator(kind, check, "trains")
    snapshot = cluster.observe()
    report = judge(snapshot)
    assert (report.verdict, report.trained) == ("pass", True), report.checks
    assert not {kind, "Event", "Service", "JobSet"} & set(cluster.listed)
    assert cluster.listed.count("NetworkPolicy") == (check == "operator.jobs")  # before its jobs are submitted
    assert type_errors(snapshot, unknown_keys="forbid") == []


@pytest.mark.parametrize("direction", ["Ingress", "Egress"])
def test_the_small_ranks_wait_for_a_policy_on_egress(kind, check, direction):
    cluster = Operator(kind, check, "trains")
    cluster.objects.append(thing("NetworkPolicy", "own", "default", spec={"policyTypes": [direction]}))
    cluster.observe()
    waits = POLICY_VARIABLE in json.dumps(cluster.of_kind(kind))
    assert waits == (check == "operator.jobs" and direction == "Egress")


@pytest.mark.parametrize("policy", ["CiliumNetworkPolicy", "AdminNetworkPolicy"])
def test_the_small_ranks_wait_where_a_policy_of_another_kind_may_exist(kind, check, policy):
    cluster = Operator(kind, check, "trains")
    cluster.served = {*cluster.served, policy}
    cluster.observe()
    assert (POLICY_VARIABLE in json.dumps(cluster.of_kind(kind))) == (check == "operator.jobs")


@pytest.mark.parametrize("hidden", [(), ("ResourceQuota", "NetworkPolicy", "Service", "Namespace", "JobSet")])
@pytest.mark.parametrize(
    ("fate", "id", "evidence"),
    [
        ("refused", "smoke.refused", "denied the request"),
        ("no pods", "smoke.no-pods", "it broke"),
        ("no image", "smoke.image-pull-fails", "job.image-pull-fails"),
        ("not started", "smoke.not-started", "job.mount-fails"),
        ("crashed", "smoke.rank-failed", "it broke"),
        ("hung", "smoke.hung", "it broke"),
    ],
)
def test_the_stage_at_which_a_job_stops_is_named(kind, check, fate, id, evidence, hidden):
    snapshot = Operator(kind, check, fate, hidden).observe()
    report = judge(snapshot)
    assert [finding.id for finding in report.findings] == [id], report.checks
    said = " ".join(report.findings[0].evidence)
    assert evidence in said
    assert "seatrial itself failed" not in said + report.checks[0].summary
    assert type_errors(snapshot, unknown_keys="forbid") == []


@pytest.mark.parametrize(("fate", "may_be_slow"), [("hung", True), ("refused", False)])
def test_more_patience_is_offered_only_where_a_wait_ran_out(kind, check, fate, may_be_slow):
    (finding,) = judge(Operator(kind, check, fate).observe()).findings
    assert ("--patience 3" in finding.fix) == may_be_slow


@pytest.mark.parametrize(("fate", "said"), [("quota", "has no room for the job"), ("gated", "waits in a queue")])
def test_a_full_quota_or_a_queue_is_no_fault(kind, check, fate, said):
    report = judge(Operator(kind, check, fate).observe())
    assert (report.verdict, report.findings) == ("inconclusive", ())
    assert said in report.checks[0].summary


def test_a_policy_that_refuses_the_pods_of_our_job_is_no_fault(kind, check):
    report = judge(Operator(kind, check, "policy").observe())
    assert (report.verdict, [finding.id for finding in report.findings]) == ("inconclusive", ["cluster.flags-needed"])
    assert "--label team=VALUE" in report.findings[0].fix
