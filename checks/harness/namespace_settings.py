"""What sets one namespace apart from the next, in a form in which two namespaces can be compared."""

import hashlib
import json
import re
from collections.abc import Iterator

from typing_extensions import TypedDict

from seatrial import products
from seatrial.checks.harness import reads
from seatrial.checks.harness.network_policies import CALICO_POLICIES, CILIUM_POLICIES, NAMESPACE_NAME
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.kube import (
    ADMISSION_POLICIES,
    ADMISSION_POLICY_BINDINGS,
    LIMIT_RANGES,
    MUTATING_WEBHOOKS,
    NAMESPACES,
    NETWORK_POLICIES,
    QUOTAS,
    RUNTIMES,
    SERVICE_ACCOUNTS,
    VALIDATING_WEBHOOKS,
    Absent,
    Object,
    Resource,
)
from seatrial.kube.objects import is_called, labels_of, matches, name_of
from seatrial.quantities import quantity
from seatrial.threads import each_in_background

LABEL, ANNOTATION, PHASE, OPERATOR = "label", "annotation", "phase", "operator"
OWN_NAME = "(its own name)"
# Those that admission plugins, meshes and CNIs act on.
ANNOTATIONS = re.compile(
    r"scheduler\.alpha\.kubernetes\.io/.+|openshift\.io/node-selector"
    r"|([\w.-]+\.)?(linkerd\.io|istio\.io|projectcalico\.org|cilium\.io|antrea\.io|ovn\.kubernetes\.io)/.+"
)
MUTATING_BINDINGS = Resource(
    "admissionregistration.k8s.io/v1", "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"
)
ADMISSION = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, MUTATING_BINDINGS)
# Objects in a namespace that act on its pods, and of which we only ask whether they are the same.
POLICIES = (
    NETWORK_POLICIES,
    CILIUM_POLICIES,
    CALICO_POLICIES,
    Resource("security.istio.io/v1", "AuthorizationPolicy", "authorizationpolicies"),
    Resource("security.istio.io/v1", "PeerAuthentication", "peerauthentications"),
    Resource("kyverno.io/v1", "Policy", "policies"),
    RUNTIMES,
)
OURS = re.compile(r"seatrial-[0-9a-f]{6}-.*")  # made by this run, or by another
# With this much left in a quota, its size makes no difference to our small jobs.
AMPLE = {"requests.cpu": 1, "cpu": 1, "requests.memory": 2**30, "memory": 2**30, "limits.memory": 2**32}
AMPLE_COUNT = 12


class Setting(TypedDict):
    kind: str  # one of the four words above, or the kind of an object
    name: str
    value: str


class NamespaceSettings(TypedDict):
    settings: list[Setting]
    unread: list[str]  # what we may not read


def read_settings(run: Run, namespace: str) -> NamespaceSettings:
    """Call it through `run.shared`."""
    seen: NamespaceSettings = {"settings": [], "unread": []}

    def readable(what: str, found: list[Object] | None) -> list[Object]:
        if found is None:
            seen["unread"].append(what)
        return [each for each in found or [] if each and not OURS.fullmatch(name_of(each))]

    def one(resource: Resource, name: str, within: str | None = None) -> list[Object]:
        return readable(resource.plural, if_allowed(lambda: [run.kube.find(resource, name, within) or {}]))

    def every(resource: Resource) -> list[Object]:
        return readable(resource.plural, _items(run, resource, namespace))

    settings = seen["settings"]
    for own in one(NAMESPACES, namespace):
        settings += _of_namespace(own)
        for resource, found in run.shared(_admission).items():
            for each in readable(resource.plural, found):
                settings += _selecting(resource, each, labels_of(own))
    for account in one(SERVICE_ACCOUNTS, "default", namespace):
        for secret in account.get("imagePullSecrets") or []:
            settings.append(Setting(kind=SERVICE_ACCOUNTS.kind, name="default", value=secret.get("name", "")))
    for limit_range in every(LIMIT_RANGES):
        settings += _of_limit_range(limit_range)
    settings += map(_of_quota, every(QUOTAS))
    for resource in run.shared(_served_policies):
        for policy in every(resource):
            settings.append(Setting(kind=resource.kind, name=name_of(policy), value=_digest(policy, namespace)))
    for deployment in readable("deployments", run.shared(reads.deployments)):
        if _is_operator_told_of(deployment, namespace):
            settings.append(Setting(kind=OPERATOR, name=name_of(deployment), value=""))
    return seen


