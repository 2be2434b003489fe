"""Reads what a part needs beside a pod: its rights, its lease, and a way to the API server and from its callers."""

import re
from collections.abc import Iterator
from copy import deepcopy
from ipaddress import ip_address, ip_network

from seatrial.checks.engine.links import DNS_SERVER
from seatrial.checks.harness import reads
from seatrial.checks.harness.network_policies import NAMESPACE_NAME, Endpoint, blocking_policies
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.jobs.records import Pod, timestamp
from seatrial.checks.parts.discovery import Found
from seatrial.checks.parts.logs import PartLog
from seatrial.checks.parts.records import Barrier, Denial, Lease, Surroundings, WrongService
from seatrial.checks.redaction.gate import learn_names
from seatrial.kube import ENDPOINT_SLICES, LEASES, PODS, SERVICES, KubeError, Object
from seatrial.kube.objects import labels_of, name_of, ready_endpoints

FORBIDDEN = re.compile(
    r'User "(?P<user>[^"]+)" cannot (?P<verb>\w+) resource "(?P<resource>[\w/.-]+)" in API group "(?P<group>[\w.-]*)"'
    r'(?: in the namespace "(?P<namespace>[\w-]+)")?'
)
MOST_DENIALS = 20
LEASE_LINE = re.compile(r"(?i)(attempting to acquire leader|successfully acquired) lease.*?([\w-]+)/([\w.-]*\w)")
LISTENS = re.compile(r"(?i)serving webhook server.*port\W+(\d+)")
API = "the API server"


def read_surroundings(run: Run, found: Found, pods: list[Pod], logs: list[PartLog]) -> Surroundings:
    account = found.template["spec"].get("serviceAccountName", "default")
    is_static = found.workload["kind"] == PODS.kind  # then it stands alone here, and may be another's standby
    return {
        "account": account,
        "denials": _denials(run, found.namespace, account, logs),
        "leases": [] if is_static else if_allowed(lambda: _leases(run, found.namespace, pods, logs)) or [],
        "barriers": if_allowed(lambda: _barriers(run, found, pods)) or [],
        "services": [wrong for each in found.services for wrong in _wrong_service(found, each, logs)],
        "proxied_address": next(iter(if_allowed(lambda: _proxied_addresses(run, found)) or []), ""),
    }


def _denials(run: Run, namespace: str, account: str, logs: list[PartLog]) -> list[Denial]:
    """A part works without the right to record events."""
    user = f"system:serviceaccount:{namespace}:{account}"
    groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"]
    said = (found for log in logs for error in log.errors for found in FORBIDDEN.finditer(error.text))
    requests = {found.groups("")[1:] for found in said if found["user"] == user and found["resource"] != "events"}
    denials: list[Denial] = []
    for verb, resource, group, place in sorted(requests)[:MOST_DENIALS]:
        plural, _, subresource = resource.partition("/")
        asked = {"verb": verb, "group": group, "resource": plural, "subresource": subresource, "namespace": place}
        is_allowed = _review(run, {"user": user, "groups": groups, "resourceAttributes": asked})
        if not is_allowed:
            learn_names({"name": [resource, group, account]})
            is_confirmed = is_allowed is False
            denials.append(
                {"verb": verb, "group": group, "resource": resource, "namespace": place, "is_confirmed": is_confirmed}
            )
    return denials


def _review(run: Run, spec: Object) -> bool | None:
    """Whether the request is allowed. None if we may not ask."""
    if run.scope.read_only:
        return None
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}, "spec": spec}
    try:
        return bool(run.kube.create(review)["status"]["allowed"])
    except KubeError:
        return None


def _leases(run: Run, namespace: str, pods: list[Pod], logs: list[PartLog]) -> Iterator[Lease]:
    """Those that its pods hold, and those for which they all wait. Only its log says which lease is a part's."""
    awaited: dict[tuple[str, str], set[str]] = {}
    for log in (each for each in logs if each.is_current):
        for step, place, name in (found.groups() for _, line in log.lines if (found := LEASE_LINE.search(line))):
            waiting = awaited.setdefault((name, place), set())
            if step.lower().startswith("attempting"):
                waiting.add(log.pod)
            else:
                waiting.discard(log.pod)
    for place in sorted({namespace, *(place for _, place in awaited)}):
        for lease in run.kube.items(LEASES, place):
            spec = lease.get("spec", {})
            holder = spec.get("holderIdentity") or ""
            own = next((pod["name"] for pod in pods if holder.partition("_")[0] == pod["name"]), "")
            if own or (holder and len(awaited.get((name_of(lease), place), ())) == len(pods) > 0):
                yield {
                    "name": name_of(lease),
                    "namespace": place,
                    "holder": holder,
                    "pod": own,
                    "seconds": spec.get("leaseDurationSeconds", 0),
                    "age": run.kube.now() - timestamp(spec.get("renewTime") or lease["metadata"]["creationTimestamp"]),
                }


