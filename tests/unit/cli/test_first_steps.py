"""What a newcomer meets first: few rights, another name for the context, and a command typed from habit."""

import json

import pytest
import yaml

from seatrial.checks.engine.judge import judge
from seatrial.checks.engine.snapshot import Observation, Snapshot
from seatrial.checks.report.results import Coverage, Gap, Report
from seatrial.cli.reports.outline import conclusion, scope
from seatrial.errors import UsageError
from seatrial.settings import Cluster, Settings
from seatrial.target import client_for
from tests.support import seatrial
from tests.unit.job_cluster import NAME, NAMESPACE, serving


@pytest.fixture
def cluster(tmp_path):
    with serving(tmp_path) as served:
        yield served


@pytest.fixture
def confined(cluster):
    """A login whose context names its namespace, and that may read nothing outside it."""
    answer, config = cluster.answer, yaml.safe_load(cluster.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = NAMESPACE
    cluster.kubeconfig.write_text(json.dumps(config))

    def within(path, query):
        is_outside = path.count("/") > 3 and f"/namespaces/{NAMESPACE}/" not in path
        return (403, {"message": "it is forbidden"}) if is_outside else answer(path, query)

    cluster.answer = within
    return cluster


def why(cluster, *arguments, expect):
    done = seatrial("why", *arguments, "--kubeconfig", cluster.kubeconfig, expect=expect)
    return done.stdout + done.stderr


def test_why_on_all_jobs_looks_in_the_only_namespace_that_it_may_and_is_never_green(confined):
    confined.start_plain("sound", ["step 1 loss 0.9", "step 2 loss 0.5"], limits={"nvidia.com/gpu": 1})
    report = confined.why(all_namespaces=True)
    assert (report.verdict, [job.state for job in report.jobs]) == ("inconclusive", ["training"])
    assert any(f"we looked only in {NAMESPACE}" in gap.why for gap in report.coverage.not_tested)
    confined.start_plain("crashed", ["KeyError: 'x'"], limits={"nvidia.com/gpu": 1}, exit_codes=[1])
    assert [each.id for each in confined.why(all_namespaces=True).findings] == ["job.rank-failed"]


def test_a_mistyped_namespace_is_named(confined):
    assert "in visoin, so check that namespace's name" in why(confined, NAME, "-n", "visoin", expect=3)


def test_a_kind_and_a_name_may_be_two_words(cluster):
    cluster.start(["step 1 loss 0.9", "step 2 loss 0.5"])
    assert f"pytorchjob/{NAME} in {NAMESPACE}" in why(cluster, "pytorchjob", NAME, "-n", NAMESPACE, expect=0)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([NAME], "we see no training job there"),
        (["job.yaml"], "give -f FILE"),
        ([NAME, "--evidence", "/no/such/folder"], "/no/such/folder, does not exist"),
        ([NAME, "--evidence", "/"], f"in its folder {NAMESPACE}/{NAME}"),
    ],
)
def test_a_job_that_is_not_there(cluster, arguments, said):
    assert said in why(cluster, *arguments, "-n", NAMESPACE, expect=2)


def test_a_folder_is_no_bundle(tmp_path):
    assert "name one of the bundles in it" in seatrial("why", "--from", tmp_path, expect=2).stderr


@pytest.mark.parametrize("flag", [None, "chosen"])
def test_a_missing_context_is_blamed_on_the_stack_only_if_that_names_it(cluster, flag):
    with pytest.raises(UsageError, match=f"has no context {flag or 'admins'}") as raised:
        client_for(Cluster(context="admins"), cluster.kubeconfig, flag)
    assert ("seatrial:cluster.context" in str(raised.value)) == (flag is None)


def test_the_registrys_roles_are_printed_only_if_asked_for():
    plain, more = (seatrial("rbac", "check", "-n", "team", *flags).stdout for flags in ([], ["--registry"]))
    assert ("seatrial-check-registry" in plain, "seatrial-check-registry" in more) == (False, True)
    seatrial("rbac", "why", "-n", "team", "--registry", expect=2)


def test_a_required_check_that_was_skipped_is_named():
    checks = {"cluster.api": Observation("observed", seen={"version": "v1.35.0"})}
    checks |= dict.fromkeys(("cluster.hosts", "registry.pull"), Observation("skipped", reason="there is none"))
    report = judge(Snapshot(checks, required=["registry.pull"]))
    assert report.verdict == "inconclusive"
    assert conclusion(report) == "no fault was found, but --require names registry.pull, which did not run."


def test_the_gaps_that_are_not_shown_are_counted():
    gaps = tuple(Gap("gpu.count", f"node-{number}", f"reason {number}") for number in range(8))
    lines = scope(Report("pass", False, (), (), (), Coverage(not_tested=gaps)))
    assert lines[0] == "Not tested: gpu.count for node-0 (reason 0)."
    assert lines[5:] == ["Not tested: 3 more, which the JSON report lists."]


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"teams": {"a": {"cpus": "500m"}}}, "a whole number, with no unit"),
        ({"teams": {"a": {"cpus": "5"}}}, "a whole number without quotes"),
        ({"teams": {"a": {"allowFrom": "monitoring"}}}, "should be a list, in square brackets, and is a string"),
        ({"watch": {"mode": "install", "args": ["--check-with=--skip gpu"]}}, "goes only with checkEvery"),
    ],
)
def test_a_slip_in_a_stack_is_named(values, said):
    with pytest.raises(UsageError, match=said):
        Settings.parse(values)
