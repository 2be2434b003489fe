"""From what a kubelet and its runtime say, to something that a person can change."""

import pytest

from seatrial.checks.cluster.node_conditions import problems_of
from tests.unit.cluster.evidence import RANGE_FULL, no_sandbox, node_has
from tests.unit.jobs.test_why import Recording as Job
from tests.unit.recordings import Recording

SHIM = "failed to create containerd task: failed to create shim task: OCI runtime create failed: "


@pytest.mark.parametrize(
    ("message", "said"),
    [
        (RANGE_FULL, "from 10.244.2.1 to 10.244.2.254"),
        ('plugin type="aws-cni" failed (add): add cmd: failed to assign an IP address to container', "no free address"),
        ("loadFlannelSubnetEnv failed: open /run/flannel/subnet.env: no such file or directory", "Flannel has not"),
        ('failed to set bridge addr: "cni0" already has an IP address different from 10.244.1.1/24', "bridge cni0"),
        ('plugin type="calico" failed (add): stat /var/lib/calico/nodename: no such file or directory', "no agent"),
        ('plugin type="calico" failed (add): connection is unauthorized: Unauthorized', "token"),
        ('failed to get sandbox image "registry.example/pause:3.8": failed to pull image', "(pause) image"),
        ('failed to get sandbox runtime: no runtime for "nvidia" is configured', "no handler nvidia"),
        (SHIM + "fork/exec /usr/bin/nvidia-container-runtime: no such file or directory", "nvidia-container-runtime"),
        (SHIM + 'exec: "runc": executable file not found in $PATH', "program runc"),
        (SHIM + 'expected cgroupsPath to be of format "slice:prefix:name" for systemd cgroups', "cgroup driver"),
        (SHIM + "mkdir /sys/fs/cgroup/memory/kubepods/pod1: no space left on device", "no more cgroups"),
        ("failed to start shim: fork/exec /usr/bin/containerd-shim: resource temporarily unavailable", "processes"),
        ("failed to create inotify fd: too many open files", "inotify"),
        ("mkdir /var/lib/containerd/sandboxes/1: no space left on device", "out of space"),
        ("open /run/systemd/resolve/resolv.conf: no such file or directory", "resolvConf"),
        ("dial unix /run/containerd/containerd.sock: connect: connection refused", "runtime is down"),
    ],
)
def test_why_a_pod_gets_no_sandbox(message, said):
    recording = Recording()
    no_sandbox(recording, message)
    (cause,) = recording.report().findings
    assert (cause.id, said in cause.summary) == ("network.sandbox-fails", True)
    assert "{" not in cause.fix


def test_a_users_job_gets_the_same_reading():
    job = Job("stale-cni")
    for event in job.case["events"]:
        if event["reason"] == "FailedCreatePodSandBox":
            event["message"] = RANGE_FULL
    assert "is reserved" in job.report().findings[0].summary


def test_an_unknown_error_is_quoted_and_not_certain():
    recording = Recording()
    no_sandbox(recording, "something new")
    (cause,) = recording.report().findings
    assert (cause.id, cause.confidence) == ("network.sandbox-fails", "likely")
    assert "something new" in cause.evidence[0]


@pytest.mark.parametrize(("pods", "has_leaked"), [(3, True), (250, False)])
def test_reservations_have_leaked_only_if_few_pods_run(pods, has_leaked):
    recording = Recording()
    no_sandbox(recording, RANGE_FULL, addresses_in_use=pods)
    assert ("leaked" in recording.report().findings[0].summary) == has_leaked


@pytest.mark.parametrize(
    ("message", "problems", "said", "confidence"),
    [
        ("container runtime is down", {}, "runtime is down", "certain"),
        ("PLEG is not healthy: pleg was last seen active 4m ago", {}, "does not answer the kubelet", "likely"),
        ("Kubelet stopped posting node status.", {}, "stopped reporting", "likely"),
        ("Kubelet stopped posting node status.", {"KernelDeadlock": "task blocked"}, "kernel", "certain"),
        ("container runtime is down", {"DiskPressure": "kubelet has disk pressure"}, "disk", "certain"),
        ("something new", {}, "reports a fault", "likely"),
    ],
)
def test_why_a_node_is_not_ready(message, problems, said, confidence):
    recording = Recording()
    node_has(recording, "worker-2", alive=False, message=message, problems=problems)
    (cause,) = recording.report().findings
    assert (said in cause.summary, cause.confidence, cause.evidence[0]) == (True, confidence, message)


def test_nodes_with_one_fault_are_one_finding_and_a_waiver_hides_only_its_own():
    recording = Recording()
    node_has(recording, "worker-1", "worker-2", alive=False, message="container runtime is down")
    (cause,) = recording.report().findings
    assert cause.evidence[-1] == "2 nodes have this fault: worker-1, worker-2"
    waiver = {"id": cause.id, "subject": "node/worker-1", "reason": "in repair", "expiry": "2999-01-01"}
    recording.data["waivers"] = [waiver]
    assert [each.waived for each in recording.report().findings] == [False, True]


def test_only_conditions_that_are_bad_news_count():
    states = {"EtcdIsVoter": "True", "SysctlChanged": "True", "KernelDeadlock": "False", "DiskPressure": "Unknown"}
    states |= {"KernelReady": "True", "StorageReady": "False", "FrequentContainerdRestart": "True"}
    node = {"status": {"conditions": [{"type": kind, "status": status} for kind, status in states.items()]}}
    assert list(problems_of(node)) == ["StorageReady", "FrequentContainerdRestart"]
