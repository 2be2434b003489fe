import pytest

from seatrial.checks.harness.removal import CreatedObjects, release, remove
from seatrial.kube import JOBS, NETWORK_POLICIES, PODS, SERVICES, Forbidden, Unreachable
from seatrial.kube.resources import known_resource


class Cluster:
    def __init__(self, pods, failure=None, stuck=()):
        self.pods, self.failure, self.stuck = pods, failure, stuck
        self.deleted, self.waits = [], 0

    def items(self, resource, namespace, labels):
        if self.failure and namespace == "first":
            raise self.failure
        return self.pods if resource == PODS else [{"metadata": {"name": f"part of {labels}"}}]

    def resource_of(self, body):
        return known_resource(body["apiVersion"], body["kind"])

    def delete(self, _resource, name, namespace, grace):
        self.deleted.append((name, namespace, grace))

    def wait(self, *_, **__):
        self.waits += 1
        return self.stuck


def made(resource, name):
    return {**resource.header, "metadata": {"name": name}}


def pod(limits=None, volumes=(), **metadata):
    spec = {"containers": [{"resources": {"limits": limits or {}}}], "volumes": list(volumes)}
    return {"metadata": {"name": "pod", **metadata}, "spec": spec}


def belongings(cluster, namespace="first", parts=()):
    objects = [made(NETWORK_POLICIES, "policy"), made(PODS, "pod"), made(JOBS, "job")]
    return CreatedObjects(cluster, namespace, "run=1", [made(JOBS, "lease")], objects, list(parts))


def test_every_job_goes_before_its_parts_and_before_any_pod_or_lease():
    cluster = Cluster([pod()])
    remove([belongings(cluster, each, [(SERVICES, "job")]) for each in ("first", "second")], pytest.fail)
    names = [name for name, _, _ in cluster.deleted]
    assert sorted(names[4:]) == sorted(["pod", "policy", "lease"] * 2)
    for namespace in ("first", "second"):
        assert [name for name, place, _ in cluster.deleted[:4] if place == namespace] == ["job", "part of job"]


@pytest.mark.parametrize(
    ("own", "grace", "waits"),
    [
        (pod(), 0, 0),
        (pod(finalizers=["batch.kubernetes.io/job-tracking"]), 0, 1),
        (pod(limits={"nvidia.com/gpu": "1"}), None, 1),
        (pod(volumes=[{"persistentVolumeClaim": {"claimName": "shared"}}]), None, 1),
    ],
)
def test_only_a_pod_that_holds_something_is_given_time_and_waited_for(own, grace, waits):
    remove([belongings(cluster := Cluster([own]))], pytest.fail)
    assert ([each for name, _, each in cluster.deleted if name == "pod"], cluster.waits) == ([grace], waits)


def test_a_pod_that_its_kubelet_does_not_end_is_removed_by_force():
    holding = pod(limits={"nvidia.com/gpu": "1"})
    remove([belongings(cluster := Cluster([holding], stuck=[holding]))], pytest.fail)
    assert cluster.deleted[-1] == ("pod", "first", 0)


def test_a_failure_is_said_and_keeps_no_other_namespace_from_being_cleared():
    cluster, said = Cluster([pod()], Unreachable("no answer")), []
    remove([belongings(cluster, each, [(SERVICES, "job")]) for each in ("first", "second")], said.append)
    assert said == ["Could not remove what has the label run=1 in first: no answer"]
    assert [place for name, place, _ in cluster.deleted if name == "lease"] == ["second"]


def test_pods_that_we_may_not_list_go_with_their_lease():
    remove([belongings(cluster := Cluster([pod()], Forbidden(403, "no")))], pytest.fail)
    assert {name for name, _, _ in cluster.deleted} == {"job", "policy", "lease"}


def test_a_namespace_where_nothing_was_made_gets_no_call():
    remove([CreatedObjects(cluster := Cluster([pod()]), "first", "run=1")], pytest.fail)
    assert (cluster.deleted, cluster.waits) == ([], 0)


@pytest.mark.parametrize("failure", [None, Unreachable("no answer")])
def test_what_was_released_is_not_removed_again_unless_that_failed(failure):
    own = belongings(cluster := Cluster([], failure), parts=[(SERVICES, "job=ended"), (SERVICES, "job=other")])
    own.made.append({**JOBS.header, "metadata": {"name": "ended", "labels": {"role": "ended"}}})
    release(own, {"role": "ended"}, "ended")
    assert [name for name, _, _ in cluster.deleted] == (["ended"] if failure else ["ended", "part of job=ended"])
    cluster.deleted, cluster.failure = [], None
    remove([own], pytest.fail)
    again = {"ended", "part of job=ended"} if failure else set()
    assert {name for name, _, _ in cluster.deleted} == {"job", "part of job=other", "policy", "lease", *again}
