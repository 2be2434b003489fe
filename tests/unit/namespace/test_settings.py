"""A job that stops in one team, and the team's settings as the made-up API server gives them."""

import pytest
from pydantic import TypeAdapter

from seatrial.checks.engine.rule import BUG
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.jobs.records import no_facts
from seatrial.checks.namespace.settings import SETTINGS, Comparison
from seatrial.checks.redaction.gate import redacted
from seatrial.kube import ENDPOINT_SLICES, MUTATING_WEBHOOKS, NETWORK_POLICIES, QUOTAS, SERVICES, VALIDATING_WEBHOOKS
from seatrial.settings import Settings
from tests.unit.job_cluster import serving
from tests.unit.recordings import Recording
from tests.unit.teams import Teams

ODD = "team-b"
CAUSE = [f"namespace.stops-jobs namespace/{ODD}"]
NO_NODE = "0/3 nodes are available: 3 node(s) didn't match Pod's node affinity/selector."


@pytest.fixture
def teams(tmp_path):
    with serving(tmp_path) as cluster:
        yield Teams(cluster, "team-a", ODD)


def judged(teams, recording):
    assert recording.report().verdict != "pass"
    run, snapshot = teams.run(), Snapshot.from_json(recording.data)
    assert SETTINGS.is_due(run, snapshot)
    seen = redacted(SETTINGS.observe(run, snapshot))
    assert TypeAdapter(Comparison).validate_python(seen) == seen
    recording.put(SETTINGS.id, "observed", seen)
    assert not [each for each in recording.report().checks if BUG in each.summary]
    return recording


def stopped(edit):
    """Every job of the odd team is edited."""
    recording = Recording()
    for job in recording["operator.jobs"]["jobs"]:
        if job["job"]["metadata"]["namespace"] == ODD:
            job.update(results={}, facts=no_facts(unread={}) | {"now": 2e9})
            edit(job)
    return recording


def refused(refusal):
    submit = {"refusal": refusal, "pods": [], "claims": [], "file": "", "line": 0}
    return stopped(lambda job: job.update(pods=[], submit=submit))


def in_state(container=(), **fields):
    def edit(job):
        for pod in job["pods"]:
            pod.update({"phase": "Pending", **fields})
            pod["containers"][-1].update({"ending": None, "running_since": None, **dict(container)})

    return stopped(edit)


def unscheduled():
    return in_state(node=None, unschedulable=NO_NODE)


def hung():
    return in_state({"running_since": "2026-01-01T00:00:00Z"}, phase="Running")


def killed():
    ending = {"exitCode": 137, "reason": "OOMKilled", "message": "", "is_past": False}
    ending |= dict.fromkeys(("startedAt", "finishedAt"), "2026-01-01T00:00:00Z")
    return in_state({"ending": ending, "memory": "8Mi"})


def not_pulled():
    waiting = {"reason": "ErrImagePull", "message": 'Failed to pull image "python": 401 Unauthorized'}
    return in_state({"waiting": waiting})


def block_dns(teams):
    dns = {"metadata": {"name": "kube-dns", "labels": {"k8s-app": "kube-dns"}}, "spec": {}}
    labels = {"kubernetes.io/service-name": "kube-dns"}
    teams.cluster.lists[SERVICES.path()] = [dns]
    teams.cluster.lists[ENDPOINT_SLICES.path()] = [
        {"metadata": {"name": "dns", "labels": labels}, "endpoints": [{"addresses": ["10.0.0.9"]}]}
    ]
    spec = {"podSelector": {}, "policyTypes": ["Egress"], "egress": [{"to": [{"podSelector": {}}]}]}
    teams.add(ODD, NETWORK_POLICIES, "lockdown", spec=spec)


def selected_by(resource):
    def change(teams):
        teams.label(ODD, "tier", "gold")
        teams.select(resource, {"tier": "gold"})

    return change


