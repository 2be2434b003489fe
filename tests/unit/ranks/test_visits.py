"""Which pods are read and how, with a stand-in for the exec."""

import copy
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from seatrial.checks.harness import privileged
from seatrial.checks.harness.patience import Patience
from seatrial.checks.ranks import visits
from seatrial.kube import Forbidden, KubeError
from tests.support import seatrial
from tests.unit.ranks.test_rules import recorded

WAITS, SLEEPS = (pod["look"] for pod in recorded("skipped"))
REFUSAL = "the kernel forbids reading another process's memory"


class Pods:
    def __init__(self):
        self.failures, self.odd, self.has_yama = {}, "", False
        self.loaded, self.opened, self.closed = set(), set(), set()

    def session(self, kube, *, pod, namespace, container, seconds):
        def open_it():
            self.opened.add(pod)
            if pod in self.failures:
                raise self.failures[pod]

        def look(seconds, container_id):
            seen = copy.deepcopy(SLEEPS if pod == self.odd else WAITS)
            assert bool(container_id) == (namespace == "kube-system")
            if self.has_yama and not container_id:
                seen["why_no_stacks"] = REFUSAL
            return seen

        load, close = (lambda: self.loaded.add(pod)), (lambda: self.closed.add(pod))
        return SimpleNamespace(open=open_it, load_py_spy=load, look=look, close=close)

    def inspect(self, count, *, suspects=("0",), is_deep=False):
        pod = {"spec": {}, "status": {"containerStatuses": [{"name": "main", "containerID": "containerd://abc"}]}}
        run = SimpleNamespace(kube=SimpleNamespace(get=lambda *_: pod), patience=Patience(), progress=print)
        run.shared = lambda _, node: f"deep-{node}"
        where = {"namespace": "team", "container": "main", "node": "a"}
        targets = [
            visits.Target(pod=name, address=name, is_suspect=name in suspects, **where)
            for name in map(str, range(count))
        ]
        inspection, unread = visits.inspect(run, targets, is_deep=is_deep)
        assert self.opened <= self.closed
        return [each["pod"] for each in inspection["pods"]], unread


@pytest.fixture
def pods(monkeypatch):
    made = Pods()
    monkeypatch.setattr(visits, "Session", made.session)
    return made


def test_of_many_pods_the_master_the_odd_ones_and_a_spread_are_read(pods):
    pods.odd = "77"
    read, unread = pods.inspect(100, suspects=("0", "41"))
    assert (len(read), set(read)) == (visits.MOST_PODS, pods.loaded)
    assert {"0", "41", "77"} <= set(read)
    assert int(read[-1]) > 90
    assert list(unread) == ["the stacks in 84 of 100 pods"]


def test_a_pod_that_does_not_answer_costs_only_its_own_look(pods):
    pods.failures = {"1": KubeError("the exec gave no answer in 30 s"), "2": Forbidden(403, "forbidden")}
    read, unread = pods.inspect(3)
    assert (read, list(unread)) == (["0"], ["the processes in 1", "the processes in 2"])
    assert unread["the processes in 2"].startswith("we may not exec")


def test_a_privileged_pod_is_used_only_with_deep_and_only_if_it_is_needed(pods):
    assert (pods.inspect(2, is_deep=True)[1], pods.opened) == ({}, {"0", "1"})
    pods.has_yama = True
    assert "with --deep" in pods.inspect(2)[1]["the stacks in 0, 1"]
    assert pods.opened == {"0", "1"}
    assert pods.inspect(2, is_deep=True) == (["0", "1"], {})


def test_if_deep_is_refused_the_first_look_stays(pods):
    pods.has_yama, pods.failures = True, {"deep-a": Forbidden(403, "pods is forbidden")}
    read, unread = pods.inspect(2, is_deep=True)
    assert (read, "--deep was refused" in unread["the stacks in 0, 1"]) == (["0", "1"], True)


@pytest.mark.heavy
def test_the_rights_for_deep_are_a_role_apart():
    def roles(*flags):
        printed = YAML(typ="safe").load_all(seatrial("rbac", "why", "-n", "team", *flags).stdout)
        return {(each["metadata"]["name"], each["metadata"].get("namespace")): each["rules"] for each in printed}

    with_deep = roles("--deep")
    assert with_deep.pop(("seatrial-why-deep", privileged.NAMESPACE))
    assert with_deep == roles()
    seatrial("rbac", "lint", "-n", "team", "--deep", expect=2)
