"""`seatrial watch` as a process with its least rights, beside jobs that really fail, stall and train."""

import json
import subprocess
import time
from contextlib import contextmanager

import pytest

from seatrial import workloads
from seatrial.kube import DEPLOYMENTS, EVENTS, KubeError, Resource
from seatrial.kube.objects import holds, name_of
from seatrial.lab.faults.journal import Entry, Journal
from seatrial.lab.faults.scene import Scene
from seatrial.lab.state import Lab
from seatrial.names import WATCHER
from tests.lab.jobs import PYTHON
from tests.lab.stuck import PLAIN, job, pods_of, state_of, submitted
from tests.lab.support import BRIEF, account_for, kubectl
from tests.support import SEATRIAL, eventually, seatrial

pytestmark = pytest.mark.slow(area="watch")
FAILED, SECRET = "job.rank-failed", "plum-Tree-4711-x"
# It trains until the file /tmp/end says how it is to end.
PROGRAM = """
import os, time
for step in range(1, 900):
    print(f"step {step} loss {1 / step:.4f}", flush=True)
    time.sleep(1)
    if os.path.exists("/tmp/end"):
        time.sleep(float(open("/tmp/end").read()))
        raise ValueError("no such shard at " + os.environ["SHARDS"])
"""
CONTAINER = {"command": ["python", "-c", PROGRAM], "env": [{"name": "SHARDS", "value": SECRET}]}


def training(name, **options):
    return job(name, CONTAINER["command"], container=CONTAINER, **options)


def jobset(name):
    pod = {"containers": [{"name": "main", "image": PYTHON, **CONTAINER}], "restartPolicy": "Never"}
    template = {"spec": pod | {"terminationGracePeriodSeconds": 1}}
    ranks = {"spec": {"parallelism": 2, "completions": 2, "backoffLimit": 0, "template": template}}
    spec = {"failurePolicy": {"maxRestarts": 3}, "replicatedJobs": [{"name": "ranks", "template": ranks}]}
    return {**workloads.JOB_SET.header, "metadata": {"name": name, "namespace": PLAIN}, "spec": spec}


def end(body, *, after=0):
    """Its last rank falls silent, and raises after so many seconds."""
    pod = max(map(name_of, pods_of(body)))
    kubectl("-n", PLAIN, "exec", pod, "--", "sh", "-c", f"echo {after} > /tmp/next && mv /tmp/next /tmp/end")


def have_trained(*bodies, steps):
    def has(pod):
        name = pod["spec"]["containers"][0]["name"]
        return holds(pod, "Ready") and f"step {steps} " in Lab().kube.logs(name_of(pod), PLAIN, name)

    eventually(lambda: all((pods := pods_of(body)) and all(map(has, pods)) for body in bodies), 120)


def events_of(*bodies):
    uids = {body["metadata"]["uid"] for body in bodies}
    own = (each for each in Lab().kube.items(EVENTS, PLAIN) if each["involvedObject"].get("uid") in uids)
    ours = (each for each in own if each["source"].get("component") == WATCHER)
    return sorted((each["involvedObject"]["name"], each["reason"], each["count"]) for each in ours)


def live(body):
    return Lab().kube.get(Resource.of(workloads.kind_of(body)), name_of(body), PLAIN)


class Watch:
    def __init__(self, folder, kubeconfig):
        self.out, self.err, self.evidence = folder / "stdout", folder / "stderr", folder / "evidence"
        self.command = [SEATRIAL, "watch", "--kubeconfig", kubeconfig, "--patience", BRIEF, "--format", "json"]

    @contextmanager
    def running(self, *arguments):
        with self.out.open("a") as out, self.err.open("a") as err:
            starts = self.err.read_text().count("Watching")
            process = subprocess.Popen(list(map(str, [*self.command, *arguments])), stdout=out, stderr=err)
        try:
            eventually(lambda: self.err.read_text().count("Watching") > starts)
            yield
        finally:
            process.kill()  # with no chance to tidy up
            process.wait()
            print(self.out.read_text(), self.err.read_text())

    @property
    def told(self):
        lines = map(json.loads, self.out.read_text().split("\n")[:-1])
        return sorted((each["about"].rpartition("/")[2], each["id"]) for each in lines)

    def why(self, name, *, expect):
        place = ("-n", PLAIN, "--kubeconfig", Lab().kubeconfig)
        return json.loads(
            seatrial("why", name, *place, "--evidence", self.evidence, "--format", "json", expect=expect).stdout
        )


