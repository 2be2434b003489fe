"""The plugin in a team's folder, with the engine and the cluster replaced."""

import json
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from seatrial.cli.pytest_plugin import jobs
from seatrial.cli.pytest_plugin import trial as plugin
from seatrial.errors import UsageError
from seatrial.kube import PODS, Forbidden
from tests.support import run, write_kubeconfig
from tests.unit.reports import BROKEN, CAUSE, HEALTHY, REQUIRED_SKIPPED, WAIVED

pytest_plugins = ["pytester"]

ASKED = ("--seatrial", "--seatrial-only=network.pairs,dns.names", "--seatrial-only=gpu.compute,smoke.pytorch")
JOB = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "mnist"}}


def pod_of(name, kind, uid):
    metadata = {"name": name, "ownerReferences": [{"kind": kind, "uid": uid}]}
    containers = [{"name": "istio-proxy"}, {"name": "pytorch"}]
    return {"metadata": metadata, "spec": {"containers": containers}, "status": {"phase": "Succeeded"}}


class Cluster:
    """Stands for a run, its workspace and its Kube. Another kind of job has the same name as ours."""

    namespace = "team-a"

    def __init__(self):
        self.kube = self
        self.end, self.job, self.deleted, self.closed = "Succeeded", None, [], False
        self.pods = [pod_of("mnist-master-0", "PyTorchJob", "ours"), pod_of("mnist-ps-0", "TFJob", "theirs")]

    def space(self, namespace):
        return self

    def owned(self, body):
        status = {"conditions": [{"type": self.end, "status": "True", "message": "so says the operator"}]}
        self.job = {**body, "metadata": {**body["metadata"], "uid": "ours"}, "status": status}
        return self.job

    def shared(self, make, namespace):
        return SimpleNamespace(probes=[SimpleNamespace(node=n, pod=f"on-{n}", namespace=namespace) for n in "ab"])

    def close(self):
        self.closed = True

    def find(self, *_):
        return self.job

    def all_nodes(self):
        return [{"metadata": {"name": name}} for name in "abc"]

    def items(self, *_, **__):
        return self.pods

    def wait(self, resource, *_, **__):
        return self.pods if resource == PODS else [self.job]

    def logs(self, pod, namespace, container, lines):
        return f"{container} says password=hunter2\x1b[2J\n"

    def delete(self, resource, name, namespace):
        self.deleted.append(name)

    def execute(self, pod, namespace, container, command, seconds):
        done = subprocess.run(command, capture_output=True, encoding="utf-8", env={"POD": pod}, timeout=seconds)
        return done.returncode, done.stdout, done.stderr


@pytest.fixture
def cluster(monkeypatch):
    cluster = Cluster()
    monkeypatch.setattr(plugin, "check", Mock(return_value=HEALTHY))
    monkeypatch.setattr(plugin, "open_run", Mock(return_value=cluster))
    return cluster


def test_unasked_it_imports_nothing_and_skips_its_fixtures(tmp_path):
    (tmp_path / "test_team.py").write_text(
        "import sys\n"
        "def test_host(seatrial_host): assert False\n"
        "def test_others(seatrial_report, seatrial_run_job, seatrial_hosts): assert False\n"
        "def test_cheap(): assert not {'seatrial.checks', 'kubernetes', 'pydantic', 'rich'} & sys.modules.keys()\n"
    )
    said = run(sys.executable, "-m", "pytest", "-q", "--seatrial-stack=absent", cwd=tmp_path).stdout
    assert "1 passed, 2 skipped" in said
    assert "seatrial" not in said


@pytest.mark.parametrize(
    ("report", "outcomes"),
    [
        (HEALTHY, {"passed": 4, "skipped": 1}),
        (WAIVED, {"passed": 4, "skipped": 1}),
        (BROKEN, {"failed": 3, "skipped": 1, "errors": 1}),
        (REQUIRED_SKIPPED, {"passed": 3, "skipped": 1, "errors": 1}),
    ],
)
def test_each_check_is_a_test_from_one_run(pytester, cluster, report, outcomes):
    plugin.check.return_value = report
    done = pytester.runpytest(*ASKED, "--strict-markers")
    done.assert_outcomes(**outcomes)
    assert (plugin.check.call_count, plugin.open_run.call_count) == (1, 0)
    assert "Probed 3 of 4 nodes" in done.stdout.str()
    assert (CAUSE.fix in done.stdout.str()) == bool(report.findings)


def test_a_follow_up_that_nothing_called_for_is_skipped_and_any_other_missing_check_is_an_error(pytester, cluster):
    done = pytester.runpytest("--seatrial", "--seatrial-only=dns.names,dns.config,node,namespace.settings", "-rs")
    done.assert_outcomes(passed=2, skipped=4)
    assert "dns.config: it runs only when another check finds something" in done.stdout.str()
    pytester.runpytest("--seatrial", "--seatrial-only=dns.upstream").assert_outcomes(passed=1, errors=1)


def test_the_options_reach_the_engine_and_the_fixture_shares_its_run(pytester, cluster):
    file = pytester.makepyfile("def test_report(seatrial_report): assert seatrial_report.trained")
    options = {"kubeconfig": "config", "context": "prod", "namespace": "vision", "skip": "gpu", "require": "dns"}
    done = pytester.runpytest(*ASKED, *(f"--seatrial-{name}={value}" for name, value in options.items()), file)
    done.assert_outcomes(passed=5)
    ((_, given),) = plugin.check.call_args_list
    assert [given[name] for name in options] == [pytester.path / "config", "prod", "vision", ["gpu"], ["dns"]]


