"""The steps that come before and after the selected checks do not spoil their report."""

import pytest

from seatrial.checks.engine.table import all_checks
from seatrial.checks.harness import mirrors
from seatrial.checks.harness.workspace import Workspace
from seatrial.kube import Forbidden, Unreachable
from tests.unit.cluster.test_control_plane import check
from tests.unit.job_cluster import serving


@pytest.fixture
def cluster(tmp_path):
    with serving(tmp_path) as served:
        yield served


def raising(error):
    def call(*_):
        raise error

    return call


def test_an_account_that_only_reads_still_passes(cluster, monkeypatch):
    monkeypatch.setattr(Workspace, "owner", raising(Forbidden(403, "configmaps is forbidden")))
    report = check(cluster, "cluster.control")
    assert (report.verdict, report.checks[-1].status) == ("pass", "skipped")


def test_a_cluster_that_goes_away_at_the_end_does_not_cost_the_report(cluster, monkeypatch):
    gone = raising(Unreachable("it has gone"))
    monkeypatch.setattr(mirrors, "foresee", gone)
    for step in ("is_due", "observe"):
        monkeypatch.setitem(vars(all_checks()["node.settings"]), step, gone)
    assert check(cluster, "cluster.nodes").verdict == "inconclusive"
