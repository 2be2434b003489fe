"""The rules on what was seen inside real gloo ranks. The README beside the recordings says how they were made."""

import copy
import json
from dataclasses import asdict
from pathlib import Path

import pytest

from seatrial.checks.engine import bundle
from seatrial.checks.jobs.diagnosis import diagnose
from seatrial.checks.jobs.observers import ranks
from seatrial.checks.replay import replay
from seatrial.checks.why import observe
from seatrial.kube import Kube
from tests.unit.job_cluster import NAME, NAMESPACE, outcome, said, serving, stamp

# A job's values are masked wherever they recur, and these also stand in what is seen inside it.
COMMAND = ["python", "train.py", "--mode=stopped", "--sync=barrier", "--until=backward", "--task=checkpoint"]
MASTER, WORKER = ADDRESSES = ("10.0.0.1", "10.0.0.2")


def recorded(name):
    """Its ranks talked over loopback. Here each gets a pod's name and address."""
    pods = json.loads((Path(__file__).parent / f"recordings/{name}.json").read_text())
    for pod, own, other in zip(pods, ADDRESSES, reversed(ADDRESSES), strict=False):
        pod |= {"pod": f"{NAME}-{pod['pod']}", "address": own}
        pod["look"]["addresses"] = {name: [MASTER] for name in pod["look"]["addresses"]}
        for process in pod["look"]["processes"]:
            peer = other if process["backends"] else own  # before they meet, the master is its own only client
            process["connections"] = [each | {"address": peer} for each in process["connections"]]
    return pods


def rank_of(pod):
    return next(process for process in pod["look"]["processes"] if process["role"] == "rank")


def with_more_masters(pods, count):
    """The rank that waits, several times over."""
    more = [copy.deepcopy(pods[0]) | {"pod": f"{NAME}-worker-{index + 1}"} for index in range(count)]
    for pod in [*pods, *more]:
        rank_of(pod)["variables"]["WORLD_SIZE"] = str(len(pods) + count)
    return [*pods, *more]


@pytest.fixture
def cluster(tmp_path):
    with serving(tmp_path) as served:
        served.forbidden.add("nodes")  # as for a researcher
        yield served


@pytest.fixture
def why(cluster, monkeypatch):
    def ask(pods, *, quiet=80, last_line="", pod_count=None, has_logged=True):
        log = "".join(f"{stamp(quiet + 5 - step)} step {step} loss 0.{step}\n" for step in range(1, 6) if has_logged)
        if last_line:
            log += f"{stamp(quiet)} {last_line}\n"
        cluster.lists["/api/v1/pods"].clear()
        cluster.start(*[log] * (pod_count or len(pods)), command=COMMAND)
        for pod in cluster.lists["/api/v1/pods"]:
            pod["status"]["containerStatuses"][0]["state"] = {"running": {"startedAt": stamp(quiet + 10)}}
        peers = {pod["address"]: pod["pod"] for pod in pods[:2]}
        inspection = {"pods": pods, "pod_count": pod_count or len(pods), "peers": peers}
        monkeypatch.setattr(ranks, "inspect", lambda *_, **__: (inspection, {}))
        ask.snapshot = observe(NAME, probe=True, namespace=NAMESPACE, kubeconfig=cluster.kubeconfig)
        return diagnose(ask.snapshot)

    return ask


HANGS = [
    ("barrier", "job.collectives-differ", "certain", "mnist-master-0 in barrier at train.py:68; mnist-worker-0 in"),
    ("deadlock", "job.rank-stuck", "certain", "mnist-worker-0 is in next_batch (train.py:36); mnist-master-0 waits in"),
    ("skipped", "job.rank-stuck", "likely", "mnist-worker-0 is in next_batch (train.py:40)"),
    ("stuck-loader", "job.loader-stuck", "certain", "whose worker is in Samples.__getitem__ (train.py:27)"),
    ("stopped", "job.rank-stopped", "certain", "The process of mnist-worker-0 is stopped"),
    ("cut", "job.link-cut", "certain", "with no acknowledgment"),
    ("deadlock-no-stacks", "job.ranks-idle", "likely", "its stack was not read"),
]


