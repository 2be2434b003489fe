"""For each kind of symptom, how to try one of its failed paths again, many times at once."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from seatrial.checks.dns.lookups import LOOKUPS, replicas_of, whole_round
from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.subjects import ends, failed
from seatrial.checks.engine.symptoms import Symptom, node_in
from seatrial.checks.harness import probes
from seatrial.checks.harness.node_shell import NodeShell
from seatrial.checks.harness.probes import Probe, Prober, Target
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.network import probe_services
from seatrial.checks.network.paths import Ends
from seatrial.checks.network.services import SERVICES
from seatrial.checks.network.sweep import CONNECTIONS, sweep
from seatrial.checks.probe import PORT
from seatrial.checks.webhook.config import WEBHOOK_CHECKS
from seatrial.checks.webhook.status import statuses
from seatrial.kube import SERVICES as SERVICE_OBJECTS

P = TypeVar("P", bound=Ends)
ATTEMPTS = 20  # each loses at least one packet
BRIEFLY = {"seconds": 0, "wait": 0.3}
QUERY_SECONDS, DIAL_SECONDS = 4.5, 2
MOST_FAR_ENDS = 2
# By the key of a swept path that holds the outcome.
SENT = {
    "outcome": "connections",
    "high": "connections to a random port",
    "udp": "UDP packets",
    "full": "full-size packets",
}
UNANSWERED = ("timeout", "no answer", "refused", "no route")


@dataclass(frozen=True, kw_only=True)
class Retry:
    what: str
    nodes: list[str]  # at its ends
    still_fails: Callable[[], bool]
    seconds: float = 1.5  # that a try takes, roughly


def retries_for(run: Run, snapshot: Snapshot, symptom: Symptom) -> list[Retry]:
    """They are made at the same time. There are none if no path shows that loss."""
    node = node_in(symptom["place"])
    match Loss[symptom["loss"]]:
        case Loss.TRAFFIC:
            return _between_pods(run, node, "outcome") or _to_replica(run, snapshot, node)
        case Loss.LOCAL_TRAFFIC:
            return _between_pods(run, node, "outcome", is_local=True)
        case Loss.RANDOM_PORTS:
            return _between_pods(run, node, "high") or _between_pods(run, node, "udp")
        case Loss.LARGE_PACKETS:
            return _between_pods(run, node, "full")
        case Loss.SERVICES:
            return _to_service(run, snapshot, node)
        case Loss.NAMES:
            return _to_name_server(run, snapshot, node)
        case Loss.ADMISSION:
            return _to_webhook(run, snapshot, symptom["place"])
        case _:
            return []


def _both_ways(paths: Sequence[P], node: str | None) -> list[P]:
    """One of these paths that touches the node, and its reverse if that is among them."""
    own = [path for path in paths if node is None or node in ends([path])]
    return [path for path in own if ends([path]) == ends(own[:1])][:2]


def _probe_on(run: Run, node: str, *, is_twin: bool = False) -> Probe:
    fleet = run.shared(probes.start_twins if is_twin else probes.start, run.namespace)
    return next(probe for probe in fleet.probes if probe.node == node)


def _connections_fail(run: Run, node: str, target: Target) -> bool:
    answers = Prober(run).each("connect", {_probe_on(run, node): [target | BRIEFLY] * ATTEMPTS})
    return any(outcome != "ok" for outcomes in answers.values() for outcome in outcomes)


def _between_pods(run: Run, node: str | None, key: str, *, is_local: bool = False) -> list[Retry]:
    broken = [
        path
        for path in failed(run.shared(sweep, run.namespace).paths, key)
        if key not in path["barred"] and (path["from"] == path["to"]) == is_local
        if key == "outcome" or path["outcome"] == "ok"
    ]
    way, port, _ = CONNECTIONS[key]
    retries = []
    for path in _both_ways(broken, node):
        peer = _probe_on(run, path["to"], is_twin=is_local)
        target = {"way": way, "address": peer.address, "port": port, "name": peer.pod}
        retries.append(
            Retry(
                what=f"{SENT[key]} from a pod on {path['from']} to one on {path['to']}",
                nodes=[path["from"], path["to"]],
                still_fails=partial(_connections_fail, run, path["from"], target),
            )
        )
    return retries


def _to_service(run: Run, snapshot: Snapshot, node: str | None) -> list[Retry]:
    if not (seen := SERVICES.seen(snapshot)):
        return []
    broken = [path for path in failed([*seen["paths"], *seen.get("within", [])]) if path["direct"] == "ok"]
    retries = []
    for path in _both_ways(broken, node):
        if path in seen["paths"]:
            service = next(each for each in run.shared(probe_services.start) if each.probe.node == path["to"])
        else:
            service = run.shared(probe_services.start_local)[path["to"]]
        target = {"way": "tcp", "address": service.address, "port": PORT, "name": service.probe.pod}
        retries.append(
            Retry(
                what=f"connections from a pod on {path['from']} to a Service whose pod is on {path['to']}",
                nodes=[path["from"], path["to"]],
                still_fails=partial(_connections_fail, run, path["from"], target),
            )
        )
    return retries


def _queries_fail(run: Run, node: str, server: Target) -> bool:
    service = run.shared(probe_services.start)[0]
    query = {"protocol": "UDP", "name": f"{service.name}.{run.namespace}.svc.{{domain}}.", "address": service.address}
    answers = Prober(run).each("resolve", {_probe_on(run, node): [query | server] * ATTEMPTS}, seconds=0)
    return any(outcome != "ok" for answer in answers.values() for outcome in answer["outcomes"])


def _to_name_server(run: Run, snapshot: Snapshot, node: str | None) -> list[Retry]:
    if not LOOKUPS.seen(snapshot):
        return []
    seen = whole_round(snapshot)
    for lookup in seen["lookups"]:
        if lookup["outcome"] in UNANSWERED and node in (None, lookup["from"]):
            servers = [replica["node"] for replica in replicas_of(seen) if replica["node"]]
            retry = Retry(
                what=f"DNS queries from a pod on {lookup['from']}",
                nodes=[lookup["from"], *servers[:MOST_FAR_ENDS]],
                still_fails=partial(_queries_fail, run, lookup["from"], {}),
                seconds=QUERY_SECONDS,
            )
            return [retry]
    return []


def _to_replica(run: Run, snapshot: Snapshot, node: str | None) -> list[Retry]:
    """Of the DNS server, on that node."""
    if not node or not LOOKUPS.seen(snapshot):
        return []
    seen = whole_round(snapshot)
    replicas = {replica["pod"]: replica for replica in replicas_of(seen) if replica["node"] == node}
    for lookup in seen["lookups"]:
        if lookup["outcome"] in UNANSWERED and (replica := replicas.get(lookup.get("pod", ""))):
            retry = Retry(
                what=f"DNS queries from a pod on {lookup['from']} to {replica['pod']}",
                nodes=[lookup["from"], node],
                still_fails=partial(_queries_fail, run, lookup["from"], dict(replica)),
                seconds=QUERY_SECONDS,
            )
            return [retry]
    return []


def _to_webhook(run: Run, snapshot: Snapshot, subject: str) -> list[Retry]:
    """From the control plane's nodes, if we see them. An API server dials either the Service's address or a pod's."""
    for webhook in statuses(WEBHOOK_CHECKS.seen(snapshot).values()):
        service = webhook.service
        if webhook.subject != subject or not service or not service.get("endpoints") or not webhook.callers:
            continue
        endpoint, callers = service["endpoints"][0], list(webhook.callers[: MOST_FAR_ENDS + 1])
        targets = [f"{endpoint['address']}/{service['port']}", *_addresses(run, service["name"], service["namespace"])]
        retry = Retry(
            what=f"connections from the control plane to the webhook {webhook.name}",
            nodes=[*callers, endpoint["node"] or callers[0]],
            still_fails=partial(_dials_fail, run, callers, targets),
            seconds=DIAL_SECONDS,
        )
        return [retry]
    return []


def _addresses(run: Run, service: str, namespace: str) -> list[str]:
    """As ADDRESS/PORT. Of several ports, a webhook's is taken to be 443."""
    found = if_allowed(lambda: [run.kube.find(SERVICE_OBJECTS, service, namespace)])
    if not found or not found[0] or found[0]["spec"]["clusterIP"] == "None":
        return []
    ports = [each["port"] for each in found[0]["spec"]["ports"]]
    return [f"{found[0]['spec']['clusterIP']}/{443 if 443 in ports else ports[0]}"]


def _dials_fail(run: Run, nodes: list[str], targets: list[str]) -> bool:
    dial = f"""(timeout {DIAL_SECONDS} bash -c ': </dev/tcp/$0' "$target" || echo failed) &"""
    script = f"for target in {shlex.join(targets)}; do for _ in $(seq {ATTEMPTS}); do {dial} done; done; wait"
    return any(outputs["dials"] for outputs in NodeShell(run).read_alike(nodes, {"dials": script}).values())
