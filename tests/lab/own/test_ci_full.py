"""`ci` on the stack that has every part."""

import json

import pytest

from tests.lab.installed import COLD_BUILD_SECONDS
from tests.support import seatrial


@pytest.mark.slow(area="queues")
def test_it_trains_through_each_teams_queue_and_a_second_update_changes_nothing(no_lab, tmp_path):
    again = ("seatrial", "preview", "--stack", "lab-full", "--expect-no-changes")
    done = seatrial("ci", "--stack", "lab-full", "--results", tmp_path, "--", *again, timeout=COLD_BUILD_SECONDS)
    assert "PASS: a job has trained here." in done.stdout
    report = json.loads(seatrial("check", "--from", tmp_path / "bundle.json", "--format", "json").stdout)
    assert report["findings"] == []
    checks = {each["id"]: each for each in report["checks"]}
    assert [checks[id]["status"] for id in ("queue.admits", "smoke.ray", "smoke.pytorch")] == ["pass"] * 3
    assert report["coverage"]["namespaces"] == ["team-a", "team-b"]
