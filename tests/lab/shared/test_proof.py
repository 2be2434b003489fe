"""What `check` must really have run before it passes, and what it leaves when it is killed."""

import json
import subprocess

import pytest

from seatrial.kube import PODS
from seatrial.kube.objects import name_of
from seatrial.lab.state import Lab
from tests.lab.support import causes, check, create, get, kubeconfig_of, kubectl, pod, probe_leftovers, project_with
from tests.support import SEATRIAL, eventually

pytestmark = pytest.mark.slow(area="safety")
WORKERS = ("worker-1", "worker-2")


def test_with_every_gpu_busy_nothing_is_proved():
    both = {"resources": {"limits": {"nvidia.com/gpu": "2"}}}
    create(*(pod(f"hog-{node}", "default", "sleep 600", container=both, nodeName=node) for node in WORKERS))
    try:
        report = check("--only", "gpu", expect=3)
    finally:
        kubectl("delete", "pod", *(f"hog-{node}" for node in WORKERS))
    assert causes(report) == [("gpu.untested", "gpus/busy")]


def test_with_only_trainer_pytorch_trains_as_a_train_job(tmp_path):
    """Training Operator is hidden from a researcher whose stack does not name it."""
    project = project_with(tmp_path, operators={"trainer": "install"})
    kubectl("create", "serviceaccount", "trainer-only")
    kubectl(
        "-n",
        "team-a",
        "create",
        "rolebinding",
        "trainer-only",
        "--role=seatrial-team",
        "--serviceaccount=default:trainer-only",
    )
    kubeconfig = kubeconfig_of(tmp_path, "trainer-only")
    report = check("--stack", "lab", "-n", "team-a", "--only", "smoke", kubeconfig=kubeconfig, cwd=project)
    assert (report["trained"], report["findings"]) == (True, [])
    assert report["checks"][0]["summary"].startswith("as a TrainJob, on worker-1 and worker-2: loss")


def test_a_killed_check_leaves_no_train_job_in_whatever_order_its_leases_end():
    command = [SEATRIAL, "check", "--stack", "lab", "-n", "team-a", "--only", "operator.jobs"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            Lab().kube.wait(PODS, "team-a", bool, 60, labels="seatrial.dev/role=trainjob")
        finally:
            process.kill()
    assert any(name.startswith("TrainJob/") for name in probe_leftovers())
    leases = get("-n", "team-a", "jobs", "-l", "seatrial.dev/role=owner")["items"]
    for name in sorted(map(name_of, leases), reverse=True):
        kubectl("-n", "team-a", "patch", "job", name, "-p", json.dumps({"spec": {"activeDeadlineSeconds": 1}}))
        eventually(lambda name=name: f"Job/{name}" not in probe_leftovers())
    eventually(lambda: not probe_leftovers(), 60)
