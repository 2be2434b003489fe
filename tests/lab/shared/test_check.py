import base64
import datetime
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from seatrial.checks.harness.run import open_run
from seatrial.checks.operator.controllers import CONTROLLERS
from seatrial.checks.smoke.trials import TRIALS
from seatrial.kube import MUTATING_WEBHOOKS
from seatrial.kube.objects import is_ready, name_of
from seatrial.lab.state import Lab
from seatrial.names import GUARD_WEBHOOK
from tests.lab.support import (
    account_for,
    broken,
    causes,
    check,
    create,
    get,
    kubeconfig_of,
    kubectl,
    pod,
    probe_leftovers,
    project_with,
    scaled_to_zero,
    statuses,
)
from tests.support import SEATRIAL, eventually, seatrial


def test_under_its_least_role_check_is_green_and_leaves_nothing_behind(tmp_path):
    report = check(kubeconfig=account_for(tmp_path, "check", "--stack", "lab"))
    assert (report["verdict"], report["trained"], report["findings"]) == ("pass", True, [])
    assert "gpu" in report["simulated"]
    skipped = ["cluster.hosts", "gpu.compute", "queue.admits", "smoke.ray"]  # this stack has no Kueue and no KubeRay
    others = {id: status for id, status in statuses(report).items() if status != "pass"}
    assert others == dict.fromkeys(skipped, "skipped")
    assert sorted(gap["check"] for gap in report["coverage"]["not_tested"]) == skipped
    assert (report["coverage"]["nodes_probed"], report["coverage"]["namespaces"]) == (3, ["team-a", "team-b"])
    assert probe_leftovers(at_once=True) == []
    eventually(lambda: not probe_leftovers())


def test_a_second_grant_takes_nothing_from_the_first(tmp_path):
    def rights(kubeconfig):
        return set(kubectl("--kubeconfig", kubeconfig, "auth", "can-i", "--list", "-n", "team-a").splitlines())

    (tmp_path / "second").mkdir()
    first = account_for(tmp_path, "check", "--stack", "lab")
    before = rights(first)
    second = account_for(tmp_path / "second", "check", "-n", "team-a")
    assert rights(first) == before != rights(second)


def test_read_only_needs_no_right_to_write_and_is_never_green(tmp_path):
    report = check("--read-only", kubeconfig=account_for(tmp_path, "check", "--stack", "lab", "--read-only"), expect=3)
    assert set(statuses(report).values()) == {"pass", "skipped"}
    assert (statuses(report)["webhook.config"], statuses(report)["webhook.calls"]) == ("pass", "skipped")


@pytest.mark.slow(area="check")
def test_a_researcher_with_one_namespace_gets_an_honest_partial_report(tmp_path):
    kubectl("create", "serviceaccount", "researcher")
    kubectl(
        "-n",
        "team-a",
        "create",
        "rolebinding",
        "researcher",
        "--role=seatrial-team",
        "--serviceaccount=default:researcher",
    )
    kubectl(
        "-n",
        "kube-public",
        "create",
        "rolebinding",
        "researcher",
        "--role=seatrial-facts",
        "--serviceaccount=default:researcher",
    )
    report = check("-n", "team-a", kubeconfig=kubeconfig_of(tmp_path, "researcher"), expect=3)
    assert (report["findings"], report["trained"], report["coverage"]["nodes"]) == ([], True, None)
    assert {id: statuses(report)[id] for id in ("network.pairs", "operator.jobs", "mesh.proxy")} == {
        "network.pairs": "error",
        "operator.jobs": "pass",
        "mesh.proxy": "pass",
    }


@pytest.mark.slow(area="check")
def test_two_runs_do_not_collide():
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda _: check("--skip", "smoke,operator.jobs", expect=None), range(2)))
    # One run may find the GPUs held by the other, and then it must say so.
    assert {finding["id"] for report in reports for finding in report["findings"]} <= {"gpu.untested"}
    assert {id for report in reports for id, status in statuses(report).items() if status == "error"} <= {
        "gpu.allocation"
    }


