import pytest

import seatrial
from tests.unit.job_cluster import node, serving
from tests.unit.teams import Teams


@pytest.fixture
def teams(tmp_path):
    with serving(tmp_path) as cluster:
        cluster.lists["/api/v1/nodes"] = [node("a", **{"ephemeral-storage": "100Gi"}), node("b", cpu="64")]
        yield Teams(cluster, "team-a", "team-b")


def check(teams):
    return seatrial.check(kubeconfig=teams.cluster.kubeconfig, settings=teams.settings, only=["namespace"])


def as_stored(resource, amount, *fields):
    return {field: {resource: amount} for field in ("defaultRequest", *fields)}


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        (as_stored("cpu", "100"), "ask for 100 of cpu"),
        (as_stored("ephemeral-storage", "1Ti", "default", "max"), "ask for 1Ti of ephemeral-storage"),
        (as_stored("nvidia.com/gpu", "8", "default", "max"), "ask for 8 of nvidia.com/gpu"),
        (as_stored("memory", "512m", "default"), "a limit of 512m of memory"),
    ],
)
def test_a_default_that_no_pod_can_run_with_is_named(teams, limits, words):
    teams.limit("team-b", **limits)
    (finding,) = check(teams).findings
    assert (finding.id, finding.subject) == ("namespace.default-unusable", "namespace/team-b")
    assert words in finding.summary


@pytest.mark.parametrize(
    "limits",
    [
        as_stored("cpu", "32"),
        as_stored("cpu", "128", "default", "max"),
        as_stored("memory", "64Mi", "default"),
        as_stored("example.org/card", "1"),  # its pool may be at zero
    ],
)
def test_other_defaults_raise_nothing(teams, limits):
    teams.limit("team-b", **limits)
    assert (check(teams).verdict, check(teams).findings) == ("pass", ())


def test_what_we_may_not_read_is_no_error(teams):
    teams.limit("team-b", **as_stored("cpu", "100"))
    teams.cluster.forbidden.add("nodes")
    assert check(teams).verdict == "pass"
    teams.cluster.forbidden.add("limitranges")
    assert [each.status for each in check(teams).checks] == ["skipped"]


def test_a_cloud_may_have_larger_nodes_than_those_that_run(teams):
    teams.limit("team-b", **as_stored("cpu", "100"))
    teams.cluster.lists["/api/v1/nodes"][0]["spec"]["providerID"] = "aws:///a"
    report = check(teams)
    assert (report.verdict, [each.confidence for each in report.findings]) == ("pass", ["likely"])
