"""Sound clusters whose GPUs are unlike the lab's fail nothing, and what was not tested is said."""

import json
import time

import pytest

from seatrial.checks.probe import RESULT_PREFIX
from seatrial.kube.objects import name_of
from tests.unit.job_cluster import stamp
from tests.unit.made_up import GPU, Cluster, node, outcome, thing
from tests.unit.recordings import Recording

CHECKS = ("gpu.count", "gpu.allocation", "gpu.compute")
EXPECTS_GPUS = {"gpu": {"mode": "existing"}}
DEVICE_CLASS = thing("DeviceClass", "gpu.nvidia.com")
NO_LIBRARY = {"ok": False, "gpus": [], "error": {"call": "dlopen", "name": "LIBRARY_NOT_LOADED", "detail": ""}}


class Site(Cluster):
    """`prove` gives the proof that a pod prints, from its spec."""

    now = staticmethod(time.time)

    def __init__(self, *objects, prove=lambda _: proof(), **options):
        super().__init__(*objects, served=["PyTorchJob", "DeviceClass"], **options)
        self.prove = prove

    def logs(self, pod, *arguments, **options):
        result = json.loads(super().logs(pod, *arguments, **options).removeprefix(RESULT_PREFIX))
        (spec,) = (each["spec"] for each in self.objects if name_of(each) == pod)
        return RESULT_PREFIX + json.dumps(result | {"proof": self.prove(spec), "visible_devices": "GPU-1"})

    def rank(self):
        return self.of_kind("PyTorchJob")[0]["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]


def proof(driver="580.65.06", capability=9.0):
    return {"ok": True, "driver": driver, "gpus": [{"uuid": "GPU-1", "capability": capability}]}


def plugin(labels=None):
    pod = {"containers": [{"image": "nvidia/k8s-device-plugin"}]}
    return thing("DaemonSet", "plugin", "kube-system", labels, spec={"template": {"spec": pod}}, status={})


def gpus_by_dra(name, kind="gpu"):
    devices = [{"name": f"gpu-{index}", "attributes": {"type": {"string": kind}}} for index in range(2)]
    return thing("ResourceSlice", name, spec={"driver": "gpu.nvidia.com", "nodeName": name, "devices": devices})


@pytest.mark.parametrize(("objects", "settings"), [([], EXPECTS_GPUS), ([plugin()], None), ([DEVICE_CLASS], None)])
def test_a_pool_at_zero_is_neither_a_fault_nor_a_pass(objects, settings):
    report = Site(node("cpu"), *objects).report(*CHECKS, settings=settings)
    assert outcome(report) == ("inconclusive", ["gpu.no-nodes cluster"])


@pytest.mark.parametrize(
    ("objects", "settings"), [([], None), ([plugin({"addonmanager.kubernetes.io/mode": "x"})], None), ([plugin()], {})]
)
def test_a_cluster_that_has_no_gpus_gets_no_finding(objects, settings):
    assert Site(node("cpu"), *objects).report(*CHECKS, settings=settings).findings == ()


@pytest.mark.parametrize(
    ("age", "expected"), [(60, ("pass", ["gpu.untested node/b"])), (6000, ("fail", ["gpu.missing node/b"]))]
)
def test_a_clouds_new_node_has_time_to_get_its_driver(age, expected):
    new = node("b", labels={"cloud.google.com/gke-accelerator": "nvidia-l4"}, providerID="gce://b")
    del new["status"]["capacity"][GPU]
    new["metadata"]["creationTimestamp"] = stamp(age)
    assert outcome(Site(node("a", 1), new).report(*CHECKS)) == expected


def test_gpus_by_dra_are_claimed_and_the_job_says_that_it_did_not_use_them():
    nodes = [node(name, labels={"nvidia.com/gpu.present": "true"}) for name in "ab"]
    site = Site(*nodes, gpus_by_dra("a"), gpus_by_dra("b"), DEVICE_CLASS)
    report = site.report(*CHECKS, "smoke.pytorch", settings=EXPECTS_GPUS)
    assert (outcome(report), report.trained) == (("pass", ["gpu.untested gpus/dra"]), True)
    (template,) = site.of_kind("ResourceClaimTemplate")
    assert template["spec"]["spec"]["devices"]["requests"][0]["exactly"] == {"deviceClassName": "gpu.nvidia.com"}
    assert site.of_kind("Pod")[0]["spec"]["resourceClaims"][0]["resourceClaimTemplateName"] == name_of(template)
    assert "the other GPUs of a" in [gap.what for gap in report.coverage.not_tested]


@pytest.mark.parametrize(
    ("objects", "hidden", "remedy"),
    [
        ([gpus_by_dra("a")], (), "DeviceClass"),
        ([gpus_by_dra("a", "mig"), DEVICE_CLASS], (), "the slices"),
        (
            [thing("Pod", "nvidia-dra-driver-gpu-kubelet-plugin-x", spec={"nodeName": "a", "containers": []})],
            ("ResourceSlice", "DeviceClass"),
            "seatrial rbac",
        ),
    ],
)
def test_gpus_by_dra_that_cannot_be_claimed_leave_the_verdict_open(objects, hidden, remedy):
    report = Site(node("a"), *objects, hidden=hidden).report(*CHECKS, settings=EXPECTS_GPUS)
    assert outcome(report) == ("inconclusive", ["gpu.untested node/a"])
    assert remedy in report.findings[0].fix


@pytest.mark.parametrize(
    ("card", "findings"),
    [
        (proof(driver="535.104.05"), ["gpu.untested gpus/old-driver"]),
        (proof(capability=7.0), ["gpu.untested gpus/old-model"]),
        (proof(capability=7.5), []),
    ],
)
def test_the_job_keeps_off_gpus_that_its_image_cannot_use(card, findings):
    site = Site(node("a", 1), node("b", 1), prove=lambda _: card)
    report = site.report(*CHECKS, "smoke.pytorch")
    assert (outcome(report), report.trained) == (("pass", findings), True)
    assert (GPU in site.rank()["containers"][0]["resources"]["limits"]) == (not findings)


def test_where_no_node_has_nvidias_runtime_as_its_default_the_runtime_class_is_used():
    objects = node("a", 1), node("b", 1), thing("RuntimeClass", "nvidia")
    site = Site(*objects, prove=lambda spec: proof() if "runtimeClassName" in spec else NO_LIBRARY)
    assert outcome(site.report(*CHECKS, "smoke.pytorch")) == ("pass", ["gpu.needs-runtime-class cluster"])
    assert site.rank()["runtimeClassName"] == "nvidia"


def test_one_node_that_lacks_the_default_runtime_of_its_peers_is_at_fault():
    objects = node("a", 1), node("b", 1), thing("RuntimeClass", "nvidia")
    site = Site(*objects, prove=lambda spec: NO_LIBRARY if "['b']" in str(spec["affinity"]) else proof())
    assert outcome(site.report(*CHECKS)) == ("fail", ["gpu.cannot-compute node/b"])


@pytest.mark.parametrize(
    ("message", "fix"),
    [
        ('failed to get sandbox runtime: no runtime for "nvidia" is configured', "nvidia-ctk runtime configure"),
        ("nvidia-container-cli: initialization error: nvml error: driver/library version mismatch", "reboot"),
        ("fork/exec /usr/bin/nvidia-container-runtime: no such file or directory", "container toolkit"),
        ("something new", "Make sure"),
    ],
)
def test_the_kubelets_message_says_why_a_gpu_pod_does_not_run(message, fix):
    recording = Recording()
    recording["gpu.allocation"]["pods"][0] |= {"gpus": None, "reason": "StartError", "message": message}
    assert fix in recording.report().findings[0].fix


def test_the_plugins_log_says_why_a_gpu_is_unhealthy():
    recording = Recording()
    line = "XidCriticalError: Xid=79 on Device=GPU-1; marking device as unhealthy."
    recording["gpu.count"]["nodes"][0] |= {"allocatable": 1, "unhealthy": [line]}
    assert "fallen off the bus" in recording.report().findings[0].summary
