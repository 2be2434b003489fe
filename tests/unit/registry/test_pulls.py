from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import requests

from seatrial.checks.harness import probes
from seatrial.checks.harness.patience import Patience
from seatrial.checks.registry import registry_client, round_trip

COVERAGE = {"node_count": 2, "probed": [], "untested": {}, "incomplete": {}}


@pytest.fixture
def pull(monkeypatch):
    """Pulls on the nodes a and b, where each try gives the next of the node's `reasons`."""

    def pull(**reasons):
        pods = []

        def bind(_run, _namespace, _role, nodes, spec, *_, **__):
            pods.extend(map(spec, range(len(nodes))))
            image = pods[-1]["containers"][0]["image"]
            tries = [{"node": node, "reason": reasons[node].pop(0), "message": "", "image": image} for node in nodes]
            done = {each["node"]: {} for each in tries if each["reason"] == "ok"}
            return done, {**COVERAGE, "unstarted": [t for t in tries if t["node"] not in done]}

        monkeypatch.setattr(probes, "bind", bind)
        monkeypatch.setattr(registry_client, "connected", lambda *_: nullcontext(SimpleNamespace(push=lambda *_: None)))
        facts = {"registry": {"address": "registry:5000", "ca": ""}}
        run = SimpleNamespace(name="run", patience=Patience(), facts=facts, kube=SimpleNamespace(forward=lambda: None))
        seen = round_trip.push_and_pull(
            run, "server", logins={"team-a": "login"}, architectures=dict.fromkeys(reasons, "amd64")
        )
        return {each["node"]: each["reason"] for each in seen["pulls"]}, pods

    return pull


@pytest.mark.parametrize(
    ("tries", "outcome"),
    [
        (["ok"], "ok"),
        (["ErrImagePull", "ok"], "ok"),
        (["ErrImagePull", "ImagePullBackOff"], "ImagePullBackOff"),
        (["FailedCreatePodSandBox"], "FailedCreatePodSandBox"),
    ],
)
def test_only_a_failed_pull_is_tried_again_and_only_once(pull, tries, outcome):
    outcomes, pods = pull(a=["ok"], b=list(tries))
    assert (outcomes, len(pods)) == ({"a": "ok", "b": outcome}, 1 + len(tries))


@pytest.mark.parametrize("reason", ["", "Pending", "NoKubelet"])
def test_a_pod_that_is_only_slow_is_no_failed_pull(pull, reason):
    assert pull(a=["ok"], b=[reason])[0] == {"a": "ok"}


def test_the_kubelet_must_read_the_pull_secret_before_it_pulls_and_the_pod_sees_none_of_it(pull):
    _, (pod,) = pull(a=["ok"])
    (volume,), (mount,) = pod["volumes"], pod["containers"][0]["volumeMounts"]
    assert pod["imagePullSecrets"] == [{"name": volume["secret"]["secretName"]}]
    assert mount["name"] == volume["name"]  # a kubelet passes over a volume that no container mounts
    assert volume["secret"]["optional"]
    assert {item["key"] for item in volume["secret"]["items"]} == {"none"}


@pytest.fixture
def as_teams(monkeypatch):
    """What is seen of a registry that lets each login reach the prefixes that are given for it."""

    def as_teams(**reaches):
        pulled = {}

        def request(_method, url, headers, **_):
            answer, path = requests.Response(), url.removeprefix(registry_client.SERVER)
            allowed = reaches[headers["Authorization"].removeprefix("Basic ")]
            answer.status_code, answer.headers["Location"] = 200 if path.split("/")[2] in allowed else 403, path
            return answer

        def bind(_run, namespace, _role, nodes, spec, *_, **__):
            pulled[namespace] = (nodes, spec(0)["containers"][0]["image"])
            return dict.fromkeys(nodes), {**COVERAGE, "unstarted": []}

        logins = {team: team for team in reaches}
        client = registry_client.Client(SimpleNamespace(request=request), logins)
        monkeypatch.setattr(probes, "bind", bind)
        monkeypatch.setattr(registry_client, "connected", lambda *_: nullcontext(client))
        facts = {"registry": {"address": "registry:5000", "ca": ""}}
        run = SimpleNamespace(name="run", patience=Patience(), facts=facts, kube=SimpleNamespace(forward=lambda: None))
        return round_trip.push_and_pull(
            run, "server", logins=logins, architectures={"n1": "amd64", "n2": "amd64"}
        ), pulled

    return as_teams


def test_each_team_runs_what_it_pushed_with_its_own_login(as_teams):
    seen, pulled = as_teams(a=["a"], b=["b"])
    assert (seen["refused_pushes"], seen["reads_others"]) == ({}, {})
    assert pulled == {
        "a": (["n1", "n2"], "registry:5000/a/seatrial-probe:run-amd64"),
        "b": (["n1"], "registry:5000/b/seatrial-probe:run-amd64"),
    }


def test_a_login_that_reaches_another_teams_image_is_seen(as_teams):
    assert as_teams(a=["a", "b"], b=["b"])[0]["reads_others"] == {"a": "b"}


def test_when_the_first_teams_push_is_refused_the_next_team_tests_every_node(as_teams):
    seen, pulled = as_teams(a=["b"], b=["b"])
    assert list(seen["refused_pushes"]) == ["a"]
    assert {team: nodes for team, (nodes, _) in pulled.items()} == {"b": ["n1", "n2"]}
