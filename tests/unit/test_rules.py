"""Snapshots recorded on the lab (tests/record_snapshots.py), some of them edited, and what each must give."""

import json
import math
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.checks.judge import judge
from seatrial.checks.rules import RULES
from seatrial.checks.rules.paths import pattern
from seatrial.checks.selection import select
from seatrial.checks.snapshot import Snapshot
from seatrial.checks.table import CHECKS
from seatrial.cli.reports import text

HERE = Path(__file__).parent
CASES = {}


class Recording:
    def __init__(self, name="healthy"):
        self.data = json.loads((HERE / "snapshots" / f"{name}.json").read_text())
        self.job = self["smoke.pytorch"]
        self.ranks = self.job.get("pods")

    def __getitem__(self, check):
        return self.data["checks"][check]["seen"]

    def end(self, check, outcome, seen=None):
        self.data["checks"][check] = {"outcome": outcome, "seen": seen or {}, "reason": "edited"}

    def fail(self, check, when, outcome="timeout"):
        for entry in self[check].get("paths") or self[check]["lookups"]:
            if when(entry):
                entry["outcome"] = outcome

    def report(self):
        return judge(Snapshot.from_json(self.data))


def case(*expected, recorded="healthy"):
    """The causes, as "id subject", that the recording must give after the decorated edit."""
    return lambda edit: CASES.setdefault(edit.__name__, (recorded, edit, list(expected)))


def unstarted(node, reason):
    return {"node": node, "reason": reason, "message": "from the kubelet"}


def proofs(name):
    return {"proofs": [{"node": "worker-1", "proof": json.loads((HERE / f"proofs/{name}.json").read_text())}]}


@case()
def healthy(_): ...


@case("network.node-cut-off node/worker-2", recorded="overlay-blocked")
def overlay_blocked(_): ...


@case("dns.no-server service/kube-dns", recorded="dns-down")
def dns_down(_): ...


@case("gpu.missing node/worker-2", recorded="gpu-missing")
def gpu_missing(_): ...


@case("network.node-cut-off node/worker-2", "gpu.missing node/worker-2", recorded="overlay-blocked")
def two_unrelated_faults(seen):
    seen["gpu.count"]["nodes"][1]["allocatable"] = 1


@case("network.node-cut-off node/worker-2", recorded="overlay-blocked")
def dns_server_on_the_cut_off_node(seen):
    seen["dns.names"]["server"]["ready_on"] = ["worker-2"]
    seen.fail("dns.names", lambda lookup: lookup["from"] != "worker-2", "no answer")


@case("cluster.no-nodes cluster")
def no_nodes(seen):
    seen["cluster.nodes"]["nodes"] = []


@case("cluster.node-not-ready node/worker-2")
def dead_node(seen):
    seen["cluster.nodes"]["nodes"][2]["alive"] = False


@case("cluster.image-pull-fails cluster")
def no_registry(seen):
    seen["network.pairs"]["unstarted"] = [unstarted(node, "ImagePullBackOff") for node in ("a", "b")]


@case("cluster.pod-does-not-start node/worker-2")
def stale_cni_file(seen):
    seen["dns.names"]["unstarted"] = [unstarted("worker-2", "FailedCreatePodSandBox")]
    seen["gpu.allocation"]["pods"][1]["gpus"] = None


@case("network.no-pod-network node/worker-1")
def one_node_without_cni(seen):
    seen["network.plugin"]["nodes"][1]["lacks_pod_network"] = True


@case("network.nodes-apart cluster")
def overlay_blocked_everywhere(seen):
    for check in ("network.pairs", "network.services", "dns.names"):
        seen.fail(check, lambda _: True)


@case("network.paths-fail node/worker-1")
def one_pair_apart(seen):
    for check in ("network.pairs", "network.services"):
        seen.fail(check, lambda path: "control-plane" not in path.values())


