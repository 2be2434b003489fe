"""Jobs that Kueue calls too large, and that can start all the same."""

import pytest

from seatrial.names import KUEUE_LABEL
from tests.unit.job_cluster import NAMESPACE, outcome
from tests.unit.jobs import test_queue_quotas
from tests.unit.jobs.test_queue_quotas import (
    LARGE,
    MAIN,
    QUEUED,
    SMALL,
    TWO_FLAVORS,
    confine,
    install,
    pending,
    stuck,
    waiting,
    workload,
)
from tests.unit.queues import GPU, cluster_queue, gpus

cluster = test_queue_quotas.cluster
BUSY_QUEUE = cluster_queue("ours", gpus(4), used=4, queueingStrategy="StrictFIFO")


def too_large(pod_set, **flavors):
    """Each flavor has what the job's other pods took of it, what these ask for, and the most that it has."""
    reasons = (
        f"insufficient quota for {GPU} in flavor {name}, previously considered podsets requests ({taken}) + "
        f"current podset request ({own}) > maximum capacity ({most})"
        for name, (taken, own, most) in flavors.items()
    )
    return pending(f"couldn't assign flavors to pod set {pod_set}: {', '.join(reasons)}")


def sweep(cluster, *, fewest):
    job = cluster.start_plain("sweep", limits={GPU: 1}, parallelism=8, completions=8, suspend=True)
    job["metadata"]["labels"] = {KUEUE_LABEL: "main"}
    own = workload("sweep", NAMESPACE, too_large("main", any=(0, 8, 4)), count=8)
    own["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "sweep", "uid": "sweep-uid"}]
    own["spec"]["podSets"][0]["minCount"] = fewest
    return own


@pytest.mark.parametrize(("fewest", "expected"), [(2, QUEUED), (5, stuck("job.never-admitted"))])
def test_a_job_that_can_shrink_is_measured_at_its_smallest(cluster, fewest, expected):
    hard = {f"requests.{GPU}": "4"}
    metadata = {"name": "team", "namespace": NAMESPACE}
    cluster.lists["/api/v1/resourcequotas"] = [{"metadata": metadata, "spec": {"hard": hard}, "status": {"hard": hard}}]
    install(cluster, sweep(cluster, fewest=fewest), MAIN, BUSY_QUEUE)
    assert outcome(cluster.why("sweep")) == expected


@pytest.mark.parametrize(("fewest", "expected"), [(2, QUEUED), (5, stuck("job.queue-blocked"))])
def test_it_blocks_the_job_behind_it_only_if_it_is_too_large_at_its_smallest(cluster, fewest, expected):
    waiting(cluster, sweep(cluster, fewest=fewest), MAIN, BUSY_QUEUE, conditions=[])
    assert outcome(cluster.why()) == expected


def test_a_hopeless_job_blocks_the_next_though_kueue_only_says_that_the_queue_is_busy(cluster):
    waiting(cluster, workload("hopeless", NAMESPACE, pending(), count=8), MAIN, BUSY_QUEUE, conditions=[])
    assert outcome(cluster.why()) == stuck("job.queue-blocked")


def test_without_the_right_to_read_its_queue_it_is_neither_green_nor_red(cluster):
    install(cluster, sweep(cluster, fewest=2), MAIN, BUSY_QUEUE)
    confine(cluster)
    assert outcome(cluster.why("sweep")) == ("inconclusive", "queued", [])


def test_its_workers_fit_once_its_master_gets_the_other_flavor(cluster):
    said = too_large("worker", large=(1, 4, 4), small=(0, 4, 2))
    waiting(cluster, MAIN, TWO_FLAVORS, SMALL, LARGE, workers=4, conditions=[said])
    assert outcome(cluster.why()) == QUEUED


@pytest.mark.parametrize("flavors", [{"large": (1, 4, 4)}, {"large": (1, 5, 4), "small": (0, 5, 2)}], ids=str)
def test_kueues_word_is_final_if_no_other_choice_of_flavors_could_help(cluster, flavors):
    waiting(cluster, MAIN, conditions=[too_large("worker", **flavors)])
    confine(cluster)
    assert outcome(cluster.why()) == stuck("job.never-admitted")
