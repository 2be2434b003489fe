"""A team: its namespace, rights, quota, network policy and pull secret."""

from collections.abc import Sequence

import pulumi
from pulumi_kubernetes.core import v1 as core
from pulumi_kubernetes.networking.v1 import NetworkPolicy, NetworkPolicyPeerArgsDict

from seatrial import jobs, settings
from seatrial.components import access
from seatrial.components.access import READ, Rule
from seatrial.components.part import Part
from seatrial.components.registry import Access
from seatrial.components.site import Site
from seatrial.kube import NETWORK_POLICIES, QUOTAS, Resource
from seatrial.names import GPU_RESOURCE, PULL_SECRET

NAME = "seatrial-team"
EDIT = f"{access.MANAGE} deletecollection"

MESH_LABELS = {
    "none": {"istio-injection": "disabled"},
    "sidecar": {"istio-injection": "enabled"},
    "ambient": {"istio.io/dataplane-mode": "ambient"},
}
# A team may see its quota, policy and role, and change none of them.
RULES = [
    Rule("", "configmaps persistentvolumeclaims pods secrets services", EDIT),
    Rule("", "pods/attach pods/exec pods/portforward", "create get"),
    Rule("", "events limitranges pods/log resourcequotas serviceaccounts", READ),
    Rule("", "namespaces", "get"),
    Rule("batch", "jobs", EDIT),
    Rule("discovery.k8s.io", "endpointslices", READ),
    Rule("kueue.x-k8s.io", "workloads", READ),
    Rule("networking.k8s.io", "networkpolicies", READ),
    Rule("scheduling.volcano.sh", "podgroups", READ),
]


class Team(Part):
    def __init__(
        self,
        name: str,
        site: Site,
        team: settings.Team,
        kinds: Sequence[jobs.JobKind],
        registry: Access | None,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__(name, site, opts, "teams")
        self.namespace = self.own_namespace(name, team.pod_security, MESH_LABELS[team.mesh])
        home = [self.namespace]
        rules = [*RULES, *(Rule(kind.group, kind.plural, EDIT) for kind in kinds)]
        if jobs.TRAIN_JOB in kinds:
            rules.append(Rule(jobs.TRAIN_JOB.group, "trainingruntimes", EDIT))
        access.grant(self, NAME, rules, access.group(team.group or f"seatrial:{name}"), name, home)

        limits = {f"requests.{GPU_RESOURCE}": team.gpus, "requests.cpu": team.cpus}
        if hard := {resource: str(most) for resource, most in limits.items() if most is not None}:
            core.ResourceQuota(**self.named(QUOTAS, NAME, name, after=home, wait=False), spec={"hard": hard})
        if team.cpus is not None:  # such a quota refuses every pod that asks for no CPU
            core.LimitRange(
                **self.named(Resource.of("v1", "LimitRange"), NAME, name, after=home),
                spec={"limits": [{"type": "Container", "default_request": {"cpu": "10m"}}]},
            )
        if team.isolated:  # no ports are named, since ranks meet on random ones
            NetworkPolicy(
                **self.named(NETWORK_POLICIES, NAME, name, after=home),
                spec={"pod_selector": {}, "policy_types": ["Ingress"], "ingress": [{"from_": [_namespace(name)]}]},
            )
        if registry:
            config = {".dockerconfigjson": registry.docker_config(name)}
            self.secret(PULL_SECRET, name, config, after=home, kind="kubernetes.io/dockerconfigjson")
        self.register_outputs({})


def _namespace(name: str) -> NetworkPolicyPeerArgsDict:
    return {"namespace_selector": {"match_labels": {"kubernetes.io/metadata.name": name}}}
