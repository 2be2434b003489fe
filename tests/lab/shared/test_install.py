import json
import re
import sys
import sysconfig

import pytest

from tests.lab.support import get, in_lab_shell, kubectl, project_with
from tests.support import eventually, run, seatrial


def test_a_second_plain_pulumi_up_changes_nothing():
    done = in_lab_shell("pulumi up -s lab --yes --skip-preview --expect-no-changes")
    assert re.search(r"Resources:\s+\d+ unchanged\s+Duration", done.stdout)


def test_a_team_may_read_the_facts_and_nothing_beside_them():
    member = ("--as", "somebody", "--as-group", "team-a")
    published = get("configmap", "seatrial-facts", "-n", "kube-public", *member)
    facts = json.loads(published["data"]["facts.json"])
    assert facts["settings"]["teams"].keys() == {"team-a", "team-b"}
    assert facts["settings"]["mirror"] == {"images": "lab.invalid"}
    assert facts["watches"]["trainingOperator"] == "*"
    kubectl("get", "configmap", "kube-root-ca.crt", "-n", "kube-public", *member, expect=1)


def test_anyone_else_may_read_the_facts_only_with_a_role_from_rbac():
    read = ("get", "configmap", "seatrial-facts", "-n", "kube-public", "--as", "stranger")
    kubectl(*read, expect=1)
    kubectl("apply", "-f", "-", stdin=seatrial("rbac", "lint", "-n", "team-a", "--user", "stranger").stdout)
    eventually(lambda: kubectl(*read, expect=None), 10)


def test_the_operators_webhook_refuses_a_wrong_job():
    role = {"template": {"spec": {"containers": [{"name": "misnamed", "image": "x"}]}}}
    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "wrong"}}
    job["spec"] = {"pytorchReplicaSpecs": {"Master": role}}
    done = seatrial("lab", "kubectl", "create", "--dry-run=server", "-f", "-", stdin=json.dumps(job), expect=1)
    assert "validator.pytorchjob.training-operator.kubeflow.org" in done.stderr


@pytest.mark.slow(area="settings")
def test_plain_pulumi_names_a_misspelt_setting(tmp_path):
    done = in_lab_shell("pulumi preview -s lab", cwd=project_with(tmp_path, netwrok="install"), expect=None)
    assert done.returncode != 0
    assert "seatrial:netwrok: unknown setting; did you mean network?" in done.stdout


@pytest.mark.slow(area="settings")
def test_an_up_after_a_refresh_changes_nothing():
    in_lab_shell("pulumi refresh -s lab --yes --skip-preview")
    in_lab_shell("pulumi up -s lab --yes --skip-preview --expect-no-changes")


def test_the_outputs():
    outputs = json.loads(in_lab_shell("pulumi stack output -s lab --json").stdout)
    address = "registry.seatrial-registry.svc:5000"
    assert outputs == {"namespaces": ["team-a", "team-b"], "registry": address, "storageClass": "lab-shared"}


@pytest.mark.slow(area="settings")
def test_the_root_program_runs_against_the_wheel(wheel, tmp_path):
    environment = tmp_path / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    python = environment / "bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    # Lends it our libraries. The editable install stays behind, since .pth files do not nest.
    (site,) = environment.glob("lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    project = project_with(tmp_path / "project")
    (project / "__main__.py").write_text(
        (project / "__main__.py").read_text() + "import seatrial\npulumi.log.info(seatrial.__file__)\n"
    )
    done = run(environment / "bin/seatrial", "preview", "--stack", "lab", "--expect-no-changes", cwd=project)
    assert str(site / "seatrial/__init__.py") in done.stdout
