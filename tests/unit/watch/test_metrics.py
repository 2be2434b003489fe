import re
import socket
import time
from types import SimpleNamespace

import pytest
import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from seatrial.checks.report.results import Finding, JobResult
from seatrial.checks.watch.metrics import Overview, serving
from seatrial.checks.watch.metrics_server import host_and_port
from seatrial.checks.watch.scheduled import Cause, Outcome
from seatrial.errors import UsageError
from tests.support import ROOT, seatrial

RULES = yaml.safe_load((ROOT / "checks/watch/alerts.yaml").read_text())
DNS_DOWN = Cause(id="dns.down", owner="platform", severity="error", waived=False, summary="")
FAILED = SimpleNamespace(due=2000, last=Outcome(result="fail", ended=1000, seconds=40, causes=(DNS_DOWN,)))


def job(state, gpus=0, name="mnist"):
    return JobResult(subject=f"namespace/vision/pytorchjob/{name}", state=state, summary=name, gpus=gpus)


def finding(id, name="mnist", waived=False):
    return Finding(id, "error", "certain", "job", f"namespace/vision/pytorchjob/{name}", name, (), "", waived=waived)


def overview(jobs=(), findings=(), in_touch=True):
    return Overview(in_touch=in_touch, last_contact=time.time(), jobs=jobs, findings=findings)


def scrape(port):
    """By the name, and then the labels' values in the order of their names."""
    with requests.Session() as session:
        session.trust_env = False
        text = session.get(f"http://127.0.0.1:{port}/metrics", timeout=10).text
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    return {(each.name, *(each.labels[key] for key in sorted(each.labels))): each.value for each in samples}


def served(now, schedule=None):
    with serving("0", lambda: now, schedule) as port:
        return scrape(port)


def test_jobs_findings_and_gpus_are_counted():
    jobs = [job("stuck", 8), job("stuck", 2), job("training", 16), job("starting", 1)]
    seen = served(overview(jobs, [finding("job.hang"), finding("job.hang"), finding("job.oom", waived=True)]))
    assert [seen["seatrial_jobs", state] for state in ("stuck", "training", "failed")] == [2, 1, 0]
    held = {key[1]: value for key, value in seen.items() if key[0] == "seatrial_gpus_not_training" and value}
    assert held == {"stuck": 10, "starting": 1}
    found = {key[1:]: value for key, value in seen.items() if key[0] == "seatrial_findings"}
    assert found == {("job.hang", "job", "error"): 2}
    assert seen["seatrial_watch_connected",] == 1


def test_more_jobs_give_no_more_series():
    def series(count):
        names = [f"job-{n}" for n in range(count)]
        return served(overview([job("stuck", 1, n) for n in names], [finding("job.hang", n) for n in names])).keys()

    assert series(1) == series(500)


def test_a_mended_cause_loses_its_series():
    findings = [finding("job.hang")]
    with serving("0", lambda: overview(findings=findings)) as port:
        before = scrape(port)
        findings.clear()
        assert before.keys() - scrape(port).keys() == {("seatrial_findings", "job.hang", "job", "error")}


def test_a_blind_watcher_says_so_and_gives_no_figures_on_jobs():
    seen = served(overview([job("training")], in_touch=False))
    assert seen["seatrial_watch_connected",] == 0
    assert not {"seatrial_jobs", "seatrial_gpus_not_training"} & {key[0] for key in seen}


def test_the_last_check_is_served():
    seen = served(overview(), FAILED)
    results = {key[1]: value for key, value in seen.items() if key[0] == "seatrial_check_result"}
    assert results == {"pass": 0, "fail": 1, "inconclusive": 0, "error": 0}
    assert seen["seatrial_check_timestamp_seconds",] == 1000
    assert seen["seatrial_check_findings", "dns.down", "platform", "error"] == 1


@pytest.mark.parametrize(
    ("schedule", "names"), [(None, []), (SimpleNamespace(due=1, last=None), ["seatrial_check_due_timestamp_seconds"])]
)
def test_a_check_that_has_not_run_has_no_result(schedule, names):
    assert [key[0] for key in served(overview(), schedule) if key[0].startswith("seatrial_check")] == names


def test_every_name_is_ours_and_the_rules_use_only_these():
    names = {key[0] for key in served(overview(findings=[finding("job.hang")]), FAILED)}
    assert all(name.startswith("seatrial_") for name in names)
    used = {name for rule in RULES["groups"][0]["rules"] for name in re.findall(r"seatrial_\w+", rule["expr"])}
    assert used
    assert used <= names


@pytest.mark.parametrize(
    ("address", "read"),
    [("9464", ("127.0.0.1", 9464)), (":80", ("", 80)), ("[::1]:1", ("::1", 1)), ("localhost:2", ("localhost", 2))],
)
def test_a_bare_port_is_for_this_machine_only(address, read):
    assert host_and_port(address) == read


@pytest.mark.parametrize("address", ["", "localhost", "70000", "http://localhost:1", "::1:80", ":-1", "٣"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(UsageError, match="--metrics takes"):
        host_and_port(address)


def test_a_busy_port_is_an_error_and_ours_is_freed():
    with (
        serving("0", overview) as port,
        pytest.raises(UsageError, match=f"cannot listen on {port}: .*in use"),
        serving(str(port), overview),
    ):
        pass
    socket.create_server(("127.0.0.1", port)).close()


def test_a_silent_client_holds_up_no_scrape():
    with serving("0", overview) as port, socket.create_connection(("127.0.0.1", port)):
        assert scrape(port)["seatrial_watch_connected",] == 1


@pytest.mark.heavy
def test_the_command_prints_the_rules():
    assert yaml.safe_load(seatrial("alerts").stdout) == RULES
    wrapped = yaml.safe_load(seatrial("alerts", "--operator").stdout)
    assert (wrapped["kind"], wrapped["spec"]) == ("PrometheusRule", RULES)
