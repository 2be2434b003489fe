import signal
import subprocess

import pytest

from tests.lab.support import broken, causes, check, create, kubectl, pod, probe_leftovers, scaled_to_zero, statuses
from tests.support import SEATRIAL, eventually, run, seatrial


def test_overlay_blocked_is_one_cause_with_its_symptoms_beneath_it():
    with broken("overlay-blocked"):
        report = check(expect=1)
    assert causes(report) == [("network.node-cut-off", "node/worker-2")]
    (cause,) = report["findings"]
    assert "UDP 8472" in cause["summary"]
    assert {"network.service-unreachable", "dns.lookup-fails"} <= {symptom["id"] for symptom in cause["explains"]}
    assert statuses(report)["smoke.pytorch"] == "blocked"
    assert check("--only", "network,dns")["verdict"] == "pass"


def test_dns_down_is_named():
    with broken("dns-down"):
        report = check(expect=1)
    assert causes(report) == [("dns.no-server", "service/kube-dns")]
    assert statuses(report)["network.services"] == "pass"
    assert check("--only", "dns")["verdict"] == "pass"


def test_gpu_missing_is_named():
    with broken("gpu-missing"):
        report = check(expect=1)
    assert causes(report) == [("gpu.missing", "node/worker-2")]
    assert check("--only", "gpu")["verdict"] == "pass"


def test_a_healed_lab_is_green_and_check_leaves_nothing_behind():
    report = check()
    assert (report["verdict"], report["trained"], report["findings"]) == ("pass", True, [])
    assert "gpu" in report["simulated"]
    assert {id: status for id, status in statuses(report).items() if status != "pass"} == {"gpu.compute": "skipped"}
    assert probe_leftovers() == []


def test_a_required_check_that_is_skipped_is_inconclusive():
    report = check("--only", "gpu.compute", "--require", "gpu.compute", expect=3)
    assert "simulated" in report["checks"][0]["summary"]


def test_probes_and_the_job_run_under_restricted_pod_security():
    kubectl("create", "namespace", "strict")
    kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
    assert check("-n", "strict", "--only", "dns,gpu.allocation,smoke")["trained"]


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
    assert probe_leftovers() == []


@pytest.mark.slow
def test_the_cluster_removes_what_a_killed_check_made():
    process = start_check()
    process.kill()
    process.communicate()
    assert probe_leftovers()
    eventually(lambda: not probe_leftovers(), 180)


@pytest.mark.slow
def test_the_printed_fix_for_dns_works():
    with broken("dns-down"):
        command = check("--only", "dns", expect=1)["findings"][0]["fix_command"]
        run("bash", "-c", f"{SEATRIAL} lab {command}")
        assert check("--only", "dns")["verdict"] == "pass"


@pytest.mark.slow
def test_dns_on_the_cut_off_node_is_still_one_cause():
    with broken("overlay-blocked", "--node", "control-plane"):
        assert causes(check("--only", "network,dns", expect=1)) == [("network.node-cut-off", "node/control-plane")]


@pytest.mark.slow
def test_busy_gpus_are_not_tested_and_not_failed():
    both = {"resources": {"limits": {"nvidia.com/gpu": "2"}}}
    create(pod("hog", "default", "sleep 600", container=both, nodeName="worker-1"))
    try:
        summaries = {each["id"]: each["summary"] for each in check("--only", "gpu,smoke")["checks"]}
    finally:
        kubectl("delete", "pod", "hog")
    assert "not tested: worker-1 (busy)" in summaries["gpu.allocation"]
    assert "no GPU" in summaries["smoke.pytorch"]


@pytest.mark.slow
def test_an_operator_that_is_down_is_red():
    with scaled_to_zero("kubeflow", "training-operator"):
        done = seatrial("check", "--stack", "lab", "--only", "smoke", expect=1)
    assert "an admission webhook does not answer" in done.stdout


@pytest.mark.slow
def test_a_small_gpu_quota_makes_the_probes_take_turns():
    kubectl("create", "namespace", "frugal")
    kubectl("create", "quota", "one", "-n", "frugal", "--hard=requests.nvidia.com/gpu=1")
    summaries = {each["id"]: each["summary"] for each in check("-n", "frugal", "--only", "gpu,smoke")["checks"]}
    assert summaries["gpu.allocation"] == "on 2 of 2 nodes"
    assert "no GPU (no quota for two in frugal)" in summaries["smoke.pytorch"]


@pytest.mark.slow
def test_our_own_network_policy_is_not_blamed_for_a_blocked_overlay():
    with broken("overlay-blocked"), broken("overlay-blocked", "--node", "worker-1"):
        (cause,) = check("--only", "network", expect=1)["findings"]
    assert (cause["id"], "UDP 8472" in cause["summary"]) == ("network.nodes-apart", True)
