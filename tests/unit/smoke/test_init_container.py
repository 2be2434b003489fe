"""The init container that Training Operator adds stops users' jobs too, so a refusal of it is a fault."""

import pytest

from seatrial.checks.engine.judge import judge
from tests.unit.made_up import outcome, thing
from tests.unit.smoke.test_launch import RUNNING, Operator

TOO_SMALL = "Error creating: pods is forbidden: minimum memory usage per Container is 64Mi, but request is 10Mi"
UNSAFE = 'Error creating: pods is forbidden: violates PodSecurity "restricted:latest": (container "init-pytorch" must)'
LIMITS = thing("LimitRange", "a", "default", spec={"limits": [{"type": "Container", "min": {"memory": "64Mi"}}]})


def refused(message, *objects):
    cluster = Operator("PyTorchJob", "operator.jobs", "")
    cluster.objects += objects
    cluster.operate = lambda job: cluster.warn(job, "FailedCreatePod", message)
    return judge(cluster.observe())


@pytest.mark.parametrize("message", [TOO_SMALL, UNSAFE])
def test_the_fix_for_a_refusal_is_the_operators_template(message):
    report = refused(message, LIMITS)
    assert report.verdict == "fail"
    assert "--pytorch-init-container-template-file" in report.findings[0].fix


def test_a_limit_range_that_we_could_not_read_may_have_refused_our_own_container():
    assert outcome(refused(TOO_SMALL)) == ("inconclusive", ["cluster.flags-needed cluster"])


def test_the_fix_for_its_image_is_the_operators_flag():
    cluster = Operator("PyTorchJob", "operator.jobs", "")
    operate = cluster.operate

    def lack_alpine(job):
        operate(job)
        master, worker = cluster.objects[-2:]
        cluster.set(master, "Running", RUNNING)
        cluster.set(worker, "Pending", {"waiting": {"reason": "PodInitializing"}})
        worker["spec"]["initContainers"] = [{"name": "init-pytorch", "image": "alpine:3.10"}]
        state = {"waiting": {"reason": "ErrImagePull", "message": "no such host"}}
        worker["status"]["initContainerStatuses"] = [{"name": "init-pytorch", "state": state}]

    cluster.operate = lack_alpine
    (finding,) = judge(cluster.observe()).findings
    assert (finding.id, "--pytorch-init-container-image" in finding.fix) == ("smoke.image-pull-fails", True)
