"""--deep on a failing path. The listings are in the form that iptables 1.8.9, nft 1.0.6 and iproute2 print."""

import subprocess

import pytest

import seatrial
from seatrial.checks.cluster import host_facts
from seatrial.checks.harness import node_shell
from seatrial.checks.node import counters, machine_facts
from seatrial.kube import KubeError
from tests.support import seatrial as command
from tests.unit.node.site import Site, causes, said

CUT_OFF, FIREWALL = "network.node-cut-off node/c likely", "node.firewall-drops node/c certain"
MANGLE = "*mangle\n[{lost}:0] -A FORWARD -i flannel.1 -o cni0 -m conntrack --ctstate NEW -j DROP"
PROHIBITED = "--reject-with icmp-host-prohibited"
NATIVE = "table inet site { # handle 4\n\tchain in { # handle 1\n\t\tcounter packets {lost} bytes 0 drop # handle 3"
IN_NFT = (
    "table ip mangle { # handle 1\n\tchain FORWARD { # handle 1\n\t\tcounter packets {lost} bytes 0 drop # handle 2"
)


def test_a_sound_cluster_is_sampled_and_nothing_is_tried_again(monkeypatch):
    site = Site(monkeypatch, "abcdefg")
    report = site.check()
    assert (report.verdict, causes(report), len(site.entered)) == ("pass", [], 3)
    assert [each.id for each in report.checks] == ["cluster.hosts", "network.pairs"]


def test_without_the_flag_no_node_is_entered_and_the_finding_names_it(site):
    site.cut_off("c")
    report = site.check(deep=False)
    assert (causes(report), site.entered) == ([CUT_OFF], set())
    assert "--deep can settle this" in said(report)


def test_a_rule_that_other_traffic_raises_is_not_blamed(site):
    site.cut_off("c")
    report = site.check()
    assert causes(report) == [CUT_OFF]
    assert ("no firewall counter on" in said(report), "--deep" in said(report)) == (True, False)


@pytest.mark.parametrize(
    ("listings", "phrases"),
    [
        (
            {"iptables": MANGLE, "iptables-nft": MANGLE, "nft": IN_NFT},
            ["run `iptables -t mangle -D FORWARD -i flannel.1 -o cni0 -m conntrack --ctstate NEW -j DROP`. If"],
        ),
        (
            {"iptables-legacy": '*raw\n[{lost}:0] -A PREROUTING -m comment --comment "a $(b)" -j DROP'},
            ["`iptables-legacy -t raw -D PREROUTING -m comment --comment 'a $(b)' -j DROP`"],
        ),
        (
            {"iptables": "*filter\n:FORWARD DROP [{lost}:0]\n:DOCKER - [0:0]"},
            ["by Docker", "-P FORWARD ACCEPT`, which opens it"],
        ),
        ({"iptables": "*filter\n:INPUT DROP [{lost}:0]\n:ufw-before-input - [0:0]"}, ["by ufw", "accept UDP 8472"]),
        (
            {"iptables": "*filter\n:INPUT_ZONES - [0:0]\n[{lost}:0] -A INPUT -j REJECT " + PROHIBITED},
            ["by firewalld", "firewall-cmd", "opens it to all other traffic"],
        ),
        ({"nft": NATIVE}, ["`nft delete rule inet site in handle 3`, which opens it", "may be another rule's"]),
    ],
)
def test_the_rule_whose_counter_rises_is_the_cause(site, listings, phrases):
    site.cut_off("c")
    site.machines["c"] |= listings
    report = site.check()
    assert causes(report) == [FIREWALL]
    assert [phrase for phrase in phrases if phrase not in said(report)] == []


def test_the_same_rule_on_every_node_is_one_finding(site):
    site.cut_off(*"abc")
    for machine in site.machines.values():
        machine["iptables"] = MANGLE
    assert causes(site.check()) == ["node.firewall-drops cluster certain"]


def test_the_rule_may_be_at_the_end_that_was_not_blamed(site):
    site.fails = lambda source, target: (source, target.get("name")) == ("b", "agent-c")
    site.machines["c"]["iptables"] = MANGLE
    assert causes(site.check()) == [FIREWALL]


@pytest.mark.parametrize(
    ("only", "fails", "phrase"),
    [
        ("network.packets", lambda target: target.get("way") == "full", "drops full-size packets"),
        ("network.services", lambda target: target["address"].startswith("service"), "to a Service"),
        ("dns.servers", lambda target: "protocol" in target, "drops DNS queries"),
    ],
)
def test_each_kind_of_path_is_tried_again(site, only, fails, phrase):
    site.fails = lambda source, target: source == "c" and fails(target)
    site.machines["c"]["iptables"] = MANGLE
    report = site.check(only)
    assert (causes(report), phrase in said(report)) == ([FIREWALL], True)


