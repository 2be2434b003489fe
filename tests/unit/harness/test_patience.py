import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness import pace, pods
from seatrial.checks.harness.patience import Patience
from seatrial.checks.harness.pods import _all_are_stuck
from seatrial.checks.jobs.diagnosis import diagnose
from seatrial.checks.probe import POLICY_VARIABLE, attempts, connect, rank
from tests.support import seatrial

USUAL = Patience()


def pending(node="a", **status):
    spec = {"schedulerName": "default-scheduler"} | ({"nodeName": node} if node else {})
    return {"metadata": {"name": "probe", "uid": "1"}, "spec": spec, "status": {"phase": "Pending", **status}}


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
    assert _all_are_stuck([pending(startTime="2026-01-01T00:00:00Z")], [event], is_stalled=False) == is_stuck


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
    assert _all_are_stuck([pod], [event], is_stalled=True) == is_stuck


def test_silence_is_no_reason_to_give_up_while_other_pods_get_further():
    assert not _all_are_stuck([pending("a")], [by_kubelet("b")], is_stalled=False)
    assert not _all_are_stuck([pending(None)], [by_kubelet("b")], is_stalled=False)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + max(seconds, 0))
    for module in (attempts, connect, pace, pods, rank):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.mark.parametrize(
    ("others_at", "gives_up_at"),
    [
        (lambda now: [], 20),
        (lambda now: [("crashes", ["Pending", "Running"][now % 2])], 20),
        (lambda now: [(min(now, 40), "Pending")], 40 + USUAL.stall),
        (lambda now: [(now, "Pending")], 20 + USUAL.overtime),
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
    run = SimpleNamespace(patience=USUAL, pace=pace.Pace(USUAL), kube=SimpleNamespace(wait=wait), space=lambda _: space)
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


def test_a_rank_does_not_slip_past_a_policy_that_applies_a_moment_after_its_start(clock, monkeypatch):
    def look_up(*_):
        if clock.now > 3:
            raise rank.socket.gaierror
        return [(0, 0, 0, "", ("127.0.0.1", 0))]

    monkeypatch.setattr(rank.socket, "getaddrinfo", look_up)
    monkeypatch.setattr(rank.socket, "create_connection", lambda *_: pytest.fail("it has got past the policy"))
    monkeypatch.setenv(POLICY_VARIABLE, str(USUAL.new_policy))
    with pytest.raises(rank.socket.gaierror):
        rank._join("master", 23456)


@pytest.mark.parametrize(
    ("events", "gives_up_at"),
    [
        ([by_kubelet("b")], USUAL.stall),
        ([], USUAL.pod_start),
        ([by_kubelet("a")], USUAL.pod_start),
        ([by_kubelet("a") | {"involvedObject": {"name": "probe"}}], USUAL.pod_start + USUAL.overtime),
    ],
    ids=["its kubelet alone is silent", "all are silent", "it starts other pods", "it says that it started this one"],
)
def test_how_long_a_pod_with_no_status_is_waited_for(clock, events, gives_up_at):
    pod = pending("a")

    def wait(_resource, _namespace, done, seconds, **_):
        done([pod])
        clock.sleep(seconds)
        return [pod]

    kube, space = SimpleNamespace(wait=wait, items=lambda *_, **__: events), SimpleNamespace(selector=str)
    run = SimpleNamespace(name="", patience=USUAL, pace=pace.Pace(USUAL), kube=kube, space=lambda _: space)
    assert pods.await_pods(run, "team-a", "agent", lambda _: False, 1, USUAL.pod_start) == [pod]
    assert clock.now == gives_up_at


def waited_for(clock, status_at, events, seconds):
    """When a wait for one pod ended, when it read the events, and what it said."""
    read_at, said = [], []

    def wait(_resource, _namespace, done, seconds, **_):
        clock.sleep(seconds)
        done(found := [pending(startTime="2026-01-01T00:00:00Z", **status_at(clock.now))])
        return found

    def items(*_, **__):
        read_at.append(clock.now)
        return events

    kube, space = SimpleNamespace(wait=wait, items=items), SimpleNamespace(selector=str)
    run = SimpleNamespace(
        name="", patience=USUAL, pace=pace.Pace(USUAL), kube=kube, space=lambda _: space, progress=said.append
    )
    pods.await_pods(run, "team-a", "agent", lambda pod: pod["status"]["phase"] == "Running", 1, seconds)
    return clock.now, read_at, said


def test_events_are_not_read_while_a_pod_gets_further(clock):
    def status_at(now):
        steps = [{"type": str(step), "status": "True"} for step in range(int(now // 4))]
        return {"conditions": steps, "phase": "Running" if now >= 20 else "Pending"}

    assert waited_for(clock, status_at, [], USUAL.pod_start) == (20, [], [])


@pytest.mark.parametrize("seconds", [3, USUAL.pod_start])
def test_a_long_pull_is_announced_once_and_waited_for(clock, seconds):
    pulling = {"reason": "Pulling", "message": "Pulling torch", "involvedObject": {"name": "probe"}}
    ended, _, said = waited_for(clock, lambda now: {"phase": "Running"} if now >= 300 else {}, [pulling], seconds)
    assert ended == pytest.approx(300, abs=pods.LOOK_SECONDS)
    assert said == ["  Pulling torch; this may take up to 15 min"]


def test_a_pull_that_never_ends_is_given_up(clock):
    pulling = {"reason": "Pulling", "message": "Pulling torch", "involvedObject": {"name": "probe"}}
    ended, _, _ = waited_for(clock, lambda _: {}, [pulling], USUAL.pod_start)
    assert ended == pytest.approx(USUAL.image_pull + USUAL.pod_start, abs=pods.LOOK_SECONDS)


def test_a_failed_pull_is_told_by_its_cause_though_the_status_lags():
    said = ['Failed to pull image "x": no basic auth credentials', "Error: ErrImagePull", "Error: ImagePullBackOff"]
    events = [{"reason": "Failed", "message": each, "involvedObject": {"name": "probe"}} for each in said]
    pod = pending(containerStatuses=[{"name": "probe", "state": {"waiting": {"reason": "ContainerCreating"}}}])
    pod["metadata"]["namespace"], pod["spec"]["containers"] = "team-a", [{"name": "probe", "image": "x"}]
    described = pods.describe(
        SimpleNamespace(kube=SimpleNamespace(items=lambda *_, **__: events), image=str), pod, "probe"
    )
    assert (described["reason"], described["message"]) == ("ErrImagePull", said[0])


def reach(clock, monkeypatch, is_answered, seconds=8):
    """The outcome, and how long each try would wait."""
    waits = []

    def attempt(target):
        waits.append(wait := target.get("wait", attempts.ATTEMPT_SECONDS))
        if is_answered(wait):
            return "ok"
        clock.sleep(wait)
        return "timeout"

    monkeypatch.setattr(connect, "attempt", attempt)
    return connect.run({"targets": [{}], "own": "", "seconds": seconds})[0], waits


def test_a_path_that_opens_a_moment_late_costs_no_full_try(clock, monkeypatch):
    assert reach(clock, monkeypatch, lambda _: clock.now > 0.3)[0] == "ok"
    assert clock.now < attempts.ATTEMPT_SECONDS


@pytest.mark.parametrize("seconds", [0, 2, 8])
def test_a_path_that_is_too_slow_for_brief_tries_is_not_broken(clock, monkeypatch, seconds):
    assert reach(clock, monkeypatch, lambda wait: wait > 0.9, seconds)[0] == "ok"


@pytest.mark.parametrize("seconds", [0, 2, 8])
def test_a_path_is_broken_only_after_full_tries_and_all_the_patience(clock, monkeypatch, seconds):
    outcome, waits = reach(clock, monkeypatch, lambda _: False, seconds)
    assert outcome == "timeout"
    assert waits[-attempts.MIN_ATTEMPTS :] == [attempts.ATTEMPT_SECONDS] * attempts.MIN_ATTEMPTS
    assert seconds <= clock.now < max(seconds, attempts.MIN_ATTEMPTS) + 1.2


@pytest.mark.parametrize(("factor", "gives_up_at"), [(0.5, 22.5), (1, 45), (3, 135)])
def test_the_factor_scales_the_wait_for_a_pod(clock, factor, gives_up_at):
    def wait(_resource, _namespace, _done, seconds, **_):
        clock.sleep(seconds)
        return [pending("a")]

    patience = Patience.scaled(factor)
    kube, space = SimpleNamespace(wait=wait, items=lambda *_, **__: []), SimpleNamespace(selector=str)
    run = SimpleNamespace(name="", patience=patience, pace=pace.Pace(patience), kube=kube, space=lambda _: space)
    pods.await_pods(run, "team-a", "agent", lambda _: False, 1, patience.pod_start)
    assert clock.now == gives_up_at


def test_a_wait_that_a_sound_cluster_needs_is_lengthened_and_never_shortened():
    assert [Patience.scaled(factor).image_pull for factor in (0.1, 1, 2)] == [900, 900, 1800]


@pytest.mark.parametrize("factor", [0.1, 1, 20])
def test_a_probe_pod_and_its_exec_outlast_the_waits_for_them(factor):
    patience = Patience.scaled(factor)
    assert patience.pod_lifetime > patience.image_pull + patience.rank_start + patience.training + patience.overtime
    assert patience.answer > 2 * max(patience.connection, patience.size_search, patience.new_policy)


@pytest.mark.parametrize("command", [["check"], ["why", "mnist"]], ids=lambda words: words[0])
@pytest.mark.parametrize("factor", ["0", "nan", "1000"])
def test_a_factor_out_of_range_is_an_error_of_usage(command, factor, tmp_path):
    done = seatrial(*command, "--patience", factor, "--kubeconfig", tmp_path / "absent", expect=2)
    assert "--patience takes a factor from 0.1 to 20" in done.stderr


def test_a_replay_judges_a_job_with_the_patience_that_it_was_seen_with():
    stored = json.loads((Path(__file__).parent.parent / "jobs/stuck/ranks-apart.json").read_text())["snapshot"]

    def causes(factor):
        return [finding.id for finding in diagnose(Snapshot.from_json(stored | {"patience": factor})).findings]

    assert (causes(1), causes(10)) == (["job.ranks-apart"], [])
