"""The Kubernetes API, as raw JSON, with a deadline on every call."""

from seatrial.kube.client import Kube
from seatrial.kube.errors import Absent, Forbidden, KubeError, Refused, Unreachable
from seatrial.kube.objects import Object
from seatrial.kube.resources import (
    CLAIMS,
    CONFIG_MAPS,
    CRDS,
    DAEMON_SETS,
    DEPLOYMENTS,
    ENDPOINT_SLICES,
    EVENTS,
    JOBS,
    MUTATING_WEBHOOKS,
    NAMESPACES,
    NETWORK_POLICIES,
    NODES,
    PODS,
    SECRETS,
    SERVICES,
    STORAGE_CLASSES,
    VALIDATING_WEBHOOKS,
    Resource,
)

__all__ = [
    "CLAIMS",
    "CONFIG_MAPS",
    "CRDS",
    "DAEMON_SETS",
    "DEPLOYMENTS",
    "ENDPOINT_SLICES",
    "EVENTS",
    "JOBS",
    "MUTATING_WEBHOOKS",
    "NAMESPACES",
    "NETWORK_POLICIES",
    "NODES",
    "PODS",
    "SECRETS",
    "SERVICES",
    "STORAGE_CLASSES",
    "VALIDATING_WEBHOOKS",
    "Absent",
    "Forbidden",
    "Kube",
    "KubeError",
    "Object",
    "Refused",
    "Resource",
    "Unreachable",
]
