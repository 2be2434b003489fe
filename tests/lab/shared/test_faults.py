"""Each fault, made for real. Its result must be that of the recording which the unit tests replay."""

import json

import pytest

from seatrial.checks.engine.judge import judge
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.lab import faults
from tests.faults import EXPECTED
from tests.lab.support import BRIEF, broken, causes, check, in_lab_shell, kubectl
from tests.recordings import IS_RECORDING, STALE, essence
from tests.support import ROOT, seatrial

AREAS = {
    "faults-network": (faults.cni, faults.network, faults.dns),
    "faults-admission": (faults.webhooks, faults.mesh, faults.operators),
    "faults-nodes": (faults.nodes, faults.gpu, faults.registry, faults.storage, faults.teams),
}
AT_USUAL_PATIENCE = ("dns-down", "mtu-low", "operator-down", "scheduler-down")
AREA_OF = {fault: area for area, modules in AREAS.items() for module in modules for fault in module.FAULTS}


def essence_of(stored):
    snapshot = Snapshot.from_json(stored)
    return essence(judge(snapshot), snapshot)


@pytest.fixture
def recorded(tmp_path):
    def run(name, *arguments, patience=BRIEF):
        bundle = tmp_path / "bundle.json"
        report = check("--bundle", bundle, "--patience", patience, *arguments, expect=None)
        snapshot, file = json.loads(bundle.read_text())["snapshot"], ROOT / f"tests/unit/checks/snapshots/{name}.json"
        if IS_RECORDING:
            file.write_text(json.dumps(snapshot | {"kubeconfigs": []}, sort_keys=True) + "\n")  # no path of ours
        assert essence_of(snapshot) == essence_of(json.loads(file.read_text())), (STALE.format(name), report)
        assert json.loads(seatrial("check", "--from", bundle, "--format", "json", expect=None).stdout) == report
        return report

    return run


@pytest.fixture
def team_b_stays_in_the_mesh():
    """A printed command takes it out, and `heal` undoes only what `break` did."""
    yield
    kubectl("label", "namespace", "team-b", "istio-injection=enabled", "--overwrite")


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
    "fault",
    [
        pytest.param(name, marks=[] if row.in_ci else [pytest.mark.slow(area=AREA_OF[name])])
        for name, row in EXPECTED.items()
    ],
)
def test_the_cause_is_named_and_its_command_mends_it(fault, recorded, team_b_stays_in_the_mesh):
    expected = EXPECTED[fault]
    only = ["--only", expected.only] if expected.only else []
    if expected.is_deep:
        only.append("--deep")
    with broken(fault):
        report = recorded(fault, *only, patience=1 if fault in AT_USUAL_PATIENCE else BRIEF)
        expected.verify(report)
        if expected.has_command:
            in_lab_shell(report["findings"][0]["fix_command"])
            await_rollouts()
            assert check(*only)["verdict"] == "pass"


@pytest.mark.slow(area="faults-admission")
def test_two_unrelated_faults_are_two_causes(recorded):
    with broken("overlay-blocked"), broken("operator-scoped"):
        report = recorded("two-faults")
    assert causes(report) == [("network.node-cut-off", "node/worker-2"), ("operator.scoped", "operator/mpi")]


@pytest.mark.slow(area="faults-network")
def test_the_cut_off_node_that_serves_dns_and_calls_the_webhooks_is_still_one_cause(recorded):
    with broken("overlay-blocked", "--node", "control-plane"):
        report = recorded("control-plane-cut-off")
    assert causes(report) == [("network.node-cut-off", "node/control-plane")]
    assert {"webhook.unreachable", "dns.lookup-fails"} <= {each["id"] for each in report["findings"][0]["explains"]}


@pytest.mark.slow(area="faults-nodes")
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


@pytest.mark.parametrize("shard", [pytest.param(area, marks=pytest.mark.slow(area=area)) for area in AREAS])
def test_with_no_fault_the_lab_is_green(shard, recorded):
    """Once in each shard, where it also shows whether the faults before it were healed in full."""
    report = recorded("healthy", "--stack", "lab", "--hosts", patience=1)
    assert (report["verdict"], report["trained"], report["findings"]) == ("pass", True, [])
