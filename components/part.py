"""What every part of the platform shares: how its objects are named, labelled and kept."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypedDict

import pulumi
from pulumi_kubernetes.core.v1 import Namespace, Secret
from pulumi_kubernetes.meta.v1 import ObjectMetaArgsDict
from pydantic.alias_generators import to_snake

from seatrial import downloads, products
from seatrial.components import keys, namespaces, ownership
from seatrial.components.manifests import CLASSES, Manifest
from seatrial.components.site import ObjectRef, Site
from seatrial.kube import NAMESPACES, SECRETS, Resource
from seatrial.names import PART_LABEL, STACK_LABEL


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
        site.parts.append(self)
        self._labels = {STACK_LABEL: site.stack, PART_LABEL: setting}
        self._keep = keep

    def named(
        self,
        resource: Resource,
        name: str,
        namespace: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        after: Sequence[pulumi.Resource] = (),
        keep: bool = False,
        wait: bool = True,
        ignore: Sequence[str] = (),
    ) -> Identity:
        """The first arguments of one of this part's objects."""
        ref = ObjectRef(resource, name, namespace)
        self.site.declare(ref)
        annotations = {**(annotations or {}), **self._annotations(ref, keep=keep or self._keep)}
        if not wait:
            annotations["pulumi.com/skipAwait"] = "true"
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

    def _annotations(self, ref: ObjectRef, *, keep: bool) -> dict[str, str]:
        annotations = {
            # One field manager for every run, so that a new stack can take back what an old one kept.
            ownership.FIELD_MANAGER_ANNOTATION: ownership.FIELD_MANAGER,
            # The object is known to be ours, so a field that was edited by hand is set back and fails no `up`.
            "pulumi.com/patchForce": "true",
        }
        if self.site.platform != ownership.STOCK_PLATFORM:
            annotations[ownership.PLATFORM_ANNOTATION] = self.site.platform
        if keep:  # a purge deletes it only if we made it
            annotations |= ownership.origin_mark(self.site.live(ref), self.site.stack)
        return annotations

    def apply(self, manifest: Manifest, after: Sequence[pulumi.Resource], *, keep: bool = False) -> pulumi.Resource:
        resource, name, namespace = manifest.resource, manifest.name, manifest.namespace
        mark = manifest.mending_mark(self.site.live(ObjectRef(resource, name, namespace)))
        identity = self.named(resource, name, namespace, annotations=mark, after=after, keep=keep, wait=False)
        fields = {to_snake(key): value for key, value in manifest.fields.items()}
        return CLASSES[resource](**identity, **fields)

    def is_adopted(self, namespace: str) -> bool:
        return ownership.origin(self.site.live(ObjectRef(NAMESPACES, namespace, None)), self.site.stack) == "adopted"

    def own_namespace(self, name: str, pod_security: str, labels: Mapping[str, str] | None = None) -> Namespace:
        """A namespace of the platform's. One that was handed over keeps its Pod Security level."""
        labels = dict(labels or {})
        if not self.is_adopted(name):
            labels[namespaces.POD_SECURITY_LABEL] = pod_security
        return self.labelled_namespace(name, labels)

    def labelled_namespace(self, name: str, labels: Mapping[str, str], optional: Collection[str] = ()) -> Namespace:
        """Always kept, since deleting a namespace deletes whatever anyone has put in it.

        An `optional` label that the stack has added goes again when the stack stops naming it.
        """
        ref = ObjectRef(NAMESPACES, name, None)
        live = self.site.live(ref)
        plan = namespaces.plan(live, {**labels, **self._labels}, self._annotations(ref, keep=True), optional)
        # Pulumi shows a namespace that is not in its state as new, whatever the cluster has.
        if live and self.is_adopted(name) and ownership.ADOPTED_BY not in ownership.annotations_of(live):
            pulumi.log.info(f"{ref} is adopted: it keeps what the stack does not name, and no purge deletes it")
        for change in plan.changes:
            pulumi.log.info(f"{ref} gets the label {change}")
        for key in plan.removals:
            pulumi.log.info(f"{ref} loses the label {key}")
        # Others' labels are declared only to keep them, so a change to those is no reason for an update.
        ignore = ["metadata.labels", "metadata.annotations"] if plan.is_settled else []
        return Namespace(
            **self.named(NAMESPACES, name, labels=plan.labels, annotations=plan.annotations, keep=True, ignore=ignore)
        )

    def obtain(self, files: Sequence[products.File]) -> list[bytes]:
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
        ignore = ["data"] if only_seeded else []
        identity = self.named(SECRETS, name, namespace, after=after, keep=keep, ignore=ignore)
        return Secret(**identity, type=kind, data=data)
