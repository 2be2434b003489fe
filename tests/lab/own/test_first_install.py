"""From bare nodes to a trained job. The lab that this makes goes on to be the shared one."""

import base64
import json
import re

from seatrial.lab.state import Lab
from tests.lab.support import causes, get, kubectl, statuses
from tests.support import ROOT, seatrial


def test_before_the_install_check_says_that_there_is_no_pod_network(first_install):
    assert causes(first_install.bare_report) == [("network.no-pod-network", "cluster")]
    assert statuses(first_install.bare_report)["network.pairs"] == "blocked"
    assert not first_install.bare_report["trained"]


def test_the_first_preview_works_on_bare_nodes(first_install):
    assert re.search(r"\+ \d+ to create", first_install.first_preview)


def test_make_up_ends_with_a_job_trained_across_two_nodes(first_install):
    assert re.search(r"✓ a PyTorchJob trains across two nodes +on worker-1 and worker-2: loss", first_install.stdout)
    assert "Simulated here: gpu" in first_install.stdout


def test_make_up_prints_a_line_for_each_part_and_not_for_each_object(first_install):
    parts = re.findall(r"(?m)^  (\S+) +\d+ created$", first_install.stderr)
    assert {"network", "operators.trainer", "registry", "teams.team-a"} <= set(parts)
    assert "kubernetes:apps/v1:Deployment" not in first_install.stderr


def test_every_image_that_a_pod_used_is_listed(first_install):
    rows = json.loads(seatrial("artifacts", "--stack", "lab", "--format", "json").stdout)["artifacts"]
    # The check makes its own test image, and pushes it to the stack's registry.
    used = {image for image in first_install.images if "probe:" not in image}
    assert used == {row["mirrored"] for row in rows if row["kind"] == "image"}


def test_no_secret_stands_in_plain_text(first_install):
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
    texts |= {"output": first_install.first_preview + first_install.stdout + first_install.stderr}
    texts |= {"facts": kubectl("get", "configmap", "seatrial-facts", "-n", "kube-public", "-o", "json")}
    assert [name for name, text in texts.items() if any(needle in text for needle in needles)] == []


def test_the_host_is_as_it_was(first_install):
    assert first_install.host_after == first_install.host_before
