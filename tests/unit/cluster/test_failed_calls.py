"""A call of ours that fails is a fault with a cause, or a limit of the run with what lifts it."""

import pytest

from tests.unit.cluster.evidence import LAPSED, control_plane, ends_with, exec_fails
from tests.unit.recordings import Recording

DIAL = "error dialing backend: "
ALL = ("control-plane", "worker-1", "worker-2")
WEBHOOK = 'Internal error occurred: failed calling webhook "{}": failed to call webhook: Post "https://a.b.svc:443/x": '


@pytest.mark.parametrize(
    ("message", "said"),
    [
        (DIAL + "dial tcp 10.0.0.3:10250: i/o timeout", "port 10250 is blocked"),
        (DIAL + "dial tcp [fd00::3]:10250: connect: no route to host", "port 10250 is blocked"),
        (DIAL + "dial tcp 10.0.0.3:10250: connect: connection refused", "are refused"),
        (DIAL + "dial tcp: lookup worker-2 on 10.0.0.2:53: no such host", "cannot resolve"),
        (DIAL + "remote error: tls: internal error", "no serving certificate"),
        (DIAL + "tls: failed to verify certificate: x509: certificate signed by unknown authority", "does not trust"),
        (DIAL + "x509: certificate has expired or is not yet valid: current time", "has expired"),
        (DIAL + "No agent available", "tunnel"),
        ("HTTP 403 from x: Forbidden (user=kubernetes, verb=create, resource=nodes, subresource=proxy)", "kubernetes,"),
        ("the cluster at x does not accept the kubeconfig's credentials", "client certificate"),
        ("HTTP 404 from x: pod does not exist", "another machine"),
    ],
)
def test_why_a_kubelet_cannot_be_asked(message, said):
    recording = Recording()
    exec_fails(recording, message)
    report = recording.report()
    assert recording.causes() == ["cluster.kubelet-unreachable node/worker-2"]
    assert said in report.findings[0].summary
    assert [check.id for check in report.checks if check.status == "fail"] == ["network.pairs"]


@pytest.mark.parametrize(("nodes", "subject"), [(ALL, "cluster"), (ALL[1:], "node/worker-1")])
def test_many_such_nodes_are_one_finding(nodes, subject):
    recording = Recording()
    exec_fails(recording, DIAL + "No agent available", nodes)
    assert recording.causes() == [f"cluster.kubelet-unreachable {subject}"]


def test_a_pending_certificate_request_makes_it_certain():
    recording = Recording()
    ends_with(recording, 'cannot read a log on worker-2: Get "https://x": remote error: tls: internal error')
    control_plane(recording, unsigned={"worker-2": "csr-abcde"})
    (cause,) = recording.report().findings
    assert (cause.confidence, "certificate approve csr-abcde" in cause.fix) == ("certain", True)
    assert "`kubectl --" in cause.fix  # it names the cluster


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        ('pods is forbidden: User "ann" cannot create resource "pods"', "seatrial rbac"),
        ('secrets "seatrial-registry" is forbidden: User "ann" cannot get resource "secrets"', "rbac check --registry"),
        ("the cluster at x is busy or out of reach: HTTP 429 from x: Too many requests", "FlowSchema"),
        ('services "x" is forbidden: exceeded quota: few, requested: services=1, used: services=2', "Raise the quota"),
        ("cannot run the probe on worker-2: exec gave no result in 60 s", "--patience"),
        ("the cluster at x is busy or out of reach: etcdserver: request timed out", ""),
        ("the cluster at x does not accept the kubeconfig's credentials", ""),
        ("the cluster at x does not answer: Connection refused", ""),
    ],
)
def test_a_limit_of_the_run_is_no_finding(message, remedy):
    recording = Recording()
    ends_with(recording, message)
    report = recording.report()
    (erred,) = (check for check in report.checks if check.status == "error")
    assert (report.verdict, report.findings) == ("inconclusive", ())
    assert erred.summary.startswith(message)
    assert remedy in erred.summary


def test_a_full_etcd_explains_the_leases_that_lapse():
    recording = Recording()
    ends_with(recording, "etcdserver: mvcc: database space exceeded", "cluster.controllers")
    control_plane(recording, leaders={"kube-controller-manager": LAPSED})
    report = recording.report()
    assert recording.causes() == ["cluster.etcd-full control-plane/etcd"]
    assert [each.id for each in report.findings[0].explains] == ["cluster.lease-lapsed"]
    assert {check.id: check.status for check in report.checks}["cluster.controllers"] == "blocked"


def test_a_webhook_that_is_known_to_be_dead_explains_our_refused_object():
    recording = Recording("webhook-orphan")
    before = recording.causes()
    (name,) = {each["webhook"] for each in recording["webhook.calls"]["dry_runs"] if "failed" in each}
    ends_with(recording, WEBHOOK.format(name) + 'service "a" not found')
    assert recording.causes() == before


def test_a_webhook_that_answers_the_dry_runs_is_not_blamed_for_one_timeout():
    recording = Recording()
    ends_with(recording, WEBHOOK.format(recording["webhook.calls"]["webhooks"][0]["name"]) + "deadline exceeded")
    assert recording.causes() == []
