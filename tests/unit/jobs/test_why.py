"""What `why` says of the jobs that tests/lab/shared/test_why*.py recorded, as they were and edited."""

import copy
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from seatrial.checks.engine import bundle
from seatrial.checks.engine.rule import rules_in
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.jobs.diagnosis import diagnose
from seatrial.checks.jobs.observers.logs import condensed
from seatrial.checks.jobs.observers.queue_entries import queue_entry
from seatrial.checks.jobs.records import JOBS
from seatrial.checks.jobs.stages import JOB_RULES, ended, idle, overdue
from seatrial.checks.replay import replay
from tests.support import seatrial
from tests.unit.jobs import test_ray
from tests.unit.jobs.test_fatal_errors import ENDS

STUCK, GPU_LOGS = Path(__file__).parent / "stuck", Path(__file__).parent / "gpu_logs"
# By recording: its cause or, if it has none, the job's state.
RECORDED = {
    "finished": "job.nothing-trained",
    "fits": "training",
    "quiet": "running",
    "recovered": "training",
    "secure": "training",
    "suspended": "suspended",
    "within-quota": "training",
    "adaptdl-refused": "network.stray-pods",
    "dns-down": "job.no-dns",
    "first": "job.rank-failed",
    "gpu-missing": "gpu.missing",
    "half": "job.no-room",
    "ignored": "operator.scoped",
    "ignored-as-researcher": "job.ignored",
    "late": "job.failed",
    "loader": "job.shm-full",
    "looping": "job.rank-failed",
    "mesh-ambient": "job.mesh-ambient",
    "mesh-sidecar": "job.mesh-sidecar",
    "new-host": "job.ssh-host-unknown",
    "nniexp7kq2envb4x9": "job.nni-trial-failed",
    "no-account": "job.pods-refused",
    "no-claim": "job.claim-not-bound",
    "no-command": "job.rank-failed",
    "no-image": "job.image-pull-fails",
    "no-map": "job.mount-fails",
    "no-node": "job.no-matching-node",
    "no-scheduler": "job.no-scheduler",
    "no-secret": "job.container-not-made",
    "no-sshd": "job.ssh-fails",
    "node-lost": "cluster.node-not-ready",
    "node-lost-as-researcher": "job.node-lost",
    "nowhere": "job.refused",
    "old": "job.kind-not-served",
    "oom": "job.oom-killed",
    "operator-down": "operator.down",
    "operator-gang": "operator.gang-api-missing",
    "paddle": "job.mesh-sidecar",
    "picky": "job.taint-not-tolerated",
    "policy-one-port": "job.policy-blocks",
    "probed": "network.node-cut-off",
    "quota": "job.over-quota",
    "ranks-apart": "job.ranks-apart",
    "scheduler-down": "job.scheduler-down",
    "security": "job.pod-security",
    "shared-key": "job.ssh-key-refused",
    "stale-cni": "job.no-sandbox",
    "too-big": "job.too-big",
    "verbose": "job.rank-failed",
    "webhook-blocked": "job.webhook-fails",
    "webhook-orphan": "webhook.orphan",
    "weighted": "job.weights-are-no-ratio",
    "wide": "job.gpus-scattered",
    "wrong-port": "job.ssh-fails",
}
# What a real card's ranks logged: for each of two, the log and the exit code.
ON_A_CARD = [
    ("out-of-memory", 1, None, None, "job.gpu-memory-full"),
    ("card-full", 1, None, None, "job.gpu-occupied"),
    ("no-device-nccl", 1, None, None, "job.no-gpu"),
    ("no-device-cuda", 1, None, None, "job.no-gpu"),
    ("invalid-ordinal", 1, None, None, "job.too-many-processes"),
    ("invalid-ordinal-torchrun", 1, None, None, "job.too-many-processes"),
    ("duplicate-gpu.rank0", 1, "duplicate-gpu.rank0", 1, "job.gpu-used-twice"),
    ("absent-interface", 1, None, None, "job.nccl-interface"),
    ("small-shm-dataloader", 1, None, None, "job.shm-full"),
    ("small-shm-nccl.rank0", 1, "small-shm-nccl.rank1", None, "job.shm-full"),
    ("rank-never-joins.rank0", 1, "rank-never-joins.rank1", 1, "job.peer-missing"),
    ("master-absent.rank1", 1, None, None, "job.peer-missing"),
    ("skipped-collective.rank0", 134, "skipped-collective.rank1", 0, "job.rank-late"),
    ("peer-killed.rank0", 134, None, 137, "job.rank-failed"),
    ("healthy-two-ranks.rank0", None, "healthy-one-rank", None, None),
]
EDITED = {"job.evicted", "job.name-not-found", "job.rank-gone", "job.silent"}
EDITED |= {"job.missing-object", "job.no-pull-secret", "job.no-gang-scheduler"}  # in test_launch.py, as the next two
EDITED |= {"job.selector-matches-no-node", "job.resource-not-offered"}
EDITED |= {*ENDS, "job.limit-exceeded", "job.probe-kills"}  # in test_fatal_errors.py and test_stopped_pods.py
EDITED |= test_ray.CAUSES
EDITED |= {"job.operator-refused"}  # in test_refusals.py
EDITED |= {"job.command-cut-short"}  # in test_explanations.py
EDITED |= {"job.crash-hidden", "job.loss-not-finite", "job.trains-apart"}  # in test_why_proof.py
EDITED |= {"job.gang-too-big", "job.never-admitted", "job.not-queued", "job.queue-closed", "job.queue-missing"}
EDITED |= {"job.priority-missing", "job.queue-blocked", "job.queue-stalled", "job.not-ready-in-time"}
EDITED |= {"job.block-each-other", "job.host-port-taken", "job.node-leaving", "job.nodes-out-of-service"}
EDITED |= {"job.ranks-diverge", "job.rank-blocked"}  # in test_divergence.py and ranks/test_rules.py
EDITED |= {"job.not-placed", "job.stalled", "job.retries-for-ever"}  # in test_scheduling.py and test_pace.py
EDITED |= {rule.id for rule in rules_in(ended, idle, overdue)}  # in test_overdue.py
# In tests/unit/ranks
EDITED |= {"job.rank-stuck", "job.loader-stuck", "job.collectives-differ", "job.rank-busy", "job.ranks-idle"}
EDITED |= {"job.rank-stopped", "job.rank-exited", "job.link-cut", "job.rendezvous-fails", "job.straggler"}


