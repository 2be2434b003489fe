"""Namespaces that are set up alike share a trial."""

import pytest

from seatrial.kube import NAMESPACES
from tests.lab.support import check, create, kubectl, lab_section, probe_leftovers, project_with

pytestmark = pytest.mark.slow(area="causes")


def test_thirty_teams_get_one_trial_for_each_way_in_which_they_are_set_up(tmp_path):
    first, *alike, odd = more = [f"team-x{index:02}" for index in range(28)]
    create(*({**NAMESPACES.header, "metadata": {"name": name}} for name in more))
    kubectl("label", "namespace", odd, "pod-security.kubernetes.io/enforce=baseline")
    project = project_with(tmp_path, teams=lab_section("teams") | {name: {} for name in more})

    report = check("--stack", "lab", "--only", "network.policy,operator.jobs", cwd=project)
    policy, jobs = report["checks"]
    assert policy["seconds"] < 85
    assert jobs["summary"].startswith("12 of 12 jobs trained")
    assert [(gap["check"], gap["what"], gap["why"]) for gap in report["coverage"]["not_tested"]] == [
        (each["id"], name, f"only compared, and set up like {first}") for each in (policy, jobs) for name in alike
    ]
    assert probe_leftovers(at_once=True) == []