@pytest.mark.slow(area="check")
def test_one_node_is_tested_though_cordoned_and_tainted():
    kubectl("cordon", "worker-2")
    kubectl("taint", "node", "worker-2", "repair=true:NoSchedule")
    try:
        summaries = {each["id"]: each["summary"] for each in check("--node", "worker-2", "-n", "team-a")["checks"]}
        with broken("overlay-blocked"):
            assert causes(check("--node", "worker-2", "--only", "network.pairs", expect=1)) == [
                ("network.node-cut-off", "node/worker-2")
            ]
            (of_peer,) = check("--node", "worker-1", "--only", "network.pairs")["findings"]
    finally:
        kubectl("uncordon", "worker-2")
        kubectl("taint", "node", "worker-2", "repair-")
    assert "worker-2" in summaries["smoke.pytorch"]
    assert summaries["gpu.allocation"] == "2 distinct GPUs on 1 node"
    assert of_peer["severity"] == "note"


def test_a_wrong_node_is_an_error_of_usage():
    assert "did you mean worker-" in seatrial("check", "--stack", "lab", "--node", "wroker-1", expect=2).stderr


@pytest.mark.slow(area="check")
def test_a_waiver_in_the_stack_keeps_a_known_finding_from_failing(tmp_path):
    waiver = {
        "id": "gpu.missing",
        "subject": "node/worker-2",
        "reason": "a new card is on its way",
        "expiry": datetime.date(2999, 1, 1),  # unquoted, as the manual has it
    }
    with broken("gpu-missing"):
        report = check("--stack", "lab", "--only", "gpu.count,smoke", cwd=project_with(tmp_path, waivers=[waiver]))
    assert (report["trained"], "worker-2" in report["checks"][-1]["summary"]) == (True, False)
    assert [each["id"] for each in report["findings"] if each["waived"]] == ["gpu.missing"]
    assert statuses(report)["gpu.count"] == "warn"
    seatrial("preview", "--stack", "lab", cwd=tmp_path)


@pytest.mark.slow(area="check")
def test_a_floor_in_the_stack_is_held_against_the_streams(tmp_path):
    project = project_with(tmp_path, floors={"networkGbps": 10_000})
    assert causes(check("--stack", "lab", "--only", "network.throughput", cwd=project, expect=1)) == [
        ("network.slow", "cluster")
    ]


@pytest.mark.slow(area="check")
def test_a_link_that_is_really_slow_is_named():
    def queue(verb, kind=""):
        seatrial("lab", "exec", "worker-2", "--", *f"tc qdisc {verb} dev eth0 root {kind}".split())

    queue("add", "tbf rate 8mbit burst 128kb latency 200ms")
    try:
        report = check("--only", "network.throughput")
    finally:
        queue("del")
    assert causes(report) == [("network.slow", "node/worker-2")]


def test_a_bundle_holds_no_secret(tmp_path):
    check("--only", "registry,webhook", "--bundle", tmp_path / "bundle.json")
    config = base64.b64decode(get("secret", "seatrial-registry", "-n", "team-a")["data"][".dockerconfigjson"])
    ((_, entry),) = json.loads(config)["auths"].items()
    password = base64.b64decode(entry["auth"]).decode().partition(":")[2]
    saved = (tmp_path / "bundle.json").read_text()
    assert [secret for secret in (entry["auth"], password, "BEGIN", "***") if secret in saved] == []


@pytest.mark.slow(area="check")
def test_a_webhook_of_another_that_fails_open_must_be_seen_to_answer():
    webhooks = get("mutatingwebhookconfiguration", "seatrial-guard")["webhooks"]
    (guard,) = (each for each in webhooks if each["name"] == GUARD_WEBHOOK)
    dead = guard["clientConfig"] | {"service": guard["clientConfig"]["service"] | {"port": 444}}
    for name, client in (("alive", guard["clientConfig"]), ("dead", dead)):
        webhook = guard | {"name": f"{name}.tests.invalid", "clientConfig": client, "timeoutSeconds": 2}
        create({**MUTATING_WEBHOOKS.header, "metadata": {"name": name}, "webhooks": [webhook]})
    try:
        report = check("--only", "webhook", "-n", "team-a")
    finally:
        kubectl("delete", "mutatingwebhookconfiguration", "alive", "dead")
    assert (causes(report), report["coverage"]["not_tested"]) == ([("webhook.silent", "webhook/dead")], [])


def test_a_required_check_that_is_skipped_is_inconclusive():
    report = check("--only", "gpu.compute", "--require", "gpu.compute", expect=3)
    assert "simulated" in report["checks"][0]["summary"]


@pytest.mark.slow(area="check")
def test_probes_and_the_job_run_under_restricted_pod_security():
    kubectl("create", "namespace", "strict")
    kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    assert check("-n", "strict", "--only", "dns,gpu.allocation,smoke")["trained"]


