import pytest

from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.sampling import stand_ins
from seatrial.checks.smoke.trials import outcomes_in
from seatrial.cli.reports import text
from seatrial.kube import DEPLOYMENTS, MUTATING_WEBHOOKS, NETWORK_POLICIES, QUOTAS, Resource
from tests.unit.job_cluster import serving
from tests.unit.recordings import Recording
from tests.unit.teams import NAME_LABEL, Teams

ODD = "team-2"
CILIUM = Resource("cilium.io/v2", "CiliumNetworkPolicy", "ciliumnetworkpolicies")
SCOPED = {"template": {"spec": {"containers": [{"image": "mpi-operator", "args": [f"--namespace={ODD}"]}]}}}
DIFFERENCES = {
    "label": lambda teams: teams.label(ODD, "tier", "gold"),
    "annotation": lambda teams: teams.annotate(ODD, "scheduler.alpha.kubernetes.io/node-selector", "pool=a"),
    "phase": lambda teams: teams.namespaces[ODD].update(status={"phase": "Terminating"}),
    "absent": lambda teams: teams.remove(ODD),
    "limit range": lambda teams: teams.limit(ODD, max={"memory": "1Gi"}),
    "full quota": lambda teams: teams.cluster.lists[QUOTAS.path(ODD)][0].update(status={"used": {"requests.cpu": 10}}),
    "policy": lambda teams: teams.cluster.lists[NETWORK_POLICIES.path(ODD)][0]["spec"].update(ingress=[]),
    "policy of the CNI": lambda teams: teams.add(ODD, CILIUM, "own", spec={}),
    "pull secret": lambda teams: teams.give_pull_secret(ODD),
    "webhook": lambda teams: teams.select(MUTATING_WEBHOOKS, {NAME_LABEL: ODD}),
    "operator": lambda teams: teams.add(None, DEPLOYMENTS, "mpi-operator", spec=SCOPED),
    "unreadable": lambda teams: teams.cluster.forbidden.add(QUOTAS.path(ODD)),
}


@pytest.fixture
def teams(tmp_path):
    with serving(tmp_path) as cluster:
        yield Teams(cluster, "team-0", "team-1", ODD, "team-3")


def test_teams_that_differ_only_in_name_and_size_share_one_trial(teams):
    teams.add(ODD, NETWORK_POLICIES, "seatrial-0a1b2c-canary", spec={})
    assert stand_ins(teams.run(), teams.names) == dict.fromkeys(teams.names[1:], "team-0")


def test_each_of_a_few_teams_gets_its_own(teams):
    assert stand_ins(teams.run(), teams.names[:3]) == {}


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_a_team_that_differs_gets_its_own(teams, difference):
    DIFFERENCES[difference](teams)
    assert stand_ins(teams.run(), teams.names) == {"team-1": "team-0", "team-3": "team-0"}


def test_a_caller_may_tell_more_teams_apart(teams):
    found = stand_ins(teams.run(), teams.names, also=lambda name: name < ODD)
    assert found == {"team-1": "team-0", "team-3": ODD}


def test_the_report_says_which_were_only_compared_and_rules_judge_them_by_their_stand_in():
    recording = Recording()
    recording.data["namespaces"].append("team-c")
    recording["operator.jobs"]["compared"] = {"team-c": "team-b"}
    shown = "\n".join(line.plain for line in text.lines(recording.report()))
    assert "nodes, in team-a, team-b." in shown
    assert "Not tested: operator.jobs for team-c (only compared, and set up like team-b)." in shown
    assert outcomes_in(Snapshot.from_json(recording.data), "team-c") == [True] * 3