def test_checks_that_are_only_listed_or_deselected_do_not_run(pytester, cluster):
    pytester.makepyfile("def test_own(): pass")
    assert "seatrial::dns.names" in pytester.runpytest(*ASKED, "--collect-only", "-q").outlines
    pytester.runpytest(*ASKED, "-m", "not seatrial").assert_outcomes(passed=1, deselected=5)
    assert not plugin.check.called


def test_last_failed_runs_the_failed_checks_again(pytester, cluster):
    pytester.makepyfile("def test_own(): pass")
    plugin.check.return_value = BROKEN
    pytester.runpytest(*ASKED)
    pytester.runpytest(*ASKED, "--last-failed").assert_outcomes(failed=3, errors=1)


@pytest.mark.parametrize(("option", "said"), [("only=dsn", "no check begins with dsn"), ("stack=x", "Pulumi.yaml")])
def test_wrong_usage_stops_the_session(pytester, cluster, option, said):
    done = pytester.runpytest("--seatrial", f"--seatrial-{option}")
    assert done.ret == pytest.ExitCode.USAGE_ERROR
    assert said in done.stderr.str()


def test_a_cluster_that_refuses_is_asked_once_and_other_tests_still_run(pytester, cluster):
    plugin.check.side_effect = plugin.open_run.side_effect = Forbidden(403, "not for you")
    pytester.makepyfile("def test_host(seatrial_host): pass\ndef test_own(): pass")
    done = pytester.runpytest(*ASKED)
    done.assert_outcomes(passed=1, errors=6)
    assert done.outlines.count("not for you") == 6
    assert (plugin.check.call_count, plugin.open_run.call_count) == (1, 1)


def test_the_real_engine_turned_away_makes_every_check_an_error(pytester, server):
    server.answers += [(401, {})] * 2
    kubeconfig = write_kubeconfig(pytester.path / "config", server.url)
    done = pytester.runpytest(*ASKED, f"--seatrial-kubeconfig={kubeconfig}")
    done.assert_outcomes(errors=5)
    done.stdout.fnmatch_lines(["* dns.names *", "inconclusive: *does not accept the kubeconfig's credentials: log in*"])


def test_no_test_passes_on_the_report_of_a_cluster_that_turned_us_away(pytester, server):
    server.answers += [(401, {})] * 2
    kubeconfig = write_kubeconfig(pytester.path / "config", server.url)
    pytester.makepyfile("def test_quiet(seatrial_report): assert not seatrial_report.findings")
    done = pytester.runpytest(*ASKED, f"--seatrial-kubeconfig={kubeconfig}", "-m", "not seatrial")
    done.assert_outcomes(errors=1)
    done.stdout.fnmatch_lines(
        ["nothing could be tested: *credentials: log in again*", "INCONCLUSIVE: nothing could be tested."]
    )


def test_a_test_gets_a_host_on_each_node(pytester, cluster):
    pytester.makepyfile(
        """
        def test_host(seatrial_host):
            done = seatrial_host.run("echo $POD %s; exit 7", "é $HOME")
            assert (done.rc, done.stdout) == (7, f"on-{seatrial_host.backend.hostname} é $HOME\\n")

        def test_hosts(seatrial_hosts):
            assert {node: host.file(__file__).exists for node, host in seatrial_hosts.items()} == dict(a=True, b=True)
        """
    )
    done = pytester.runpytest("--seatrial", "-m", "not seatrial", "-rs")
    done.assert_outcomes(passed=3, skipped=1)
    assert "no probe pod runs on c" in done.stdout.str()
    assert cluster.closed


@pytest.mark.parametrize(("end", "state"), [("Succeeded", "succeeded"), ("Failed", "failed"), ("Running", "timed-out")])
def test_a_job_is_run_told_of_and_removed(cluster, end, state, tmp_path, capsys):
    cluster.end = end
    (tmp_path / "job.yaml").write_text(f"---\n{json.dumps(JOB)}\n---\n")
    job = jobs.run_job(cluster, tmp_path / "job.yaml", 1, None)
    assert (job.state, job.succeeded, job.namespace) == (state, state == "succeeded", "team-a")
    assert job.logs == {"mnist-master-0": "pytorch says password=hunter2\x1b[2J\n"}
    assert cluster.deleted == ["mnist", "mnist-master-0"]
    shown = capsys.readouterr().out
    assert "so says the operator" in shown
    assert "pytorch says password=***\\x1b[2J\n" in shown


def test_an_interrupted_job_is_removed(cluster):
    cluster.logs = Mock(side_effect=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        jobs.run_job(cluster, JOB, 1, "vision")
    assert "mnist" in cluster.deleted
    assert JOB["metadata"] == {"name": "mnist"}


def test_a_job_that_exists_already_is_left_alone(cluster):
    cluster.job = JOB
    with pytest.raises(UsageError, match="exists already"):
        jobs.run_job(cluster, JOB, 1, None)
    assert cluster.deleted == []


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("a: [", "is not YAML"),
        ("", "one job"),
        ("a: 1\n---\nb: 2", "one job"),
        ("{apiVersion: v1, kind: Secret}", "not a kind of job"),
        ("{apiVersion: batch/v1, kind: Job}", "metadata.name"),
    ],
)
def test_a_wrong_manifest_is_named(cluster, content, said, tmp_path):
    (tmp_path / "job.yaml").write_text(content)
    with pytest.raises(UsageError, match=said):
        jobs.run_job(cluster, str(tmp_path / "job.yaml"), 1, None)