@pytest.mark.slow(area="check")
def test_no_pod_asks_for_several_mig_slices():
    kubectl("label", "--overwrite", "node", "worker-2", "nvidia.com/gpu.product=A100-MIG-1g.10gb")
    try:
        (result,) = check("--only", "gpu.allocation")["checks"]
    finally:
        kubectl("label", "node", "worker-2", "nvidia.com/gpu.product-")
    assert "the other GPUs of worker-2 (CUDA shows a process only one MIG slice)" in result["summary"]


def test_a_namespace_of_no_team_needs_no_login_for_the_registry():
    assert statuses(check("-n", "kube-public", "--only", "registry", expect=3)) == {"registry.pull": "skipped"}


def test_an_absent_namespace_is_not_called_a_fault():
    report = check("-n", "absent", "--only", "dns", expect=3)
    assert report["checks"][0]["summary"] == "there is no namespace absent"


def start_check():
    process = subprocess.Popen(
        [SEATRIAL, "check", "--stack", "lab", "--only", "smoke"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    )
    eventually(lambda: any("pytorch-worker" in name for name in probe_leftovers()))
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_an_interrupted_check_removes_what_it_made(number):
    process = start_check()
    process.send_signal(number)
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 128 + number, output
    assert "Traceback" not in output
    assert probe_leftovers(at_once=True) == []


@pytest.mark.slow(area="check")
def test_the_cluster_removes_what_a_killed_check_made():
    process = start_check()
    process.kill()
    process.communicate()
    assert probe_leftovers()
    eventually(lambda: not probe_leftovers(), 180)


@pytest.mark.slow(area="check")
def test_a_busy_gpu_node_beside_a_tested_twin_is_a_warning():
    both = {"resources": {"limits": {"nvidia.com/gpu": "2"}}}
    create(pod("hog", "default", "sleep 600", container=both, nodeName="worker-1"))
    try:
        report = check("--only", "gpu,smoke")
    finally:
        kubectl("delete", "pod", "hog")
    summaries = {each["id"]: each["summary"] for each in report["checks"]}
    assert causes(report) == [("gpu.untested", "node/worker-1")]
    assert "not tested: worker-1 (busy)" in summaries["gpu.allocation"]
    assert "no GPU" in summaries["smoke.pytorch"]


@pytest.mark.slow(area="check")
def test_an_operator_that_is_down_is_red():
    with scaled_to_zero("kubeflow", "training-operator"):
        done = seatrial("check", "--stack", "lab", "--only", "smoke", expect=1)
    assert "training-operator.kubeflow.org, which does not answer. [smoke.refused]" in done.stdout


@pytest.mark.slow(area="check")
def test_an_operator_that_loses_its_lease_during_the_run_is_waited_for():
    def restarts():
        (operator,) = get("-n", "jobset-system", "pods")["items"]
        return operator["status"]["containerStatuses"][0]["restartCount"] * is_ready(operator)

    (lease,), before = get("-n", "jobset-system", "leases")["items"], restarts()
    # A new process waits for the whole duration, which here is longer than an old operator gets for a job.
    taken = json.dumps({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 35}})
    with closing(open_run(Lab().kubeconfig, namespace="team-a")) as run:
        CONTROLLERS.observe(run)
        kubectl("-n", "jobset-system", "patch", "lease", name_of(lease), "--type=merge", "-p", taken)
        eventually(lambda: restarts() > before)
        trials = TRIALS.observe(run)["jobs"]
    trained = {job["job"]["kind"]: len(job["results"]) for job in trials}
    assert trained == {"MPIJob": 2, "TFJob": 2, "TrainJob": 2}


@pytest.mark.slow(area="check")
def test_a_small_gpu_quota_makes_the_probes_take_turns():
    kubectl("create", "namespace", "frugal")
    kubectl("create", "quota", "one", "-n", "frugal", "--hard=requests.nvidia.com/gpu=1")
    summaries = {each["id"]: each["summary"] for each in check("-n", "frugal", "--only", "gpu,smoke")["checks"]}
    assert summaries["gpu.allocation"] == (
        "2 distinct GPUs on 2 nodes; not tested: 1 on worker-1 (beyond the quota), 1 on worker-2 (beyond the quota)"
    )
    assert "no GPU (no GPU quota left)" in summaries["smoke.pytorch"]
