import re
import socket
from types import SimpleNamespace

import pytest
import requests
import yaml
from prometheus_client.parser import text_string_to_metric_families

from seatrial.checks.watch.metrics import serving
from seatrial.checks.watch.metrics_server import host_and_port
from seatrial.checks.watch.scheduled import Outcome
from seatrial.checks.watch.state import Cause, JobStatus, Status
from seatrial.errors import UsageError
from tests.support import ROOT, seatrial

RULES = yaml.safe_load((ROOT / "checks/watch/alerts.yaml").read_text())
HANG = Cause(id="job.hang", owner="job", severity="error")
DNS_DOWN = Cause(id="dns.down", owner="platform", severity="error")
FAILED = SimpleNamespace(due=2000, last=Outcome(result="fail", ended=1000, seconds=40, causes=(DNS_DOWN,)))


def job(state, gpus=0, *causes, name="mnist"):
    return JobStatus(namespace=name, title=f"PyTorchJob/{name}", state=state, gpus=gpus, causes=causes)


def status(*jobs, **changes):
    return Status(**{"jobs": jobs, "is_synced": True, "is_connected": True, **changes})


def get(port, path):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(f"http://127.0.0.1:{port}{path}", timeout=10)


def scrape(port):
    """By the name, and then the labels' values in the order of their names."""
    families = text_string_to_metric_families(get(port, "/metrics").text)
    samples = [each for family in families for each in family.samples]
    return {(each.name, *(each.labels[key] for key in sorted(each.labels))): each.value for each in samples}


def served(now, schedule=None):
    with serving("0", lambda: now, schedule) as port:
        return scrape(port)


def test_jobs_findings_and_gpus_are_counted():
    jobs = [job("stuck", 8, HANG), job("stuck", 2, HANG), job("training", 16), job("starting", 1)]
    seen = served(status(*jobs, reported={HANG: 5}, suspect_nodes=("a",)))
    assert [seen["seatrial_jobs", state] for state in ("stuck", "training", "failed")] == [2, 1, 0]
    held = {key[1]: value for key, value in seen.items() if key[0] == "seatrial_gpus_not_training" and value}
    assert held == {"stuck": 10, "starting": 1}
    found = {key[1:]: value for key, value in seen.items() if key[0] == "seatrial_findings"}
    assert found == {("job.hang", "job", "error", "stuck"): 2}
    assert seen["seatrial_findings_reported_total", "job.hang", "job", "error"] == 5
    assert (seen["seatrial_watch_connected",], seen["seatrial_suspect_nodes",]) == (1, 1)


def test_more_jobs_teams_and_nodes_give_no_more_series():
    def series(count):
        names = [f"name-{n}" for n in range(count)]
        return served(status(*(job("stuck", 1, HANG, name=name) for name in names), suspect_nodes=names)).keys()

    assert series(1) == series(500)


def test_a_mended_cause_loses_its_series():
    jobs = [job("stuck", 0, HANG)]
    with serving("0", lambda: status(*jobs)) as port:
        before = scrape(port)
        jobs.clear()
        assert before.keys() - scrape(port).keys() == {("seatrial_findings", "job.hang", "job", "error", "stuck")}


@pytest.mark.parametrize(
    ("blindness", "alive", "ready"),
    [({"is_connected": False}, 200, 200), ({"is_synced": False}, 200, 503), ({"seconds_since_tick": 61}, 503, 200)],
)
def test_a_blind_watcher_says_so_and_gives_no_figures_on_jobs(blindness, alive, ready):
    with serving("0", lambda: status(job("training"), **blindness)) as port:
        seen = scrape(port)
        assert [get(port, path).status_code for path in ("/healthz", "/readyz", "/evidence")] == [alive, ready, 404]
    assert seen["seatrial_watch_connected",] == 0
    assert not {"seatrial_jobs", "seatrial_gpus_not_training", "seatrial_suspect_nodes"} & {key[0] for key in seen}


def test_the_last_check_is_served():
    seen = served(status(), FAILED)
    results = {key[1]: value for key, value in seen.items() if key[0] == "seatrial_check_result"}
    assert results == {"pass": 0, "fail": 1, "inconclusive": 0, "error": 0}
    assert seen["seatrial_check_timestamp_seconds",] == 1000
    assert seen["seatrial_check_findings", "dns.down", "platform", "error"] == 1


@pytest.mark.parametrize(
    ("schedule", "names"), [(None, []), (SimpleNamespace(due=1, last=None), ["seatrial_check_due_timestamp_seconds"])]
)
def test_a_check_that_has_not_run_has_no_result(schedule, names):
    assert [key[0] for key in served(status(), schedule) if key[0].startswith("seatrial_check")] == names


def test_every_name_is_ours_and_the_rules_use_only_these():
    names = {key[0] for key in served(status(job("stuck", 0, HANG)), FAILED)}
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
        serving("0", status) as port,
        pytest.raises(UsageError, match=f"cannot listen on {port}: .*in use"),
        serving(str(port), status),
    ):
        pass
    socket.create_server(("127.0.0.1", port)).close()


def test_a_silent_client_holds_up_no_scrape():
    with serving("0", status) as port, socket.create_connection(("127.0.0.1", port)):
        assert scrape(port)["seatrial_watch_connected",] == 1


@pytest.mark.heavy
def test_the_command_prints_the_rules():
    assert yaml.safe_load(seatrial("alerts").stdout) == RULES
    wrapped = yaml.safe_load(seatrial("alerts", "--operator").stdout)
    assert (wrapped["kind"], wrapped["spec"]) == ("PrometheusRule", RULES)


def test_the_manual_lists_every_metric_and_alert():
    page = (ROOT / "docs/monitoring.md").read_text()
    seen = served(status(job("stuck", 0, HANG), reported={HANG: 1}), FAILED)
    names = {key[0] for key in seen if not key[0].startswith("seatrial_process_")}
    alerts = {rule["alert"] for rule in RULES["groups"][0]["rules"]}
    assert set(re.findall(r"^\| `([sS]eatrial\w+)`", page, re.MULTILINE)) == names | alerts
