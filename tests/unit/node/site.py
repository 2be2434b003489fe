"""Three made-up machines under Flannel. A fault is a path that fails, and what the machines then print."""

import json
import re
from collections import Counter
from types import SimpleNamespace

from seatrial.checks.engine.judge import judge
from seatrial.checks.engine.schedule import Schedule
from seatrial.checks.engine.selection import select
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness import privileged, probes
from seatrial.checks.harness.node_shell import MARK
from seatrial.checks.harness.probes import INDEX_LABEL, Fleet, Probe
from seatrial.checks.harness.run import Run, Scope
from seatrial.checks.node import counters
from seatrial.checks.redaction.gate import redacted
from seatrial.checks.replay import type_errors
from seatrial.kube import Forbidden
from seatrial.settings import Settings

DNS_POD = {"addresses": ["10.0.0.53"], "nodeName": "a", "targetRef": {"name": "dns"}}


def node(index, name):
    annotations = {
        "backend-type": "vxlan",
        "public-ip": f"192.0.2.{index}",
        "backend-data": f'{{"VtepMAC":"m{index}"}}',
    }
    return {
        "metadata": {
            "name": name,
            "annotations": {f"flannel.alpha.coreos.com/{key}": value for key, value in annotations.items()},
            "creationTimestamp": "2026-01-01T00:00:00Z",
        },
        "spec": {"podCIDRs": [f"10.0.{index}.0/24"]},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": f"192.0.2.{index}"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
            "capacity": {"cpu": "8"},
            "nodeInfo": {"kernelVersion": "6.1"},
        },
    }


def machine(index, count):
    """What each command prints. {lost} stands for the packets lost so far, and {noise} rises at each reading."""
    links = [{"ifname": "flannel.1", "mtu": 1450, "flags": ["UP"]}]
    return {
        "iptables": "*filter\n[{noise}:0] -A INPUT -p tcp -m tcp --dport 22 -j DROP\n[7:0] -A INPUT -f -j DROP",
        "net.ipv4.ip_forward": "1",
        "links": json.dumps(links),
        "link": f"4: flannel.1: <BROADCAST,UP,LOWER_UP> mtu 1450\n    link/ether m{index} brd ff",
        "routes": "default via 192.0.2.254 dev eth0 \n10.0.{far}.0/24 via 10.0.{far}.0 dev flannel.1 onlink",
        "neighbours": "\n".join(f"10.0.{far}.0 lladdr m{far} PERMANENT" for far in range(count)),
        "fdb": "\n".join(f"m{far} dst 192.0.2.{far} self permanent" for far in range(count)),
        "sysctls": f"net/ipv4/conf/flannel.1/forwarding:1\nnet/ipv4/tcp_mem:{index}",
    }


class Site:
    namespace = "team"

    def __init__(self, monkeypatch, names="abc"):
        self.names = list(names)
        self.nodes = {name: node(index, name) for index, name in enumerate(names)}
        self.machines = {name: machine(index, len(names)) for index, name in enumerate(names)}
        self.kubelets = {name: {"maxPods": 110, "tlsCertFile": f"/{name}.crt"} for name in names}
        self.name_servers = dict.fromkeys(names, "10.96.0.10")
        self.objects = {
            "Node": self.nodes.values(),
            "Service": [{"metadata": {"name": "kube-dns"}, "spec": {}}],
            "EndpointSlice": [{"endpoints": [DNS_POD]}],
        }
        self.fails, self.refusal = lambda source, target: False, ""
        self.lost, self.readings, self.entered = 0, Counter(), set()
        monkeypatch.setattr(probes, "serving", self._serving)
        monkeypatch.setattr(probes, "_ask", self._ask)
        monkeypatch.setattr(privileged, "pod_on", self._pod_on)
        monkeypatch.setattr(counters, "time", SimpleNamespace(sleep=lambda _: None, monotonic=lambda: 0))
        self._monkeypatch = monkeypatch

    def cut_off(self, *names, way=None):
        def fails(source, target):
            far = target.get("name", source)[-1]
            return far != source and bool({source, far} & set(names)) and way in (None, target.get("way"))

        self.fails = fails

    def check(self, only="network.pairs", *, deep=True):
        kube = SimpleNamespace(
            items=lambda resource, *_, **__: list(self.objects.get(resource.kind, [])),
            find=lambda *_: None,
            wait=lambda *_, **__: [{"endpoints": [DNS_POD]}] * 99,
            serves=lambda _: True,
            now=lambda: 0,
            kubelet_config=lambda name, seconds: self.kubelets[name],
            execute=self._execute,
        )
        run, snapshot, selection = (
            Run(kube, Settings(), {}, "team", Scope(deep=deep), print),
            Snapshot(),
            select(only, (), ()),
        )
        self._monkeypatch.setattr(run.space("team"), "create", _create)
        schedule = Schedule(run, snapshot, None)
        schedule.finish(selection.run)
        schedule.follow_up(selection)
        snapshot = Snapshot.from_json(redacted(snapshot))
        assert type_errors(snapshot, unknown_keys="forbid") == []
        report = judge(snapshot)
        assert self.refusal or not [each for each in report.checks if each.status == "error"]
        return report

    def _serving(self, run, namespace, role, nodes, *_, **__):
        started = [
            Probe(name, f"{role}-{name}", namespace, f"10.0.{self.names.index(name)}.9", {INDEX_LABEL: str(index)})
            for index, name in enumerate(nodes)
        ]
        return Fleet(started, {"node_count": 3, "probed": nodes, "untested": {}, "incomplete": {}, "unstarted": []})

    def _ask(self, run, probe, command, plan):
        if command == "surroundings":
            return {"mtu": "1450", "routes": [], "resolver": {"nameserver": self.name_servers[probe.node]}, "time": 1}
        if command == "examine":
            found = {"size": {"mtu": 1450, "largest": 1300}, "overlay": "timeout"}
            return {"heard": [], "outcomes": [found[target["look"]] for target in plan["targets"]]}
        outcomes = ["timeout" if self.fails(probe.node, target) else "ok" for target in plan["targets"]]
        self.lost += outcomes.count("timeout")
        if command == "resolve":
            return {"servers": [], "search": [], "domain": "lan", "served_domain": None, "outcomes": outcomes}
        return outcomes

    def _pod_on(self, run, name):
        if self.refusal:
            raise Forbidden(403, self.refusal)
        self.entered.add(name)
        return name

    def _execute(self, name, namespace, container, command, seconds):
        self.readings[name] += 1
        script = command[-1]
        output = "".join(
            f"{MARK} {each}\n{self.machines[name].get(each, '')}\n" for each in re.findall(rf"'{MARK} (.+?)'", script)
        )
        far = re.search(r"match 10\.0\.(\d+)", script)
        for word, value in {"lost": self.lost, "noise": 50 * self.readings[name], "far": far and far[1]}.items():
            output = output.replace(f"{{{word}}}", str(value))
        return 0, output, ""


def _create(body, name, role):
    return {"metadata": {"name": name, "namespace": "team"}, "spec": body["spec"] | {"clusterIP": f"service.{name}"}}


def causes(report):
    return [f"{each.id} {each.subject} {each.confidence}" for each in report.findings]


def said(report):
    first = report.findings[0]
    return " ".join([first.summary, *first.evidence, first.fix])
