"""dns.config: when lookups fail, whether the kubelet's setting, the DNS Service or the Corefile says why."""

from collections.abc import Iterator
from ipaddress import ip_address

from typing_extensions import TypedDict

from seatrial.checks.dns import corefile
from seatrial.checks.dns.corefile import TO_READ_COREFILE, Corefile
from seatrial.checks.dns.lookups import LOOKUPS, Lookup, lookup_line, whole_round
from seatrial.checks.dns.mistakes import mistakes_in
from seatrial.checks.dns.server import NAMESPACE, SELECTOR, TO_READ_SERVER
from seatrial.checks.engine.check import FollowUp
from seatrial.checks.engine.links import CLUSTER, Loss
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import failed, grouped, where
from seatrial.checks.harness.run import NotObserved, Run, if_allowed
from seatrial.checks.report.commands import kubectl
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.kube import PODS, SERVICES, Object
from seatrial.kube.objects import as_selector, labels_of, matches, name_of


class Service(TypedDict):
    name: str
    addresses: list[str]
    selector: dict[str, str]
    selects_servers: bool
    targets: dict[str, int | str]  # by protocol, where its port 53 leads


class Config(TypedDict):
    service: Service | None
    servers: list[str]  # the pods that have a DNS server's label
    port_names: list[str]  # of their containers
    corefile: Corefile | None


def is_due(run: Run, snapshot: Snapshot) -> bool:
    return any(failed(seen["lookups"]) for seen in LOOKUPS.seen(snapshot).values())


def observe(run: Run, snapshot: Snapshot) -> Config:
    """If lookups fail, reads the DNS Service and the Corefile, and compares them with the DNS pods and the kubelets'
    settings."""
    services = if_allowed(lambda: run.kube.items(SERVICES, NAMESPACE))
    pods = if_allowed(lambda: run.kube.items(PODS, NAMESPACE, labels=SELECTOR))
    if services is None or pods is None:
        raise NotObserved("skipped", f"we may not list the Services and pods of {NAMESPACE}")
    asked = {
        address
        for seen in LOOKUPS.seen(snapshot).values()
        for each in seen["resolvers"].values()
        for address in each["servers"]
    }
    found = [each for each in services if each["spec"].get("clusterIP") in asked]
    found += [each for each in services if SELECTOR in as_selector(labels_of(each)).split(",")]
    ports = (port for pod in pods for container in pod["spec"]["containers"] for port in container.get("ports", []))
    return {
        "service": _describe(found[0], pods) if found else None,
        "servers": list(map(name_of, pods)),
        "port_names": sorted({port["name"] for port in ports if "name" in port}),
        "corefile": run.shared(corefile.read),
    }


def _describe(service: Object, pods: list[Object]) -> Service:
    spec = service["spec"]
    selector = spec.get("selector", {})
    return {
        "name": name_of(service),
        "addresses": spec.get("clusterIPs", []),
        "selector": selector,
        "selects_servers": any(matches({"matchLabels": selector}, labels_of(pod)) for pod in pods),
        "targets": {port["protocol"]: port["targetPort"] for port in spec.get("ports", []) if port["port"] == 53},
    }


def summarize(seen: Config) -> str:
    service = f"the Service {seen['service']['name']}" if seen["service"] else "no Service"
    return f"{service}, {counted(len(seen['servers']), 'pod')}, and {'the' if seen['corefile'] else 'no'} Corefile"


CONFIG = FollowUp(
    id="dns.config",
    statement="the DNS Service and the Corefile lead pods to the cluster's names",
    observe=observe,
    is_due=is_due,
    summarize=summarize,
    rights=(*TO_READ_SERVER, TO_READ_COREFILE),
    only_reads=True,
    order=5,
)


def _over_udp(snapshot: Snapshot, kind: str) -> list[Lookup]:
    lookups = whole_round(snapshot)["lookups"] if LOOKUPS.seen(snapshot) else []
    return [each for each in lookups if each["kind"] == kind and each.get("protocol", "UDP") == "UDP"]


@CONFIG.rule("dns.wrong-service")
def wrong_service(seen: Config, snapshot: Snapshot) -> Iterator[Claim]:
    """The DNS Service is gone, selects none of the server's pods, or leads to a port on which they do not listen."""
    asked = _over_udp(snapshot, "server") or _over_udp(snapshot, "short")
    if not seen["servers"] or not asked or failed(asked) != asked:
        return
    service, pods = seen["service"], listed(seen["servers"])
    name, command = service["name"] if service else "kube-dns", None
    if not service:
        address = listed(whole_round(snapshot)["resolvers"][asked[0]["from"]]["servers"])
        cause, evidence = "does not exist", f"pods ask {address}, and no Service in {NAMESPACE} has that address"
        fix = f"Create it again, with the clusterIP {address}, the selector {SELECTOR}, and port 53 for UDP and TCP."
    elif not service["selects_servers"]:
        cause, evidence = "selects no DNS server", f"its selector {as_selector(service['selector'])} misses {pods}"
        fix = f"Set its selector to {SELECTOR}."
        command = kubectl("set", "selector", "service", name, SELECTOR, namespace=NAMESPACE)
    elif flaw := _port_flaw(seen, service):
        cause, evidence = "leads to the wrong port", flaw
        fix = "Give it port 53 for UDP and TCP, with the port on which the server listens as the targetPort."
    else:
        return
    yield Claim(
        subject=f"service/{name}",
        summary=f"The DNS Service {name} in {NAMESPACE} {cause}.",
        evidence=[evidence, lookup_line(asked[0])],
        fix=fix,
        confidence="certain",
        fix_command=command,
        takes=[Loss.SERVER, *Loss.NAMES.on(CLUSTER)],
        node_count=len(asked),
    )


