"""A watcher that follows some namespaces, as a stack installs it."""

import json

import pytest

from seatrial.checks.watch import watcher
from tests.unit.job_cluster import stamp
from tests.unit.watch.live_cluster import EVENTS, PODS
from tests.unit.watch.made_up_jobs import Job
from tests.unit.watch.running import watching

pytestmark = pytest.mark.heavy


def gpus(count):
    return {"resources": {"limits": {"nvidia.com/gpu": str(count)}}}


def all_that_left(cluster, running, folder):
    posted = [each for each in cluster.events() if each.get("source")]
    bundles = [file.read_text() for file in folder.rglob("*.json")]
    assert posted
    assert bundles
    return json.dumps([posted, bundles, repr(running.notices)])


def test_it_knows_who_holds_the_nodes_and_follows_no_other_namespace(cluster, tmp_path):
    Job(cluster, "takeover-bid", namespace="finance", nodes="abc", **gpus(4))
    Job(cluster, "crashed", namespace="finance").crash()
    bare = Job(cluster, "bare", namespace="finance", nodes="a", command=["torchrun", "train.py"], **gpus(1))
    del bare.pods[0]["metadata"]["ownerReferences"], bare.pods[0]["metadata"]["labels"]
    bare.crash()
    Job(cluster, "waits", nodes=[None], **gpus(4))
    Job(cluster, "too-big", nodes=[None], **gpus(16))
    with watching(cluster, tmp_path / "evidence", ["vision"]) as running:
        running.until_told(2)
    assert sorted(running.told) == [("too-big", "job.too-big"), ("waits", "job.no-room")]
    assert sorted(running.states) == ["too-big", "waits"]
    assert cluster.requests["list", PODS] == 1
    everything = all_that_left(cluster, running, tmp_path / "evidence")
    assert "other-teams" in everything
    assert "finance" not in everything


@pytest.mark.parametrize(
    "naming",
    [
        {"message": "Preempted by pod 0b1f6c1e on node a", "related": {"namespace": "finance", "name": "takeover-0"}},
        {"message": "Preempted by finance/takeover-0 on node a"},
    ],
)
def test_the_pod_that_preempted_a_job_is_not_named(cluster, tmp_path, naming):
    job = Job(cluster)
    with watching(cluster, tmp_path / "evidence", ["vision"]) as running:
        running.until_state(mnist="training")
        pod = job.pods[0]
        about = {"kind": "Pod"} | {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
        metadata = {"name": "preempted", "namespace": "vision", "creationTimestamp": stamp()}
        event = {"type": "Normal", "reason": "Preempted", "lastTimestamp": stamp(), "involvedObject": about}
        cluster.put(EVENTS, {"metadata": metadata} | event | naming)
        pod["status"]["conditions"] = [
            {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "message": "preempting"}
        ]
        cluster.put(PODS, pod)
        pod["metadata"]["deletionTimestamp"] = stamp()
        job.crash("KeyboardInterrupt", code=143)
        running.until_told(1)
    assert "preempted on a by the pod other-teams/hidden-" in running.notices[0].found.finding.summary
    everything = all_that_left(cluster, running, tmp_path / "evidence")
    assert not [word for word in ("finance", "takeover") if word in everything]


@pytest.mark.parametrize("may_watch_all_pods", [True, False])
def test_a_namespace_that_is_lost_costs_only_itself(cluster, monkeypatch, may_watch_all_pods):
    monkeypatch.setattr(watcher, "CHORES_SECONDS", 0.5)
    lost = set()

    def forbids(verb, path, namespace):
        if path == PODS:
            return not may_watch_all_pods and (not namespace or namespace in lost)
        return namespace in lost

    cluster.forbids = forbids
    job = Job(cluster)
    with watching(cluster, namespaces=["vision", "speech"]) as running:
        lost.add("speech")
        cluster.cut_watches()
        running.until(lambda: running.watcher.status().errors > 8)  # longer than an outage goes unmentioned
        job.crash()
        running.until_told(1)
        assert running.watcher.status().is_connected
        assert len([each for each in running.remarks if "cannot follow the jobs in speech" in each]) == 1
        lost.add("vision")
        cluster.cut_watches()
        running.until(lambda: not running.watcher.status().is_connected)