def test_a_policy_agents_rule_is_only_evidence(site):
    site.cut_off("c")
    site.machines["c"]["iptables"] = "*filter\n[{lost}:0] -A cali-tw-cali12 -j DROP"
    report = site.check()
    assert (causes(report), "a rule of the network policy agent drops" in said(report)) == ([CUT_OFF], True)


@pytest.mark.parametrize(
    ("counts", "is_blamed"),
    [
        ((900, 900, 960, 960, 3, 3, 63), True),
        ((0, 0, 85, 150, 265, 370, 505), True),
        ((900, 900, 960, 960, 960, 960, 960), False),
        ((0, 900, 1900, 2800, 3800, 4700, 5700), False),
    ],
    ids=["set back once", "lost replies are sent again", "one burst", "busy anyway"],
)
def test_which_counters_tell(counts, is_blamed):
    readings = [dict.fromkeys(counters.COMMANDS, "") | {"iptables": MANGLE.format(lost=count)} for count in counts]
    assert bool(counters.rising("c", readings)) == is_blamed


@pytest.mark.parametrize(
    ("printed", "cause", "phrase"),
    [
        ({"kernel": "TcpExt: A IPReversePathFilter\nTcpExt: 5 {lost}"}, "kernel-drops", "rp_filter=2"),
        ({"kernel": "Udp: InCsumErrors\nUdp: {lost}"}, "kernel-drops", "ethtool -K"),
        (
            {"tc": "qdisc netem 1: dev eth0 root loss 100%\n Sent 0 pkt (dropped {lost}, 0)"},
            "kernel-drops",
            "del dev eth0",
        ),
        ({"routes": "default via 192.0.2.254 dev eth0"}, "route-wrong", "has lost its route"),
        ({"routes": "10.0.0.0/8 via 192.0.2.254 dev eth0"}, "route-wrong", "has lost its route"),
        ({"routes": "10.0.0.0/25 via 192.0.2.254 dev a;b"}, "route-wrong", "del 10.0.0.0/25 via 192.0.2.254 dev 'a;b'"),
        ({"routes": "10.0.0.0/16 dev flannel.1\nblackhole 10.0.0.0/20 "}, "route-wrong", "del blackhole 10.0.0.0/20"),
        ({"routes": "10.0.0.0/20 dev docker0 proto kernel scope link"}, "route-wrong", "Give docker0"),
        ({"fdb": "m0 dst 192.0.2.99 self\nm1 dst 192.0.2.99 self"}, "route-wrong", "is 192.0.2.99"),
        ({"neighbours": ""}, "route-wrong", "is missing"),
        ({"link": "4: flannel.1: <UP> link/ether new"}, "route-wrong", "were told m2"),
    ],
)
def test_what_else_loses_a_path(site, printed, cause, phrase):
    site.cut_off("c")
    site.machines["c"] |= printed
    report = site.check()
    assert (causes(report), phrase in said(report)) == ([f"node.{cause} node/c certain"], True)


def test_routes_that_went_with_their_device_are_not_the_cause(site):
    site.cut_off("c")
    down = '[{"ifname": "flannel.1", "mtu": 1450, "flags": []}]'
    site.machines["c"] |= {"routes": "default via 192.0.2.254", "link": "4: flannel.1: <BROADCAST>", "links": down}
    assert causes(site.check()) == ["network.node-cut-off node/c certain"]


def test_a_refused_pod_is_a_limit_of_the_run(site):
    site.refusal = 'violates PodSecurity "baseline:latest"'
    report = site.check()
    assert (report.verdict, causes(report)) == ("inconclusive", [])
    assert "--deep was refused, which is no fault of the node: violates" in report.checks[0].summary
    site.cut_off("c")
    assert causes(site.check()) == [CUT_OFF]


def test_deep_does_not_go_with_read_only():
    with pytest.raises(seatrial.SeatrialError, match="does not go with --read-only"):
        seatrial.check(deep=True, read_only=True)


def test_the_rights_for_deep_are_a_role_apart():
    plain, deep = (command("rbac", "check", "-n", "team", *flags).stdout for flags in ([], ["--deep"]))
    assert (plain in deep, "seatrial-check-deep" in plain, "seatrial-check-deep" in deep) == (True, False, True)


def test_a_script_gives_each_commands_output_even_if_it_is_read_from_the_input():
    script = node_shell.script_of({"greedy": "cat", "fails": "printf half; exit 3", "last": "echo a b"})
    done = subprocess.run(["sh"], input=script, capture_output=True, text=True, check=True)
    assert node_shell.outputs_in(0, f"Welcome\n{done.stdout}", "") == {"greedy": "", "fails": "half", "last": "a b"}
    with pytest.raises(KubeError, match="Permission denied"):
        node_shell.outputs_in(255, "", "Permission denied")


@pytest.mark.parametrize("module", [host_facts, counters, machine_facts])
def test_the_scripts_are_valid_shell(module):
    subprocess.run(["sh", "-n"], input=node_shell.script_of(module.COMMANDS), text=True, check=True)
