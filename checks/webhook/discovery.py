"""Finds the admission webhooks that a job or its pods would meet, and the Services behind them."""

import base64
from typing import NamedTuple, NotRequired

from typing_extensions import TypedDict

from seatrial.checks.engine.rights import CLUSTER, Right
from seatrial.checks.harness import reads
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.kube import ENDPOINT_SLICES, MUTATING_WEBHOOKS, SERVICES, VALIDATING_WEBHOOKS, Object
from seatrial.kube.objects import labels_of, matches, name_of, ready_endpoints
from seatrial.threads import each_in_background

# What operators make for a job, as plural.group.
JOB_PARTS = ("pods.", "services.", "configmaps.", "secrets.", "jobs.batch")
CONFIGURATIONS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
TO_FIND_WEBHOOKS = (
    *(Right(where=CLUSTER, group=each.group, resources=each.plural, verbs="list") for each in CONFIGURATIONS),
    Right(where=CLUSTER, resources="services", verbs="get"),
    Right(where=CLUSTER, group="discovery.k8s.io", resources="endpointslices", verbs="list"),
    Right(where=CLUSTER, group="apps", resources="deployments", verbs="list"),
)


class Lifetime(TypedDict):
    """Of a certificate, in days."""

    left: int
    total: int


class Endpoint(TypedDict):
    address: str
    node: str | None


class Service(TypedDict):
    namespace: str
    name: str
    exists: bool | None  # None if we may not look
    # The rest are there only if we could read its EndpointSlices.
    nodes: NotRequired[list[str]]  # of all its pods, ready or not
    port: NotRequired[int | None]  # on the pods
    endpoints: NotRequired[list[Endpoint]]  # the ready ones
    deployments: NotRequired[dict[str, int]]  # those that it selects, with their replicas
    mounts: NotRequired[list[str]]  # the Secrets of those, among which is its certificate


class Webhook(TypedDict):
    name: str
    configuration: str  # as kind/name
    fails_open: bool
    conditional: bool  # it has matchConditions, which we do not evaluate
    ca_days: Lifetime | None
    service: Service | None  # None if it is called by URL
    resources: list[str]  # those of a job's that it intercepts, as plural.group
    namespaces: list[str]  # those of the run's that it selects


class FoundWebhook(NamedTuple):
    webhook: Webhook
    ca: str  # a handshake needs it, and a bundle does not keep it


class _Match(NamedTuple):
    entry: Object  # one of a configuration's `webhooks`
    configuration: str
    resources: list[str]
    namespaces: list[str]


def find_webhooks(run: Run) -> list[FoundWebhook]:
    """Call it through `run.shared`."""
    kinds = run.shared(reads.served_kinds)
    job_resources = [*JOB_PARTS, *(f"{kind.plural}.{kind.group}" for kind in kinds)]
    label_sets = [{}, *(kind.pod_labels("job") for kind in kinds)]
    found = []
    for resource in CONFIGURATIONS:
        for configuration in run.kube.items(resource):
            title = f"{resource.kind.lower()}/{name_of(configuration)}"
            for entry in configuration.get("webhooks") or []:
                rules, selector = entry.get("rules") or [], entry.get("namespaceSelector")
                resources = [each for each in job_resources if any(_intercepts(rule, each) for rule in rules)]
                namespaces = [ns for ns in run.namespaces if matches(selector, run.shared(reads.namespace_labels, ns))]
                if resources and namespaces and any(matches(entry.get("objectSelector"), each) for each in label_sets):
                    found.append(_Match(entry, title, resources=resources, namespaces=namespaces))
    return each_in_background(lambda match: _describe(run, match), found)


def lifetime(bundle: bytes) -> Lifetime | None:
    from seatrial import certificates  # slow to import, and no other check needs it

    days = certificates.lifetime(bundle)
    return {"left": days["left"], "total": days["total"]} if days else None


def _intercepts(rule: Object, resource: str) -> bool:
    plural, _, group = resource.partition(".")
    wanted = {"operations": {"CREATE", "*"}, "apiGroups": {group, "*"}, "resources": {plural, "*", "*/*"}}
    return rule.get("scope") != "Cluster" and all(values & set(rule.get(key) or []) for key, values in wanted.items())


def _describe(run: Run, match: _Match) -> FoundWebhook:
    client = match.entry["clientConfig"]
    ca = base64.b64decode(client.get("caBundle", ""))
    service = None
    if named := client.get("service"):
        service = run.shared(_read_service, named["namespace"], named["name"], str(named.get("port", 443)))
    webhook: Webhook = {
        "name": match.entry["name"],
        "configuration": match.configuration,
        "fails_open": match.entry.get("failurePolicy") == "Ignore",
        "conditional": bool(match.entry.get("matchConditions")),
        "ca_days": lifetime(ca),
        "service": service,
        "resources": match.resources,
        "namespaces": match.namespaces,
    }
    return FoundWebhook(webhook, ca.decode(errors="replace"))


def _read_service(run: Run, namespace: str, name: str, port: str) -> Service:
    found = if_allowed(lambda: [run.kube.find(SERVICES, name, namespace)])
    if found is None:
        return {"namespace": namespace, "name": name, "exists": None}
    (service,) = found
    seen: Service = {"namespace": namespace, "name": name, "exists": bool(service)}
    if not service:
        return seen
    spec = service["spec"]
    slices = if_allowed(lambda: run.kube.items(ENDPOINT_SLICES, namespace, labels=f"kubernetes.io/service-name={name}"))
    if slices is None or spec["type"] == "ExternalName":
        return seen
    port_names = {each.get("name", "") for each in spec.get("ports", []) if str(each["port"]) == port}
    pod_ports = (each for piece in slices for each in piece.get("ports") or [] if each.get("name", "") in port_names)
    seen["nodes"] = sorted({each.get("nodeName", "") for piece in slices for each in piece.get("endpoints") or []})
    seen["port"] = next((each["port"] for each in pod_ports), None)
    seen["endpoints"] = [
        {"address": each["addresses"][0], "node": each.get("nodeName")} for each in ready_endpoints(slices)
    ]
    selected = _selected_deployments(run, namespace, spec.get("selector"))
    seen["deployments"] = {name_of(each): each["spec"]["replicas"] for each in selected}
    volumes = (volume for each in selected for volume in each["spec"]["template"]["spec"].get("volumes", []))
    seen["mounts"] = sorted({volume["secret"]["secretName"] for volume in volumes if "secret" in volume})
    return seen


def _selected_deployments(run: Run, namespace: str, selector: dict[str, str] | None) -> list[Object]:
    deployments = [each for each in run.shared(reads.deployments) or [] if each["metadata"]["namespace"] == namespace]
    return [
        each
        for each in deployments
        if selector and matches({"matchLabels": selector}, labels_of(each["spec"]["template"]))
    ]
