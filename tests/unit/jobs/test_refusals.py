"""Each refusal gets the fix for what it says, and an unknown one gets no other's."""

import pytest

from seatrial.checks.jobs.explanations.kubelet import read_kubelet_message
from seatrial.checks.jobs.explanations.refusals import read_refusal
from tests.unit.job_cluster import NAME, NAMESPACE, UID, serving, stamp, steps
from tests.unit.jobs.crashed_jobs import add_event

POD = 'Error creating: pods "mnist-master-0" is forbidden: '
EXCEEDED = "exceeded quota: q, requested: {0}=1, used: {0}=2, limited: {0}=2"


@pytest.mark.parametrize(
    ("message", "cause", "fix"),
    [
        (POD + "failed quota: q: must specify limits.cpu for: a,b; requests.memory for: a", "limits.cpu", "for a, b"),
        (POD + "failed quota: q: must specify cpu,memory", "cpu, memory", "each container"),
        (POD + "failed quota: q: something new", "refuses them", "Change what the message names"),
        (POD + EXCEEDED.format("requests.cpu"), "refuses the others", "fewer replicas"),
        (POD + EXCEEDED.format("count/pods"), "refuses the others", "Delete finished pods"),
        (POD + EXCEEDED.format("requests.ephemeral-storage"), "refuses the others", "less storage"),
        ('services "s" is forbidden: ' + EXCEEDED.format("services"), "services=2", "Delete services"),
        (POD + "maximum cpu usage per Container is 500m, but limit is 2", "at most 500m", "Lower that limit to 500m"),
        (POD + "maximum memory usage per Pod is 1Gi.  No limit is specified", "demands a limit", "at most 1Gi"),
        (POD + "minimum memory usage per Container is 1Gi, but request is 1Mi", "at least 1Gi", "Raise the request"),
        (POD + "cpu max limit to request ratio per Container is 2, but provided ratio is 9", "2 times", "lower the"),
        (POD + 'serviceaccount "ada" not found', "ada does not exist", "create serviceaccount ada"),
        (POD + 'pod rejected: RuntimeClass "kata" not found', "kata", "runtimeClassName"),
        (POD + "no PriorityClass with name high was found", "high", "priorityClassName"),
        (POD + "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no {tag}", "no {tag}", "policy p"),
        ('Pod "p" is invalid: spec.hostname: Invalid value: "A"', "Invalid value", "Correct spec.hostname"),
        (POD + "something new", "they are refused.", "Change what the message names"),
    ],
)
def test_a_refusal_of_pods(tmp_path, message, cause, fix):
    with serving(tmp_path) as cluster:
        cluster.submit()
        about = {"kind": "PyTorchJob", "name": NAME, "namespace": NAMESPACE, "uid": UID}
        event = {"type": "Warning", "reason": "FailedCreatePod", "message": message, "involvedObject": about}
        cluster.lists["/api/v1/events"].append(event | {"metadata": {"name": "e", "creationTimestamp": stamp(5)}})
        first = cluster.why().findings[0]
    assert cause in first.summary
    assert fix in first.fix


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ('MountVolume.SetUp failed for volume "v" : configmap "words" not found', "ConfigMap words does not exist"),
        ('secret "token" not found', "Secret token does not exist in the namespace vision"),
        ("couldn't find key lr in ConfigMap vision/settings", "settings in vision has no key lr"),
        ('failed for volume "v" : configmap references non-existent config key: a.py', "the key a.py"),
        ('failed for volume "v" : hostPath type check failed: /data is not a directory', "no directory at /data"),
    ],
)
def test_what_the_kubelet_misses(message, words):
    assert words in read_kubelet_message(message, NAMESPACE).cause


@pytest.mark.parametrize(
    "message", ['serviceaccount "a; id" not found', "ValidatingAdmissionPolicy 'a; id' with binding denied request: no"]
)
def test_only_a_name_goes_from_a_refusal_into_a_command(message):
    assert "a; id" not in read_refusal(message, "vision").fix


@pytest.mark.parametrize(("log", "causes"), [([], ["job.operator-refused"]), (steps("step # loss 0.5"), [])])
def test_an_operator_that_may_not_make_the_services_of_a_job_that_has_not_met(tmp_path, log, causes):
    message = 'services is forbidden: User "system:serviceaccount:kubeflow:operator" cannot create resource "services"'
    with serving(tmp_path) as cluster:
        cluster.start(log, log)
        add_event(cluster, NAME, "FailedCreateService", message, kind="PyTorchJob", uid=UID, type="Warning", count=9)
        assert [each.id for each in cluster.why().findings] == causes
