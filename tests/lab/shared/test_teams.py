import json

import pytest

from seatrial import stacks, workloads
from seatrial.kube import PODS, Forbidden
from seatrial.kube.objects import is_ready
from seatrial.lab.state import Lab
from tests.lab import istio
from tests.lab.jobs import Job
from tests.lab.support import claim, create, get, kubectl, on_claim, output_of, pod, project_with, pulumi_up
from tests.support import ROOT, eventually, seatrial


def may(verb, resource, namespace, group="team-a"):
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}}
    plural, _, api_group = resource.partition(".")
    attributes = {"verb": verb, "group": api_group, "resource": plural, "namespace": namespace}
    review["spec"] = {"user": "member", "groups": [group, "system:authenticated"], "resourceAttributes": attributes}
    return Lab().kube.create(review)["status"]["allowed"]


def test_a_team_may_run_every_installed_kind_in_its_own_namespace_alone():
    for kind in stacks.load("lab", ROOT).operators.kinds():
        resource = f"{kind.plural}.{kind.group}"
        assert (may("create", resource, "team-a"), may("create", resource, "team-b")) == (True, False), resource
    assert may("list", "clustertrainingruntimes.trainer.kubeflow.org", "")
    assert not may("delete", "resourcequotas", "team-a")
    assert not may("delete", "networkpolicies.networking.k8s.io", "team-a")


@pytest.mark.parametrize(
    ("container", "said"),
    [
        ({"resources": {"limits": {"nvidia.com/gpu": "5"}}}, "exceeded quota"),
        ({"resources": {"requests": {"cpu": "9"}}}, "exceeded quota"),
        ({"securityContext": {"privileged": True}}, "PodSecurity"),
    ],
)
def test_quota_and_pod_security_hold(container, said):
    with pytest.raises(Forbidden, match=said):
        Lab().kube.create(pod("greedy", "team-a", "true", container=container), dry_run=True)


@pytest.mark.parametrize("name", ["system-cluster-critical", "system-node-critical"])
def test_a_team_cannot_use_the_systems_priority_classes(name):
    with pytest.raises(Forbidden, match="seatrial-no-system-priority"):
        Lab().kube.create(pod("bully", "team-b", "true", priorityClassName=name), dry_run=True)
    Lab().kube.create(pod("plain", "team-b", "true"), dry_run=True)


@pytest.mark.slow(area="teams")
def test_a_job_that_meets_its_namespaces_limit_range_and_quota_gets_its_workers():
    bounds = {"min": {"cpu": "150m", "memory": "200Mi"}, "max": {"cpu": "64"}, "maxLimitRequestRatio": {"cpu": "2"}}
    metadata = {"name": "strict", "namespace": "strict"}
    kubectl("create", "namespace", "strict")
    limits = {"limits": [{"type": "Container", **bounds}]}
    create({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": limits})
    kubectl("-n", "strict", "create", "quota", "strict", "--hard=limits.cpu=600m,limits.memory=1Gi")
    job = Job(workloads.PYTORCH, "strict")
    for role in job.body["spec"]["pytorchReplicaSpecs"].values():
        resources = {"requests": {"cpu": "150m"}, "limits": {"cpu": "300m", "memory": "256Mi"}}
        role["template"]["spec"]["containers"][0]["resources"] = resources
    job.submit()
    eventually(lambda: len(job.ranks()) == 2, 20)
    job.assert_trained()


def test_a_team_is_open_to_itself_on_any_port_and_closed_to_others():
    kube = Lab().kube
    kube.create(pod("server", "team-a", "exec python -m http.server 41873", nodeName="worker-1"))
    (server,) = kube.wait(PODS, "team-a", lambda pods: is_ready(pods[0]), 60, fields="metadata.name=server")
    reach = (
        f"python -c \"import socket; socket.create_connection(('{server['status']['podIP']}', 41873), 1)\" 2>/dev/null"
    )

    def tries(count):
        return f"for i in $(seq {count}); do {reach} && echo reached && exit; sleep 0.5; done; echo refused"

    assert output_of(pod("friend", "team-a", tries(40), nodeName="worker-2")) == "reached\n"
    for node in ("worker-1", "worker-2"):
        assert output_of(pod(f"stranger-{node}", "team-b", tries(3), nodeName=node)) == "refused\n"
    kube.delete(PODS, "server", "team-a")


def test_a_claim_is_written_on_one_node_and_read_on_another_without_root():
    create(claim("shared", "team-a"))

    def on(node):
        return {"nodeSelector": {"kubernetes.io/hostname": node}, "securityContext": {"runAsUser": 1000}}

    on_claim("shared", "team-a", "echo weights >/data/file", **on("worker-1"))
    assert on_claim("shared", "team-a", "cat /data/file", **on("worker-2")) == "weights\n"


@pytest.mark.parametrize(("namespace", "metadata", "where"), istio.CASES, ids=json.dumps)
def test_the_mesh_stand_in_injects_as_istio_does(namespace, metadata, where):
    assert istio.place_of_proxy(istio.admitted(namespace, metadata)) == where


@pytest.mark.slow(area="teams")
def test_parts_and_probes_reach_a_tainted_gpu_pool(tmp_path):
    toleration = {"key": "pool", "value": "gpu", "effect": "NoSchedule"}
    gpu = {"mode": "install", "nodeSelector": {"pool": "gpu"}, "tolerations": [toleration]}
    on_control_plane = {
        "nodeSelector": {"kubernetes.io/hostname": "control-plane"},
        "tolerations": [{"operator": "Exists"}],
    }
    workers = ("node", "worker-1", "worker-2")
    kubectl("label", *workers, "pool=gpu")
    kubectl("taint", *workers, "pool=gpu:NoSchedule")
    try:
        project = project_with(tmp_path, gpu=gpu, guard={"mode": "install", **on_control_plane})
        assert "one simulated GPU each" in seatrial("up", "--stack", "lab", "--yes", cwd=project).stdout
        guards = [each for each in get("pods", "-n", "seatrial-guard")["items"] if is_ready(each)]
        assert {each["spec"]["nodeName"] for each in guards} == {"control-plane"}
    finally:
        kubectl("taint", *workers, "pool-")
        kubectl("label", *workers, "pool-")
        pulumi_up()
