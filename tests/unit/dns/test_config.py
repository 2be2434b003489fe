"""What in the DNS Service and the Corefile keeps the cluster's names from resolving."""

import pytest

from seatrial.checks.dns import config
from seatrial.checks.dns.corefile import parse
from seatrial.checks.dns.mistakes import mistakes_in
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.run import Run, Scope
from seatrial.settings import Settings
from tests.unit.made_up import Cluster, thing
from tests.unit.recordings import Recording

LABELS = {"k8s-app": "kube-dns"}
KUBERNETES = "kubernetes cluster.local in-addr.arpa {\n pods insecure\n fallthrough in-addr.arpa\n}"


def corefile(*lines, kubernetes=KUBERNETES, after=""):
    return "\n".join([".:53 { # everything", "errors", kubernetes, *lines, "forward . /etc/resolv.conf", "}", after])


def causes(text):
    found = mistakes_in(parse(text), name="to-0.team.svc.cluster.local.", namespace="team", domain="cluster.local")
    return [mistake.cause for mistake in found]


@pytest.mark.parametrize(
    "text",
    [
        corefile(),
        corefile("hosts /etc/coredns/NodeHosts {\n ttl 60\n fallthrough\n}", after="import /etc/custom/*.server"),
        corefile("hosts /etc/hosts corp.example"),
        corefile("template ANY AAAA {\n rcode NOERROR\n}"),
        corefile('template IN A {\n match "^db\\."\n answer "{{ .Name }} 60 IN A 192.0.2.1"\n fallthrough\n}'),
        corefile("rewrite name git.corp.example git.tools.svc.cluster.local"),
        corefile("rewrite stop {\n name regex (.*)\\.corp\\.example {1}.svc.cluster.local\n answer auto\n}"),
        corefile(after="corp.local:53 { forward . 192.0.2.1 }"),
        corefile(kubernetes="kubernetes {\n namespaces team other\n}"),
        "dns://cluster.local, in-addr.arpa {\n kubernetes\n}\n. {\n template ANY ANY {\n rcode NXDOMAIN\n }\n}",
    ],
)
def test_a_sound_corefile_has_no_mistake(text):
    assert causes(text) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (corefile(kubernetes="# kubernetes cluster.local"), "no `kubernetes` plugin"),
        (corefile(kubernetes="kubernetes cluster.locl in-addr.arpa"), "does not serve cluster.local"),
        (corefile(after="local:53 { forward . 192.0.2.1 }"), "the stub domain local."),
        (corefile("hosts {\n 192.0.2.1 git.corp.example\n}"), "hosts plugin"),
        (corefile("template ANY ANY svc.cluster.local {\n rcode NXDOMAIN\n}"), "a template"),
        (corefile("rewrite name suffix .cluster.local .cluster.lan"), "a rewrite rule"),
        (corefile("rewrite stop {\n name regex (.*)\\.local\\.$ {1}.lan\n}"), "a rewrite rule"),
        (corefile(kubernetes="kubernetes {\n namespaces default\n}"), "hides the Services of team"),
    ],
)
def test_a_mistake_is_named(text, cause):
    (found,) = causes(text)
    assert cause in found


def test_a_sites_records_stay_out_of_the_snapshot():
    assert "git" not in str(parse(corefile("hosts {\n 192.0.2.1 git\n}", "route53 git {\n aws_access_key git\n}")))


@pytest.mark.parametrize(
    ("selector", "port", "says"),
    [
        (LABELS, {}, "Names do not resolve"),
        (LABELS, {"targetPort": "dns"}, "Names do not resolve"),
        ({"k8s-app": "coredns"}, {}, "selects no DNS server"),
        (LABELS, {"protocol": "TCP"}, "leads to the wrong port"),
        (LABELS, {"targetPort": "udp-53"}, "leads to the wrong port"),
        (None, {}, "does not exist"),
    ],
)
def test_the_service_is_held_against_the_pods(selector, port, says):
    objects = [
        thing("Pod", "coredns-1", "kube-system", LABELS, spec={"containers": [{"ports": [{"name": "dns"}]}]}),
        thing("ConfigMap", "coredns", "kube-system", data={"Corefile": corefile()}),
    ]
    if selector:
        spec = {"selector": selector, "ports": [{"port": 53, "protocol": "UDP", "targetPort": 53} | port]}
        objects.append(thing("Service", "kube-dns", "kube-system", LABELS, spec=spec))
    run, recording = Run(Cluster(*objects), Settings(), {}, None, Scope(), print), Recording()
    assert not config.is_due(run, Snapshot.from_json(recording.data))
    recording.fail("dns.servers dns.names dns.headless", lambda _: True)
    snapshot = Snapshot.from_json(recording.data)
    assert config.is_due(run, snapshot)
    recording.put("dns.config", "observed", config.observe(run, snapshot))
    (cause,) = recording.report().findings
    assert says in cause.summary
