"""A resolver that no longer answers is named, and a sealed site is sound."""

import re
import socket
import threading
from types import SimpleNamespace

import pytest

from seatrial.checks.dns import upstream
from seatrial.checks.harness import probes, reads
from seatrial.checks.harness.probes import Fleet, Probe
from seatrial.checks.probe import forward, query
from tests.unit.made_up import Cluster, outcome, thing

FORWARDS = ".:53 {\n errors\n kubernetes cluster.local\n forward . /etc/resolv.conf\n}\n"
STUB = "corp.example:53 {\n errors\n forward . 192.0.2.7\n}\n"
LOGGED = "[ERROR] plugin/errors: 2 x.invalid. A: read udp 10.244.0.2:4711->192.0.2.53:53: i/o timeout"
SILENT = ["dns.upstream-silent dns/upstream"]


@pytest.fixture
def site(monkeypatch):
    """`answers` has, by the end of a name, the outcome of a query for it."""

    def check(corefile, answers, logged=()):
        def ask(_run, _probe, _command, plan):
            asked.extend(target["name"] for target in plan["targets"])
            return [answers[target["name"].partition(".")[2]] for target in plan["targets"]]

        asked = []
        lookups = [{"from": "a", "outcome": "ok", "protocol": "UDP"}]
        server = {"replicas": [{"pod": "coredns-1", "node": "a"}]}
        monkeypatch.setattr(upstream, "look_up", lambda *_: {"lookups": lookups, "server": server})
        monkeypatch.setattr(probes, "start", lambda *_: Fleet([Probe("a", "", "", "", {})], {}))
        monkeypatch.setattr(probes, "_ask", ask)
        monkeypatch.setattr(reads, "log_lines", lambda *_: list(logged))
        objects = thing("ConfigMap", "coredns", "kube-system", data={"Corefile": corefile}), thing("Pod", "coredns-1")
        return SimpleNamespace(report=Cluster(*objects).report("dns.upstream"), asked=asked)

    return check


@pytest.mark.parametrize(
    ("corefile", "answer", "logged", "findings"),
    [
        (FORWARDS, "ok", [], []),
        (FORWARDS, "server failure", [], []),
        (FORWARDS, "server failure", [LOGGED], SILENT),
        (FORWARDS.replace(" errors\n", ""), "server failure", [], SILENT),
        (FORWARDS, "timeout", [], SILENT),
        ("", "server failure", [], []),
        ("", "timeout", [], SILENT),
    ],
)
def test_only_a_resolver_that_gives_no_answer_is_a_warning(site, corefile, answer, logged, findings):
    assert outcome(site(corefile, {"invalid.": answer}, logged).report) == ("pass", findings)


def test_the_log_names_the_resolver_that_the_nodes_give(site):
    (cause,) = site(FORWARDS, {"invalid.": "timeout"}, [LOGGED]).report.findings
    assert ("192.0.2.53:53" in cause.summary, "resolvConf" in cause.fix, cause.confidence) == (True, True, "certain")


def test_a_stub_domains_resolver_is_tried_too_and_no_real_host_is_named(site):
    tried = site(FORWARDS + STUB, {"invalid.": "ok", "corp.example.": "timeout"})
    assert outcome(tried.report) == ("pass", ["dns.upstream-silent dns/corp.example"])
    assert "192.0.2.7" in tried.report.findings[0].summary
    assert all(re.fullmatch(r"[0-9a-f]{12}\.(invalid|corp\.example)\.", name) for name in tried.asked)


def test_with_no_upstream_by_design_nothing_is_asked(site):
    tried = site(".:53 {\n kubernetes cluster.local\n}\n", {})
    assert (outcome(tried.report), tried.asked) == (("pass", []), [])


@pytest.mark.parametrize(("code", "expected"), [(3, "ok"), (5, "ok"), (2, "server failure"), (None, "timeout")])
def test_the_probe_takes_a_denial_for_an_answer(monkeypatch, code, expected):
    def reply():
        while (received := server.recvfrom(512))[0]:
            question, sender = received
            if code:
                server.sendto(question[:2] + bytes([0x81, 0x80 | code]) + question[4:], sender)

    monkeypatch.setattr(query, "ATTEMPT_SECONDS", 5 if code else 0.01)
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        (replying := threading.Thread(target=reply, daemon=True)).start()
        plan = {"server": "127.0.0.1", "port": server.getsockname()[1], "seconds": 0}
        assert forward.run(plan | {"targets": [{"name": "a.invalid."}]}) == [expected]
        server.sendto(b"", server.getsockname())
        replying.join()