def _port_flaw(seen: Config, service: Service) -> str:
    target = service["targets"].get("UDP")
    listening = (
        sorted({port for block in seen["corefile"]["blocks"] for port in block["ports"]}) if seen["corefile"] else []
    )
    if target is None:
        return "it has no UDP port 53"
    if isinstance(target, str) and target not in seen["port_names"]:
        return f"its targetPort is {target}, and the pods have no port of that name"
    if isinstance(target, int) and listening and target not in listening:
        return f"its targetPort is {target}, and the Corefile listens on {listed(map(str, listening))}"
    return ""


@CONFIG.rule("dns.wrong-server")
def wrong_server(seen: Config, snapshot: Snapshot) -> Iterator[Claim]:
    """A kubelet gives pods a name server that is not the DNS Service and does not work, while the DNS replicas do."""
    reach_replicas = {each["from"] for each in _over_udp(snapshot, "replica") if each["outcome"] == "ok"}
    if not seen["service"] or not reach_replicas:
        return
    resolvers, right = whole_round(snapshot)["resolvers"], seen["service"]["addresses"]
    given = {node: each["servers"][0] for node, each in resolvers.items() if each["servers"]}
    astray = {node for node in reach_replicas & given.keys() if given[node] not in right}
    broken = [each for each in failed(_over_udp(snapshot, "server")) if each["from"] in astray]
    for subject, own in grouped(broken, resolvers, "from").items():
        address = given[own[0]["from"]]
        is_cache = ip_address(address).is_link_local
        fix = f"Set clusterDNS to {right[0]} in the kubelet's configuration on {where(subject)}, restart the kubelet, "
        fix += "and then make its pods again, since they keep the old address."
        if is_cache:
            fix = f"Run the node-local DNS cache on {where(subject)}, listening on {address}. If there is none: {fix}"
        yield Claim(
            subject=subject,
            summary=f"The kubelet on {where(subject)} gives pods the name server {address}, which does not work.",
            evidence=[
                *at_most(map(lookup_line, own), 2),
                f"the Service {seen['service']['name']} has the address {listed(right)}, and its replicas answer",
            ],
            fix=fix,
            confidence="likely" if is_cache else "certain",
            takes=[Loss.NAMES],
            lacks=[Loss.NAMES, Loss.SERVICES] if is_cache else [],
            node_count=len(own),
        )


@CONFIG.rule("dns.wrong-corefile")
def wrong_corefile(seen: Config, snapshot: Snapshot) -> Iterator[Claim]:
    """The Corefile has no `kubernetes` plugin for the cluster's domain, or a stub domain, a rewrite rule, a template or
    the hosts plugin answers for the cluster's names before that plugin can."""
    config = seen["corefile"]
    asked = _over_udp(snapshot, "server") or _over_udp(snapshot, "absolute")
    if not config or not asked or any(each["outcome"] == "ok" for each in asked + _over_udp(snapshot, "replica")):
        return
    lookups = whole_round(snapshot)
    resolver = lookups["resolvers"][asked[0]["from"]]
    if resolver["served_domain"] not in (None, resolver["domain"]):
        return  # the server has itself told us of another domain, so the kubelets may as well be wrong
    blocks, name = config["blocks"], asked[0]["name"]
    mistake = next(mistakes_in(blocks, name=name, namespace=lookups["namespace"], domain=resolver["domain"]), None)
    if mistake:
        was_answered = any(each["outcome"] not in ("timeout", "no answer") for each in asked)
        edit = kubectl("edit", "configmap", config["name"], namespace=NAMESPACE)
        yield Claim(
            subject=f"configmap/{config['name']}",
            summary=f"The Corefile is wrong: {mistake.cause}.",
            evidence=[mistake.evidence, lookup_line(asked[0])],
            fix=f"In the Corefile, {mistake.fix}, and then restart CoreDNS: {edit}",
            confidence="certain" if was_answered else "likely",
            takes=Loss.NAMES.on(CLUSTER),
            node_count=len(lookups["resolvers"]),
        )
