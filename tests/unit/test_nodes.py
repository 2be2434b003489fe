"""Nodes as clouds and NVIDIA's operators label them."""

import pytest

from seatrial.kube.nodes import is_linux_machine, offers_slices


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
