"""The cluster that the parts go into, and the guard that keeps them off other people's objects."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import pulumi
from pulumi_kubernetes.core.v1 import Namespace

from seatrial import catalog
from seatrial.components.config import reported
from seatrial.errors import SeatrialError
from seatrial.kube import Kube, Resource
from seatrial.kube.objects import labels_of
from seatrial.names import STACK_LABEL
from seatrial.settings import Mirror


@dataclass(frozen=True)
class Claim:
    resource: Resource
    name: str
    namespace: str | None

    def __str__(self) -> str:
        return f"{self.resource.kind} {self.name}" + (f" in {self.namespace}" if self.namespace else "")


class Site:
    def __init__(self, kube: Kube, mirror: Mirror) -> None:
        self.kube = kube
        self.mirror = mirror
        self.stack = pulumi.get_stack()
        self._claims: list[Claim] = []
        self._cleared: asyncio.Future[None] = asyncio.get_event_loop().create_future()
        self._id = ""
        self._their_cluster: pulumi.Output[str | None] | None = None

    def require_same_cluster(self, name: str, opts: pulumi.ResourceOptions) -> None:
        """For a provider that we did not make."""
        self._id, self._their_cluster = self.kube.cluster_id(), Namespace.get(name, "kube-system", opts).metadata.uid

    def image(self, image: catalog.Image) -> str:
        return image.reference(self.mirror.images)

    def claim(self, claim: Claim) -> None:
        self._claims.append(claim)

    async def once_cleared(self, resources: list[pulumi.Resource]) -> list[pulumi.Resource]:
        """For `depends_on`: holds an object back until all are declared and none is someone else's."""
        await self._cleared
        if self._their_cluster and (found := await self._their_cluster.future()) not in (None, self._id):
            raise pulumi.RunError(
                f"the provider leads to cluster {found}, and seatrial has examined {self._id} at {self.kube.server}: "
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
            found = pool.map(lambda claim: self.kube.find(claim.resource, claim.name, claim.namespace), self._claims)
            owners = {
                claim: labels_of(live).get(STACK_LABEL) for claim, live in zip(self._claims, found, strict=True) if live
            }
        taken = [
            f"\n  {claim}" + (f" (of stack {owner})" if owner else "")
            for claim, owner in owners.items()
            if owner != self.stack
        ]
        if taken:
            raise SeatrialError(
                f"someone else installed these, and this stack would overwrite them:{''.join(taken)}\n"
                f"Set their part to `existing`, or hand each over with the label {STACK_LABEL}={self.stack}."
            )
