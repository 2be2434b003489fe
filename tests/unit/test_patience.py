from types import SimpleNamespace

import pytest

from seatrial.checks.observers import pace, pods
from seatrial.checks.observers.pods import _all_stumble
from seatrial.checks.probe import rank


def pending(node="a", **status):
    spec = {"schedulerName": "default-scheduler"} | ({"nodeName": node} if node else {})
    return {"metadata": {"name": "probe"}, "spec": spec, "status": {"phase": "Pending", **status}}


def by_kubelet(node):
    return {"reason": "Started", "source": {"host": node}, "involvedObject": {"name": "another"}}


def by_scheduler(name):
    return {"reason": "Scheduled", "source": {}, "reportingComponent": name, "involvedObject": {"name": "another"}}


@pytest.mark.parametrize(
    ("message", "is_stuck"),
    [
        ("hostPath type check failed", True),
        ("failed to sync configmap cache: timed out waiting for the condition", False),
        ("failed to fetch PVC from API server: no relationship found between node 'a' and this object", False),
    ],
)
def test_a_cache_that_lags_is_no_reason_to_give_up_on_a_pod(message, is_stuck):
    event = {"reason": "FailedMount", "message": message, "involvedObject": {"name": "probe"}}
    assert _all_stumble([pending(startTime="2026-01-01T00:00:00Z")], [event], is_still=False) == is_stuck


@pytest.mark.parametrize(
    ("pod", "event", "is_stuck"),
    [
        (pending("a"), by_kubelet("a"), False),
        (pending("a"), by_kubelet("b"), True),
        (pending("a"), by_scheduler("default-scheduler"), False),
        (pending(None), by_scheduler("default-scheduler"), False),
        (pending(None), by_scheduler("volcano"), True),
        (
            pending(None, conditions=[{"type": "PodScheduled", "status": "False"}]),
            by_scheduler("default-scheduler"),
            True,
        ),
    ],
)
def test_a_pod_with_no_status_is_waited_for_while_its_kubelet_or_scheduler_is_at_work(pod, event, is_stuck):
    assert _all_stumble([pod], [event], is_still=True) == is_stuck


def test_silence_is_no_reason_to_give_up_while_other_pods_get_further():
    assert not _all_stumble([pending("a")], [by_kubelet("b")], is_still=False)
    assert not _all_stumble([pending(None)], [by_kubelet("b")], is_still=False)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + max(seconds, 0))
    for module in (pace, pods, rank):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("others_at", "gives_up_at"),
    [
        (lambda now: [], 20),
        (lambda now: [("crashes", ["Pending", "Running"][now % 2])], 20),
        (lambda now: [(min(now, 40), "Pending")], 40 + pace.STILL_SECONDS),
        (lambda now: [(now, "Pending")], 20 + pace.MOST_OVERTIME),
    ],
    ids=["none", "one that goes in circles", "new ones for 40 s", "new ones for ever"],
)
def test_a_job_with_no_pods_is_waited_for_while_our_other_pods_get_further(clock, others_at, gives_up_at):
    def wait(_resource, _namespace, _done, seconds, **_):
        for _ in range(int(seconds)):
            clock.sleep(1)
            run.pace.note(
                {"metadata": {"uid": uid}, "status": {"phase": is_}} for uid, is_ in others_at(int(clock.now))
            )
        return []

    space = SimpleNamespace(selector=str)
    run = SimpleNamespace(pace=pace.Pace(), kube=SimpleNamespace(wait=wait), space=lambda _: space)
    assert pods.await_creation(run, "team-a", "trainjob", 2, [20]) == []
    assert clock.now == gives_up_at


@pytest.mark.parametrize(
    ("error", "gives_up_at"), [(ConnectionRefusedError, rank.BOOT_SECONDS), (TimeoutError, rank.LISTEN_SECONDS)]
)
def test_a_rank_waits_longer_for_a_peer_that_is_there_and_does_not_listen_yet(clock, monkeypatch, error, gives_up_at):
    def connect(*_):
        raise error

    monkeypatch.setattr(rank.socket, "create_connection", connect)
    with pytest.raises(error):
        rank._join("127.0.0.1", 23456)
    assert clock.now == pytest.approx(gives_up_at, abs=0.5)


@pytest.mark.parametrize(
    ("events", "gives_up_at"),
    [
        ([by_kubelet("b")], pods.STALL_SECONDS),
        ([], pods.START_SECONDS),
        ([by_kubelet("a")], pods.START_SECONDS),
        ([by_kubelet("a") | {"involvedObject": {"name": "probe"}}], pods.START_SECONDS + pace.MOST_OVERTIME),
    ],
    ids=["its kubelet alone is silent", "all are silent", "it starts other pods", "it says that it started this one"],
)
def test_how_long_a_pod_with_no_status_is_waited_for(clock, events, gives_up_at):
    pod = pending("a")
    pod["metadata"]["uid"] = "1"

    def wait(_resource, _namespace, done, seconds, **_):
        done([pod])
        clock.sleep(seconds)
        return [pod]

    kube, space = SimpleNamespace(wait=wait, items=lambda *_, **__: events), SimpleNamespace(selector=str)
    run = SimpleNamespace(name="", pace=pace.Pace(), kube=kube, space=lambda _: space)
    assert pods.await_pods(run, "team-a", "agent", lambda _: False, 1, pods.START_SECONDS) == [pod]
    assert clock.now == gives_up_at


def test_a_failed_pull_is_told_by_its_cause_though_the_status_lags():
    said = ['Failed to pull image "x": no basic auth credentials', "Error: ErrImagePull", "Error: ImagePullBackOff"]
    events = [{"reason": "Failed", "message": each, "involvedObject": {"name": "probe"}} for each in said]
    pod = pending(containerStatuses=[{"name": "probe", "state": {"waiting": {"reason": "ContainerCreating"}}}])
    pod["metadata"]["namespace"], pod["spec"]["containers"] = "team-a", [{"name": "probe", "image": "x"}]
    described = pods.describe(SimpleNamespace(kube=SimpleNamespace(items=lambda *_, **__: events)), pod, "probe")
    assert (described["reason"], described["message"]) == ("ErrImagePull", said[0])
