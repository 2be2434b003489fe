"""A stack on a cluster that has other people's work."""

import json
import shlex

import pytest

from seatrial.lab.state import Lab
from tests.lab.support import create, in_lab_shell, kubectl, lab_section, project_with

KINDS = (
    "namespaces,crds,deployments,daemonsets,configmaps,secrets,services,serviceaccounts,roles,rolebindings,clusterroles,"
    "clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations"
)
EXISTING = {
    **dict.fromkeys(("network", "gpu", "registry", "guard", "mesh", "storage"), "existing"),
    "operators": dict.fromkeys(("trainingOperator", "trainer", "mpi"), "existing"),
}


def versions():
    """Each object's identity, with all that a write to it would change and a status update would not."""
    fields = " ".join(f"{{.metadata.{key}}}" for key in ("uid", "name", "labels", "annotations"))
    writes = "{.metadata.managedFields[?(@.operation=='Apply')].time} {.metadata.generation}"
    return set(
        kubectl(
            "get",
            KINDS,
            "-A",
            "--show-managed-fields",
            "-o",
            f'jsonpath={{range .items[*]}}{fields} {writes}{{"\\n"}}{{end}}',
        ).splitlines()
    )


def other_stack(folder, **settings):
    """A second stack on the lab, to which all that stack `lab` installed is someone else's."""
    config = {f"seatrial:{key}": value for key, value in {"mirror": lab_section("mirror"), **settings}.items()}
    (project_with(folder) / "stacks/Pulumi.other.yaml").write_text(json.dumps({"config": config}))
    return folder


def stops(project, stack, command="preview"):
    """A preview never writes, so only the other commands are held to having changed nothing."""
    before = None if command == "preview" else versions()
    done = in_lab_shell(f"seatrial {command} --stack {stack}", cwd=project, expect=None)
    assert done.returncode in (1, 2)
    assert before is None or versions() == before
    return done.stdout + done.stderr


@pytest.mark.parametrize("command", ["preview", "down --yes"])
def test_another_cluster_than_the_stacks(tmp_path, command):
    assert "seatrial:cluster.id is 7c1e" in stops(project_with(tmp_path, cluster={"id": "7c1e"}), "lab", command)


@pytest.mark.slow(area="settings")
def test_plain_pulumi_refuses_another_cluster_too(tmp_path):
    done = in_lab_shell("pulumi preview -s lab", cwd=project_with(tmp_path, cluster={"id": "7c1e"}), expect=None)
    assert done.returncode != 0
    assert "seatrial:cluster.id is 7c1e" in done.stdout


@pytest.mark.slow(area="settings")
def test_a_second_cni(tmp_path):
    labels = {"app": "calico"}
    container = {"name": "node", "image": "lab.invalid/calico/node"}
    template = {"metadata": {"labels": labels}, "spec": {"nodeSelector": {"no": "node"}, "containers": [container]}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    create({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "calico-node"}, "spec": spec})
    try:
        said = stops(project_with(tmp_path), "lab", "up --yes")
    finally:
        kubectl("delete", "daemonset", "calico-node")
    assert "[network.second-cni]" in said
    assert "DaemonSet calico-node in default" in said


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"network": {"mode": "install", "podCidr": "10.0.0.0/8"}}, "overlaps the Services' 10.96.0.0/16"),
        pytest.param(
            {"network": {"mode": "install", "podCidr": "172.30.0.0/16"}},
            "the address of control-plane",
            marks=pytest.mark.slow(area="settings"),
        ),
        pytest.param(
            {"network": {"mode": "install", "podCidr": "10.244.0.0/15"}},
            "kubeadm has 10.244.0.0/16",
            marks=pytest.mark.slow(area="settings"),
        ),
        pytest.param(
            {"operators": {"trainingOperator": "install", "mpi": "none"}},
            "[operator.mpijobs-owner]",
            marks=pytest.mark.slow(area="settings"),
        ),
        pytest.param(
            {"operators": lab_section("operators") | {"adaptdl": "existing"}},
            "operators.adaptdl is set to `existing`, but the cluster does not have it",
            marks=pytest.mark.slow(area="settings"),
        ),
        pytest.param(
            {"storage": {"mode": "existing", "className": "ceph"}},
            "there is no storage class ceph",
            marks=pytest.mark.slow(area="settings"),
        ),
        pytest.param(
            {"registry": lab_section("registry") | {"size": "20Gi"}},
            "claim cannot go from 10Gi to 20Gi",
            marks=pytest.mark.slow(area="teams"),
        ),
        pytest.param({"guard": "existing"}, "`existing` would remove it", marks=pytest.mark.slow(area="settings")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_settings_that_do_not_fit(tmp_path, changes, said):
    assert said in stops(project_with(tmp_path, **changes), "lab")


def test_what_someone_else_installed(tmp_path):
    said = stops(other_stack(tmp_path, gpu="install", operators={"trainingOperator": "install"}), "other", "up --yes")
    assert "Someone else has installed gpu" in said
    assert "Someone else has installed operators.trainingOperator" in said
    assert "stack lab installed it with v2beta1; this stack would install v1" in said


def test_one_object_of_someone_elses_stops_all_the_others(tmp_path):
    kubectl("create", "namespace", "theirs")
    assert "Namespace theirs" in stops(other_stack(tmp_path, teams={"theirs": {}, "ours": {}}), "other", "up --yes")


@pytest.mark.slow(area="settings")
def test_existing_parts_are_never_written_to(tmp_path):
    project = other_stack(tmp_path, **EXISTING, teams={"guests": {}})
    before = versions()
    in_lab_shell("pulumi stack select --create other && pulumi up --yes --skip-preview", cwd=project)
    assert "pytorchjobs" in kubectl("get", "role", "seatrial-team", "-n", "guests", "-o", "json")
    assert before < versions()
    in_lab_shell("seatrial down --stack other --yes --purge", cwd=project)
    assert versions() == before


@pytest.mark.slow(area="settings")
def test_an_edited_kubeconfig_replaces_nothing(tmp_path):
    edited = tmp_path / "kubeconfig"
    config = json.loads(Lab().kubeconfig.read_text().replace("seatrial-lab", "renamed"))
    config["clusters"][0]["cluster"]["tls-server-name"] = "kubernetes.default.svc"
    edited.write_text(json.dumps(config))
    project = project_with(tmp_path, cluster={"context": "renamed"})
    done = in_lab_shell(
        f"KUBECONFIG={shlex.quote(str(edited))} pulumi preview -s lab --json --refresh=false", cwd=project
    )
    changed = [(step["op"], step["urn"]) for step in json.loads(done.stdout)["steps"] if step["op"] != "same"]
    assert [(op, "pulumi:providers:kubernetes" in urn) for op, urn in changed] == [("update", True)]
    said = in_lab_shell(f"seatrial down -s lab --yes --kubeconfig {edited}", cwd=project, expect=2).stderr
    assert "installed through the context seatrial-lab" in said


def test_down_without_the_state_does_not_claim_success(tmp_path):
    (other_stack(tmp_path) / "stacks/Pulumi.other.yaml").rename(tmp_path / "stacks/Pulumi.stateless.yaml")
    assert "no state for stack stateless" in stops(tmp_path, "stateless", "down --yes")
