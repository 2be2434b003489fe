"""Real Ray under the real KubeRay: the smoke job, and RayJobs that are stuck."""

import json
from contextlib import contextmanager
from functools import partial

import pytest

import seatrial as product
from seatrial import products
from seatrial.checks.smoke.ray_job import NO_CLOUD_LOOKUP, PATIENT_START
from seatrial.kube import PODS, Resource
from seatrial.kube.objects import is_ready, labels_of, name_of
from seatrial.lab.state import Lab
from seatrial.workloads.ray import NODE_TYPE_LABEL, RAY_JOB
from tests.lab.stuck import PLAIN, causes, example, said, state_of, why
from tests.lab.support import account_for, check, get, in_lab_shell, kubectl, probe_leftovers, scaled_to_zero, statuses
from tests.support import eventually

pytestmark = pytest.mark.slow(area="ray")
IMAGE = products.kuberay.RAY_IMAGE.reference("lab.invalid")
SECONDS = 240  # Ray starts slowly on two cores


def ray_job(name, namespace=PLAIN, *, workers=1):
    """The sound example, on the lab's image."""
    body = example("sound/rayjob", namespace)
    body["metadata"]["name"] = name
    cluster = body["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        group["template"]["metadata"] = {"labels": {"test": name}}
        group["template"]["spec"]["terminationGracePeriodSeconds"] = 1
        group["template"]["spec"]["containers"][0]["image"] = IMAGE
    head_container(body)["command"] = NO_CLOUD_LOOKUP
    head_container(body)["env"] += [
        {"name": key, "value": value} for key, value in (PATIENT_START | {"HOME": "/tmp"}).items()
    ]
    if not workers:
        del cluster["workerGroupSpecs"]
    return body


def head_container(body):
    return body["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"][0]


def pods(body):
    """By role."""
    name, namespace = body["metadata"]["name"], body["metadata"]["namespace"]
    own = (pod for pod in Lab().kube.items(PODS, namespace) if name_of(pod).startswith(f"{name}-"))
    return {labels_of(pod).get(NODE_TYPE_LABEL, "submitter"): pod for pod in own}


def status(body):
    return get("-n", body["metadata"]["namespace"], "rayjob", body["metadata"]["name"])["status"]


def submitter_log(body):
    return kubectl("-n", body["metadata"]["namespace"], "logs", f"job/{body['metadata']['name']}")


def ray_has_started(body):
    head = pods(body).get("head")
    if not head or head["status"]["phase"] != "Running":
        return False
    return "Ray runtime started" in kubectl("-n", body["metadata"]["namespace"], "logs", name_of(head))


@contextmanager
def running(*bodies):
    """Their heads start in turn, since each keeps both cores busy."""
    kube = Lab().kube
    try:
        for body in bodies:
            kube.create(body)
            eventually(partial(ray_has_started, body), SECONDS)
        yield
    finally:
        for body in bodies:
            namespace = body["metadata"]["namespace"]
            print(kubectl("-n", namespace, "get", "rayjobs,pods", "-o", "wide"))
            kube.delete(Resource.of(RAY_JOB), body["metadata"]["name"], namespace)
        eventually(lambda: not any(map(pods, bodies)), 90)


def ray_leftovers():
    ours = get("rayjobs,rayclusters", "-A")["items"]
    return [*map(name_of, ours), *probe_leftovers()]


def test_the_smoke_job_trains_in_a_queue_with_the_least_rights(tmp_path):
    report = check("--only", "operator.controllers,smoke.ray", kubeconfig=account_for(tmp_path, "--stack", Lab().stack))
    summaries = {each["id"]: each["summary"] for each in report["checks"]}
    assert (statuses(report)["smoke.ray"], report["trained"], report["findings"]) == ("pass", True, []), report
    assert f"Ray {products.kuberay.RAY_VERSION}" in summaries["smoke.ray"]
    assert "on worker-1 and worker-2" in summaries["smoke.ray"]
    assert {"KubeRay", "Kueue"} <= set(summaries["operator.controllers"].split(", "))
    eventually(lambda: not ray_leftovers(), 60)


def test_the_smoke_job_fits_a_strict_namespace():
    limits = {"type": "Container", "max": {"cpu": "1", "memory": "2Gi"}, "min": {"cpu": "100m", "memory": "64Mi"}}
    kubectl("create", "namespace", "ray-strict")
    try:
        kubectl("label", "namespace", "ray-strict", "pod-security.kubernetes.io/enforce=restricted")
        kubectl("-n", "ray-strict", "create", "quota", "small", "--hard=limits.cpu=4,limits.memory=6Gi")
        metadata = {"name": "small", "namespace": "ray-strict"}
        Lab().kube.create(
            {"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": [limits]}}
        )
        report = check("--only", "smoke.ray", "-n", "ray-strict")
        assert (statuses(report)["smoke.ray"], report["trained"]) == ("pass", True), report
    finally:
        kubectl("delete", "namespace", "ray-strict", "--wait=false")