class Recording:
    def __init__(self, name="within-quota"):
        self.data = json.loads((STUCK / f"{name}.json").read_text())["snapshot"]
        self.seen = self.data["checks"][JOBS]["seen"]
        (self.case,) = self.seen["cases"]
        self.pods = self.case["pods"]

    def stamp(self, ago=0):
        return datetime.fromtimestamp(self.seen["now"] - ago, UTC).isoformat()

    def logs(self, rank, name, exit_code):
        text = (GPU_LOGS / f"{name}.log").read_text() if name else ""
        pod, log = self.pods[rank], condensed("".join(f"{self.stamp()} {line}\n" for line in text.split("\n")))
        pod["containers"][0]["log"] = log
        if exit_code is not None:
            ending = {"exitCode": exit_code, "reason": "Error", "message": None, "is_past": False}
            ending |= {"startedAt": self.stamp(9), "finishedAt": self.stamp(5 - rank)}
            pod["containers"][0] |= {"running_since": None, "ending": ending, "ended_log": log}
            pod["phase"] = "Failed" if exit_code else "Succeeded"

    def report(self):
        return diagnose(Snapshot.from_json(self.data))

    def causes(self):
        return [finding.id for finding in self.report().findings]


@pytest.mark.parametrize("name", RECORDED)
def test_each_recording(name):
    report = replay(STUCK / f"{name}.json")
    assert ([each.id for each in report.findings] or [report.jobs[0].state]) == [RECORDED[name]]
    assert all(each.evidence and each.fix for each in report.findings)


@pytest.mark.parametrize(
    ("name", "words"),
    [("peer-starts-late", "before poplar-master-0 had started"), ("eight-ranks-oom", "8 ranks in each pod")],
)
def test_a_crash_is_held_against_the_rest_of_the_job(name, words):
    first = replay(STUCK / f"{name}.json").findings[0]
    assert words in first.summary + first.fix


def test_a_peer_that_had_started_is_not_called_late():
    job = Recording("peer-starts-late")
    master, worker = (pod["containers"][-1] for pod in job.pods)
    master["running_since"] = worker["ending"]["startedAt"]
    assert "does not resolve" in job.report().findings[0].summary


def test_every_rule_is_the_cause_in_some_test():
    assert {rule.id for rule in JOB_RULES} - {*RECORDED.values(), *(row[-1] for row in ON_A_CARD)} == EDITED


@pytest.mark.parametrize(("first", "code", "second", "other_code", "cause"), ON_A_CARD)
def test_logs_from_a_real_card(first, code, second, other_code, cause):
    job = Recording()
    job.logs(0, first, code)
    job.logs(1, second, other_code)
    assert job.causes() == ([cause] if cause else [])
    if first in ("skipped-collective.rank0", "peer-killed.rank0"):  # the loud rank is the victim
        assert job.report().findings[0].summary.startswith(job.pods[1]["name"])


