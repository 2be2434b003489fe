"""The observers of the control plane and of the nodes, against a made-up API server."""

from dataclasses import replace

import pytest

import seatrial
from seatrial.checks.engine.table import all_checks
from seatrial.checks.harness.patience import Patience
from seatrial.checks.harness.run import NotObserved
from seatrial.checks.harness.workspace import Workspace
from tests.unit.job_cluster import BATCH_JOBS, NAMESPACE, serving, stamp

LEASES = "/apis/coordination.k8s.io/v1/leases"
NO_ETCD = 500, "[+]ping ok\n[-]etcd failed: reason withheld\nreadyz check failed\n"


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    brief = replace(Patience(), lease_renewal=0, grace=0, controllers=0)
    monkeypatch.setattr(Patience, "scaled", lambda _: brief)
    with serving(tmp_path) as served:
        yield served


def lease(name, ago):
    spec = {"holderIdentity": "cp-1_0f1e", "leaseDurationSeconds": 15, "renewTime": stamp(ago)}
    return {"metadata": {"name": name}, "spec": spec}


def check(cluster, only="cluster.control-plane,cluster.nodes"):
    return seatrial.check(kubeconfig=cluster.kubeconfig, namespace=NAMESPACE, only=[only])


def found(report):
    return [(each.id, each.confidence) for each in report.findings]


def answer_with(cluster, answer):
    """`answer` gives None for a path that it leaves to the server."""
    usual = cluster.answer
    cluster.answer = lambda path, query: answer(path) or usual(path, query)


def test_a_control_plane_that_is_hidden_raises_nothing(cluster):
    cluster.forbidden = {"readyz", "apiservices", "certificatesigningrequests", "leases", "nodes", NAMESPACE}
    cluster.forbidden |= {"kube-scheduler", "kube-controller-manager"}
    report = check(cluster, "cluster.control-plane")
    assert (report.verdict, report.checks[0].summary) == ("pass", "no lease is visible, which is no fault")


@pytest.mark.parametrize(("ago", "expected"), [(1, []), (-600, []), (600, [("cluster.lease-lapsed", "likely")])])
def test_a_lease(cluster, ago, expected):
    cluster.lists[LEASES] = [lease("kube-scheduler", ago)]
    assert found(check(cluster)) == expected


def test_a_leader_whose_clock_is_behind_is_not_called_dead(cluster):
    answer_with(cluster, lambda path: (200, lease("kube-scheduler", 600)) if path.endswith("scheduler") else None)
    assert found(check(cluster)) == []


def test_an_api_server_that_is_not_ready(cluster):
    answer_with(cluster, {"/readyz": NO_ETCD}.get)
    assert found(check(cluster)) == [("cluster.api-not-ready", "likely")]


def test_an_api_server_without_etcd(cluster):
    timeout = 504, {"message": "Timeout: request did not complete"}
    answer_with(cluster, lambda path: {"/readyz": NO_ETCD, "/version": None}.get(path, timeout))
    assert found(check(cluster)) == [("cluster.etcd-fails", "likely")]


def test_a_dead_api_that_holds_up_a_namespace(cluster):
    spec = {"group": "metrics.k8s.io", "version": "v1beta1", "service": {"namespace": "a", "name": "b"}}
    down = {"type": "Available", "status": "False", "reason": "ServiceNotFound", "message": "b is not present"}
    api = {"metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": spec, "status": {"conditions": [down]}}
    cluster.lists["/apis/apiregistration.k8s.io/v1/apiservices"] = [api]
    assert check(cluster).verdict == "pass"
    (namespace,) = cluster.lists["/api/v1/namespaces"]
    namespace["metadata"]["deletionTimestamp"] = stamp(60)
    namespace["status"] = {"conditions": [{"status": "True", "message": "metrics.k8s.io/v1beta1: stale discovery"}]}
    report = check(cluster)
    assert (report.verdict, found(report)) == ("fail", [("cluster.api-unavailable", "certain")])


def test_a_node_whose_runtime_is_down_is_not_said_to_lack_a_cni(cluster):
    down = {"status": "False", "message": "[container runtime is down, reason:NetworkPluginNotReady]"}
    cluster.lists["/api/v1/nodes"][0]["status"]["conditions"][0] |= down
    answers = {
        "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases": [lease("a", 5), lease("b", -600)],
        "/api/v1/namespaces/default/events": [{"involvedObject": {"name": "a"}, "reason": "SystemOOM", "message": "x"}],
    }
    lists = {path: (200, {"items": items, "metadata": {"resourceVersion": "1"}}) for path, items in answers.items()}
    answer_with(cluster, lists.get)
    report = check(cluster)
    assert found(report) == [("cluster.node-not-ready", "certain"), ("cluster.clock-skew", "likely")]
    assert "SystemOOM: x" in report.findings[0].evidence


@pytest.mark.parametrize(
    ("status", "ago", "expected"),
    [
        ({"ready": 0}, None, []),
        ({"ready": 0}, 600, []),  # leader election was turned off
        ({}, 1, []),  # it is busy
        ({}, None, [("cluster.controllers-down", "likely")]),
        ({}, 600, [("cluster.controllers-down", "certain")]),
    ],
)
def test_without_the_controller_manager_nothing_is_waited_for(cluster, monkeypatch, status, ago, expected):
    job, ran = {"metadata": {"name": "ours", "uid": "1"}, "spec": {}, "status": status}, []
    cluster.lists[BATCH_JOBS] = [job]
    cluster.lists[LEASES] = [lease("kube-controller-manager", ago)] if ago else []

    def observe(run):
        ran.append(run)
        raise NotObserved("skipped", "it ran")

    monkeypatch.setattr(Workspace, "owner", lambda _: job)
    monkeypatch.setitem(vars(all_checks()["storage.shared"]), "observe", observe)
    report = check(cluster, "cluster.control,storage.shared")
    assert (found(report), bool(ran)) == (expected, not expected)


@pytest.mark.parametrize(("ago", "expected"), [(5, []), (600, [("cluster.api-unavailable", "likely")])])
def test_an_api_has_a_minute_to_get_its_pod_back(cluster, ago, expected):
    spec = {"group": "metrics.k8s.io", "version": "v1beta1", "service": {"namespace": "a", "name": "b"}}
    down = {"type": "Available", "status": "False", "reason": "MissingEndpoints", "lastTransitionTime": stamp(ago)}
    api = {"metadata": {"name": "v1beta1.metrics.k8s.io"}, "spec": spec, "status": {"conditions": [down]}}
    cluster.lists["/apis/apiregistration.k8s.io/v1/apiservices"] = [api]
    assert found(check(cluster)) == expected


def test_why_follows_a_job_without_pods_to_the_controller_manager(cluster):
    template = {"spec": {"containers": [{"name": "main", "image": "python"}], "restartPolicy": "Never"}}
    metadata = {"name": "plain", "namespace": NAMESPACE, "uid": "1", "creationTimestamp": stamp(300)}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}, "status": {}}
    cluster.lists |= {BATCH_JOBS: [job], LEASES: [lease("kube-controller-manager", 600)]}
    (cause,) = cluster.why("job/plain").findings
    assert (cause.id, [each.id for each in cause.explains]) == ("cluster.lease-lapsed", ["job.ignored"])
