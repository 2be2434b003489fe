"""What the watcher reports of jobs, and what `why` makes of its evidence."""

import json
import stat

import pytest

from seatrial.checks.redaction import gate
from seatrial.checks.watch import followed, look
from seatrial.checks.watch.state import Cause
from seatrial.names import RUN_LABEL
from tests.support import seatrial
from tests.unit.job_cluster import stamp
from tests.unit.watch.live_cluster import EVENTS, JOB_SETS, PODS
from tests.unit.watch.made_up_jobs import LOST_PEER, Job, JobSet, traceback_of
from tests.unit.watch.running import watching

pytestmark = pytest.mark.heavy
LOGS = ("get", f"{PODS}/log")


def why(cluster, name, folder, *, expect):
    arguments = ("why", name, "-n", "vision", "--kubeconfig", cluster.kubeconfig, "--format", "json")
    done = seatrial(*arguments, expect=expect, env={"SEATRIAL_EVIDENCE": str(folder)})
    return json.loads(done.stdout) if done.stdout else done.stderr


def crash_and_wait_for_read(running, job, *arguments, **options):
    reads = running.cluster.requests[LOGS]
    job.crash(*arguments, **options)
    running.until(lambda: running.cluster.requests[LOGS] > reads)


def test_a_job_that_fails_and_is_deleted_at_once_is_still_explained(cluster, tmp_path):
    job, sound, folder = Job(cluster), Job(cluster, "sound"), tmp_path / "evidence"
    with watching(cluster, folder) as running:
        running.until_state(mnist="training", sound="training")
        crash_and_wait_for_read(running, job, LOST_PEER)  # the victim is heard of first
        crash_and_wait_for_read(running, job, rank=1)
        job.mark("Failed")
        job.delete()
        sound.delete()
        running.until_told(1)
        running.until(lambda: not running.states)
    assert running.told == [("mnist", "job.rank-failed")]
    (event,) = cluster.events()
    assert "KeyError: 'lr'" in event["message"]
    assert (event["reason"], event["involvedObject"]["uid"]) == ("RankFailed", job.body["metadata"]["uid"])
    assert {each for each in cluster.requests if each[0] not in ("get", "list", "watch")} == {("create", EVENTS)}

    (file,) = (each for each in folder.rglob("*") if each.is_file())
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file, *file.parents[:3])] == [0o600, 0o700, 0o700, 0o700]
    assert "KeyError" in seatrial("why", "--from", file, expect=1).stdout
    report = why(cluster, "pytorchjob/mnist", folder, expect=1)
    assert (report["evidence_file"], report["findings"][0]["id"]) == (str(file), "job.rank-failed")
    assert "mnist-worker-1" in report["findings"][0]["summary"]
    assert "hold evidence of it" in why(cluster, "sound", folder, expect=2)


def test_a_jobset_whose_pods_were_replaced_is_explained_though_its_kind_came_later(cluster, tmp_path):
    with watching(cluster, tmp_path / "evidence") as running:
        cluster.objects[JOB_SETS] = {}
        job = JobSet(cluster)
        running.until_state(mnist="training")
        crash_and_wait_for_read(running, job)
        job.remove_pods()
        job.start(log="")
        running.until_told(1)
        running.until_state(mnist="running")
    assert running.told == [("mnist", "job.rank-failed")]
    report = why(cluster, "mnist", tmp_path / "evidence", expect=1)
    assert "KeyError" in report["findings"][0]["summary"]
    assert report["evidence_file"]

    job.start(age=100)  # it trains again, so that the failure is only worth a warning
    report = why(cluster, "mnist", tmp_path / "evidence", expect=0)
    assert [(each["severity"], "KeyError" in each["summary"]) for each in report["findings"]] == [("warning", True)]


def test_a_stall_is_told_once_and_healthy_jobs_get_nothing_and_cost_no_list(cluster):
    stalled, quiet = Job(cluster), Job(cluster, "quiet")
    Job(cluster, "sound")
    Job(cluster, "ours", labels={RUN_LABEL: "seatrial-1"}).crash()
    quiet.start(age=590, log="")
    with watching(cluster) as running:
        running.until_state(mnist="training", sound="training", quiet="running")
        stalled.stall(400)
        running.until_told(1)
        reads = cluster.requests[LOGS]
        running.until(lambda: cluster.requests[LOGS] > reads + 8)
        status = running.watcher.status()
    assert running.told == [("mnist", "job.stalled")]
    assert len(cluster.events()) == 1
    assert status.reported == {Cause(id="job.stalled", owner="job", severity="error"): 1}
    assert running.states == {"mnist": "stuck", "sound": "training", "quiet": "running"}
    assert [cluster.requests["list", path] for path in (PODS, EVENTS, stalled.path)] == [1, 1, 1]


def test_a_warning_does_not_stand_for_the_real_stall_that_comes_later(cluster, tmp_path):
    job = Job(cluster, resources={"limits": {"nvidia.com/gpu": "1"}})
    job.start(age=7200)
    with watching(cluster, tmp_path / "evidence") as running:
        running.until_state(mnist="training")
        job.stall(40)
        running.until_told(1)
        job.stall(4000)
        running.until_told(2)
    told = [(each.found.finding.id, each.found.finding.severity) for each in running.notices]
    assert told == [("job.stalled", "warning"), ("job.stalled", "error")]
    assert len(cluster.events()) == len(list((tmp_path / "evidence").rglob("*.json"))) == 2


