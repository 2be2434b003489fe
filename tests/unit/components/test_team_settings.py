"""A team's quotas, labels and allowFrom."""

import pytest

from seatrial.checks.preflight.changes import _losses
from seatrial.checks.stack import differences
from seatrial.components import namespaces, team_objects
from seatrial.errors import UsageError
from seatrial.settings import Settings

SCRAPER = {"namespace": "monitoring", "podLabels": {"app": "prometheus"}, "ports": [9100]}


def stack(**team):
    return Settings.parse({"teams": {"a": team}})


def specs(*other_ranges, **team):
    made = team_objects.limits("a", stack(**team).teams["a"], is_isolated=True, other_ranges=other_ranges)
    return {each.resource.kind: each.fields["spec"] for each in made if each.name == team_objects.NAME}


@pytest.mark.parametrize(
    ("team", "said"),
    [
        ({"memory": 512}, "teams.a.memory: is less than 4Mi"),
        ({"memory": "64GB"}, "teams.a.memory: is not a size"),
        ({"storage": "-1Gi"}, "teams.a.storage: is not a size"),
        ({"labels": {"pod-security.kubernetes.io/enforce": "privileged"}}, "use podSecurity"),
        ({"labels": {"pod-security.kubernetes.io/enforce-version": "v1.0"}}, "use podSecurity"),
        ({"labels": {"istio.io/rev": "canary"}}, "teams.a.labels.istio.io/rev: would change"),
        ({"labels": {"kubernetes.io/metadata.name": "b"}}, "is set by Kubernetes"),
        ({"labels": {"seatrial.dev/stack": "other"}}, "is seatrial's own"),
        ({"labels": {"owner": "two words"}}, "teams.a.labels.owner: is not a value"),
        ({"allowFrom": ["*"]}, "teams.a.allowFrom[0].namespace: is not a name"),
        ({"allowFrom": [{"podLabels": {"app": "any"}}]}, "teams.a.allowFrom[0].namespace: is required"),
        ({"allowFrom": [{"namespace": "b", "ports": []}]}, "teams.a.allowFrom[0].ports: "),
        ({"allowFrom": [{"namespace": "b", "podLabels": {}}]}, "teams.a.allowFrom[0].podLabels: "),
        ({"allowFrom": [{"namespace": "b", "port": 80}]}, "unknown setting; did you mean ports?"),
        ({"allowFrom": ["b"], "isolated": False}, "teams.a: allowFrom is for an isolated team"),
        ({"borrowGpus": 0}, "need gpus"),
        ({"gpus": 1, "lendGpus": 2}, "lendGpus is more than gpus"),
    ],
)
def test_what_is_refused(team, said):
    with pytest.raises(UsageError) as refusal:
        stack(**team)
    assert said in str(refusal.value)


def test_a_memory_quota_comes_with_a_default_unless_the_namespace_has_its_own():
    made = specs(memory="0.5Ti", storage=0, cpus=1)
    assert made["ResourceQuota"]["hard"] == {"requests.cpu": "1", "requests.memory": "512Gi", "requests.storage": "0"}
    assert made["LimitRange"]["limits"][0]["defaultRequest"] == {"cpu": "10m", "memory": "16Mi"}
    theirs = {"spec": {"limits": [{"defaultRequest": {"memory": "1Gi"}}]}}
    assert specs(theirs, memory="8Gi", cpus=1)["LimitRange"]["limits"][0]["defaultRequest"] == {"cpu": "10m"}
    assert "LimitRange" not in specs(theirs, memory="8Gi") | specs(storage="1Ti")


def test_allow_from_needs_both_the_namespace_and_the_pods_labels():
    own, scraper = specs(allowFrom=[SCRAPER])["NetworkPolicy"]["ingress"]
    assert [own] == specs()["NetworkPolicy"]["ingress"]
    (peer,) = scraper["from"]
    assert peer["namespaceSelector"] == {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}
    assert peer["podSelector"] == {"matchLabels": {"app": "prometheus"}}
    assert scraper["ports"] == [{"protocol": "TCP", "port": 9100}]


def test_an_opening_that_was_widened_by_hand_has_drifted():
    declared, live = (specs(allowFrom=[source])["NetworkPolicy"] for source in (SCRAPER, "monitoring"))
    assert [each["change"] for each in differences.between({"spec": declared}, {"spec": live})] == ["was removed"] * 2


@pytest.mark.parametrize(
    ("before", "after", "is_wider"),
    [
        ([], [SCRAPER], True),
        ([SCRAPER], ["monitoring"], True),
        ([SCRAPER], [SCRAPER | {"ports": [9100, 22]}], True),
        ([SCRAPER], [SCRAPER | {"podLabels": {"app": "other"}}], True),
        ([SCRAPER], [SCRAPER], False),
        (["monitoring"], [SCRAPER], False),
        ([SCRAPER], [], False),
        ([], ["a"], False),
    ],
)
def test_only_a_wider_allow_from_exposes_live_jobs(before, after, is_wider):
    now = {"has_access": True, "isolated": True, "group": None, "mesh": None, "kinds": [], "jobs": ["Pod/notebook"]}
    now["allow_from"] = stack(allowFrom=before).teams["a"].allow_from
    assert bool(list(_losses("a", now, stack(allowFrom=after)))) == is_wider
    assert not list(_losses("a", now | {"isolated": False}, stack(allowFrom=after)))


def test_a_label_that_the_stack_added_goes_with_its_setting_and_one_that_was_there_stays():
    def updated(live, labels):
        plan = namespaces.plan(live, labels, {}, optional=labels)
        return {"metadata": {"labels": plan.labels, "annotations": plan.annotations}}, plan.is_settled

    adopted = {"metadata": {"labels": {"owner": "ada", "site": "north"}}}
    named = {"owner": "ada", "tier": "gold"}
    live, _ = updated(adopted, named)
    assert updated(live, named) == (live, True)
    live, is_settled = updated(live, {})
    assert (live["metadata"], is_settled) == (adopted["metadata"] | {"annotations": {}}, False)
    assert updated(live, {})[1]