@pytest.mark.parametrize(
    ("product_", "name"), [(products.kuberay.PRODUCT, "kuberay"), (products.kueue.PRODUCT, "kueue")]
)
def test_a_controller_that_is_down_is_the_cause_of_the_failed_smoke_job(product_, name):
    (deployment,) = get("-n", product_.namespace, "deployments")["items"]
    with scaled_to_zero(product_.namespace, name_of(deployment)):
        report = check("--only", "operator.controllers,webhook.config,smoke.ray", "--patience", "0.5", expect=1)
    (cause,) = report["findings"]
    assert (cause["id"], cause["subject"]) == ("operator.down", f"operator/{name}"), json.dumps(report)
    assert any(each["id"].startswith("smoke.") for each in cause["explains"]), json.dumps(report)
    eventually(lambda: not ray_leftovers(), 90)


def test_the_example_trains_and_ends_beside_a_mesh():
    """The healthy twin of the stuck jobs. Its submitter has no template, and would get a sidecar that never ends."""
    body = ray_job("sound", "team-b")
    with running(body):
        why(body, state="training", seconds=SECONDS, patience=1)
        kubectl("-n", "team-b", "wait", "rayjob/sound", "--for=jsonpath={.status.jobStatus}=SUCCEEDED", "--timeout=90s")
        eventually(lambda: state_of(body) == "succeeded", 90)
        assert "trained: y = 3.00x + 1.00" in submitter_log(body)
        assert [each["name"] for each in pods(body)["submitter"]["spec"]["containers"]] == ["ray-job-submitter"]
        assert why(body, state="succeeded").trained


def test_a_stuck_head_stuck_workers_and_a_stuck_submitter(tmp_path):
    head, workers, submitter = ray_job("head", workers=0), ray_job("workers"), ray_job("submitter", workers=0)
    head_container(head)["readinessProbe"] = {"httpGet": {"port": 8000, "path": "/healthz"}, "periodSeconds": 5}
    submitter["spec"]["rayClusterSpec"]["headGroupSpec"]["rayStartParams"]["dashboard-host"] = "127.0.0.1"
    # Once its workers are let in, this job goes on to fail in a task.
    program = next(each for each in head_container(workers)["env"] if each["name"] == "PROGRAM")
    program["value"] = program["value"].replace("- self.targets", "- self.labels")
    only_dashboard = {
        "podSelector": {"matchLabels": {"test": "workers"}},
        "policyTypes": ["Ingress"],
        "ingress": [{"ports": [{"port": 8265}]}],
    }
    metadata = {"name": "only-dashboard", "namespace": PLAIN}
    Lab().kube.create(
        {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": only_dashboard}
    )
    try:
        with running(workers, head, submitter):
            report = why(workers, "job.ray-worker-waits", seconds=SECONDS)
            assert "The network policy only-dashboard blocks" in said(report)
            assert (is_ready(pods(workers)["head"]), pods(workers)["worker"]["status"]["phase"]) == (True, "Pending")
            in_lab_shell(report.findings[0].fix_command)

            assert "listens only on 127.0.0.1" in said(why(submitter, "job.ray-submitter-waits", seconds=SECONDS))
            assert "submitted successfully" not in submitter_log(submitter)
            (tmp_path / "job.json").write_text(json.dumps(submitter))
            assert causes(product.lint([tmp_path / "job.json"], offline=True)) == ["job.conflicting-fields"]

            assert ":8000/healthz" in said(why(head, "job.ray-not-ready", seconds=SECONDS))
            assert (status(head)["jobDeploymentStatus"], list(pods(head))) == ("Initializing", ["head"])

            eventually(lambda: state_of(workers) == "failed", SECONDS)
            report = why(workers, "job.ray-entrypoint-failed")
            assert "AttributeError: 'Shard' object has no attribute 'labels'" in report.findings[0].summary
    finally:
        kubectl("-n", PLAIN, "delete", "networkpolicy", "only-dashboard")
