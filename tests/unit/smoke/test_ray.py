"""`smoke.ray`, from its observer to a report, for each way in which its job can end."""

import copy
import json

import pytest

from seatrial.checks.engine.judge import judge
from seatrial.checks.probe import RESULT_PREFIX
from seatrial.checks.replay import type_errors
from seatrial.kube.objects import name_of
from tests.unit.jobs.ray_jobs import WAITS_FOR_DASHBOARD, recorded
from tests.unit.made_up import CREATED
from tests.unit.recordings import Recording
from tests.unit.smoke.test_launch import RUNNING, Operator

ENDED = {"terminated": {"exitCode": 0, "startedAt": CREATED, "finishedAt": CREATED}}
SHARED_FIELDS = ("rank", "world_size", "losses", "weights", "single_process_weights")


def ray_results(pods):
    return {
        pod: {key: result[key] for key in SHARED_FIELDS} | {"version": "2.54.0"}
        for pod, result in zip(pods, Recording().results, strict=True)
    }


class KubeRay(Operator):
    def __init__(self, fate, kind="RayJob"):
        super().__init__(kind, "smoke.ray", fate)

    def now(self):
        return super().now() + 200

    def delete(self, *_, **__):
        pass

    def create(self, body, strict=False):
        made = super().create(body, strict)
        if body["kind"] == "RayJob":
            self.objects.append(made)
            self.run(made)
        return made

    def run(self, job):
        job["status"] = {"jobStatus": "SUCCEEDED", "jobDeploymentStatus": "Complete"}
        if self.fate not in ("trains", "wrong"):
            job["status"] = {"jobDeploymentStatus": "Running"}
        if self.fate == "no pods":
            return
        cluster = job["spec"]["rayClusterSpec"]
        head = self.add(job, "head", cluster["headGroupSpec"]["template"], {"ray.io/node-type": "head"})
        labels = {"ray.io/node-type": "worker", "ray.io/group": "workers"}
        self.add(job, "worker", cluster["workerGroupSpecs"][0]["template"], labels)
        if self.fate == "head unready":
            head["status"]["conditions"] = [{"type": "Ready", "status": "False", "reason": "ContainersNotReady"}]
        elif self.fate == "submitter refused":
            self.warn(job, "FailedToCreateRayJobSubmitter", "it broke")
        else:
            submitter = self.add(job, "submitter", job["spec"]["submitterPodTemplate"], {})
            submitter["metadata"]["ownerReferences"] = [{"kind": "Job", "uid": "job"}]
            if self.fate != "no dashboard":
                self.set(submitter, "Succeeded", ENDED)

    def add(self, job, name, template, labels):
        metadata = job["metadata"] | {"name": name, "uid": name, "labels": template["metadata"]["labels"] | labels}
        spec = copy.deepcopy(template["spec"]) | {
            "nodeName": "ab"[name == "head"],
            "schedulerName": "default-scheduler",
        }
        status = {"containerStatuses": [{"name": "ray"}], "conditions": [{"type": "Ready", "status": "True"}]}
        self.objects.append(pod := {"kind": "Pod", "metadata": metadata, "spec": spec, "status": status})
        self.set(pod, "Running", RUNNING)
        return pod

    def logs(self, pod, *_, timestamps=False, **__):
        results = ray_results(["head", "worker"])
        if self.fate == "wrong":
            results["worker"]["weights"] = [0.0] * len(results["worker"]["weights"])
        by_fate = {"no dashboard": WAITS_FOR_DASHBOARD, "raises": recorded("task-raises.log")}
        lines = by_fate.get(self.fate, [RESULT_PREFIX + json.dumps(results)])
        if pod != "submitter":
            lines = recorded("head.log")
        return "".join(f"{CREATED} {line}\n" if timestamps else f"{line}\n" for line in lines)


def test_it_passes_when_the_job_has_trained_and_kuberay_says_so():
    snapshot = KubeRay("trains").observe()
    report = judge(snapshot)
    assert (report.verdict, report.trained) == ("pass", True), report.checks
    assert report.checks[0].summary.startswith("on a and b: loss")
    assert type_errors(snapshot, unknown_keys="forbid") == []


def test_it_is_skipped_without_kuberay():
    cluster = KubeRay("trains", kind="PyTorchJob")
    (result,) = judge(cluster.observe()).checks
    assert (result.status, cluster.made) == ("skipped", [])


@pytest.mark.parametrize(
    ("fate", "id", "evidence"),
    [
        ("refused", "smoke.refused", "denied the request"),
        ("no pods", "smoke.no-pods", "it has 0 pods"),
        ("head unready", "smoke.not-started", "job.ray-not-ready"),
        ("submitter refused", "smoke.no-pods", "it broke"),
        ("no dashboard", "smoke.hung", "job.ray-submitter-waits"),
        ("raises", "smoke.rank-failed", "KeyError: 'lr'"),
        ("wrong", "smoke.wrong-result", "the weights of ranks"),
        ("unreported", "smoke.ray-not-marked-done", "its jobStatus is empty"),
    ],
)
def test_the_stage_at_which_it_stops_is_named(fate, id, evidence):
    snapshot = KubeRay(fate).observe()
    report = judge(snapshot)
    assert (report.verdict, [finding.id for finding in report.findings]) == ("fail", [id]), report.checks
    said = " ".join(report.findings[0].evidence)
    assert evidence in said
    assert "seatrial itself failed" not in said + report.checks[0].summary
    assert type_errors(snapshot, unknown_keys="forbid") == []


def test_the_head_and_the_worker_are_kept_apart_and_the_submitter_is_not():
    cluster = KubeRay("trains")
    cluster.observe()
    pods = {name_of(pod): pod["spec"] for pod in cluster.objects if pod["kind"] == "Pod"}
    assert [name for name, spec in pods.items() if "podAntiAffinity" in spec["affinity"]] == ["head", "worker"]
    assert all(spec["securityContext"]["runAsNonRoot"] for spec in pods.values())
