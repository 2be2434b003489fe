import base64
import json
import re
import sys
import sysconfig

import pytest

from seatrial.lab.state import Lab
from tests.lab.support import causes, get, in_lab_shell, kubectl, project_with, statuses
from tests.support import ROOT, run, seatrial

pytestmark = pytest.mark.turn(-1)


def test_before_the_install_check_says_that_there_is_no_pod_network(lab):
    assert causes(lab.bare_report) == [("network.no-pod-network", "cluster")]
    assert statuses(lab.bare_report)["network.pairs"] == "blocked"
    assert not lab.bare_report["trained"]


def test_the_first_preview_works_on_bare_nodes(lab):
    assert re.search(r"\+ \d+ to create", lab.first_preview)


def test_make_up_ends_with_a_job_trained_across_two_nodes(lab):
    assert re.search(r"✓ a PyTorchJob trains across two nodes +on worker-1 and worker-2: loss", lab.make_up.stdout)
    assert "Simulated here: gpu" in lab.make_up.stdout


def test_a_second_plain_pulumi_up_changes_nothing():
    done = in_lab_shell("pulumi up -s lab --yes --skip-preview --expect-no-changes")
    assert re.search(r"Resources:\s+\d+ unchanged\s+Duration", done.stdout)


def test_every_user_may_read_the_facts_and_nothing_beside_them():
    published = get("configmap", "seatrial-facts", "-n", "kube-public", "--as", "somebody")
    facts = json.loads(published["data"]["facts.json"])
    assert facts["settings"]["teams"].keys() == {"team-a", "team-b"}
    assert facts["settings"]["mirror"] == {"images": "lab.invalid"}
    assert facts["watches"]["trainingOperator"] == "*"
    kubectl("get", "configmap", "kube-root-ca.crt", "-n", "kube-public", "--as", "somebody", expect=1)


def test_the_operators_webhook_refuses_a_wrong_job():
    role = {"template": {"spec": {"containers": [{"name": "misnamed", "image": "x"}]}}}
    job = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "wrong"}}
    job["spec"] = {"pytorchReplicaSpecs": {"Master": role}}
    done = seatrial("lab", "kubectl", "create", "--dry-run=server", "-f", "-", stdin=json.dumps(job), expect=1)
    assert "validator.pytorchjob.training-operator.kubeflow.org" in done.stderr


def test_plain_pulumi_names_a_misspelt_setting(tmp_path):
    done = in_lab_shell("pulumi preview -s lab", cwd=project_with(tmp_path, netwrok="install"), expect=None)
    assert done.returncode != 0
    assert "seatrial:netwrok: unknown setting; did you mean network?" in done.stdout


@pytest.mark.slow
def test_an_up_after_a_refresh_changes_nothing():
    in_lab_shell("pulumi refresh -s lab --yes --skip-preview")
    in_lab_shell("pulumi up -s lab --yes --skip-preview --expect-no-changes")


def test_the_outputs():
    outputs = json.loads(in_lab_shell("pulumi stack output -s lab --json").stdout)
    address = "registry.seatrial-registry.svc:5000"
    assert outputs == {"namespaces": ["team-a", "team-b"], "registry": address, "storageClass": "lab-shared"}


def test_no_secret_stands_in_plain_text(lab):
    secrets = {}
    for secret in get("secrets", "-A", "-l", "seatrial.dev/stack=lab")["items"]:
        secrets |= {(secret["metadata"]["uid"], key): value for key, value in secret["data"].items()}
    private = [value for (_, key), value in secrets.items() if not key.endswith(".crt") and key != "username"]
    assert {"password", "htpasswd", "ca.key", "tls.key", ".dockerconfigjson"} <= {key for _, key in secrets}
    # A line of a key, since JSON would escape the breaks between them.
    needles = [*private, *(max(base64.b64decode(value).decode().splitlines(), key=len) for value in private)]
    state = [path for path in (Lab().folder / "pulumi-state").rglob("*") if path.is_file()]
    texts = {str(path): path.read_text() for path in (*state, ROOT / "stacks/Pulumi.lab.yaml")}
    assert any("registry-login" in text for text in texts.values())
    texts |= {"output": lab.first_preview + lab.make_up.stdout + lab.make_up.stderr}
    texts |= {"facts": kubectl("get", "configmap", "seatrial-facts", "-n", "kube-public", "-o", "json")}
    assert [name for name, text in texts.items() if any(needle in text for needle in needles)] == []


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
