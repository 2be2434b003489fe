"""A team's objects as plain manifests, which go both to Pulumi and into the facts."""

from collections.abc import Mapping, Sequence

from seatrial import meshes, workloads
from seatrial.components import access
from seatrial.components.access import READ, PolicyRule
from seatrial.components.manifests import Manifest
from seatrial.components.namespaces import POD_SECURITY_LABEL
from seatrial.devices import GPU_QUOTA_KEY
from seatrial.kube import LIMIT_RANGES, NETWORK_POLICIES, QUOTAS, Object
from seatrial.settings import Team
from seatrial.settings.amounts import canonical
from seatrial.settings.team import Source

NAME = "seatrial-team"
PRIORITY_QUOTA = "seatrial-no-system-priority"
SYSTEM_CLASSES = ["system-cluster-critical", "system-node-critical"]
# What confines a team's pods. These outlive the team's place in the stack, as its pods do.
LIMITS = (QUOTAS, LIMIT_RANGES, NETWORK_POLICIES)
EDIT = f"{access.MANAGE} deletecollection"
DEFAULT_REQUESTS = {"cpu": "10m", "memory": "16Mi"}

MESH_OFF = {meshes.ISTIO_INJECTION: "disabled", meshes.ISTIO_DATAPLANE: "none"}
# A team may see its quota, policy and role, and change none of them.
RULES = [
    PolicyRule("", "configmaps persistentvolumeclaims pods secrets services", EDIT),
    PolicyRule("", "pods/attach pods/exec pods/portforward", "create get"),
    PolicyRule("", "events limitranges pods/log resourcequotas serviceaccounts", READ),
    PolicyRule("", "namespaces", "get"),
    PolicyRule("apps", "deployments replicasets statefulsets", READ),
    PolicyRule("batch", "jobs", EDIT),
    PolicyRule("discovery.k8s.io", "endpointslices", READ),
    PolicyRule("kueue.x-k8s.io", "localqueues workloads", READ),
    PolicyRule("networking.k8s.io", "networkpolicies", READ),
    PolicyRule(access.GROUP, "rolebindings roles", "get", NAME),
    PolicyRule("scheduling.volcano.sh", "podgroups", READ),
    # For `why`: the kinds of job whose operators the stack does not install.
    *(PolicyRule(kind.group, kind.plural, READ) for kind in workloads.KINDS if "." in kind.group and not kind.operator),
]


def namespace_labels(team: Team, live_labels: Mapping[str, str], *, is_adopted: bool) -> dict[str, str]:
    """An adopted namespace gets only what the stack spells out, and none of the defaults."""
    labels = dict(team.labels)
    if not is_adopted or "pod_security" in team.model_fields_set:
        labels[POD_SECURITY_LABEL] = team.pod_security
    if not is_adopted or "mesh" in team.model_fields_set:
        labels |= {key: off for key, off in MESH_OFF.items() if key in live_labels}
        labels |= meshes.NAMESPACE_LABELS[team.mesh]
    return labels


def rights(name: str, team: Team, kinds: Sequence[workloads.Workload]) -> tuple[Manifest, Manifest]:
    rules = [*RULES, *(PolicyRule(kind.group, kind.plural, EDIT) for kind in kinds)]
    if workloads.TRAIN_JOB in kinds:
        rules.append(PolicyRule(workloads.TRAIN_JOB.group, "trainingruntimes", EDIT))
    return access.role_for(NAME, name, rules, access.members(name, team))


def limits(
    name: str, team: Team, *, is_isolated: bool, other_ranges: Sequence[Object], gpu_ceiling: int | None = None
) -> list[Manifest]:
    """`other_ranges` are the LimitRanges that someone else has put in the namespace."""
    system = {"scopeName": "PriorityClass", "operator": "In", "values": SYSTEM_CLASSES}
    no_system_pods = {"hard": {"pods": "0"}, "scopeSelector": {"matchExpressions": [system]}}
    made = [Manifest(QUOTAS, PRIORITY_QUOTA, name, {"spec": no_system_pods})]

    counts = {GPU_QUOTA_KEY: team.gpus if gpu_ceiling is None else gpu_ceiling, "requests.cpu": team.cpus}
    sizes = {"requests.memory": team.memory, "requests.storage": team.storage}
    hard = {resource: canonical(most) for resource, most in counts.items() if most is not None}
    hard |= {resource: most for resource, most in sizes.items() if most is not None}
    if hard:
        made.append(Manifest(QUOTAS, NAME, name, {"spec": {"hard": hard}}))
    # A quota on CPU or memory refuses every pod that asks for none. Of two defaults either may win, and ours may be
    # too low.
    defaults = {
        resource: amount
        for resource, amount in DEFAULT_REQUESTS.items()
        if f"requests.{resource}" in hard and not any(_has_default(each, resource) for each in other_ranges)
    }
    if defaults:
        default = {"type": "Container", "defaultRequest": defaults}
        made.append(Manifest(LIMIT_RANGES, NAME, name, {"spec": {"limits": [default]}}))
    if is_isolated:  # its own pods may use any port, since ranks meet on random ones
        ingress = [_ingress_from(source) for source in (Source(namespace=name), *team.allow_from)]
        policy = {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": ingress}
        made.append(Manifest(NETWORK_POLICIES, NAME, name, {"spec": policy}))
    return made


def _has_default(limit_range: Object, resource: str) -> bool:
    return any(resource in limit.get("defaultRequest", {}) for limit in limit_range["spec"].get("limits") or [])


def _ingress_from(source: Source) -> Object:
    peer = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": source.namespace}}}
    if source.pod_labels:  # in the same peer, so that both must match
        peer["podSelector"] = {"matchLabels": source.pod_labels}
    rule: Object = {"from": [peer]}
    if source.ports:
        rule["ports"] = [{"protocol": "TCP", "port": port} for port in source.ports]
    return rule
