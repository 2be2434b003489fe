"""For a pod that cannot connect to something: the Services that there are, and the policies in its way."""

from seatrial.checks.dns import server
from seatrial.checks.harness import reads
from seatrial.checks.harness.network_policies import NAMESPACE_NAME, Endpoint, blocking_policies
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.jobs import ray_pods
from seatrial.checks.jobs.failure import Failure
from seatrial.checks.jobs.failure_records import Reach
from seatrial.checks.jobs.records import JobRecord, Pod
from seatrial.kube import SERVICES, Object
from seatrial.kube.objects import name_of

# Only the policies' rules are asked about these. The address is one that is reserved for documentation.
NOWHERE = "203.0.113.1"
OUTSIDE = Endpoint(namespace_labels={NAMESPACE_NAME: ""}, labels={}, address=NOWHERE)
DNS_PORT, HTTPS_PORT, UNUSED_PORT = 53, 443, 1


def add_to(run: Run, record: JobRecord) -> None:
    for pod in record["pods"]:
        failed = (each for each in pod["containers"] if "ended_log" in each)
        if any(each["ending"] and Failure(pod, each, each["ending"]).is_unconnected for each in failed):
            pod["reach"] = _reach(run, pod)
    head = ray_pods.head_in(record)
    for pod, port in ray_pods.dialling_head(record):
        pod["reach"] = _reach(run, pod)
        if head and head["address"]:
            policies, target = reads.known_policies(run, pod["namespace"]), _endpoint(run, head)
            pod["reach"]["head_blocked_by"] = blocking_policies(policies, _endpoint(run, pod), target, port)


def _endpoint(run: Run, pod: Pod) -> Endpoint:
    labels = run.shared(reads.namespace_labels, pod["namespace"])
    return Endpoint(namespace_labels=labels, labels=pod["labels"], address=pod["address"] or NOWHERE)


def _reach(run: Run, pod: Pod) -> Reach:
    policies, source = reads.known_policies(run, pod["namespace"]), _endpoint(run, pod)

    def blocking(among: list[Object], port: int) -> list[str]:
        return [each["name"] for each in blocking_policies(among, source=source, target=OUTSIDE, port=port)]

    limiting = blocking(policies, UNUSED_PORT)
    applying = [policy for policy in policies if name_of(policy) in limiting]
    rules = [rule for policy in applying for rule in policy["spec"].get("egress") or []]
    return {
        "services": run.shared(_services, pod["namespace"]),
        "dns_blocked_by": [] if any(map(_may_allow_dns, rules)) else limiting,
        "outside_blocked_by": [] if any(map(_names_addresses, rules)) else blocking(policies, HTTPS_PORT),
        "limited_by": limiting,
    }


def _may_allow_dns(rule: Object) -> bool:
    """We may not know the DNS server's labels or address, so any peer outside the pod's namespace may be it."""
    ports = rule.get("ports") or [{}]
    has_port = any(each.get("port", DNS_PORT) in (DNS_PORT, "dns", 5353) or "endPort" in each for each in ports)
    peers = rule.get("to") or [{"ipBlock": {}}]
    return has_port and any("ipBlock" in peer or _may_be_dns_namespace(peer) for peer in peers)


def _may_be_dns_namespace(peer: Object) -> bool:
    if "namespaceSelector" not in peer:
        return False
    name = (peer["namespaceSelector"].get("matchLabels") or {}).get(NAMESPACE_NAME, server.NAMESPACE)
    return bool(name == server.NAMESPACE or "dns" in name)


def _names_addresses(rule: Object) -> bool:
    return any("ipBlock" in peer for peer in rule.get("to") or [])


def _services(run: Run, namespace: str) -> dict[str, list[int]] | None:
    services = if_allowed(lambda: run.kube.items(SERVICES, namespace))
    if services is None:
        return None
    return {name_of(each): [port["port"] for port in each["spec"].get("ports", [])] for each in services}
