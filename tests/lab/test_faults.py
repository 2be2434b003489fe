"""Each fault, made for real. With SEATRIAL_RECORD=1 the snapshots replace those of the unit tests."""

import json
import os

import pytest

from tests.faults import EXPECTED
from tests.lab.support import broken, causes, check, in_lab_shell, kubectl
from tests.support import ROOT, seatrial

pytestmark = pytest.mark.turn(0.5)


@pytest.fixture
def recorded(tmp_path):
    def run(name, *arguments):
        bundle = tmp_path / "bundle.json"
        report = check("--bundle", bundle, *arguments, expect=None)
        if os.environ.get("SEATRIAL_RECORD"):
            snapshot = json.loads(bundle.read_text())["snapshot"]
            (ROOT / f"tests/unit/snapshots/{name}.json").write_text(json.dumps(snapshot, sort_keys=True) + "\n")
        assert json.loads(seatrial("check", "--from", bundle, "--format", "json", expect=None).stdout) == report
        return report

    return run


def await_rollouts():
    """As a user would before checking again."""
    listed = kubectl("get", "deployments", "-A", "-o", "json")
    for deployment in json.loads(listed)["items"]:
        status, metadata = deployment["status"], deployment["metadata"]
        counts = {status.get(key) for key in ("replicas", "updatedReplicas", "readyReplicas")}
        if counts != {deployment["spec"]["replicas"]} or status["observedGeneration"] != metadata["generation"]:
            kubectl(
                "-n", metadata["namespace"], "rollout", "status", f"deployment/{metadata['name']}", "--timeout=120s"
            )


@pytest.mark.parametrize(
    "fault", [pytest.param(name, marks=[] if row.in_ci else [pytest.mark.slow]) for name, row in EXPECTED.items()]
)
def test_the_cause_is_named_and_its_command_mends_it(fault, recorded):
    expected = EXPECTED[fault]
    only = ["--only", expected.only] if expected.only else []
    with broken(fault):
        report = recorded(fault, *only)
        expected.verify(report)
        if expected.has_command:
            in_lab_shell(report["findings"][0]["fix_command"])
            await_rollouts()
            assert check(*only)["verdict"] == "pass"


@pytest.mark.slow
def test_two_unrelated_faults_are_two_causes(recorded):
    with broken("overlay-blocked"), broken("operator-scoped"):
        report = recorded("two-faults")
    assert causes(report) == [("network.node-cut-off", "node/worker-2"), ("operator.scoped", "operator/mpi")]


@pytest.mark.slow
def test_the_cut_off_node_that_serves_dns_and_calls_the_webhooks_is_still_one_cause(recorded):
    with broken("overlay-blocked", "--node", "control-plane"):
        report = recorded("control-plane-cut-off")
    assert causes(report) == [("network.node-cut-off", "node/control-plane")]
    assert {"webhook.unreachable", "dns.lookup-fails"} <= {each["id"] for each in report["findings"][0]["explains"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "proof"),
    [
        ("overlay-blocked", "--dport 8472"),
        ("overlay-device-down", "flannel.1 is down"),
        ("cni-leftover", "10-containerd-net"),
    ],
)
def test_the_hosts_turn_a_likely_cause_into_a_certain_one(fault, proof, recorded):
    with broken(fault):
        (cause,) = recorded(f"hosts-{fault}", "--stack", "lab", "--hosts", "--only", "cluster,network.pairs")[
            "findings"
        ]
    assert (cause["confidence"], cause["subject"]) == ("certain", "node/worker-2")
    assert proof in " ".join(cause["evidence"])


def test_after_every_fault_the_lab_is_green(recorded):
    report = recorded("healthy", "--stack", "lab", "--hosts")
    assert (report["verdict"], report["trained"], report["findings"]) == ("pass", True, [])
