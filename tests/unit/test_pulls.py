from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from seatrial.checks.observers import agents, registry, registry_client
from seatrial.checks.patience import Patience


@pytest.fixture
def pull(monkeypatch):
    """Pulls on the nodes a and b, where each try gives the next of the node's `reasons`."""

    def pull(**reasons):
        pods = []

        def bind(_run, _namespace, _role, nodes, spec, *_, **__):
            pods.extend(map(spec, range(len(nodes))))
            image = pods[-1]["containers"][0]["image"]
            tries = [{"node": node, "reason": reasons[node].pop(0), "image": image} for node in nodes]
            done = {each["node"]: {} for each in tries if each["reason"] == "ok"}
            return done, {"untested": {}, "incomplete": {}, "unstarted": [t for t in tries if t["node"] not in done]}

        monkeypatch.setattr(agents, "bind", bind)
        monkeypatch.setattr(registry_client, "connected", lambda *_: nullcontext(SimpleNamespace(push=lambda *_: None)))
        facts = {"registry": {"address": "registry:5000", "ca": ""}}
        run = SimpleNamespace(name="run", patience=Patience(), facts=facts, kube=SimpleNamespace(forward=lambda: None))
        seen = registry._push_and_pull(run, "server", {"team-a": "login"}, dict.fromkeys(reasons, "amd64"))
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


def test_the_kubelet_must_read_the_pull_secret_before_it_pulls_and_the_pod_sees_none_of_it(pull):
    _, (pod,) = pull(a=["ok"])
    (volume,), (mount,) = pod["volumes"], pod["containers"][0]["volumeMounts"]
    assert pod["imagePullSecrets"] == [{"name": volume["secret"]["secretName"]}]
    assert mount["name"] == volume["name"]  # a kubelet passes over a volume that no container mounts
    assert volume["secret"]["optional"]
    assert {item["key"] for item in volume["secret"]["items"]} == {"none"}
