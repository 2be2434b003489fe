"""Objects that grant or limit access. They are written in the API's own spelling, and held to it exactly."""

from collections.abc import Callable
from dataclasses import dataclass

import pulumi
from pulumi_kubernetes.core.v1 import LimitRange, ResourceQuota
from pulumi_kubernetes.networking.v1 import NetworkPolicy
from pulumi_kubernetes.rbac.v1 import ClusterRole, ClusterRoleBinding, Role, RoleBinding

from seatrial.components.ownership import annotations_of
from seatrial.kube import (
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    LIMIT_RANGES,
    NETWORK_POLICIES,
    QUOTAS,
    ROLE_BINDINGS,
    ROLES,
    Object,
    Resource,
)

MENDED = "seatrial.dev/mended"

CLASSES: dict[Resource, Callable[..., pulumi.CustomResource]] = {
    CLUSTER_ROLES: ClusterRole,
    CLUSTER_ROLE_BINDINGS: ClusterRoleBinding,
    LIMIT_RANGES: LimitRange,
    NETWORK_POLICIES: NetworkPolicy,
    QUOTAS: ResourceQuota,
    ROLES: Role,
    ROLE_BINDINGS: RoleBinding,
}


@dataclass(frozen=True)
class Manifest:
    resource: Resource
    name: str
    namespace: str | None
    fields: Object  # all but its kind, name and namespace

    def as_fact(self) -> Object:
        fact: Object = {**self.resource.header, "name": self.name, "fields": self.fields}
        if self.namespace:
            fact["namespace"] = self.namespace
        return fact

    def mending_mark(self, live: Object | None) -> dict[str, str]:
        """An annotation that changes when the live object differs, and so makes Pulumi write the object again.

        A refresh compares only the fields that we declared. It does not see a rule or a subject that was added.
        """
        if live is None:
            return {}
        if any(live.get(key) != value for key, value in self.fields.items()):
            return {MENDED: live["metadata"]["resourceVersion"]}
        return {key: value for key, value in annotations_of(live).items() if key == MENDED}
