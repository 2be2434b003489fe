"""The rules that all the DNS checks share: faults that break every kind of lookup."""

from collections.abc import Iterator

from seatrial.checks.dns.lookups import LOOKUPS, Lookup, Lookups, Resolver, lookup_line, replicas_of, whole_round
from seatrial.checks.engine.links import CLUSTER, DNS_SERVER, Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import failed, grouped, where
from seatrial.checks.harness.network_policies import NAMESPACE_NAME
from seatrial.checks.network.policy import are_policies_enforced
from seatrial.checks.network.policy_fixes import allow_command
from seatrial.checks.report.commands import scale_command
from seatrial.checks.report.wording import at_most, listed

ANSWERS = ("not found", "wrong address", "server failure")  # failures in which a server did reply


class NodeResolver(Resolver):
    node: str


def _as_jobs_ask(seen: Lookups) -> list[Lookup]:
    """A job asks the Service and not a replica, and asks over UDP."""
    return [each for each in seen["lookups"] if each["kind"] != "replica" and each.get("protocol") != "TCP"]


@LOOKUPS.rule("dns.no-server")
def no_server(by_check: dict[str, Lookups], snapshot: Snapshot) -> Iterator[Claim]:
    """Lookups fail, and the DNS Service has no ready pod behind it."""
    seen = whole_round(snapshot)
    server, failures = seen["server"], failed(seen["lookups"])
    if not failures or not server or server["replicas"]:
        return
    namespace, subject = server["namespace"], f"service/{server['service']}"
    scaled_down = [name for name, replicas in server["deployments"].items() if replicas == 0]
    if scaled_down:
        fix = f"Scale {scaled_down[-1]} up again."
        command = scale_command(namespace, scaled_down[-1], replicas=2)
        lacks = []
    else:
        fix = f"Get its pods in {namespace} Ready, or undo the last change to them."
        command = None
        lacks = [
            *Loss.SERVER.on(subject, DNS_SERVER),
            *on_nodes((pod["node"] for pod in server["unready_pods"]), Loss.NEW_PODS),
        ]
    yield Claim(
        subject=subject,
        summary="The cluster's DNS is down: no DNS server is ready.",
        evidence=[
            f"{len(failures)} of {len(seen['lookups'])} lookups fail",
            f"the Service {server['service']} in {namespace} has no ready endpoint",
            *at_most(f"its pod {pod['name']} is {pod['trouble']}" for pod in server["unready_pods"]),
            *(f"the Deployment {name} is scaled to zero" for name in scaled_down),
        ],
        fix=fix,
        confidence="certain" if scaled_down else "likely",
        takes=Loss.NAMES.on(CLUSTER),
        lacks=lacks,
        fix_command=command,
        node_count=len({lookup["from"] for lookup in failures}),
    )


@LOOKUPS.rule("dns.loop")
def loop(by_check: dict[str, Lookups], snapshot: Snapshot) -> Iterator[Claim]:
    """CoreDNS forwards to itself, notices, and exits. Most often the node's resolv.conf names 127.0.0.53."""
    seen = whole_round(snapshot)
    server = seen["server"]
    if server and server["loop"]:
        yield Claim(
            subject=f"service/{server['service']}",
            summary="CoreDNS forwards queries to itself, and crashes.",
            evidence=[
                f"its log says: {server['loop'][0]}",
                *at_most(f"{pod['name']} is {pod['trouble']}" for pod in server["unready_pods"]),
            ],
            fix="Point `forward` in the Corefile, or the kubelet's resolvConf, at a real upstream server.",
            confidence="certain",
            takes=[Loss.SERVER, *Loss.PREREQUISITES.on(DNS_SERVER), *Loss.NAMES.on(CLUSTER)],
            node_count=len(seen["resolvers"]),
        )