def test_a_job_that_is_marked_as_failed_with_no_crash_and_deleted_at_once_is_reported(cluster):
    job = Job(cluster)
    with watching(cluster) as running:
        running.until_state(mnist="training")
        job.remove_pods()
        job.mark("Failed")
        job.delete()
        running.until_told(1)
    assert running.told == [("mnist", "job.failed")]


def test_a_new_exception_is_reported_though_the_job_has_crashed_too_often(cluster, monkeypatch):
    monkeypatch.setattr(followed, "FREE_INCIDENTS", 1)
    monkeypatch.setattr(followed, "INCIDENT_GAP_SECONDS", 3600)
    job = Job(cluster)
    with watching(cluster) as running:
        job.crash()
        running.until_told(1)
        job.remove_pods()
        job.start(log="")
        job.crash("OSError: disk")
        running.until_told(2)
    assert [each.found.key for each in running.notices] == ["job.rank-failed:KeyError", "job.rank-failed:OSError"]


def test_a_crash_loop_is_one_cause_until_its_exception_changes(cluster):
    job = Job(cluster)
    with watching(cluster) as running:
        for count, error in enumerate(["KeyError: 'a'", "KeyError: 'b'", "OSError: disk"]):
            running.until_state(mnist="training")
            job.crash(error, rank=count % 2)
            running.until_state(mnist="stuck")
            job.remove_pods()
            job.start(age=100)
        running.until_told(2)
    assert [each.found.key for each in running.notices] == ["job.rank-failed:KeyError", "job.rank-failed:OSError"]


def test_the_log_is_that_of_the_failed_run_though_the_container_was_restarted_at_once(cluster):
    job = Job(cluster)
    with watching(cluster) as running:
        running.until_state(mnist="training")
        failed = traceback_of("KeyError: 'lr'")
        cluster.logs["mnist-worker-0"] = lambda query: failed if query.get("previous") else ""
        ending = {"exitCode": 1, "startedAt": stamp(500), "finishedAt": stamp()}
        job.pods[0]["status"]["containerStatuses"][0]["state"] = {"terminated": ending}
        cluster.put(PODS, job.pods[0])
        running.until_told(1)
    assert "KeyError" in running.notices[0].found.finding.summary


def test_no_secret_and_no_name_of_another_team_gets_out(cluster, tmp_path):
    gpus = {"resources": {"limits": {"nvidia.com/gpu": "4"}}}
    Job(cluster, "takeover-bid", namespace="finance", nodes="abc", **gpus)
    Job(cluster, "waits", nodes=[None], **gpus)
    job = Job(cluster, env=[{"name": "ANYTHING", "value": "plum-Tree-4711-x"}])
    with watching(cluster, tmp_path / "evidence") as running:
        running.until_state(mnist="training")
        job.crash("ValueError: bad login plum-Tree-4711-x \x1b]0;title\x07")
        running.until_told(2)
    assert sorted(running.told) == [("mnist", "job.rank-failed"), ("waits", "job.no-room")]
    bundles = [file.read_text() for file in (tmp_path / "evidence/vision").rglob("*.json")]
    everything = json.dumps([cluster.events(), bundles, running.remarks, repr(running.notices)])
    assert len(bundles) == 2
    assert "other-teams" in everything
    assert not [word for word in ("plum-Tree", "takeover", "finance", str(cluster.kubeconfig)) if word in everything]
    assert all(event["message"].isprintable() for event in cluster.events())
    assert gate.masked("plum-Tree-4711-x") == "plum-Tree-4711-x"  # it was forgotten with the look


def test_a_job_that_breaks_the_engine_and_a_malformed_one_cost_only_themselves(cluster, monkeypatch):
    def judged(snapshot, usual=look.judged):
        if "poison" in str(snapshot):
            raise ZeroDivisionError
        return usual(snapshot)

    monkeypatch.setattr(look, "judged", judged)
    Job(cluster, "poison")
    odd, job = Job(cluster, "odd"), Job(cluster)
    cluster.put(odd.path, odd.body | {"status": {"conditions": 5}})
    with watching(cluster) as running:
        running.until(lambda: running.watcher.status().errors >= 2)
        job.crash()
        running.until_told(1)
    assert (running.told, running.states["poison"]) == ([("mnist", "job.rank-failed")], "unknown")
    assert any("cannot judge pytorchjob/poison in vision" in each for each in running.remarks)


def test_a_node_on_which_different_jobs_fail_gets_an_event_that_names_none_of_them(cluster):
    jobs = [Job(cluster, f"job-{team}", namespace=f"team-{team}") for team in "xyz"]
    with watching(cluster) as running:
        for job in jobs:
            job.crash("OSError: [Errno 5] Input/output error")
        running.until_told(4)
        assert running.watcher.status().suspect_nodes == ("a",)
    (event,) = (each for each in cluster.events() if each["involvedObject"]["kind"] == "Node")
    assert event["message"].startswith("node.jobs-keep-failing: 3 jobs have failed first on a")
    assert "team-" not in json.dumps(event)
