"""The watcher neither loses nor repeats a finding, whatever happens to it or to the API server."""

import json
import subprocess

import pytest

from seatrial.checks.watch import mirror, roster, teller, watcher
from seatrial.kube import feed
from seatrial.threads import in_background
from tests.support import SEATRIAL, seatrial, write_kubeconfig
from tests.unit.watch.live_cluster import EVENTS, PODS
from tests.unit.watch.made_up_jobs import Job
from tests.unit.watch.running import watching

pytestmark = pytest.mark.heavy
FAILED = "job.rank-failed"


def test_what_happens_during_an_outage_is_found_after_the_410(cluster):
    before, during, deleted = Job(cluster, "before"), Job(cluster, "during"), Job(cluster, "deleted")
    with watching(cluster) as running:
        before.crash()
        running.until_told(1)
        with cluster.outage():
            running.until(lambda: not running.watcher.status().is_connected)
            during.crash()
            deleted.delete()
        running.until_told(2)
        running.until(lambda: running.watcher.status().is_connected and "deleted" not in running.states)
    assert running.told == [("before", FAILED), ("during", FAILED)]
    assert (len(cluster.events()), cluster.requests["list", PODS]) == (2, 2)
    assert sum("will keep trying" in each for each in running.remarks) == 1


def test_a_silent_connection_is_given_up(cluster, monkeypatch):
    monkeypatch.setattr(feed, "WATCH_SECONDS", 4)
    job = Job(cluster)
    with watching(cluster) as running:
        running.until_state(mnist="training")
        cluster.silence_watches()
        job.crash()
        running.until_told(1)
    assert (running.told, cluster.requests["list", PODS]) == ([("mnist", FAILED)], 1)


def test_an_expired_token_is_replaced_once_the_kubeconfig_has_a_new_one(cluster):
    job = Job(cluster)
    with watching(cluster) as running:
        cluster.token = "second-token"
        cluster.cut_watches()
        running.until(lambda: not running.watcher.status().is_connected)
        job.crash()
        write_kubeconfig(cluster.kubeconfig, cluster.url, user={"token": "second-token"})
        running.until_told(1)
    assert running.told == [("mnist", FAILED)]


def test_an_event_whose_answer_was_lost_is_posted_and_printed_once(cluster):
    Job(cluster).crash()
    cluster.loses_answers = True
    with watching(cluster) as running:
        running.until_told(1)
    assert (len(running.told), len(cluster.events()), cluster.requests["create", EVENTS]) == (1, 1, 2)


@pytest.mark.parametrize("has_expired", [False, True])
def test_a_restart_repeats_nothing_by_the_events_or_else_by_the_evidence(cluster, tmp_path, has_expired):
    before, during, folder = Job(cluster, "before"), Job(cluster, "during"), tmp_path / "e" if has_expired else None
    with watching(cluster, folder) as first:
        before.crash()
        first.until_told(1)
    before.mark("Failed")
    before.remove_pods()  # so that `why` would now give another finding
    during.crash()
    if has_expired:
        cluster.delete(EVENTS, cluster.events()[0])
    with watching(cluster, folder) as second:
        second.until_judged("before")
        second.until_told(1)
    assert (first.told, second.told) == ([("before", FAILED)], [("during", FAILED)])
    assert cluster.requests["create", EVENTS] == 2


def test_a_bundle_whose_event_was_not_posted_is_told_by_the_next_watcher(cluster, tmp_path, monkeypatch):
    job, folder = Job(cluster), tmp_path / "evidence"
    job.crash()
    with monkeypatch.context() as changed:
        changed.setattr(teller.Teller, "deliver", lambda _: None)
        changed.setattr(watcher, "LAST_SECONDS", 0)
        with watching(cluster, folder) as first:
            first.until(lambda: first.watcher.status().evidence_bytes)
    job.delete()
    with watching(cluster, folder) as second:
        second.until_told(1)
    assert (first.told, second.told) == ([], [("mnist", FAILED)])
    assert "KeyError" in cluster.events()[0]["message"]
    assert not list(folder.rglob("*.untold"))


def test_an_event_is_kept_from_expiring_and_a_deleted_job_is_forgotten(cluster, monkeypatch):
    monkeypatch.setattr(teller, "RENEW_SECONDS", 0.5)
    monkeypatch.setattr(watcher, "CHORES_SECONDS", 0.2)
    monkeypatch.setattr(roster, "LINGER_SECONDS", 0)
    monkeypatch.setattr(mirror, "MOST_EVENTS", 10)
    job = Job(cluster)
    job.crash()
    with watching(cluster) as running:
        running.until(lambda: cluster.requests["patch", EVENTS] >= 2)
        for number in range(30):
            metadata = {"name": f"noise-{number}", "namespace": "noisy"}
            cluster.put(EVENTS, {"metadata": metadata, "type": "Warning", "involvedObject": {}})
        job.delete()
        inside = running.watcher
        running.until(lambda: not inside._roster._jobs and not inside._reporter.teller._posted)
        events = inside._mirror.shelf(mirror.EVENTS, None)
        running.until(lambda: events.get("noisy", "noise-29"))
    assert (len(running.told), len(events.items("vision")), inside._roster._anchored) == (1, 1, {})
    assert len(events.items(None)) <= 10


def test_with_rights_in_one_namespace_and_none_to_post_it_still_prints(cluster):
    cluster.forbids = lambda verb, path, namespace: verb == "create" or (namespace != "default" and path != "/version")
    Job(cluster, "own", namespace="default").crash()
    Job(cluster, "other").crash()
    with watching(cluster) as running:
        running.until_told(1)
    assert (running.told, list(running.states)) == ([("own", FAILED)], ["own"])
    assert any("cannot post an Event" in each for each in running.remarks)
    assert "rbac watch" in seatrial("watch", "-n", "vision", "--kubeconfig", cluster.kubeconfig, expect=3).stderr


@pytest.mark.parametrize("flags", ["-n vision --format text", "-n vision --format json", "-A -o json"])
def test_the_command_prints_a_line_for_a_finding_and_ends_well_on_sigterm(cluster, flags):
    Job(cluster).crash()
    command = [SEATRIAL, "watch", *flags.split(), "--kubeconfig", cluster.kubeconfig]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = in_background(process.stdout.readline).result(120)
        finally:
            process.terminate()
        assert (process.stdout.read(), process.wait()) == ("", 0)
    if flags.endswith("json"):
        assert (json.loads(line)["about"], json.loads(line)["id"]) == ("namespace/vision/pytorchjob/mnist", FAILED)
    else:
        assert f" error vision/pytorchjob/mnist {FAILED}: " in line


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--evidence-size", "lots"), ("--evidence-days", "nan"), ("-n", "a,b"), ("-A", "-na"), ("--evidence", __file__)],
)
def test_bad_input_is_refused_at_once(cluster, flag, value):
    done = seatrial("watch", flag, value, "--kubeconfig", cluster.kubeconfig, expect=2, timeout=120)
    assert (value if flag == "--evidence" else flag) in done.stderr
    assert not cluster.requests