@pytest.mark.parametrize(
    ("first", "second", "causes"),
    [
        ("skipped-collective", "skipped-collective", ["job.rank-late"]),
        ("peer-killed", "peer-killed", ["job.rank-gone"]),
        ("skipped-collective", "healthy", []),
        ("healthy", "healthy", []),
    ],
)
def test_nccls_status_counts_only_if_it_stays(first, second, causes):
    job = Recording("quiet")
    job.case["nccl"] = [(GPU_LOGS / f"status-{name}.txt").read_text() for name in (first, second)]
    assert job.causes() == causes
    assert all(each.summary.startswith("Rank 1") for each in job.report().findings)


@pytest.mark.parametrize(("seconds", "causes"), [(120, []), (3600, ["job.silent"])])
def test_silence_is_no_proof_of_a_hang(seconds, causes):
    job = Recording()
    job.seen["now"] += seconds
    assert (job.causes(), job.report().verdict) == (causes, "inconclusive")


@pytest.mark.parametrize(
    ("then", "causes"),
    [
        ("frame #0: c10d::TCPStore::TCPStore + 0x4c", ["job.ranks-apart"]),
        ("[Gloo] Rank 0 is connected to 0 peer ranks.", ["job.ranks-apart"]),
        ("[Gloo] Rank 0 is connected to 1 peer ranks.", []),
        ("NCCL INFO ncclCommInitRankConfig rank 0 nranks 2 - Init COMPLETE", []),
        ("Loading checkpoint shards:  10%|# | [00:04, 4.10s/it]", []),
    ],
)
def test_a_rank_that_has_gone_on_no_longer_waits(then, causes):
    job = Recording("quiet")
    for pod in job.pods:
        pod["containers"][0]["log"] = [(job.seen["now"], line) for line in ("Waiting for the master", then)]
    job.seen["now"] += 120
    assert job.causes() == causes


def test_an_eviction_is_the_cause_of_the_ends_that_follow():
    job = Recording()
    job.logs(0, "peer-killed.rank0", 134)
    job.logs(1, None, 137)
    job.pods[1] |= {"reason": "Evicted", "message": "The node was low on resource: ephemeral-storage."}
    assert job.causes() == ["job.evicted"]


@pytest.mark.parametrize(("seconds", "causes"), [(0, []), (120, ["job.name-not-found"])])
def test_a_name_may_take_a_while(seconds, causes):
    job = Recording("dns-down")
    job.seen["dns"] = Recording().seen["dns"]
    job.seen["now"] += seconds
    assert job.causes() == causes


def test_a_worker_may_give_up_on_a_master_that_has_yet_to_start():
    job = Recording("dns-down")
    job.seen["dns"] = Recording().seen["dns"]
    master, worker = job.pods
    ending = {"exitCode": 1, "reason": "Error", "message": None, "is_past": True}
    worker["containers"][0]["ending"] = ending | {"startedAt": job.stamp(9), "finishedAt": job.stamp(5)}
    assert job.causes() == ["job.rank-failed"]
    master["phase"], master["containers"][0]["running_since"] = "Pending", None
    assert job.causes() == []


def test_a_failure_is_over_when_its_replacement_has_succeeded():
    job = Recording()
    job.pods.insert(0, failed := copy.deepcopy(job.pods[0]) | {"name": "evaluator", "role": "Evaluator"})
    job.logs(0, "out-of-memory", 1)
    failed["containers"][0]["ending"]["finishedAt"] = job.stamp(60)
    assert job.causes() == ["job.gpu-memory-full"]
    ended = failed["containers"][0] | {"ending": failed["containers"][0]["ending"] | {"exitCode": 0}}
    job.pods.append(failed | {"name": "again", "phase": "Succeeded", "created": job.stamp(50), "containers": [ended]})
    assert job.causes() == []


@pytest.mark.parametrize("name", ["paddle", "policy-one-port"])
def test_a_job_whose_logs_were_not_read_may_be_training(name):
    job = Recording(name)
    for container in (each for pod in job.pods for each in pod["containers"]):
        container.pop("log", None)
    (finding,) = job.report().findings
    assert (job.report().verdict, finding.severity) == ("inconclusive", "warning")
    assert "delete" not in (finding.fix_command or "")


