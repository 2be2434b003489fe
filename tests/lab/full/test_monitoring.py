"""The installed watcher, with a real Prometheus that has the rules as they are shipped."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from seatrial.lab.state import Lab
from seatrial.products.watcher import EVIDENCE_CLAIM, METRICS_PORT, NAME, NAMESPACE
from tests.lab.prometheus import promtool, scraping
from tests.lab.support import get, kubectl, probe_leftovers, project_with, pulumi_up
from tests.support import ROOT, eventually, run, seatrial

pytestmark = pytest.mark.slow(area="watch")
ACCOUNT = (f"--as=system:serviceaccount:{NAMESPACE}:{NAME}",)
MEMBER = ("--as=member", "--as-group=team-a")
WATCHER = ("-n", NAMESPACE, f"deployment/{NAME}")
CLAIMED = {"volume": "claim", "size": "100Mi"}


class Stack:
    """The lab's stack with `seatrial:watch` added. It is updated only when a test wants other settings."""

    def __init__(self, folder):
        self.folder, self._settings = folder, None
        self._image = seatrial("lab", "watcher-image").stdout.strip()

    def install(self, **settings):
        if settings != self._settings:
            self.forget()
            pulumi_up(project_with(self.folder, watch={"mode": "install", "image": self._image, **settings}))
            self._settings = settings

    def forget(self):
        self._settings = None


@pytest.fixture(scope="module")
def installed(lab, tmp_path_factory):
    return Stack(tmp_path_factory.mktemp("project"))


@pytest.fixture
def stack(installed):
    yield installed
    print(kubectl("logs", *WATCHER, "--tail=60", expect=None))
    print(kubectl("-n", NAMESPACE, "get", "pods,events", expect=None))


def prometheus_of_watcher(folder):
    address = get("-n", NAMESPACE, "service", NAME)["spec"]["clusterIP"]
    return scraping(f"{address}:{METRICS_PORT}", seatrial("alerts").stdout, folder)


def may(who, *what):
    return kubectl("auth", "can-i", *what, *who, expect=None).strip() == "yes"


def submit(name, **container):
    job = yaml.safe_load((ROOT / "tests/lab/cases/stops-stepping.healthy.yaml").read_text())
    job["metadata"]["name"] = name
    job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["containers"][0] |= container
    Lab().kube.create(job)


def delete(*names):
    kubectl("-n", "team-a", "delete", "pytorchjob", *names, "--ignore-not-found")


def saved_causes(name):
    """As the manual tells an administrator to ask."""
    asking = ["seatrial", "why", name, "-n", "team-a", "--format", "json"]
    return [each["id"] for each in json.loads(kubectl("exec", *WATCHER, "--", *asking, expect=1))["findings"]]


def test_promtool_accepts_the_rules_and_their_cases(tmp_path):
    rules = seatrial("alerts").stdout
    (tmp_path / "rules.yaml").write_text(rules)
    cases = Path(shutil.copy(Path(__file__).with_name("alert_cases.yaml"), tmp_path))
    run(promtool(), "check", "rules", "rules.yaml", cwd=tmp_path)
    run(promtool(), "test", "rules", cases.name, cwd=tmp_path)
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r'alertname="(\w+)"', cases.read_text()))


def test_it_is_confined_and_orders_no_volume(stack):
    stack.install()
    assert get("namespace", NAMESPACE)["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] == "restricted"
    assert "persistentVolumeClaim" not in json.dumps(get(*WATCHER)["spec"])
    assert may(ACCOUNT, "get", "pods", "--subresource=log", "-n", "team-a")
    assert not may(ACCOUNT, "get", "pods", "--subresource=log", "-n", "default")
    for verb, resource in (("create", "pods"), ("get", "secrets"), ("patch", "pytorchjobs.kubeflow.org")):
        assert not may(ACCOUNT, verb, resource, "-n", "team-a")
    for what in (("create", "pods", "--subresource=exec"), ("get", "pods", "--subresource=log"), ("create", "pods")):
        assert [may(MEMBER, *what, "-n", where) for where in ("team-a", NAMESPACE)] == [True, False]
    metrics = kubectl("get", "--raw", f"/api/v1/namespaces/{NAMESPACE}/services/{NAME}:metrics/proxy/metrics")
    assert "seatrial_watch_connected 1.0" in metrics
    run(promtool(), "check", "metrics", stdin=metrics)


def test_an_alert_fires_for_a_stuck_job_and_none_for_a_healthy_one(stack, tmp_path):
    stack.install()
    try:
        submit("sound")
        with prometheus_of_watcher(tmp_path) as prometheus:
            prometheus.await_('seatrial_jobs{state="training"} == 1', 120)
            prometheus.await_("absent(ALERTS)", 10)  # the one for a watcher that was not scraped yet
            assert prometheus.query('count_over_time(ALERTS{alertname="SeatrialJobStuck"}[1h])') == []

            submit("unsound", envFrom=[{"configMapRef": {"name": "absent"}}])
            prometheus.await_('ALERTS{alertname="SeatrialJobStuck", alertstate="firing"}', 180)
            assert prometheus.alerts() == {"SeatrialJobStuck": "firing"}
            assert [value for _, value in prometheus.query('seatrial_jobs{state=~"stuck|training"}')] == [1, 1]
            assert prometheus.query('seatrial_findings{id="job.container-not-made", owner="job"} == 1')

            delete("unsound")
            prometheus.await_("absent(ALERTS) and on() seatrial_watch_errors_total == 0", 60)
        assert saved_causes("unsound") == ["job.container-not-made"]
    finally:
        delete("sound", "unsound")


def test_a_scheduled_check_trains_with_its_own_rights_and_a_claim_outlives_the_pod(stack, tmp_path):
    stack.install(checkEvery="6h", evidence=CLAIMED)
    with prometheus_of_watcher(tmp_path) as prometheus:
        ((labels, _),) = prometheus.await_("seatrial_check_result == 1", 360)
    assert labels["result"] == "pass"
    eventually(lambda: not probe_leftovers())
    assert not may(ACCOUNT, "create", "pods", "-n", "default")
    assert get("-n", NAMESPACE, "pvc", EVIDENCE_CLAIM)["status"]["phase"] == "Bound"
    seatrial("preview", "--stack", Lab().stack, "--expect-no-changes", cwd=stack.folder)

    try:
        submit("kept", envFrom=[{"configMapRef": {"name": "absent"}}])
        eventually(lambda: kubectl("exec", *WATCHER, "--", "find", "/evidence", "-name", "*.json"), 90)
    finally:
        delete("kept")
    kubectl("-n", NAMESPACE, "delete", "pods", "--all")
    kubectl("rollout", "status", *WATCHER, "--timeout=90s")
    assert saved_causes("kept") == ["job.container-not-made"]

    # The new pod has begun a check of its own, and a stop must leave nothing of that.
    eventually(probe_leftovers)
    stack.forget()
    kubectl("scale", *WATCHER, "--replicas=0")
    eventually(lambda: not get("-n", NAMESPACE, "pods")["items"])
    eventually(lambda: not probe_leftovers(), 20)
