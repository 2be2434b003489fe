"""A report's origin and `diff`, on real bundles and through the real kubectl."""

import json
import os
import sys
from datetime import UTC, datetime

import pytest

from seatrial.lab.state import Lab
from tests.lab.support import BRIEF, broken, get, kubectl
from tests.support import run, seatrial

pytestmark = pytest.mark.slow(area="watch")


@pytest.fixture
def plugin(tmp_path):
    """Runs `kubectl seatrial`, with the script that pip would write."""
    script = tmp_path / "kubectl-seatrial"
    script.write_text(f"#!{sys.executable}\nfrom seatrial.cli.main import main\nmain()\n")
    script.chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}", "KUBECONFIG": str(Lab().kubeconfig)}
    return lambda *arguments, expect=0: (
        run(Lab().bin / "kubectl", "seatrial", *arguments, env=env, expect=expect).stdout
    )


def test_a_fault_is_new_then_not_tested_again_then_mended(plugin, tmp_path):
    def checked(name, only, expect=0):
        flags = ["--only", only, "--patience", BRIEF, "--bundle", tmp_path / name, "-o", "json"]
        return json.loads(plugin("-n", "team-a", "check", *flags, expect=expect))

    def changes(first, second, expect):
        found = json.loads(seatrial("diff", tmp_path / first, tmp_path / second, "-o", "json", expect=expect).stdout)
        assert found["notes"] == []
        return {state: [each["id"] for each in own] for state, own in found["findings"].items() if own}

    began = datetime.now(UTC).replace(microsecond=0)
    origin = checked("sound", "operator.controllers,parts")["origin"]
    with broken("operator-down"):
        checked("broken", "operator.controllers", expect=1)
        checked("partial", "cluster.api")
    kubectl("-n", "mpi-operator", "rollout", "status", "deployment/mpi-operator", "--timeout=120s")
    checked("healed", "operator.controllers")

    assert began <= datetime.fromisoformat(origin["time"]) <= datetime.now(UTC)
    cluster = (Lab().kube.server, get("namespace", "kube-system")["metadata"]["uid"], Lab().kube.version())
    assert (origin["server"], origin["cluster_id"], origin["kubernetes"]) == cluster
    parts = json.loads((tmp_path / "sound").read_text())["snapshot"]["parts"]
    (container,) = get("-n", "kubeflow", "deployment", "training-operator")["spec"]["template"]["spec"]["containers"]
    assert {"subject": "deployment/training-operator in kubeflow", "images": [container["image"]]} in parts
    assert changes("sound", "broken", expect=1) == {"new": ["operator.down"]}
    assert changes("broken", "partial", expect=3) == {"not_retested": ["operator.down"]}
    assert changes("broken", "healed", expect=0) == {"mended": ["operator.down"]}


def test_the_plugin_asks_as_another_user(plugin):
    assert "Made on" in plugin("check", "--only", "cluster.nodes")
    refused = plugin("check", "--only", "cluster.nodes", "--as", "nobody", expect=3)
    assert ('User "nobody" cannot list' in refused, "kubectl seatrial rbac" in refused) == (True, True), refused