def test_failures_are_explained_when_their_pods_are_gone_and_only_the_unwell_get_an_event(tmp_path):
    watch = Watch(tmp_path, account_for(tmp_path, "watch", "-A"))
    bodies = doomed, replaced, stalled, sound = (
        training("doomed"),
        jobset("replaced"),
        training("stalled"),
        training("sound"),
    )
    with watch.running("--evidence", watch.evidence), submitted(*bodies):
        made = list(map(live, bodies))
        have_trained(*bodies, steps=12)
        end(stalled, after=900)
        first_pods = set(map(name_of, pods_of(replaced)))
        end(replaced)
        end(doomed)
        eventually(lambda: state_of(doomed) == "failed")
        time.sleep(30)
        kubectl("-n", PLAIN, "delete", "tfjob", "doomed")
        eventually(lambda: not pods_of(doomed))

        report = watch.why("doomed", expect=1)
        assert "ValueError: no such shard" in report["findings"][0]["summary"], report
        assert "ValueError" in seatrial("why", "--from", report["evidence_file"], expect=1).stdout

        assert not first_pods & set(map(name_of, pods_of(replaced)))
        have_trained(replaced, steps=5)
        (earlier,) = watch.why("replaced", expect=0)["findings"]
        assert (earlier["id"], earlier["severity"]) == (FAILED, "warning")
        assert "ValueError: no such shard" in earlier["summary"]

        eventually(lambda: len(watch.told) >= 3, 150)
        assert watch.told == [("doomed", FAILED), ("replaced", FAILED), ("stalled", "job.stalled")]
        assert events_of(*made) == [
            ("doomed", "RankFailed", 1),
            ("replaced", "RankFailed", 1),
            ("stalled", "Stalled", 1),
        ]
        described = kubectl("-n", PLAIN, "describe", "tfjob/stalled", "jobset/replaced")
        assert "job.stalled: " in described
        assert "ValueError: no such shard" in described
        assert state_of(sound) == "active"
    saved = [file.read_text() for file in watch.evidence.rglob("*.json")]
    assert len(saved) == 3
    assert SECRET not in "".join([*saved, kubectl("-n", PLAIN, "get", "events", "-o", "json"), watch.out.read_text()])
    assert len(watch.err.read_text().splitlines()) == 1


@contextmanager
def api_server_stopped():
    lab = Lab()
    journal, entry = Journal(lab), Entry("api-server-stopped", "")
    scene = Scene(lab, journal, entry)

    def is_back():
        try:
            return lab.kube.is_ready()
        except KubeError:
            return False

    try:
        scene.set_service(scene.control_plane, "kube-apiserver", None)
        eventually(lambda: not is_back())
        yield
    finally:
        journal.undo(entry)
        eventually(is_back, 90)


def platform_is_back():
    """An operator exits when it cannot renew its lease."""
    return all(
        each["status"].get("readyReplicas", 0) == each["spec"]["replicas"] for each in Lab().kube.items(DEPLOYMENTS)
    )


def test_a_restart_of_the_api_server_or_of_the_watcher_neither_loses_nor_repeats_a_finding(tmp_path):
    watch = Watch(tmp_path, account_for(tmp_path, "watch", "-n", PLAIN))
    bodies = before, during, meanwhile, sound = [training(name) for name in ("before", "during", "meanwhile", "sound")]
    with submitted(*bodies):
        made = list(map(live, bodies))
        with watch.running("-n", PLAIN):  # with no evidence, so that the Events are its only memory
            have_trained(*bodies, steps=3)
            end(before)
            eventually(lambda: watch.told)
            end(during, after=4)
            with api_server_stopped():
                time.sleep(6)
            eventually(lambda: len(watch.told) >= 2, 90)
        assert "will keep trying" in watch.err.read_text()
        end(meanwhile)
        eventually(lambda: pods_of(meanwhile)[0]["status"]["phase"] == "Failed")
        with watch.running("-n", PLAIN):
            eventually(lambda: len(watch.told) >= 3)
            time.sleep(20)  # in which it looks at each of the others
        eventually(platform_is_back, 120)
        assert watch.told == [("before", FAILED), ("during", FAILED), ("meanwhile", FAILED)]
        assert events_of(*made) == [(name, "RankFailed", 1) for name in ("before", "during", "meanwhile")]
        assert state_of(sound) == "active"
