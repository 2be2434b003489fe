"""Nodes as clouds and NVIDIA's operators label them."""

import pytest

from seatrial.kube.nodes import is_joining, is_linux_machine, offers_slices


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