@pytest.mark.parametrize(("name", "cause", "confidence", "words"), HANGS, ids=[row[0] for row in HANGS])
def test_a_hang_has_one_cause(why, tmp_path, name, cause, confidence, words):
    report = why(recorded(name))
    assert (outcome(report), report.findings[0].confidence) == (("fail", "stuck", [cause]), confidence)
    assert words in said(report)
    bundle.save(why.snapshot, tmp_path / "bundle")
    assert replay(tmp_path / "bundle").findings == report.findings


def test_under_torchrun_a_rank_is_named_with_its_pod(why):
    (finding,) = why(recorded("torchrun-deadlock")).findings
    assert finding.summary.startswith(
        "rank 1 in mnist-master-0 is in next_batch (train.py:36); rank 0 in mnist-master-0"
    )


def test_a_launcher_that_waits_for_more_pods_than_the_job_has(why):
    (finding,) = why(recorded("torchrun-alone"), has_logged=False).findings
    assert (finding.id, finding.confidence) == ("job.rendezvous-fails", "certain")
    assert finding.summary.endswith("they wait for 2 pods, and the job has 1.")


def test_the_others_are_counted(why):
    summary = why(with_more_masters(recorded("deadlock"), 2)).findings[0].summary
    assert summary == "mnist-worker-0 is in next_batch (train.py:36); the other 3 wait in backward."


@pytest.mark.parametrize(("name", "is_named"), [("barrier", True), ("deadlock", True), ("skipped", False)])
def test_only_a_wait_that_can_never_end_is_named_at_once(why, name, is_named):
    assert bool(why(recorded(name), quiet=10).findings) == is_named


@pytest.mark.parametrize("quiet", [80, 3000])
def test_a_long_checkpoint_is_not_stuck(why, quiet):
    report = why(recorded("checkpoint"), quiet=quiet)
    assert outcome(report) == ("inconclusive", "running", [])
    assert "mnist-master-0 is at work in save_checkpoint" in json.dumps(report.to_json())


def test_a_rank_that_says_it_saves_may_wait_for_a_server_and_later_gets_a_warning(why):
    assert why(recorded("skipped"), last_line="Saving checkpoint").findings == ()
    (finding,) = why(recorded("skipped"), last_line="Saving checkpoint", quiet=900).findings
    assert (finding.id, finding.severity) == ("job.rank-stuck", "warning")


def test_other_work_that_keeps_the_ranks_waiting_for_long_gets_a_warning(why):
    pods = recorded("skipped")
    rank_of(pods[1])["cpu"] = 1
    assert why(pods, quiet=30).findings == ()
    assert [(each.id, each.severity) for each in why(pods, quiet=900).findings] == [("job.rank-busy", "warning")]


def test_a_wait_for_a_future_is_no_certain_deadlock(why):
    pods = recorded("deadlock")
    worker = rank_of(pods[1])
    worker["frames"].append(
        {"function": "wait", "file": "threading.py", "line": 1, "origin": "python", "call": "acquire"}
    )
    worker["threads"][0]["stacks"][0].insert(0, len(worker["frames"]) - 1)
    assert why(pods, quiet=10).findings == ()
    assert [(each.id, each.confidence) for each in why(pods).findings] == [("job.rank-stuck", "likely")]


def test_in_a_sample_the_rank_that_was_not_read_may_be_at_work(why):
    report = why(recorded("barrier"), pod_count=40)
    assert [(each.id, each.severity) for each in report.findings] == [("job.ranks-idle", "warning")]
    assert "only 2 of the job's pods were read" in said(report)


