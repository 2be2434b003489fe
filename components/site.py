"""The cluster that the parts go into, and the guard that keeps them off other people's objects."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import pulumi
from pulumi_kubernetes.core.v1 import Namespace

from seatrial import products
from seatrial.components import ownership
from seatrial.components.config import reported
from seatrial.errors import SeatrialError
from seatrial.kube import Kube, Object, Resource
from seatrial.kube.objects import labels_of, name_of
from seatrial.names import PART_LABEL, STACK_LABEL
from seatrial.settings import Mirror


@dataclass(frozen=True)
class ObjectRef:
    """Names one object of the cluster."""

    resource: Resource
    name: str
    namespace: str | None

    @classmethod
    def of(cls, resource: Resource, item: Object) -> "ObjectRef":
        return cls(resource, name_of(item), item["metadata"].get("namespace"))

    def __str__(self) -> str:
        return f"{self.resource.kind} {self.name}" + (f" in {self.namespace}" if self.namespace else "")


class Site:
    def __init__(self, kube: Kube, mirror: Mirror, platform: str = ownership.STOCK_PLATFORM) -> None:
        self.platform = platform
        self.kube = kube
        self.mirror = mirror
        self.stack = pulumi.get_stack()
        self.parts: list[pulumi.Resource] = []  # those that have been declared so far
        self._declared: list[ObjectRef] = []
        self._live: dict[ObjectRef, Object | None] = {}
        self._listed: dict[tuple[Resource, str], list[ObjectRef]] = {}
        self._cleared: asyncio.Future[None] = asyncio.get_event_loop().create_future()
        self._id = ""
        self._their_cluster: pulumi.Output[str | None] | None = None

    def require_same_cluster(self, name: str, opts: pulumi.ResourceOptions) -> None:
        """For a provider that we did not make."""
        self._id, self._their_cluster = self.kube.cluster_id(), Namespace.get(name, "kube-system", opts).metadata.uid

    def image(self, image: products.Image) -> str:
        return image.reference(self.mirror.images)

    def declare(self, ref: ObjectRef) -> None:
        self._declared.append(ref)

    def is_declared(self, ref: ObjectRef) -> bool:
        return ref in self._declared

    def live(self, ref: ObjectRef) -> Object | None:
        """The object as it was before this update."""
        if ref not in self._live:
            self._live[ref] = self.kube.find(ref.resource, ref.name, ref.namespace)
        return self._live[ref]

    def written(self, resource: Resource, part: str) -> list[ObjectRef]:
        """The objects that earlier updates wrote for a part, whether or not Pulumi's state has them."""
        if (resource, part) not in self._listed:
            items = self.kube.items(resource, labels=f"{STACK_LABEL}={self.stack},{PART_LABEL}={part}")
            ours = {
                ObjectRef.of(resource, item): item for item in items if ownership.is_written_by(item, self.platform)
            }
            self._live |= ours
            self._listed[resource, part] = list(ours)
        return self._listed[resource, part]

    async def once_cleared(self, resources: list[pulumi.Resource]) -> list[pulumi.Resource]:
        """For `depends_on`: holds an object back until all are declared and none is someone else's."""
        await self._cleared
        if self._their_cluster and (found := await self._their_cluster.future()) not in (None, self._id):
            raise pulumi.RunError(
                f"the provider points at cluster {found}, but seatrial checked {self._id} at {self.kube.server}: "
                "give it the same kubeconfig and context"
            )
        return resources

    @contextmanager
    def declaring(self) -> Iterator[None]:
        """Parts are declared inside this. If it fails, nothing is written."""
        try:
            with reported():
                yield
                self._refuse_others_objects()
        except Exception as error:
            self._cleared.set_exception(error)
            self._cleared.exception()  # seen, even if no object waits for it
            raise
        self._cleared.set_result(None)

    def _refuse_others_objects(self) -> None:
        with ThreadPoolExecutor(8) as pool:
            found = pool.map(self.live, self._declared)
            owners = {
                ref: labels_of(live).get(STACK_LABEL) for ref, live in zip(self._declared, found, strict=True) if live
            }
        taken = [
            f"\n  {ref}" + (f" (of stack {owner})" if owner else "")
            for ref, owner in owners.items()
            if owner != self.stack
        ]
        if taken:
            raise SeatrialError(
                f"someone else installed these, and this stack would overwrite them:{''.join(taken)}\n"
                f"Set their part to `existing`, or hand each over with the label {STACK_LABEL}={self.stack}."
            )
