"""The observers of the network and of DNS, with made-up probes: each answer must land on the path that it is about."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter

from seatrial.checks.dns import headless, lookups, servers
from seatrial.checks.harness import probes
from seatrial.checks.harness.probes import HIGH_PORT, INDEX_LABEL, Fleet, Probe
from seatrial.checks.harness.run import Run, Scope
from seatrial.checks.network import families, packets, pairs, plugin, policy, services, throughput
from seatrial.kube import ENDPOINT_SLICES, NODES, SERVICES, KubeError
from seatrial.settings import Settings

NAMES = ["a", "b", "c"]
FLANNEL = {"flannel.alpha.coreos.com/backend-type": "vxlan"}
DNS_SLICE = {"endpoints": [{"addresses": ["10.9.0.1"], "conditions": {"ready": True}, "targetRef": {"name": "dns"}}]}


def node(index, name):
    return {
        "metadata": {"name": name, "annotations": FLANNEL, "creationTimestamp": "2026-01-01T00:00:00Z"},
        "spec": {"podCIDRs": [f"10.0.{index}.0/24"]},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": f"192.0.2.{index}"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        },
    }


def fleet(run, namespace, role, nodes):
    started = [
        Probe(name, f"{role}-{name}", namespace, f"{role}.{name}", {INDEX_LABEL: str(index)})
        for index, name in enumerate(nodes)
    ]
    return Fleet(started, {"node_count": 3, "probed": nodes, "untested": {}, "incomplete": {}, "unstarted": []})


def create(body, name, role):
    spec = body["spec"] | {"clusterIP": f"service.{name}"}
    return {"metadata": {"name": name, "namespace": "team"}, "spec": spec}


@pytest.fixture
def run_with(monkeypatch):
    """`fails` gets the node of a probe and one of its targets."""

    def make(fails=lambda node, target: False):
        def ask(run, probe, command, plan):
            outcomes = ["timeout" if fails(probe.node, target) else "ok" for target in plan["targets"]]
            if command == "stream":
                return [{"gbps": 1.0, "at_most": 2.0} if outcome == "ok" else None for outcome in outcomes]
            if command == "examine":
                found = {"size": {"mtu": 1450, "largest": 1300}, "overlay": "refused"}
                return {"heard": [], "outcomes": [found[target["look"]] for target in plan["targets"]]}
            if command == "resolve":
                return {"servers": [], "search": [], "domain": "lan", "served_domain": None, "outcomes": outcomes}
            return outcomes

        objects = {
            NODES: [node(*each) for each in enumerate(NAMES)],
            SERVICES: [{"metadata": {"name": "kube-dns"}, "spec": {}}],
            ENDPOINT_SLICES: [DNS_SLICE],
        }
        kube = SimpleNamespace(
            items=lambda resource, *_, **__: objects.get(resource, []),
            find=lambda *_: None,
            wait=lambda *_, **__: [DNS_SLICE] * 10,
            serves=lambda _: True,
            now=lambda: 0,
        )
        monkeypatch.setattr(probes, "serving", fleet)
        monkeypatch.setattr(probes, "_ask", ask)
        run = Run(kube, Settings(), {}, "team", Scope(), print)
        monkeypatch.setattr(run.space("team"), "create", create)
        return run

    return make


def failing(records, key="outcome"):
    return [(each["from"], each.get("to")) for each in records if each[key] != "ok"]


@pytest.mark.parametrize(
    ("observe", "shape"),
    [
        (plugin.observe, plugin.Plugin),
        (pairs.observe, pairs.Pairs),
        (packets.observe, packets.Packets),
        (policy.observe, policy.Policy),
        (throughput.observe, throughput.Throughput),
        (services.observe, services.Services),
        (servers.observe, lookups.Lookups),
    ],
)
def test_an_observation_has_the_keys_of_its_type_and_no_others(run_with, observe, shape):
    seen = observe(run_with(lambda node, target: node == "a" and target.get("name") == "agent-b"))
    assert TypeAdapter(shape).validate_python(seen) == seen


def test_a_service_whose_rules_come_late_is_no_fault(run_with):
    tries = Counter()

    def fails(node, target):
        tries[node, target["address"]] += 1
        return target["address"].startswith("service.") and tries[node, target["address"]] < 3

    seen = services.observe(run_with(fails))
    assert failing(seen["paths"] + seen["within"]) == []


def test_with_one_address_family_nothing_more_is_tried(run_with):
    assert families.observe(run_with(lambda *_: pytest.fail("a probe was asked")))["second"] is None


@pytest.mark.parametrize(
    ("broken", "paths", "service_paths"),
    [("", [], []), ("fd00::b", [("a", "b"), ("c", "b")], []), ("service.ipv6", [], [("b", "a"), ("c", "a")])],
)
def test_the_second_family_is_tried_to_pods_and_to_a_service(run_with, monkeypatch, broken, paths, service_paths):
    def dual(*arguments):
        started = fleet(*arguments)
        return replace(started, probes=[replace(each, second_address=f"fd00::{each.node}") for each in started.probes])

    run = run_with(lambda _, target: target["address"] == broken)
    monkeypatch.setattr(probes, "serving", dual)
    seen = families.observe(run)
    assert (seen["second"], len(seen["paths"])) == ("IPv6", 6)
    assert (failing(seen["paths"]), failing(seen["service_paths"])) == (paths, service_paths)


def test_each_kind_of_connection_is_reported_by_its_own_check(run_with):
    def fails(node, target):
        broken = {("a", "agent-b", "udp"), ("b", "agent-c", "full"), ("c", "twin-c", "tcp")}
        is_high = (node, target.get("name"), target["port"]) == ("c", "agent-a", HIGH_PORT)
        return is_high or (node, target.get("name"), target.get("way")) in broken

    run = run_with(fails)
    paths = pairs.observe(run)["paths"]
    assert (len(paths), failing(paths), failing(paths, "udp")) == (9, [("c", "c")], [("a", "b")])
    assert failing(policy.observe(run)["paths"], "high") == [("c", "a"), ("c", "c")]
    (lost,) = (path for path in packets.observe(run)["paths"] if path["outcome"] != "ok")
    assert lost == {"from": "b", "to": "c", "outcome": "timeout", "size": {"mtu": 1450, "largest": 1300}}


def test_a_probe_that_cannot_be_asked_costs_only_its_own_paths(run_with):
    def fails(node, target):
        if node == "a":
            raise KubeError("no exec")
        return node == "c" and target.get("name") == "agent-b"

    seen = pairs.observe(run_with(fails))
    assert (len(seen["paths"]), failing(seen["paths"]), list(seen["incomplete"])) == (6, [("c", "b")], ["a"])


def test_a_service_within_a_node_is_told_from_those_between_nodes(run_with):
    seen = services.observe(run_with(lambda node, target: (node, target["address"]) == ("b", "service.local")))
    assert (len(seen["paths"]), failing(seen["paths"])) == (6, [])
    assert (failing(seen["within"]), failing(seen["within"], "direct")) == ([("b", "b")], [])


def test_a_stream_that_breaks_off_is_not_a_measurement(run_with):
    seen = throughput.observe(run_with(lambda node, target: node == "a" and "enough" in target))
    assert (len(seen["streams"]), list(seen["incomplete"])) == (2, ["the stream from a to b"])


def test_the_dns_checks_each_report_their_own_lookups(run_with):
    run = run_with(lambda node, target: node == "b" and target["kind"] == "pod")
    assert failing(headless.observe(run)["lookups"]) == [("b", None)]
    asked = servers.observe(run)["lookups"]
    assert (len(asked), failing(asked), {each.get("pod") for each in asked}) == (12, [], {None, "dns"})


def test_a_compared_namespace_gets_no_probe_and_a_further_one_gives_its_probes_back(run_with, monkeypatch):
    run, released = run_with(), []
    run.namespaces += ["alike", "other"]
    monkeypatch.setattr(policy, "stand_ins", lambda *_: {"alike": "team"})
    for name in run.namespaces:
        monkeypatch.setattr(run.space(name), "release", lambda role, name=name: released.append((name, role)))
    seen = policy.observe(run)
    assert ({path["namespace"] for path in seen["paths"]}, seen["compared"]) == ({"team", "other"}, {"alike": "team"})
    assert "in team, other" in policy.summarize(seen)
    assert released == [("other", probes.ROLE), ("other", probes.TWIN)]
