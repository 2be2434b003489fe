"""What a ClusterQueue can give. The expected amounts are worked out by hand from Kueue's rules."""

import pytest

from seatrial.checks.harness.cohorts import tree_of
from tests.unit.queues import GPU, cluster_queue, cohort, gpus

OURS = cluster_queue("a", gpus(2), "all")


def in_v1beta1(queue):
    return queue | {"spec": {key.replace("cohortName", "cohort"): value for key, value in queue["spec"].items()}}


@pytest.mark.parametrize(
    ("queues", "cohorts", "most", "free"),
    [
        ([cluster_queue("a", gpus(2), used=1), cluster_queue("b", gpus(9))], [], 2, 1),
        ([OURS, cluster_queue("b", gpus(6), "all", used=7)], [], 8, 1),
        ([in_v1beta1(OURS), in_v1beta1(cluster_queue("b", gpus(6), "all"))], [], 8, 8),
        ([OURS, cluster_queue("b", gpus(6), "other")], [], 2, 2),
        ([OURS, cluster_queue("b", {"another": gpus(6)}, "all")], [], 2, 2),
        ([cluster_queue("a", gpus(2, borrowing=1), "all", used=2), cluster_queue("b", gpus(6), "all")], [], 3, 1),
        ([cluster_queue("a", gpus(2, borrowing=0), "all"), cluster_queue("b", gpus(6), "all")], [], 2, 2),
        ([OURS, cluster_queue("b", gpus(6, lending=1), "all", used=5)], [], 3, 3),
        ([cluster_queue("a", gpus(4, lending=1), "all"), cluster_queue("b", gpus(2), "all", used=3)], [], 6, 3),
        ([OURS], [cohort("all", gpus(5))], 7, 7),
        ([OURS, cluster_queue("b", gpus(6), "far")], [cohort("all", parent="top"), cohort("far", parent="top")], 8, 8),
        ([OURS], [cohort("all", gpus(0, borrowing=1), "top"), cohort("top", gpus(50))], 3, 3),
        ([OURS], [cohort("all", parent="top"), cohort("top", parent="all")], 2, 2),
    ],
)
def test_the_most_and_the_free(queues, cohorts, most, free):
    ours = tree_of(queues, cohorts)["a"]
    assert (ours.most(("any", GPU)), ours.free(("any", GPU))) == (most * 1000, free * 1000)
