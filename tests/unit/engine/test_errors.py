"""An observer, a rule or a summary that raises costs its own check, and never the report."""

import pytest

import seatrial
from seatrial.checks.engine.rule import BUG
from seatrial.checks.engine.table import all_checks
from tests.unit.job_cluster import serving
from tests.unit.recordings import Recording


def statuses(report):
    return {check.id: check.status for check in report.checks}


def test_an_observer_that_raises(monkeypatch, tmp_path):
    monkeypatch.setitem(vars(all_checks()["cluster.nodes"]), "observe", lambda _: 1 / 0)
    with serving(tmp_path) as cluster:
        report = seatrial.check(kubeconfig=cluster.kubeconfig, only=["cluster.api", "cluster.nodes"])
    assert (report.verdict, statuses(report)) == ("inconclusive", {"cluster.api": "pass", "cluster.nodes": "error"})
    assert "its observer raised ZeroDivisionError" in report.checks[1].summary


@pytest.mark.parametrize(
    ("check", "key"), [("gpu.count", "daemons"), ("cluster.api", "version")], ids=["rule", "summary"]
)
@pytest.mark.parametrize(("recorded", "verdict"), [("healthy", "inconclusive"), ("overlay-blocked", "fail")])
def test_a_rule_or_a_summary_that_raises(recorded, verdict, check, key):
    recording = Recording(recorded)
    before = recording.report()
    del recording[check][key]
    report = recording.report()
    assert (report.verdict, report.findings) == (verdict, before.findings)
    assert statuses(report) == statuses(before) | {check: "error"}
    assert next(each.summary for each in report.checks if each.id == check).startswith(BUG)


def test_the_traceback_can_be_asked_for(monkeypatch):
    monkeypatch.setenv("SEATRIAL_DEBUG", "1")
    recording = Recording()
    del recording["gpu.count"]["daemons"]
    with pytest.raises(KeyError):
        recording.report()
