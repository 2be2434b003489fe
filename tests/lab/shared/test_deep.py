"""`check --deep`: it names the rule that drops a path, wherever that is, and its pod goes."""

import re
import subprocess
from contextlib import contextmanager

import pytest

from seatrial.kube import PODS
from seatrial.lab.state import Lab
from tests.lab.support import BRIEF, account_for, broken, causes, check, probe_leftovers
from tests.support import SEATRIAL, eventually

pytestmark = pytest.mark.slow(area="causes")
NODE = "worker-2"
NEW = "-m conntrack --ctstate NEW -j DROP"


@contextmanager
def firewall(table, *rules):
    """Each is a rule, or a chain whose policy is to drop."""
    changes = [f"-I {rule}" if " " in rule else f"-P {rule} DROP" for rule in rules]
    undos = [f"-D {rule}" if " " in rule else f"-P {rule} ACCEPT" for rule in rules]
    try:
        Lab().run_on(NODE, "sh", "-ec", "; ".join(f"iptables -w -t {table} {each}" for each in changes))
        yield
    finally:
        Lab().run_on(NODE, "sh", "-c", "".join(f"iptables -w -t {table} {each}; " for each in undos) + "true")


def first_cause(only, node=NODE, **options):
    report = check("--deep", "--only", only, "--patience", BRIEF, expect=1, **options)
    assert causes(report) == [("node.firewall-drops", f"node/{node}")], report
    assert report["findings"][0]["confidence"] == "certain"
    return report["findings"][0]


@pytest.mark.parametrize(
    ("table", "rules", "only"),
    [
        ("mangle", [f"FORWARD -i flannel.1 -o cni0 {NEW}", f"FORWARD -i cni0 -o flannel.1 {NEW}"], "network.pairs"),
        ("raw", ["PREROUTING -i cni0 -p udp -m udp --dport 53 -j DROP"], "dns.servers"),
        ("filter", ["INPUT -p udp -m udp --dport 8472 -j DROP"], "network.pairs"),
        ("mangle", ["FORWARD"], "network.pairs"),
    ],
    ids=["mangle", "raw", "filter", "policy"],
)
def test_the_rule_is_named_and_the_fix_removes_it(table, rules, only):
    def dropping():
        listing = Lab().run_on(NODE, "iptables", "-w", "-t", table, "-S")
        return [rule for rule in rules if (f"-A {rule}" if " " in rule else f"-P {rule} DROP") in listing]

    with firewall(table, *rules):
        commands = re.findall(r"`(iptables .+?)`", first_cause(only)["fix"])
        assert dropping() == rules == rules[: len(commands)], "it changed the node, or missed a rule"
        Lab().run_on(NODE, "sh", "-ec", "; ".join(commands))
        assert dropping() == []
    assert probe_leftovers(at_once=True) == []


@pytest.mark.parametrize(
    ("fault", "only", "node", "rule"),
    [
        ("mtu-low", "network.packets", NODE, "--length 1401:65535"),
        ("webhook-blocked", "webhook.calls", "control-plane", "--dport 443"),
    ],
)
def test_other_paths_are_tried_again_too(fault, only, node, rule):
    with broken(fault):
        assert rule in first_cause(only, node)["fix"]


def test_it_needs_its_own_role_and_finds_nothing_on_a_sound_lab(tmp_path):
    arguments = "--deep", "--only", "cluster.nodes"
    refused = check(*arguments, kubeconfig=account_for(tmp_path, "check", "--stack", "lab"), expect=3)
    assert (refused["findings"], "--deep was refused" in str(refused["checks"])) == ([], True)
    report = check(*arguments, kubeconfig=account_for(tmp_path, "check", "--stack", "lab", "--deep"))
    assert (report["findings"], "3 machines" in str(report["checks"])) == ([], True)


def test_the_pod_goes_after_a_kill():
    command = [SEATRIAL, "check", "--deep", "--only", "cluster.nodes", "--kubeconfig", Lab().kubeconfig]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            assert Lab().kube.wait(PODS, "kube-system", bool, 60, labels="seatrial.dev/role")
        finally:
            process.kill()
    assert probe_leftovers()
    eventually(lambda: not probe_leftovers(), 150)
