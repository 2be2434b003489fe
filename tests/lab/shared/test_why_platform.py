"""Sound jobs on a broken lab: `why` follows each to the platform."""

from contextlib import ExitStack
from functools import partial

import pytest
from ruamel.yaml import YAML

import seatrial as product
from seatrial import workloads
from seatrial.lab.state import Lab
from tests.lab.stuck import (
    apart,
    causes,
    example,
    gpus,
    job,
    meeting,
    pods_of,
    run_fix,
    said,
    state_of,
    submitted,
    why,
    why_refused,
)
from tests.lab.support import broken, in_lab_shell, kubeconfig_of, kubectl, probe_leftovers
from tests.support import ROOT, eventually

slow = pytest.mark.slow(area="why")


def mend_and_finish(report, body, folder):
    run_fix(report, folder)
    eventually(lambda: state_of(body) == "succeeded", 120)
    if body["kind"] == "MPIJob":  # the example only greets its workers
        why(body, "job.nothing-trained")
    else:
        assert why(body, state="succeeded").verdict == "pass"


@pytest.fixture(scope="module")
def researcher(tmp_path_factory):
    account = "--serviceaccount=default:asker"
    kubectl("create", "serviceaccount", "asker")
    kubectl("-n", "team-b", "create", "rolebinding", "asker", "--role=seatrial-team", account)
    kubectl("-n", "kube-public", "create", "rolebinding", "asker", "--role=seatrial-facts", account)
    yield kubeconfig_of(tmp_path_factory.mktemp("asker"), "asker")
    kubectl("-n", "kube-public", "delete", "rolebinding", "asker")


@pytest.mark.slow(area="why")
def test_an_operator_that_watches_another_namespace(tmp_path, researcher):
    with broken("operator-scoped"), submitted(example("e-mpijob", "team-b")) as body:
        report = why(body, "operator.scoped", record="ignored")
        assert "--namespace=team-a" in said(report)
        partial = why(body, "job.ignored", kubeconfig=researcher, record="ignored-as-researcher")
        assert "--namespace" in partial.findings[0].fix
        assert "by the installer's facts" in said(partial)
        assert partial.coverage.not_tested
        mend_and_finish(report, body, tmp_path)


@pytest.mark.parametrize(
    ("fault", "namespace", "cause", "words"),
    [
        ("mesh-sidecar", "team-b", "job.mesh-sidecar", "Istio's injector added istio-init, istio-proxy"),
        pytest.param("mesh-ambient", "team-a", "job.mesh-ambient", "waiting for peers", marks=slow),
        pytest.param("dns-down", "team-a", "job.no-dns", "waits in Init", marks=slow),
        pytest.param("operator-down", "team-a", "operator.down", "scaled to zero", marks=slow),
        pytest.param("operator-gang", "team-a", "operator.gang-api-missing", "volcano", marks=slow),
    ],
)
def test_the_printed_command_makes_the_job_succeed(fault, namespace, cause, words, tmp_path, researcher):
    body = example("e-mpijob", namespace) if "operator" in fault else meeting("meets", namespace)
    with broken(fault), submitted(body):
        ask = partial(why, body, cause, record=fault, kubeconfig=researcher if namespace == "team-b" else None)
        eventually(lambda: words in said(report := ask()) and report.findings[0].fix_command, 90)
        mend_and_finish(ask(), body, tmp_path)


@slow
def test_a_policy_that_opens_only_the_rendezvous_port(tmp_path):
    with broken("policy-one-port"), submitted(job("walled", "sleep 900", namespace="team-a", replicas=2)) as body:
        report = why(body, "job.policy-blocks", record="policy-one-port")
        run_fix(report, tmp_path)
        mended = kubectl("-n", "team-a", "get", "networkpolicies", "-o", "json")
        in_lab_shell(report.findings[0].fix_command, expect=1)
        assert kubectl("-n", "team-a", "get", "networkpolicies", "-o", "json") == mended
        why(body, state="running")


@slow
def test_probes_settle_why_ranks_never_meet():
    waits = "while sleep 1; do echo 'waiting for peers'; done"
    body = job("apart", waits, namespace="team-a", replicas=2, affinity=apart("apart"))
    with submitted(body):
        assert why(body, "job.ranks-apart", record="ranks-apart").findings[0].confidence == "likely"
        with broken("overlay-blocked"):
            report = why(body, "network.node-cut-off", probe=True, seconds=0, record="probed")
    assert "job.ranks-apart" in [each.id for each in report.findings[0].explains]
    eventually(lambda: not probe_leftovers())


@slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("stale-cni", "job.no-sandbox"), ("scheduler-down", "job.scheduler-down"), ("gpu-missing", "gpu.missing")],
)
def test_a_job_that_cannot_start(fault, cause):
    with ExitStack() as once_healed, broken(fault):  # a broken CNI cannot take a pod away either
        why(once_healed.enter_context(submitted(job("held", replicas=2, container=gpus(2)))), cause, record=fault)


@slow
def test_scattered_gpus():
    with broken("gpus-scattered"):
        with submitted(job("wide", container=gpus(2))) as body:
            assert "free GPUs: 1 on worker-1, 1 on worker-2" in said(why(body, "job.gpus-scattered", record="wide"))
        with submitted(job("narrow", replicas=2, container=gpus(1))) as body:
            why(body, state="training")


@slow
def test_a_taint_and_the_printed_toleration():
    with broken("node-tainted"):
        with submitted(job("picky", replicas=2, container=gpus(2))) as body:
            report = why(body, "job.taint-not-tolerated", record="picky")
        pasted = YAML(typ="safe").load(report.findings[0].snippet)
        with submitted(job("tolerant", replicas=2, container=gpus(2), **pasted)) as body:
            why(body, state="training")


@slow
def test_the_default_shm_is_too_small_for_a_real_data_loader():
    loads = (
        "import torch\nfrom torch.utils.data import DataLoader, TensorDataset\n"
        "for batch in DataLoader(TensorDataset(torch.ones(4, 10_000_000)), batch_size=2, num_workers=1): pass\n"
        "print('step 1 loss 0.5')"
    )
    body = job("loader", ["python", "-c", loads], container={"image": "lab.invalid/torch", "imagePullPolicy": "Never"})
    with broken("guard-down"), submitted(body):
        why(body, "job.shm-full", record="loader")
    with submitted(body):
        why(body, state="succeeded")


@slow
def test_a_dead_node_under_two_jobs_is_one_cause(researcher):
    small, large = (
        job(name, namespace="team-b", replicas=2, affinity=apart(name), container=gpus(count))
        for name, count in (("small", 0), ("large", 2))
    )
    with submitted(small, large, job("crashed", "exit 1", nodeName="worker-1")):
        for body in (small, large):
            why(body, state="training")
        with broken("kubelet-dead"):
            why(large, "cluster.node-not-ready", record="node-lost")
            assert "worker-2" in said(
                why(large, "job.node-lost", kubeconfig=researcher, record="node-lost-as-researcher")
            )
            report = product.why(all_namespaces=True, kubeconfig=Lab().kubeconfig)
    assert causes(report) == ["cluster.node-not-ready", "job.rank-failed"]
    assert {each.subject.rpartition("/")[2] for each in report.findings[0].explains} >= {"small", "large"}


@slow
def test_a_job_that_is_refused(tmp_path):
    body = meeting("refused", "team-a")
    assert why_refused(body, tmp_path).verdict == "pass"
    assert causes(why_refused(meeting("nowhere", "absent"), tmp_path, "nowhere")) == ["job.refused"]
    assert causes(why_refused(job("old", "true", "true", kind=workloads.MPI_V1), tmp_path, "old")) == [
        "job.kind-not-served"
    ]
    for fault, cause in (("webhook-orphan", "webhook.orphan"), ("webhook-blocked", "job.webhook-fails")):
        with broken(fault):
            assert causes(why_refused(body, tmp_path, fault)) == [cause]


@slow
def test_nccl_is_asked_through_the_kubelet():
    """The answer is a recording from a real card. The way to it is real."""
    serves = (
        "import socket, sys\nserver = socket.create_server(('127.0.0.1', 28028))\nprint('serving', flush=True)\n"
        "while True:\n  with server.accept()[0] as peer:\n"
        "    if peer.recv(99) == b'verbose status\\n': peer.sendall(sys.argv[1].encode())"
    )
    status = (ROOT / "tests/unit/jobs/gpu_logs/status-skipped-collective.txt").read_text()
    with submitted(job("hung", ["python", "-c", serves, status])) as body:
        why(body, state="running")
        eventually(lambda: "serving" in kubectl("logs", pods_of(body)[0]["metadata"]["name"]))
        assert "Rank 1 has not entered" in said(why(body, "job.rank-late", probe=True, seconds=0))
