"""A controller's admission webhooks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pulumi
from pulumi_kubernetes.admissionregistration import v1 as admission
from pulumi_kubernetes.meta.v1 import LabelSelectorArgsDict

from seatrial.components.keys import encoded
from seatrial.components.part import Part
from seatrial.kube import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Resource


@dataclass(frozen=True)
class Webhook:
    name: str
    path: str
    resources: Sequence[Resource]
    operations: tuple[str, ...] = ("CREATE", "UPDATE")
    only_with_label: str = ""
    only_with_labels: Mapping[str, str] = field(default_factory=dict)  # with these values, as well
    only_in: Sequence[str] = ()  # these namespaces
    only_if: Mapping[str, str] = field(default_factory=dict)  # conditions in CEL, by name
    fail_open: bool = False
    timeout_seconds: int = 10


@dataclass(frozen=True)
class Configuration:
    name: str
    webhooks: Sequence[Webhook]
    mutating: bool = False


def declare(
    part: Part,
    configuration: Configuration,
    service: str,
    namespace: str,
    ca: str | None,
    after: Sequence[pulumi.Resource],
) -> pulumi.Resource:
    """Without a `ca` the controller writes each caBundle, and we must not own the field."""
    webhooks = [arguments(webhook, service, namespace, ca) for webhook in configuration.webhooks]
    if configuration.mutating:
        identity = part.named(MUTATING_WEBHOOKS, configuration.name, after=after)
        return admission.MutatingWebhookConfiguration(**identity, webhooks=webhooks)
    identity = part.named(VALIDATING_WEBHOOKS, configuration.name, after=after)
    return admission.ValidatingWebhookConfiguration(**identity, webhooks=webhooks)


def arguments(webhook: Webhook, service: str, namespace: str, ca: str | None) -> Any:
    """They have the same fields for both kinds of configuration."""
    client: admission.WebhookClientConfigArgsDict = {
        "service": {"name": service, "namespace": namespace, "path": webhook.path}
    }
    if ca:
        client["ca_bundle"] = encoded(ca)
    fields: admission.ValidatingWebhookArgsDict = {
        "name": webhook.name,
        "admission_review_versions": ["v1"],
        "side_effects": "None",
        "failure_policy": "Ignore" if webhook.fail_open else "Fail",
        "timeout_seconds": webhook.timeout_seconds,
        "client_config": client,
        "rules": [
            {
                "api_groups": [resource.group],
                "api_versions": [resource.api_version.rpartition("/")[2]],
                "resources": [resource.plural],
                "operations": list(webhook.operations),
                "scope": "*",
            }
            for resource in webhook.resources
        ],
    }
    if webhook.only_with_label:
        selector: LabelSelectorArgsDict = {
            "match_expressions": [{"key": webhook.only_with_label, "operator": "Exists"}]
        }
        if webhook.only_with_labels:
            selector["match_labels"] = webhook.only_with_labels
        fields["object_selector"] = selector
    if webhook.only_in:
        fields["namespace_selector"] = {
            "match_expressions": [
                {"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(webhook.only_in)}
            ]
        }
    if webhook.only_if:
        fields["match_conditions"] = [{"name": name, "expression": cel} for name, cel in webhook.only_if.items()]
    return fields