@case("network.service-unreachable node/worker-1")
def kube_proxy_dead(seen):
    for check in ("network.services", "dns.names"):
        seen.fail(check, lambda entry: entry["from"] == "worker-1")


@case("dns.lookup-fails cluster")
def headless_names_hidden(seen):
    seen.fail("dns.names", lambda lookup: lookup["kind"] == "pod", "not found")


@case("gpu.no-nodes cluster")
def plugin_matches_no_node(seen):
    seen["gpu.count"]["nodes"] = []


@case("gpu.missing node/worker-1", "gpu.missing node/worker-2")
def no_driver_anywhere(seen):
    for node in seen["gpu.count"]["nodes"]:
        node |= {"capacity": 0, "allocatable": 0}


@case(recorded="gpu-missing")
def fewer_gpus_on_other_hardware(seen):
    seen["gpu.count"]["nodes"][1]["hardware"] = "smaller"


@case(recorded="gpu-missing")
def fewer_gpus_as_declared(seen):
    seen["gpu.count"]["nodes"][1]["declared"] = "1"


@case("gpu.not-allocated node/worker-1")
def no_gpu_given(seen):
    seen["gpu.allocation"]["pods"][0]["gpus"] = []


@case("gpu.not-isolated node/worker-1")
def all_gpus_given(seen):
    seen["gpu.allocation"]["pods"][0]["gpus"] = ["GPU-1", "GPU-2"]


@case("gpu.cannot-compute node/worker-1")
def card_computes_wrongly(seen):
    seen.end("gpu.compute", "observed", proofs("wrong-result"))


@case("operator.not-installed crd/pytorchjobs.kubeflow.org")
def crd_absent(seen):
    seen.job |= {"served": False, "pods": []}
    del seen.job["events"]


@case("smoke.refused namespace/team-a")
def webhook_times_out(seen):
    seen.job |= {"refusal": "failed calling webhook: context deadline exceeded", "pods": []}
    del seen.job["events"]


@case("smoke.no-pods namespace/team-a")
def operator_watches_elsewhere(seen):
    seen.job["pods"] = []


@case("smoke.image-pull-fails node/worker-2")
def torch_image_absent(seen):
    seen.ranks[1] |= unstarted("worker-2", "ImagePullBackOff") | {"started": False, "exit_code": None, "result": None}


@case("smoke.not-started job")
def worker_stuck_in_init(seen):
    seen.ranks[1] |= {"started": False, "exit_code": None, "result": None, "reason": "Initializing"}


@case("smoke.rank-failed node/second")
def the_first_rank_to_fail_is_named(seen):
    seen.ranks[0] |= {"node": "first", "exit_code": 1, "result": None, "ended_at": "2026-01-01T00:00:09Z"}
    seen.ranks[1] |= {"node": "second", "exit_code": 137, "result": None, "ended_at": "2026-01-01T00:00:01Z"}


@case("smoke.hung namespace/team-a")
def ranks_never_meet(seen):
    for rank in seen.ranks:
        rank |= {"exit_code": None, "result": None}


@case("smoke.same-node node/one")
def ranks_share_a_node(seen):
    for rank in seen.ranks:
        rank["node"] = "one"


@case("smoke.wrong-result job")
def loss_did_not_fall(seen):
    seen.ranks[0]["result"]["losses"].reverse()


@case("smoke.wrong-result job")
def ranks_differ_in_the_last_bit(seen):
    weights = seen.ranks[1]["result"]["weights"]
    weights[3] = math.nextafter(weights[3], 9)


@case("smoke.wrong-result job")
def ranks_agree_and_are_wrong(seen):
    for rank in seen.ranks:
        rank["result"]["weights"][0] += 1e-6


@case("smoke.wrong-result job")
def weights_are_not_numbers(seen):
    for rank in seen.ranks:
        rank["result"]["weights"][-1] = math.nan


@case("smoke.wrong-result job")
def each_rank_trained_alone(seen):
    for rank in seen.ranks:
        rank["result"] |= {"rank": 0, "world_size": 1}


