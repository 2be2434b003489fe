"""Faults in the cluster's names."""

from collections.abc import Callable

from seatrial.kube import CONFIG_MAPS, NODES, SERVICES, Object
from seatrial.kube.objects import is_ready, name_of
from seatrial.lab.faults.health import COREDNS
from seatrial.lab.faults.scene import Fault, Scene, until

OTHER_DOMAIN = "cluster.internal"
SITE_DOMAIN = "corp.example"
SITE_SERVER, SITE_ZONE = "site-dns", "/run/site-dns.conf"
API = "kubernetes.default.svc"
SEALED = "  template ANY ANY {\n    rcode NXDOMAIN\n  }\n"
CLOSED_PORT = 5300


def _await_answer(scene: Scene, name: str, answer: str) -> None:
    """From the control plane, where CoreDNS runs, so that a fault of the network does not hold this up."""
    if scene.has_pod_network():  # without one CoreDNS cannot start
        scene.await_rollout(COREDNS)
        until(f"{name} to be {answer}", lambda: _ask(scene, scene.control_plane, name) == answer)


def _ask(scene: Scene, node: str, name: str) -> str:
    return scene.probe(node, "resolve", scene.plan.dns_address, name)


def _await_endpoints(scene: Scene, *, selected: bool = True) -> None:
    """Until each node sends queries to the present pods, if the Service selects them, and to no others."""
    addresses = {pod["status"].get("podIP") for pod in COREDNS.pods(scene.kube) if is_ready(pod) and selected}

    def follows(node: str) -> bool:
        rules = scene.lab.run_on(node, "iptables", "-t", "nat", "-S").splitlines()
        targets = (rule.split()[-1] for rule in rules if "kube-system/kube-dns:" in rule and "-j DNAT" in rule)
        return {target.partition(":")[0] for target in targets} == addresses

    ready = (name_of(node) for node in scene.kube.items(NODES) if is_ready(node))
    proxied = [node for node in ready if scene.command_of(node, "kube-proxy")]
    until("kube-proxy to follow CoreDNS", lambda: scene.on_each(proxied, follows))


def _configure(scene: Scene, rewrite: Callable[[str], str]) -> None:
    def edit(config: Object) -> None:
        config["data"]["Corefile"] = rewrite(config["data"]["Corefile"])

    scene.edit(CONFIG_MAPS, COREDNS.name, COREDNS.namespace, edit)
    scene.restart(COREDNS)


def _dns_down(scene: Scene) -> None:
    scene.scale_to_zero(COREDNS)
    _await_endpoints(scene)


def _dns_up(scene: Scene) -> None:
    _await_answer(scene, f"{API}.{scene.plan.domain}", scene.plan.api_service_address)
    _await_endpoints(scene)


def _dns_restarted(scene: Scene) -> None:
    scene.restart(COREDNS)
    _dns_up(scene)


def _dns_loop(scene: Scene) -> None:
    # The nodes' resolv.conf names loopback, as under systemd-resolved, and in its pod that is CoreDNS itself.
    _configure(scene, lambda corefile: corefile.replace(SEALED, "  forward . /etc/resolv.conf\n  loop\n"))
    if scene.has_pod_network():
        scene.await_crashes(COREDNS)


def _dns_domain(scene: Scene) -> None:
    _configure(scene, lambda corefile: corefile.replace(scene.plan.domain, OTHER_DOMAIN))
    _await_answer(scene, f"{API}.{OTHER_DOMAIN}", scene.plan.api_service_address)
    _await_endpoints(scene)


def _dns_wildcard(scene: Scene) -> None:
    """The record is on a server outside the cluster, to which CoreDNS forwards the site's domain."""
    server, captor = scene.lab.node(scene.control_plane).address, scene.plan.gateway
    record = f'template IN A {{\n  answer "{{{{ .Name }}}} 60 IN A {captor}"\n}}'
    empty = "template ANY ANY {\n  rcode NOERROR\n}"
    scene.write(scene.control_plane, SITE_ZONE, f"{SITE_DOMAIN} {{\nbind {server}\n{record}\n{empty}\n}}\n")
    scene.set_service(scene.control_plane, SITE_SERVER, ["coredns", "-conf", SITE_ZONE])
    stub = f"{SITE_DOMAIN} {{\n  forward . {server}\n}}\n"
    _configure(scene, lambda corefile: corefile.replace(stub, "") + stub)
    search, resolver = f"search {SITE_DOMAIN}\n", scene.read(scene.node, "/etc/resolv.conf") or ""
    scene.write(scene.node, "/etc/resolv.conf", resolver.replace(search, "") + search)
    _await_answer(scene, f"{API}.{scene.plan.domain}.{SITE_DOMAIN}", captor)
    _await_endpoints(scene)


def _headless_hidden(scene: Scene) -> None:
    _configure(scene, lambda corefile: corefile.replace("  kubernetes\n", "  kubernetes {\n    noendpoints\n  }\n"))
    endpoint = scene.lab.node(scene.control_plane).address.replace(".", "-")
    _await_answer(scene, f"{endpoint}.{API}.{scene.plan.domain}", "unknown")
    _await_endpoints(scene)


def _dns_upstream(scene: Scene) -> None:
    """The resolver's address is one of the lab's own, so that no query leaves it."""
    forward = f"  errors\n  forward . {scene.lab.node(scene.control_plane).address}:{CLOSED_PORT}\n"
    _configure(scene, lambda corefile: corefile.replace(SEALED, forward))
    _dns_up(scene)


def _dns_hosts(scene: Scene) -> None:
    hosts = f"  hosts {{\n    {scene.plan.gateway} git.{SITE_DOMAIN}\n  }}\n"
    _configure(scene, lambda corefile: corefile.replace(hosts, "").replace("  ready\n", f"  ready\n{hosts}"))
    _await_answer(scene, f"{API}.{scene.plan.domain}", "unknown")
    _await_endpoints(scene)


def _dns_selector(scene: Scene) -> None:
    def edit(service: Object) -> None:
        service["spec"]["selector"] = {"k8s-app": COREDNS.name}

    scene.edit(SERVICES, "kube-dns", COREDNS.namespace, edit)
    _await_endpoints(scene, selected=False)


FAULTS = {
    "dns-upstream": Fault("CoreDNS forwards to a resolver that no longer answers", _dns_upstream, _dns_restarted),
    "dns-hosts": Fault("the Corefile has a hosts block without fallthrough", _dns_hosts, _dns_restarted),
    "dns-selector": Fault("the DNS Service selects a label that CoreDNS's pods lack", _dns_selector, _dns_up),
    "dns-loop": Fault("CoreDNS forwards to itself, and crashes", _dns_loop, _dns_restarted),
    "dns-domain": Fault(f"CoreDNS serves {OTHER_DOMAIN}, which no kubelet gives to pods", _dns_domain, _dns_restarted),
    "dns-wildcard": Fault("the node's search domain has a wildcard record", _dns_wildcard, _dns_restarted, "node"),
    "headless-hidden": Fault("CoreDNS knows Services, but not the pods behind them", _headless_hidden, _dns_restarted),
    "dns-down": Fault("CoreDNS is scaled to zero", _dns_down, _dns_up),
}
