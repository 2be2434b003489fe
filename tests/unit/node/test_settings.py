"""A node that fails, beside those that work."""

import pytest

from tests.unit.node.site import Site, causes, said

DIFFERS = "node.differs node/c likely"
CUT_OFF = "network.node-cut-off node/c likely"
UNCOUNTED = "table inet firewalld { # handle 1\n\tchain filter_FORWARD { # handle 2\n\t\treject # handle 9"
FULL_TABLE = "net/netfilter/nf_conntrack_count:1000\nnet/netfilter/nf_conntrack_max:1000"


def lose_names(site):
    site.fails = lambda source, target: source == "c" and "protocol" in target and "pod" not in target


def test_another_name_server_explains_failed_lookups_without_any_flag(site):
    site.name_servers["c"] = "10.96.0.99"
    assert causes(site.check("dns.servers", deep=False)) == []
    lose_names(site)
    report = site.check("dns.servers", deep=False)
    assert causes(report) == [DIFFERS]
    assert "Set clusterDNS to 10.96.0.10" in said(report)


def test_a_value_that_a_sound_node_has_too_is_no_difference(monkeypatch):
    site = Site(monkeypatch, "abcd")
    site.name_servers |= dict.fromkeys("bc", "169.254.20.10")
    lose_names(site)
    assert causes(site.check("dns.servers", deep=False)) == ["dns.lookup-fails node/c likely"]


def test_a_difference_that_cannot_explain_the_symptom_is_only_evidence(site):
    site.cut_off("c")
    site.name_servers["c"], site.kubelets["c"]["maxPods"] = "10.96.0.99", 30
    site.nodes["c"]["status"]["nodeInfo"]["kernelVersion"] = "5.4"
    report = site.check()
    assert causes(report) == [CUT_OFF]
    assert [line for line in report.findings[0].evidence if "on sound nodes" in line] == [
        "on c, the kernel is 5.4; on sound nodes it is 6.1",
        "on c, the kubelet's maxPods is 30; on sound nodes it is 110",
        "on c, `nameserver` in its pods' resolv.conf is 10.96.0.99; on sound nodes it is 10.96.0.10",
    ]


def test_a_daemon_set_that_leaves_the_node_out(site):
    labels, spec = {"app": "proxy"}, {"containers": [{"image": "kube-proxy"}]}
    metadata = {"name": "kube-proxy", "namespace": "kube-system", "labels": labels}
    site.objects["DaemonSet"] = [
        {"metadata": metadata, "spec": {"selector": {"matchLabels": labels}, "template": {"spec": spec}}}
    ]
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    site.objects["Pod"] = [{"metadata": metadata, "spec": {"nodeName": name}, "status": running} for name in "ab"]
    site.nodes["c"]["spec"]["taints"] = [{"key": "sku", "effect": "NoSchedule"}]
    site.fails = lambda source, target: source == "c" and target["address"].startswith("service")
    report = site.check("network.services", deep=False)
    assert "not tolerate the taint sku" in said(report)


@pytest.mark.parametrize(
    ("printed", "confidence", "phrase"),
    [
        ({"sysctls": "net/ipv4/conf/flannel.1/forwarding:0"}, "certain", "-w net.ipv4.conf.flannel/1.forwarding=1"),
        ({"sysctls": FULL_TABLE}, "certain", "full: 1000 of 1000"),
        ({"rules": "100:\tfrom 10.0.2.0/24 lookup 7"}, "likely", "`from 10.0.2.0/24 lookup 7`"),
        ({"nft": UNCOUNTED}, "likely", "`reject`, which drops in inet firewalld filter_FORWARD"),
    ],
)
def test_a_setting_of_the_machine(site, printed, confidence, phrase):
    site.machines["c"] |= printed
    assert causes(site.check()) == []
    site.cut_off("c")
    report = site.check()
    assert (causes(report), phrase in said(report)) == ([f"node.differs node/c {confidence}"], True)


def test_with_no_sound_node_only_what_is_plain_wrong_is_blamed(site):
    site.cut_off(*"abc")
    site.machines["c"]["rules"] = "100:\tfrom all lookup 7"
    assert causes(site.check()) == ["network.nodes-apart cluster likely"]
    for machine in site.machines.values():
        machine["sysctls"] = FULL_TABLE
    assert causes(site.check()) == ["node.differs node/a certain"]


def test_cloned_machines_share_a_mac_address(site):
    key = "flannel.alpha.coreos.com/backend-data"
    site.nodes["c"]["metadata"]["annotations"][key] = site.nodes["b"]["metadata"]["annotations"][key]
    assert causes(site.check(deep=False)) == []
    site.cut_off("c")
    assert causes(site.check(deep=False)) == ["network.duplicate-address cluster certain"]
