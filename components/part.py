"""What every part of the platform shares: how its objects are named, labelled and kept."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import pulumi
from pulumi_kubernetes.core.v1 import Namespace, Secret
from pulumi_kubernetes.meta.v1 import ObjectMetaArgsDict

from seatrial import catalog, downloads
from seatrial.components import keys
from seatrial.components.site import Claim, Site
from seatrial.kube import NAMESPACES, SECRETS, Resource
from seatrial.names import PART_LABEL, STACK_LABEL

POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"


class Identity(TypedDict):
    resource_name: str
    metadata: ObjectMetaArgsDict
    opts: pulumi.ResourceOptions


class Part(pulumi.ComponentResource):
    def __init__(
        self, name: str, site: Site, opts: pulumi.ResourceOptions | None, setting: str, *, keep: bool = False
    ) -> None:
        """`setting` is its path in the stack. With `keep`, its objects outlive its place in the stack."""
        super().__init__(f"seatrial:index:{type(self).__name__}", name, None, opts)
        self.site = site
        self._labels = {STACK_LABEL: site.stack, PART_LABEL: setting}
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
        annotations = {
            # One field manager for every run, so that a new stack can take back what an old one kept.
            "pulumi.com/patchFieldManager": "seatrial",
            # The object is known to be ours, so a field that was edited by hand is set back and fails no `up`.
            "pulumi.com/patchForce": "true",
            **({} if wait else {"pulumi.com/skipAwait": "true"}),
        }
        metadata: ObjectMetaArgsDict = {
            "name": name,
            "labels": {**(labels or {}), **self._labels},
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

    def obtain(self, files: Sequence[catalog.File]) -> list[bytes]:
        mirror = self.site.mirror.files
        if not mirror and (unpinned := [file.url for file in files if not file.sha256]):
            pulumi.log.warn(f"seatrial knows no checksum for {', '.join(unpinned)}", self)
        return [downloads.obtain(file, mirror) for file in files]

    def secret(
        self,
        name: str,
        namespace: str,
        values: pulumi.Input[keys.Values],
        *,
        after: Sequence[pulumi.Resource],
        keep: bool = False,
        kind: str = "Opaque",
        only_seeded: bool = False,
    ) -> Secret:
        """Its values are encrypted in the state, and never printed."""
        hidden: pulumi.Output[keys.Values] = pulumi.Output.secret(values)
        data = hidden.apply(lambda plain: {key: keys.encoded(value) for key, value in plain.items()})
        identity = self.named(SECRETS, name, namespace, after=after, keep=keep, ignore=["data"] * only_seeded)
        return Secret(**identity, type=kind, data=data)