# The setting, the jobs' symptom, words of the finding, and its confidence.
CASES = {
    "node selector": (
        lambda teams: teams.annotate(ODD, "scheduler.alpha.kubernetes.io/node-selector", "pool=gone"),
        unscheduled,
        "node-selector=pool=gone keeps",
        "likely",
    ),
    "tolerations": (
        lambda teams: teams.annotate(ODD, "scheduler.alpha.kubernetes.io/tolerationsWhitelist", "[]"),
        lambda: refused("pod tolerations (possibly merged with defaults) conflict with its namespace whitelist"),
        "tolerationsWhitelist",
        "likely",
    ),
    "pod security": (
        lambda teams: teams.label(ODD, "pod-security.kubernetes.io/enforce", "restricted"),
        lambda: refused('violates PodSecurity "restricted:latest"'),
        "enforce=restricted refuses",
        "certain",
    ),
    "maximum": (
        lambda teams: teams.limit(ODD, max={"memory": "64Mi"}),
        lambda: refused("maximum memory usage per Container is 64Mi, but limit is 256Mi"),
        "max memory 64Mi",
        "certain",
    ),
    "low default": (lambda teams: teams.limit(ODD, default={"memory": "8Mi"}), killed, "memory 8Mi", "likely"),
    "quota": (
        lambda teams: teams.add(ODD, QUOTAS, "disk", spec={"hard": {"limits.ephemeral-storage": "1Ti"}}),
        lambda: refused("failed quota: disk: must specify limits.ephemeral-storage"),
        "ResourceQuota disk",
        "certain",
    ),
    "pull secret": (lambda teams: teams.give_pull_secret(ODD), not_pulled, "pull secret old-login", "likely"),
    "denial": (
        selected_by(VALIDATING_WEBHOOKS),
        lambda: refused('admission webhook "pools.example.org" denied the request: no'),
        "pools.example.org (it selects by the label tier)",
        "certain",
    ),
    "mutation": (selected_by(MUTATING_WEBHOOKS), unscheduled, "changed by the MutatingWebhook pools", "likely"),
    "dns": (block_dns, hung, "lockdown keeps pods in team-b from DNS", "certain"),
    "unknown": (lambda teams: teams.label(ODD, "zone", "dmz"), hung, "only team-b has the label zone", "likely"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_setting_is_the_one_cause(teams, name):
    change, symptom, words, confidence = CASES[name]
    change(teams)
    recording = judged(teams, symptom())
    assert recording.causes() == CAUSE
    (cause,) = recording.report().findings
    assert words in " ".join([cause.summary, *cause.evidence])
    assert cause.confidence == confidence


@pytest.mark.parametrize("name", CASES)
def test_the_same_symptom_in_a_team_like_the_others_blames_no_setting(teams, name):
    assert CAUSE[0] not in judged(teams, CASES[name][1]()).causes()


def test_a_team_that_differs_in_every_way_and_trains_raises_nothing(teams):
    for change, *_ in CASES.values():
        change(teams)
    recording = Recording()
    run, snapshot = teams.run(), Snapshot.from_json(recording.data)
    assert not SETTINGS.is_due(run, snapshot)
    recording.put(SETTINGS.id, "observed", SETTINGS.observe(run, snapshot))
    assert recording.causes() == []


def test_a_default_is_not_blamed_for_a_container_that_has_its_own_limit(teams):
    teams.limit(ODD, default={"memory": "128Mi"})
    assert "too low" not in judged(teams, killed()).report().findings[0].summary


@pytest.mark.parametrize("fault", ["mesh-sidecar", "operator-scoped", "operator-down", "scheduler-down"])
def test_a_known_fault_stays_the_one_cause(teams, fault):
    teams.label(ODD, "istio-injection", "enabled")
    teams.label(ODD, "pod-security.kubernetes.io/enforce", "privileged")
    recording = Recording(fault)
    causes = recording.causes()
    recording.put(SETTINGS.id, "observed", SETTINGS.observe(teams.run(), Snapshot.from_json(recording.data)))
    assert recording.causes() == causes


def test_a_bundle_holds_no_value_of_an_unknown_label(teams):
    teams.label(ODD, "cost-centre", "blue-heron")
    assert "blue-heron" not in str(judged(teams, hung())[SETTINGS.id])


def test_an_annotation_that_is_not_on_the_list_keeps_its_value_out(teams):
    teams.annotate(ODD, "proxy.istio.io/config", "proxyMetadata: {LOGIN: hunter2}")
    seen = str(judged(teams, refused("no")).data)
    assert ("proxy.istio.io/config" in seen, "hunter2" in seen) == (True, False)


def test_an_annotation_of_our_own_objects_is_masked_in_a_refusal(teams):
    teams.settings = Settings.parse({"check": {"annotations": {"example.org/ticket": "hunter2hunter2"}}})
    teams.run()
    assert redacted("denied: hunter2hunter2 has expired") == "denied: *** has expired"