def _items(run: Run, resource: Resource, namespace: str | None = None) -> list[Object] | None:
    try:
        return if_allowed(lambda: run.kube.items(resource, namespace))
    except Absent:
        return []


def _admission(run: Run) -> dict[Resource, list[Object] | None]:
    served = each_in_background(lambda each: _items(run, each) if run.kube.serves(each) else [], ADMISSION)
    return dict(zip(ADMISSION, served, strict=True))


def _served_policies(run: Run) -> list[Resource]:
    served = each_in_background(run.kube.serves, POLICIES)
    return [resource for resource, is_served in zip(POLICIES, served, strict=True) if is_served]


def _of_namespace(namespace: Object) -> Iterator[Setting]:
    """Every label counts, since a controller that we do not know may select by any."""
    yield Setting(kind=PHASE, name=namespace.get("status", {}).get("phase", "Active"), value="")
    for key, value in sorted(labels_of(namespace).items()):
        if key != NAMESPACE_NAME:
            yield Setting(kind=LABEL, name=key, value=OWN_NAME if value == name_of(namespace) else value)
    for key, value in sorted((namespace["metadata"].get("annotations") or {}).items()):
        if ANNOTATIONS.fullmatch(key):
            yield Setting(kind=ANNOTATION, name=key, value=value)


def _selecting(resource: Resource, item: Object, labels: dict[str, str]) -> Iterator[Setting]:
    """Its webhooks, or the policy or binding itself, if they choose among namespaces. The value is the labels' keys."""
    spec = item.get("spec") or {}
    whole = {"name": name_of(item), **(spec.get("matchResources") or spec.get("matchConstraints") or {})}
    for entry in item.get("webhooks") or [whole]:
        selector = entry.get("namespaceSelector") or {}
        keys = {*(selector.get("matchLabels") or {}), *(each["key"] for each in selector.get("matchExpressions") or [])}
        if keys and matches(selector, labels):
            yield Setting(kind=resource.kind, name=entry["name"], value=", ".join(sorted(keys)))


def _of_limit_range(limit_range: Object) -> Iterator[Setting]:
    """A value is such as "Container defaultRequest cpu 10m"."""
    for limit in limit_range["spec"].get("limits") or []:
        for field in ("defaultRequest", "default", "min", "max", "maxLimitRequestRatio"):
            for resource, amount in sorted(limit.get(field, {}).items()):
                value = f"{limit['type']} {field} {resource} {amount}"
                yield Setting(kind=LIMIT_RANGES.kind, name=name_of(limit_range), value=value)


def _of_quota(quota: Object) -> Setting:
    """What it limits, and to how much only where that is nearly used up. Our small jobs take no GPU."""
    used, limited = quota.get("status", {}).get("used", {}), []
    for resource, most in sorted(quota["spec"].get("hard", {}).items()):
        is_short = quantity(most) - quantity(used.get(resource, 0)) < AMPLE.get(resource, AMPLE_COUNT)
        if is_short and "gpu" not in resource:
            limited.append(f"{resource} ({used.get(resource, 0)} of {most} used)")
        else:
            limited.append(resource)
    return Setting(kind=QUOTAS.kind, name=name_of(quota), value=", ".join(limited))


def _digest(policy: Object, namespace: str) -> str:
    """The same for two policies that differ only in naming their own namespace."""
    text = json.dumps([policy.get("spec"), policy.get("specs")], sort_keys=True)
    return hashlib.sha256(text.replace(f'"{namespace}"', OWN_NAME).encode()).hexdigest()[:8]


def _is_operator_told_of(deployment: Object, namespace: str) -> bool:
    """Whether it is an operator that runs in the namespace or names it, as one does that watches no other."""
    if not any(is_called(deployment, each.workload_pattern) for each in products.OPERATORS.values()):
        return False
    containers = deployment["spec"]["template"]["spec"]["containers"]
    words = re.findall(r"[\w-]+", str([each.get(key) for each in containers for key in ("command", "args", "env")]))
    return namespace in (deployment["metadata"].get("namespace"), *words)