def test_under_nccl_the_others_spin_wherever_they_need_the_gpu(why):
    pods = recorded("deadlock")
    for pod in pods:
        rank_of(pod)["backends"] = ["nccl"]
    master = rank_of(pods[0])
    master |= {"cpu": 1, "states": [[0, "running"]]}
    master["threads"][0]["stacks"] = [stack[-1:] for stack in master["threads"][0]["stacks"]]
    assert (
        why(pods).findings[0].summary.startswith("mnist-worker-0 is in next_batch (train.py:36); mnist-master-0 waits")
    )


def test_a_rank_that_has_ended_behind_a_shell(why):
    pods = recorded("deadlock")
    rank_of(pods[1]).update(role="other", program="sleep", backends=[], threads=[])
    report = why(pods)
    assert outcome(report) == ("fail", "stuck", ["job.rank-exited"])
    assert "mnist-worker-0 has 0 ranks left, and runs sleep" in said(report)


@pytest.mark.parametrize(
    ("variables", "addresses", "words", "confidence"),
    [
        ({"MASTER_PORT": "29642"}, [MASTER], "dials port 29642, and mnist-master-0 listens on 29641", "certain"),
        ({"WORLD_SIZE": "3"}, [MASTER], "WORLD_SIZE is 2 in mnist-master-0 and 3 in mnist-worker-0", "certain"),
        ({"RANK": "0"}, [MASTER], "all have RANK=0", "certain"),
        ({}, ["127.0.0.1"], "looks for the master at 127.0.0.1, and mnist-master-0 is at 10.0.0.1", "certain"),
        ({}, [], "does not resolve in mnist-worker-0", "likely"),
    ],
)
def test_ranks_that_never_met(why, variables, addresses, words, confidence):
    pods = recorded("wrong-port")
    rank_of(pods[1])["variables"] |= {"MASTER_ADDR": "master", "MASTER_PORT": "29641"} | variables
    pods[1]["look"]["addresses"] = {"master": addresses}
    assert why(pods, has_logged=False, quiet=5).findings == ()
    report = why(pods, has_logged=False)
    assert (outcome(report), report.findings[0].confidence) == (("fail", "stuck", ["job.rendezvous-fails"]), confidence)
    assert words in said(report)


def unmet(*, port, addresses=(MASTER,)):
    """Both ranks started with that port, and the master listens on 29641."""
    pods = recorded("wrong-port")
    for pod in pods:
        rank_of(pod)["variables"] |= {"MASTER_ADDR": "master", "MASTER_PORT": port}
        pod["look"]["addresses"] = {"master": list(addresses)}
    return pods


@pytest.mark.parametrize(
    ("port", "quiet", "severity", "words"),
    [
        ("23456", 80, "warning", "was given the port 23456 and listens on 29641"),
        ("23456", 600, "error", "was given the port 23456 and listens on 29641"),
        ("29641", 80, "warning", "has not connected"),
        ("29641", 600, "warning", "has not connected"),
    ],
)
def test_a_program_that_sets_the_masters_address_itself(why, port, quiet, severity, words):
    first = why(unmet(port=port), has_logged=False, quiet=quiet).findings[0]
    assert (first.id, first.confidence, first.severity) == ("job.rendezvous-fails", "likely", severity)
    assert (words in first.summary, "localhost" in first.fix) == (True, True)


def test_a_port_of_the_programs_own_hides_no_cause_that_was_seen(why):
    assert "does not resolve" in said(why(unmet(port="23456", addresses=[]), has_logged=False, quiet=600))
    pods = unmet(port="23456")
    rank_of(pods[1])["variables"]["WORLD_SIZE"] = "3"
    assert "WORLD_SIZE is 2" in why(pods, has_logged=False, quiet=600).findings[0].summary


def test_without_stacks_another_port_is_not_taken_for_the_store(why):
    pods = unmet(port="23456")
    for pod in pods:
        rank_of(pod).update(threads=[], frames=[], cpu=0)
    assert "job.rendezvous-fails" not in [each.id for each in why(pods, has_logged=False, quiet=600).findings]


