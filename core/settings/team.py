"""A team: its namespace, quotas and isolation."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from seatrial import meshes
from seatrial.settings.amounts import Bytes, BytesOrZero
from seatrial.settings.base import Name, Section, Text
from seatrial.settings.check import Key, LabelValue

Count = Annotated[int, Field(ge=0, strict=True)]
Port = Annotated[int, Field(ge=1, le=65535, strict=True)]


def _not_the_stacks(key: str) -> str:
    if key.startswith("pod-security.kubernetes.io/enforce"):
        raise ValueError("would change what the team's pods may do: use podSecurity")
    if key in meshes.NAMESPACE_KEYS:
        raise ValueError("would change whether the team's pods are in the mesh: use mesh")
    if key == "kubernetes.io/metadata.name":
        raise ValueError("is set by Kubernetes, and network policies know a namespace by it")
    return key


class Source(Section):
    """Pods that may connect to an isolated team's. Their namespace is named, since labels can be given to any."""

    namespace: Name
    pod_labels: Annotated[dict[Key, LabelValue], Field(min_length=1)] | None = None  # else all of its pods
    ports: Annotated[list[Port], Field(min_length=1)] | None = None  # of TCP; else every port

    @model_validator(mode="before")
    @classmethod
    def _bare_namespace(cls, value: Any) -> Any:
        return {"namespace": value} if isinstance(value, str) else value

    def covers(self, other: "Source") -> bool:
        has_its_pods = (self.pod_labels or {}).items() <= (other.pod_labels or {}).items()
        has_its_ports = not self.ports or (other.ports is not None and set(other.ports) <= set(self.ports))
        return self.namespace == other.namespace and has_its_pods and has_its_ports


class Team(Section):
    group: Text | None = None
    """The group whose members may run jobs in the namespace. The default is `seatrial:NAME`."""
    gpus: Count | None = None
    """A quota on its GPU requests. With [`queues`](queues.md), this is its guaranteed share instead."""
    borrow_gpus: Count | None = None
    """With `queues`: the most GPUs that it may borrow. By default it may borrow all that are idle."""
    lend_gpus: Count | None = None
    """With `queues`: the most of its own GPUs that others may borrow. By default they may borrow all."""
    cpus: Count | None = None
    """A quota on requests, in whole cores. With it, a container that asks for none is given 10m."""
    memory: Bytes | None = None
    """A quota on requests, such as `512Gi`. With it, a container that asks for none is given 16Mi."""
    storage: BytesOrZero | None = None
    """A quota on the sum of its claims, such as `10Ti`."""
    labels: dict[Annotated[Key, AfterValidator(_not_the_stacks)], LabelValue] = {}
    """Labels for its namespace. Those of Pod Security's level, of Istio and of seatrial are refused."""
    mesh: Literal["none", "sidecar", "ambient"] = "none"
    """Whether the namespace is in the mesh: `none`, `sidecar` or `ambient`."""
    pod_security: Literal["restricted", "baseline", "privileged"] = "baseline"
    """The Pod Security level: `restricted`, `baseline` or `privileged`. Sidecars need `privileged` unless Istio has
    its CNI plugin."""
    isolated: bool = True
    """Only the team's own pods may connect to its pods, on any port. Flannel alone enforces no policy: add
    kube-router's firewall, as the lab does."""
    allow_from: list[Source] = []
    """Who else may connect to an isolated team's pods. Each is a namespace's name, or `{namespace, podLabels, ports}`
    for only some of its pods or some TCP ports."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.allow_from and not self.isolated:
            raise ValueError("allowFrom is for an isolated team: without isolation, every pod may connect")
        if self.gpus is None and (self.borrow_gpus is not None or self.lend_gpus is not None):
            raise ValueError("borrowGpus and lendGpus need gpus, the team's own share")
        if (self.lend_gpus or 0) > (self.gpus or 0):
            raise ValueError("lendGpus is more than gpus")
        return self

    def group_in(self, namespace: str) -> str:
        return self.group or f"seatrial:{namespace}"