@pytest.mark.parametrize("name", CASES)
def test_the_causes(name):
    recorded, edit, expected = CASES[name]
    recording = Recording(recorded)
    recording.job["job"] = "job"
    edit(recording)
    report = recording.report()
    assert [f"{finding.id} {finding.subject}" for finding in report.findings] == expected
    assert report.exit_code == (1 if expected else 0)
    assert all(finding.evidence and finding.fix for finding in report.findings)
    shown = "\n".join(line.plain for line in text.lines(report))
    assert all(finding.summary in shown for finding in report.findings)
    if any(cause.startswith(("smoke", "operator")) for cause in expected):
        assert not report.trained


def test_every_rule_is_in_the_table_and_explains_itself():
    expected = {cause.split()[0] for _, _, causes in CASES.values() for cause in causes}
    assert sorted(rule.id for rule in RULES) == sorted(expected)
    assert all(rule.explanation and set(rule.checks) <= CHECKS.keys() for rule in RULES)


@pytest.mark.parametrize("file", sorted((HERE / "proofs").glob("*.json")), ids=lambda file: file.stem)
def test_proofs_from_a_real_card(file):
    recording = Recording()
    recording.end("gpu.compute", "observed", proofs(file.stem))
    sound = file.stem in ("healthy", "healthy-restricted", "card-nearly-full")
    assert [finding.id for finding in recording.report().findings] == ([] if sound else ["gpu.cannot-compute"])


@pytest.mark.parametrize(
    ("check", "outcome", "verdict"),
    [
        ("dns.names", "error", "inconclusive"),
        ("dns.names", "blocked", "inconclusive"),
        ("dns.names", "skipped", "pass"),
        ("smoke.pytorch", "skipped", "inconclusive"),
    ],
)
def test_the_verdict_on_what_was_not_tested(check, outcome, verdict):
    recording = Recording()
    recording.end(check, outcome)
    assert recording.report().verdict == verdict


def test_a_one_node_cluster_passes_with_a_warning():
    recording = Recording()
    recording.job["one_node"] = True
    for rank in recording.ranks:
        rank["node"] = "one"
    report = recording.report()
    assert (report.verdict, [finding.severity for finding in report.findings]) == ("pass", ["warning"])


def test_the_json_report_has_the_promised_fields():
    report = Recording("overlay-blocked").report().to_json()
    assert list(report) == ["schema", "verdict", "trained", "simulated", "checks", "findings"]
    assert list(report["checks"][0]) == ["id", "status", "summary", "seconds"]
    assert " ".join(report["findings"][0]) == (
        "id severity confidence owner subject summary evidence fix fix_command file line waived explains"
    )
    assert report["findings"][0]["confidence"] == "likely"  # a downed overlay device looks the same


def test_a_log_line_stays_text():
    recording = Recording()
    recording.ranks[0] |= {"exit_code": 1, "result": None, "log": ["\x1b[2J[bold]x\nPASS"]}
    assert r"    \x1b[2J[bold]x\nPASS" in [line.plain for line in text.lines(recording.report())]


def test_selection():
    assert select(["network,dns"], ["network.services"], []).run[-2:] == ["network.pairs", "dns.names"]
    assert select([], [], []).required == ["smoke.pytorch"]
    assert select([], ["smoke"], []).required == []
    assert select(["dns"], [], ["gpu.count"]).left_out == ["gpu.count"]


@given(st.integers(3, 12), st.data())
def test_cut_off_nodes_are_found_among_any_number(count, data):
    bad = data.draw(st.sets(st.integers(0, count - 1), max_size=count - 2))
    paths = [
        {"from": a, "to": b, "outcome": "timeout" if {a, b} & bad else "ok"} for a, b in permutations(range(count), 2)
    ]
    found = pattern(paths)
    assert (found.everywhere, found.nodes, found.stray) == (False, sorted(bad), [])