@pytest.mark.parametrize(
    ("name", "words"),
    [("slow", "its work at compute (train.py:46)"), ("slow-loader", "its data loader"), ("slow-no-stacks", "")],
)
def test_a_straggler_is_a_warning_with_its_cause(why, name, words):
    report = why(recorded(name), quiet=1)
    assert [(each.id, each.severity) for each in report.findings] == [("job.straggler", "warning")]
    assert report.findings[0].summary.startswith("mnist-worker-0 on node-2 is slow")
    assert (words in said(report), report.jobs[0].state) == (True, "training")


def test_a_straggler_that_is_throttled_or_on_a_busy_node(why):
    pods = recorded("slow")
    rank_of(pods[1])["cpu_wait"] = 0.6
    assert "its node is busy" in said(why(pods, quiet=1))
    pods[1]["look"]["limits"] |= {"cpu": 0.5, "throttled": 0.8}
    assert "its limit of 0.5 CPUs" in said(why(pods, quiet=1))


@pytest.mark.parametrize("has_logged", [True, False])
def test_a_sound_job_raises_nothing(why, has_logged):
    assert why(recorded("healthy"), quiet=1 if has_logged else 80, has_logged=has_logged).findings == ()


def test_a_researcher_is_told_once_who_can_test_the_network(why):
    gaps = why(recorded("checkpoint")).coverage.not_tested
    assert not [gap for gap in gaps if gap.check.startswith(("dns.", "network.p")) and gap.check != "network.plugin"]
    assert sum("an administrator" in gap.why for gap in gaps) == 1


def test_plain_why_runs_nothing_in_a_pod_and_suggests_probing(cluster, monkeypatch):
    used = []
    for method in ("start", "execute", "forward", "create"):
        monkeypatch.setattr(Kube, method, lambda *arguments, **_: used.append(arguments))
    cluster.start(["loading"], ["loading"])
    report = cluster.why()
    assert (report.verdict, used) == ("inconclusive", [])
    assert "--probe" in json.dumps(asdict(report))


@pytest.mark.parametrize(
    ("process", "frame", "severity", "words"),
    [
        ({}, {}, "warning", "is in next_batch (train.py:40), and sleeps"),
        ({"wakeups": 16}, {}, "warning", "and polls: it sleeps in a loop"),
        ({}, {"polls_for": "file"}, "warning", "polls for a file"),
        ({"build_locks": ["$HOME/adam/lock"]}, {"polls_for": "lock file"}, "error", "Delete $HOME/adam/lock"),
        ({"states": [[0, "input"]], "blocker": {"kind": "file lock", "path": "/c/l"}}, {}, "error", "lock on /c/l"),
        ({"states": [[0, "input"]], "blocker": {"kind": "stdin", "path": ""}}, {}, "error", "standard input"),
        ({"states": [[0, "input"]], "blocker": {"kind": "socket", "path": ""}}, {}, "warning", "on a socket"),
        ({"states": [[0, "input"]], "blocker": {"kind": "pipe", "path": ""}}, {}, "warning", "on a pipe"),
        ({"states": [[0, "disk"]], "blocker": {"kind": "network mount", "path": "/d"}}, {}, "warning", "system at /d"),
        ({"states": [[0, "child"]]}, {}, "warning", "waits for its child process"),
    ],
)
def test_a_rank_that_stands_still_before_its_first_step(why, process, frame, severity, words):
    pods = recorded("skipped")[1:]
    rank = rank_of(pods[0])
    rank |= {"backends": [], "variables": {}, "wakeups": 0} | process
    rank["frames"][rank["threads"][0]["stacks"][0][0]] |= frame
    assert why(pods, has_logged=False, quiet=10).findings == ()
    report = why(pods, has_logged=False)
    assert [(each.id, each.severity) for each in report.findings] == [("job.rank-blocked", severity)]
    assert words in said(report)