@LOOKUPS.rule("dns.policy-blocks")
def policy_blocks(by_check: dict[str, Lookups], snapshot: Snapshot) -> Iterator[Claim]:
    """A network policy does not let a job's pods out to the DNS servers."""
    seen, is_enforced = whole_round(snapshot), are_policies_enforced(snapshot)
    lookups, server, blocking = _as_jobs_ask(seen), seen["server"], seen.get("barred")
    if not server or not blocking or is_enforced is False:
        return
    if not lookups or failed(lookups) != lookups:
        return
    namespace, names = seen["namespace"], listed(policy["name"] for policy in blocking)
    peer = {"namespaceSelector": {"matchLabels": {NAMESPACE_NAME: server["namespace"]}}}
    ports = [{"protocol": protocol, "port": server["replicas"][0]["port"]} for protocol in ("UDP", "TCP")]
    yield Claim(
        subject=f"namespace/{namespace}",
        summary=f"The network policy {names} keeps pods in {namespace} from DNS.",
        evidence=["every lookup fails, and the DNS servers are ready", f"{names} allows no egress to them"],
        fix="Allow egress to the DNS servers, over UDP and TCP.",
        confidence="certain" if is_enforced else "likely",
        takes=[Loss.NAMES],
        fix_command=allow_command(namespace, blocking, {"peers": [peer], "ports": ports}),
    )


@LOOKUPS.rule("dns.wrong-domain")
def wrong_domain(by_check: dict[str, Lookups], snapshot: Snapshot) -> Iterator[Claim]:
    """The kubelet gives pods one cluster domain, and the DNS server serves another."""
    resolvers = whole_round(snapshot)["resolvers"]
    mismatched: list[NodeResolver] = [
        {**resolver, "node": node}
        for node, resolver in resolvers.items()
        if resolver["served_domain"] not in (None, resolver["domain"])
    ]
    for subject, own in grouped(mismatched, resolvers).items():
        given, served = own[0]["domain"] or "no cluster domain", own[0]["served_domain"]
        yield Claim(
            subject=subject,
            summary=f"Pods on {where(subject)} look for names under {given}, and DNS serves {served}.",
            evidence=[
                f"their search list is {' '.join(own[0]['search'])}",
                f"a reverse lookup of a Service's address gives a name under {served}",
            ],
            fix="Make the kubelet's clusterDomain and the zone of the Corefile's `kubernetes` plugin the same.",
            confidence="certain",
            takes=[Loss.NAMES],
            node_count=len(own),
        )


@LOOKUPS.rule("dns.lookup-fails")
def lookup_fails(by_check: dict[str, Lookups], snapshot: Snapshot) -> Iterator[Claim]:
    """Pods cannot resolve a new Service's name, or a pod's name under a headless Service. Ranks find each other by such
    names."""
    seen = whole_round(snapshot)
    check_of_kind = {lookup["kind"]: check for check, each in by_check.items() for lookup in each["lookups"]}
    for subject, own in grouped(failed(_as_jobs_ask(seen)), seen["resolvers"], "from").items():
        nodes = {lookup["from"] for lookup in own}
        asked = listed(seen["resolvers"][own[0]["from"]]["servers"]) or "a name server"
        lacks = Loss.NAMES.on(subject, f"namespace/{seen['namespace']}")
        if any(lookup["outcome"] in ANSWERS for lookup in own):
            fix = f"{asked} gives wrong answers. Correct its configuration, or the kubelet's clusterDNS if it is not "
            fix += "the cluster's DNS."
        else:
            fix = f"Let pods reach {asked} on port 53, or correct the kubelet's clusterDNS if it is not the cluster's."
            # A lost path explains only a server that is silent.
            lacks += on_nodes(nodes, Loss.TRAFFIC, Loss.SERVICES)
            lacks += on_nodes((replica["node"] for replica in replicas_of(seen)), Loss.TRAFFIC)
        yield Claim(
            subject=subject,
            summary=f"Names do not resolve on {where(subject)}.",
            evidence=at_most(map(lookup_line, own)),
            fix=fix,
            confidence="likely",
            takes=[Loss.NAMES],
            lacks=lacks,
            node_count=len(nodes),
            checks=sorted({check_of_kind[lookup["kind"]] for lookup in own}),
        )
