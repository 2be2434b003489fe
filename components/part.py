"""What every part of the platform shares: how its objects are named, labelled and kept."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import pulumi
from pulumi_kubernetes.core.v1 import Namespace, TolerationArgsDict
from pulumi_kubernetes.meta.v1 import ObjectMetaArgsDict

from seatrial.components.site import Claim, Site
from seatrial.kube import NAMESPACES, Resource
from seatrial.names import STACK_LABEL
from seatrial.settings import Placed

POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"


class Identity(TypedDict):
    resource_name: str
    metadata: ObjectMetaArgsDict
    opts: pulumi.ResourceOptions


class Part(pulumi.ComponentResource):
    def __init__(self, name: str, site: Site, opts: pulumi.ResourceOptions | None, *, keep: bool = False) -> None:
        """With `keep`, all its objects stay in the cluster when the part leaves the stack."""
        super().__init__(f"seatrial:index:{type(self).__name__}", name, None, opts)
        self.site = site
        self._keep = keep

    def named(
        self,
        resource: Resource,
        name: str,
        namespace: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        after: Sequence[pulumi.Resource] = (),
        keep: bool = False,
        wait: bool = True,
        ignore: Sequence[str] = (),
    ) -> Identity:
        """The first arguments of one of this part's objects."""
        self.site.claim(Claim(resource, name, namespace))
        # One field manager for every run, so that a new stack can take back what an old one kept.
        annotations = {"pulumi.com/patchFieldManager": "seatrial"} | ({} if wait else {"pulumi.com/skipAwait": "true"})
        metadata: ObjectMetaArgsDict = {
            "name": name,
            "labels": {**(labels or {}), STACK_LABEL: self.site.stack},
            "annotations": annotations,
        }
        if namespace:
            metadata["namespace"] = namespace
        opts = pulumi.ResourceOptions(
            parent=self,
            depends_on=pulumi.Output.from_input(self.site.once_cleared(list(after))),
            retain_on_delete=keep or self._keep,
            ignore_changes=list(ignore),
        )
        return {"resource_name": f"{namespace}/{name}" if namespace else name, "metadata": metadata, "opts": opts}

    def own_namespace(self, name: str, pod_security: str, labels: Mapping[str, str] | None = None) -> Namespace:
        """Always kept, since deleting a namespace deletes whatever anyone has put in it."""
        labels = {POD_SECURITY_LABEL: pod_security, **(labels or {})}
        return Namespace(**self.named(NAMESPACES, name, labels=labels, keep=True))


def tolerations(part: Placed) -> list[TolerationArgsDict]:
    return [TolerationArgsDict(**each.model_dump(exclude_none=True)) for each in part.tolerations]  # type: ignore[typeddict-item]