@pytest.mark.parametrize(
    ("line", "state"),
    [("step {} loss 0.5", "training"), ("Loading checkpoint shards:  {}0%|## | [00:04, 4.10s/it]", "stuck")],
)
def test_an_elastic_job_trains_without_the_pods_that_have_no_room(line, state):
    job = Recording("half")
    job.case["job"]["spec"]["elasticPolicy"] = {"minReplicas": 2}
    for pod in job.pods[:2]:
        pod["containers"][0]["log"] = [(job.seen["now"] - 3 + step, line.format(step)) for step in (1, 2)]
    assert job.report().jobs[0].state == state


def test_a_job_with_some_of_its_pods_waits_for_an_autoscaler():
    job = Recording("half")
    job.case["events"].append(job.case["events"][0] | {"reason": "TriggeredScaleUp", "at": job.stamp(30)})
    assert (job.causes(), job.report().jobs[0].state) == ([], "queued")
    job.seen["now"] += 3600
    assert job.causes() == ["job.no-room"]


def test_a_job_that_waits_its_turn_at_the_operator_is_not_ignored():
    job = Recording("ignored-as-researcher")
    job.case["job"]["metadata"]["creationTimestamp"] = job.stamp(20)
    assert (job.causes(), job.report().jobs[0].state) == ([], "starting")


def test_a_job_that_multikueue_runs_elsewhere_is_not_ignored():
    job = Recording("ignored-as-researcher")
    job.case["job"]["spec"]["runPolicy"] = {"managedBy": "kueue.x-k8s.io/multikueue"}
    assert (job.causes(), job.report().jobs[0].state) == ([], "queued")


@pytest.mark.parametrize("name", ["no-map", "stale-cni"])
def test_what_failed_before_the_pull_began_is_over(name):
    job = Recording(name)
    job.case["events"] += [each | {"reason": "Pulling", "type": "Normal"} for each in job.case["events"]]
    assert (job.causes(), job.report().verdict) == ([], "inconclusive")


def test_a_quota_that_bars_a_priority_class():
    job = Recording("quota")
    job.case["job"]["spec"]["tfReplicaSpecs"]["Worker"]["template"]["spec"]["priorityClassName"] = (
        "system-node-critical"
    )
    assert job.report().findings[0].fix.startswith("Ask for fewer")
    for event in job.case["events"]:
        event["message"] = event["message"].replace("pods=1", "pods=0")
    assert job.report().findings[0].fix.startswith("Remove priorityClassName")


def workload(*conditions):
    """Written from Kueue's types. No Kueue has run here."""
    return {"kind": "Workload", "metadata": {}, "spec": {"queueName": "main"}, "status": {"conditions": conditions}}


def pod_group(phase, *conditions):
    """Written from Volcano's types. No Volcano has run here."""
    status = {"phase": phase, "conditions": conditions}
    return {"kind": "PodGroup", "metadata": {}, "spec": {"queue": "main"}, "status": status}


@pytest.mark.parametrize(
    ("recorded", "waits", "admitted", "system"),
    [
        (
            "suspended",
            workload({"type": "QuotaReserved", "status": "False", "message": "no unused quota"}),
            workload({"type": "QuotaReserved", "status": "True"}, {"type": "Admitted", "status": "True"}),
            "Kueue",
        ),
        (
            "no-scheduler",
            pod_group("Inqueue", {"type": "Unschedulable", "status": "True", "message": "no unused quota"}),
            pod_group("Running"),
            "Volcano",
        ),
    ],
)
def test_a_queue_is_no_fault(recorded, waits, admitted, system):
    job = Recording(recorded)
    job.case["queue"] = queue_entry(waits)
    report = job.report()
    assert (report.verdict, report.findings, report.jobs[0].state) == ("pass", (), "queued")
    assert report.jobs[0].summary.endswith(f"waits in {system}'s queue main: no unused quota")
    job.case["queue"] = queue_entry(admitted)
    assert job.report().jobs[0].state != "queued"


def test_causes_are_ordered_by_the_gpus_that_their_jobs_hold():
    first, half = Recording("first"), Recording("half")
    half.seen["cases"].insert(0, first.case)
    assert half.causes() == ["job.no-room", "job.rank-failed"]


@pytest.mark.parametrize("format", ["text", "markdown", "html", "junit", "json"])
def test_a_log_stays_text_in_every_format(format, tmp_path):
    job = Recording("looping")
    job.pods[0]["containers"][0]["ended_log"] = [[0, "<script>\x1b[2J``` done"]]
    bundle.save(Snapshot.from_json(job.data), tmp_path / "bundle")
    shown = seatrial("why", "--from", tmp_path / "bundle", "--format", format, expect=1).stdout
    assert "``` done" in shown
    assert "\x1b" not in shown
    assert format not in ("html", "junit") or "<script>" not in shown
    assert format == "junit" or "submitted" in shown  # the timeline
