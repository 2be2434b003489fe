"""Service accounts and what they may do."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
from pulumi_kubernetes.core.v1 import ServiceAccount
from pulumi_kubernetes.rbac import v1 as rbac

from seatrial import logins
from seatrial.components.manifests import Manifest
from seatrial.components.part import Part
from seatrial.kube import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, ROLE_BINDINGS, ROLES, SERVICE_ACCOUNTS, Object
from seatrial.settings import Team

GROUP = "rbac.authorization.k8s.io"
EVERYONE = "system:authenticated"
READ = "get list watch"
MANAGE = "create delete get list patch update watch"


@dataclass(frozen=True)
class PolicyRule:
    """Resources, verbs and names are words with spaces between them."""

    group: str
    resources: str
    verbs: str
    names: str = ""

    def arguments(self) -> rbac.PolicyRuleArgs:
        return rbac.PolicyRuleArgs(
            api_groups=[self.group],
            resources=self.resources.split(),
            verbs=self.verbs.split(),
            resource_names=self.names.split() or None,
        )

    def as_json(self) -> Object:
        rule = {"apiGroups": [self.group], "resources": self.resources.split(), "verbs": self.verbs.split()}
        if self.names:
            rule["resourceNames"] = self.names.split()
        return rule


def members(name: str, team: Team) -> list[Object]:
    """The subjects that act for a team: its group, and the account of its short-lived logins."""
    return [
        {"apiGroup": GROUP, "kind": "Group", "name": team.group_in(name)},
        {"kind": "ServiceAccount", "name": logins.account_of(name), "namespace": logins.NAMESPACE},
    ]


def role_for_groups(
    name: str, namespace: str, rules: Sequence[PolicyRule], groups: Sequence[str]
) -> tuple[Manifest, Manifest]:
    return role_for(name, namespace, rules, [{"apiGroup": GROUP, "kind": "Group", "name": each} for each in groups])


def role_for(
    name: str, namespace: str, rules: Sequence[PolicyRule], subjects: Sequence[Object]
) -> tuple[Manifest, Manifest]:
    """A role and its binding."""
    binding: Object = {"roleRef": {"apiGroup": GROUP, "kind": "Role", "name": name}}
    if subjects:  # the API server drops an empty list
        binding["subjects"] = list(subjects)
    role = Manifest(ROLES, name, namespace, {"rules": [rule.as_json() for rule in rules]})
    return role, Manifest(ROLE_BINDINGS, name, namespace, binding)


def group(name: str) -> rbac.SubjectArgs:
    return rbac.SubjectArgs(api_group=GROUP, kind="Group", name=name)


def grant(
    part: Part,
    name: str,
    rules: Sequence[PolicyRule],
    subject: rbac.SubjectArgs,
    namespace: str | None = None,
    after: Sequence[pulumi.Resource] = (),
) -> pulumi.Resource:
    """A role and its binding: in one namespace, or else for the whole cluster."""
    role_type, binding_type = (
        (rbac.Role, rbac.RoleBinding) if namespace else (rbac.ClusterRole, rbac.ClusterRoleBinding)
    )
    roles, bindings = (ROLES, ROLE_BINDINGS) if namespace else (CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS)
    role = role_type(**part.named(roles, name, namespace, after=after), rules=[rule.arguments() for rule in rules])
    return binding_type(
        **part.named(bindings, name, namespace, after=[role]),
        role_ref={"api_group": GROUP, "kind": roles.kind, "name": name},
        subjects=[subject],
    )


def account(
    part: Part,
    name: str,
    namespace: str,
    after: Sequence[pulumi.Resource],
    rules: Sequence[PolicyRule],
    local_rules: Sequence[PolicyRule] = (),
) -> list[pulumi.Resource]:
    """A service account, with `rules` everywhere and `local_rules` in its own namespace."""
    identity = part.named(SERVICE_ACCOUNTS, name, namespace, after=after, wait=False)
    made: list[pulumi.Resource] = [ServiceAccount(**identity)]
    subject = rbac.SubjectArgs(kind="ServiceAccount", name=name, namespace=namespace)
    if rules:
        made.append(grant(part, name, rules, subject))
    if local_rules:
        made.append(grant(part, name, local_rules, subject, namespace, after))
    return made