def _barriers(run: Run, found: Found, pods: list[Pod]) -> Iterator[Barrier]:
    pod = next((each for each in pods if each["address"]), None)
    if not pod or found.template["spec"].get("hostNetwork"):
        return
    if not (policies := _with_port_numbers(reads.known_policies(run, found.namespace), _named_ports(found))):
        return
    address = pod["address"] or ""
    own = Endpoint(run.shared(reads.namespace_labels, found.namespace), pod["labels"], address)

    def barrier(peer: str, source: Endpoint, target: Endpoint, port: int, *protocols: str) -> Iterator[Barrier]:
        if blocking := blocking_policies(policies, source, target, port, protocols[0]):
            yield {"peer": peer, "port": port, "protocols": list(protocols), "policies": blocking}

    if found.role == DNS_SERVER:
        caller = Endpoint(run.shared(reads.namespace_labels, run.namespace), {}, address)
        port = _named_ports(found).get("dns", 53)
        yield from barrier(f"the pods of {run.namespace}", caller, own, port, "UDP", "TCP")
    slices = run.kube.items(ENDPOINT_SLICES, "default", labels="kubernetes.io/service-name=kubernetes")
    if endpoints := ready_endpoints(slices):
        api = Endpoint({NAMESPACE_NAME: ""}, {}, endpoints[0]["addresses"][0])
        if found.role != "registry":
            yield from barrier(API, own, api, slices[0]["ports"][0]["port"], "TCP")
        for service in found.services:
            target = _target_port(service)
            if port := _named_ports(found).get(target, int(target) if target.isdecimal() else 0):
                yield from barrier(API, api, own, port, "TCP")


def _ports(found: Found) -> list[Object]:
    return [port for container in found.template["spec"]["containers"] for port in container.get("ports", [])]


def _named_ports(found: Found) -> dict[str, int]:
    return {port["name"]: port["containerPort"] for port in _ports(found) if "name" in port}


def _with_port_numbers(policies: list[Object], numbers: dict[str, int]) -> list[Object]:
    policies = deepcopy(policies)
    for rule in (rule for policy in policies for rule in policy["spec"].get("ingress") or []):
        for entry in rule.get("ports") or []:
            if entry.get("port") in numbers:
                entry["port"] = numbers[entry["port"]]
    return policies


def _target_port(service: Object) -> str:
    """Of the port that the API server calls, which is nearly always 443 or the only one."""
    port = min(service["spec"]["ports"], key=lambda each: each["port"] != 443)
    return str(port.get("targetPort", port["port"]))


def _wrong_service(found: Found, service: Object, logs: list[PartLog]) -> Iterator[WrongService]:
    if unmet := dict(service["spec"]["selector"].items() - labels_of(found.template).items()):
        yield {"name": name_of(service), "selector": unmet}
        return
    logged = {port for log in logs for _, line in log.lines for port in LISTENS.findall(line)}
    ports, target = sorted(logged or {str(port["containerPort"]) for port in _ports(found)}), _target_port(service)
    is_wrong = ports and target not in ports if target.isdecimal() else target not in _named_ports(found)
    if is_wrong:
        yield {"name": name_of(service), "target_port": target, "ports": ports}


def _proxied_addresses(run: Run, found: Found) -> Iterator[str]:
    container = found.template["spec"]["containers"][0]
    variables = {each["name"].upper(): each.get("value") for each in container.get("env", [])}
    exceptions = variables.get("NO_PROXY", "")
    if not variables.get("HTTPS_PROXY") or exceptions is None or "$(" in exceptions or container.get("envFrom"):
        return
    if "KUBERNETES_SERVICE_HOST" in variables:
        return
    address = run.kube.get(SERVICES, "kubernetes", "default")["spec"]["clusterIP"]
    if not any(_covers(each.strip(), address) for each in exceptions.split(",")):
        yield address


def _covers(exception: str, address: str) -> bool:
    try:
        return ip_address(address) in ip_network(exception.removesuffix(":443"), strict=False)
    except ValueError:
        return exception == "*"
