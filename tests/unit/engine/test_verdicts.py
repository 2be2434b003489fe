"""From findings and gaps to a verdict."""

import pytest

from seatrial.checks.engine.judge import judge
from seatrial.checks.engine.schedule import nodes_set_aside
from seatrial.checks.engine.selection import select
from seatrial.checks.engine.snapshot import Observation, Snapshot
from seatrial.cli.reports import text
from tests.unit.recordings import Recording


@pytest.mark.parametrize(
    ("checks", "outcome", "verdict"),
    [
        ("dns.names", "error", "inconclusive"),
        ("dns.names", "blocked", "inconclusive"),
        ("dns.names", "skipped", "pass"),
        ("smoke.pytorch", "skipped", "pass"),
        ("smoke.pytorch operator.jobs", "skipped", "inconclusive"),
    ],
)
def test_the_verdict_on_what_was_not_tested(checks, outcome, verdict):
    recording = Recording()
    for check in checks.split():
        recording.put(check, outcome)
    report = recording.report()
    assert report.verdict == verdict
    assert set(checks.split()) <= {gap.check for gap in report.coverage.not_tested}


def test_a_run_in_which_every_check_was_skipped_is_not_green():
    snapshot = Snapshot({"registry.pull": Observation("skipped", reason="there is none")})
    assert judge(snapshot).verdict == "inconclusive"


def test_a_job_with_a_wrong_result_has_not_trained():
    recording = Recording()
    recording.put("operator.jobs", "skipped")
    assert recording.report().trained
    recording.results[0]["losses"].reverse()
    assert not recording.report().trained


def test_a_one_node_cluster_passes_with_a_warning():
    recording = Recording()
    recording.job["one_node"] = True
    for rank in recording.ranks:
        rank["node"] = "one"
    report = recording.report()
    assert (report.verdict, [finding.severity for finding in report.findings]) == ("pass", ["warning"])


@pytest.mark.parametrize(
    ("change", "verdict", "remark"),
    [
        ({}, "pass", "waived until 2030-01-01: on order"),
        ({"subject": "*"}, "pass", "waived until"),
        ({"expiry": "2029-12-31"}, "fail", "its waiver ended on 2029-12-31"),
        ({"subject": "worker-2"}, "fail", "no waiver has its id, gpu.missing, with its subject, node/worker-2"),
        ({"subject": "node/worker-1"}, "fail", "no waiver has"),
        ({"id": "gpu.count"}, "fail", "no waiver has"),
        ({"id": "gpu.sliced", "subject": "node/worker-1"}, "fail", "device plugin"),
    ],
)
def test_a_waiver_holds_for_its_finding_through_its_last_day(change, verdict, remark):
    recording = Recording("gpu-missing")
    waiver = {"id": "gpu.missing", "subject": "node/worker-2", "reason": "on order", "expiry": "2030-01-01"}
    recording.data |= {"waivers": [waiver | change], "date": "2030-01-01"}
    report = recording.report()
    assert (report.verdict, report.findings[0].waived) == (verdict, verdict == "pass")
    assert remark in report.findings[0].evidence[-1]
    assert nodes_set_aside(report, None) == ["worker-2"] * (verdict == "pass")


@pytest.mark.parametrize(("joining", "verdict"), [(True, "pass"), (False, "fail")])
@pytest.mark.parametrize(
    ("check", "state"), [("cluster.nodes", {"alive": False}), ("network.plugin", {"lacks_pod_network": True})]
)
def test_a_node_that_is_still_joining_fails_nothing(check, state, joining, verdict):
    recording = Recording()
    recording[check]["nodes"].append(recording[check]["nodes"][0] | state | {"name": "new", "joining": joining})
    report = recording.report()
    assert (report.verdict, [each.subject for each in report.findings]) == (verdict, ["node/new"])


def test_a_note_keeps_no_job_off_its_node():
    recording = Recording()
    recording["gpu.allocation"]["unasked"] = {"node": "worker-1", "count": 2}
    assert recording.causes() == ["gpu.seen-unasked node/worker-1"]
    assert nodes_set_aside(recording.report(), None) == []


def test_the_json_report_has_the_promised_fields():
    report = Recording("overlay-blocked").report().to_json()
    assert list(report) == ["schema", "origin", "verdict", "trained", "simulated", "checks", "findings", "coverage"]
    assert list(report["checks"][0]) == ["id", "status", "summary", "seconds"]
    assert " ".join(report["findings"][0]) == (
        "id severity confidence owner subject summary evidence fix fix_command file line waived explains"
    )


def test_a_log_line_stays_text():
    recording = Recording()
    recording.crash(recording.ranks[0], 1, "\x1b[2J[bold]x\nPASS")
    assert r"    \x1b[2J[bold]x\nPASS" in [line.plain for line in text.lines(recording.report())]


def test_selection():
    chosen = select(["network.p,dns.n"], ["network.pl,network.po"], [])
    assert (chosen.run, chosen.must_train) == (["network.pairs", "network.packets", "dns.names"], False)
    assert select([], [], []).must_train
    assert not select([], ["smoke"], []).must_train
    assert select(["dns"], [], ["gpu.count"]).left_out == ["gpu.count"]
