"""Namespaces beside each other: those that are alike share a trial, and one that cannot take jobs is named."""

import pytest

from seatrial.kube import CONFIG_MAPS, NAMESPACES
from tests.lab.support import causes, check, create, kubectl, lab_section, probe_leftovers, project_with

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


def test_a_namespace_that_is_stuck_in_its_deletion_is_the_cause():
    kubectl("create", "namespace", "leaving")
    metadata = {"name": "kept", "namespace": "leaving", "finalizers": ["tests.invalid/keep"]}
    create({**CONFIG_MAPS.header, "metadata": metadata})
    try:
        kubectl("delete", "namespace", "leaving", "--wait=false")
        report = check("-n", "leaving", "--only", "dns.names,operator.jobs", expect=1)
    finally:
        kubectl("-n", "leaving", "patch", "configmap", "kept", "--type=merge", "-p", '{"metadata":{"finalizers":[]}}')
    assert causes(report) == [("namespace.terminating", "namespace/leaving")]
