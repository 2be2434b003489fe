"""Nodes as clouds and NVIDIA's operators label them."""

from types import SimpleNamespace

import pytest

from seatrial.checks.harness.run import NotObserved, Run, Scope
from seatrial.checks.smoke import pytorch_job
from seatrial.checks.smoke.images import nodes_for_image
from seatrial.devices import offers_slices
from seatrial.kube.nodes import is_joining, is_linux_machine
from seatrial.settings import Settings


@pytest.mark.parametrize(
    ("name", "count", "expected"),
    [
        ("nvidia.com/mig-1g.10gb", "7", True),
        ("nvidia.com/gpu.shared", "8", True),
        ("nvidia.com/mig-1g.10gb", "0", False),
        ("nvidia.com/hostdev", "8", False),
        ("nvidia.com/gpu", "8", False),
    ],
)
def test_what_counts_as_a_slice(name, count, expected):
    assert offers_slices({"status": {"capacity": {name: count}}}) == expected


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ({"kubernetes.io/os": "linux", "eks.amazonaws.com/compute-type": "auto"}, True),
        ({"kubernetes.io/os": "linux", "eks.amazonaws.com/compute-type": "fargate"}, False),
        ({"kubernetes.io/os": "linux", "type": "virtual-kubelet"}, False),
        ({"kubernetes.io/os": "windows"}, False),
    ],
)
def test_which_nodes_are_probed(labels, expected):
    assert is_linux_machine({"metadata": {"labels": labels}}) == expected


@pytest.mark.parametrize(
    ("ready", "changed", "now", "expected"),
    [
        ("False", "00:01", 90, True),
        ("False", "00:01", 400, False),
        ("False", "01:00", 90, False),
        ("True", "00:05", 9, False),
    ],
)
def test_a_node_is_joining_until_it_has_been_ready_or_five_minutes_are_over(ready, changed, now, expected):
    conditions = [{"type": "Ready", "status": ready, "lastTransitionTime": f"1970-01-01T00:{changed}Z"}]
    node = {"metadata": {"creationTimestamp": "1970-01-01T00:00:00Z"}, "status": {"conditions": conditions}}
    assert is_joining(node, now) == expected


def run_on(architectures, mirror=None, node=None):
    ready = {"conditions": [{"type": "Ready", "status": "True"}], "capacity": {"cpu": "8"}}
    nodes = [
        {"metadata": {"name": f"n{index}"}, "spec": {}, "status": ready | {"nodeInfo": {"architecture": each}}}
        for index, each in enumerate(architectures.split())
    ]
    kube, settings = (
        SimpleNamespace(namespace="a", items=lambda _: nodes, serves=lambda _: False),
        {"mirror": {"images": mirror}},
    )
    return Run(kube, Settings.model_validate(settings), {}, None, Scope(node=node), print)


@pytest.mark.parametrize(
    ("run", "fit"),
    [
        (run_on("amd64 arm64 amd64"), ["n0", "n2"]),
        (run_on("amd64 arm64 amd64", "mirror.example"), ["n0", "n2"]),
        (run_on("arm64 arm64", "mirror.example"), ["n0", "n1"]),
    ],
)
def test_the_pytorch_job_keeps_to_nodes_that_can_run_its_image(run, fit):
    assert nodes_for_image(run, title="PyTorch") == fit


@pytest.mark.parametrize("run", [run_on("arm64 arm64"), run_on("amd64 arm64 amd64", node="n1")])
def test_where_none_can_it_is_skipped_and_not_failed(run):
    with pytest.raises(NotObserved, match="x86-64 only") as ending:
        pytorch_job.observe(run)
    assert ending.value.outcome == "skipped"


def test_gpus_on_other_nodes_are_not_used_and_it_says_why(monkeypatch):
    monkeypatch.setattr(pytorch_job.gpu_nodes, "free_gpus", lambda _: ({"n1": 8, "n2": 8}, {}))
    assert pytorch_job._gpu_nodes(run_on("amd64 arm64 arm64"), ["n0"]) == ([], {"n1": "not x86-64", "n2": "not x86-64"})
