"""Finds the stack's objects by their labels, since Pulumi's state may be lost, or lag after a kill."""

import asyncio
from collections.abc import Callable, Iterator

import pulumi

from seatrial.components import ownership
from seatrial.components.config import reported
from seatrial.components.queues.release import Release
from seatrial.components.site import ObjectRef, Site
from seatrial.components.team_objects import LIMITS
from seatrial.kube import (
    ADMISSION_POLICIES,
    ADMISSION_POLICY_BINDINGS,
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    CONFIG_MAPS,
    DAEMON_SETS,
    DEPLOYMENTS,
    MUTATING_WEBHOOKS,
    ROLE_BINDINGS,
    ROLES,
    SECRETS,
    SERVICE_ACCOUNTS,
    SERVICES,
    VALIDATING_WEBHOOKS,
    Kube,
    Object,
    Resource,
)
from seatrial.kube.objects import labels_of
from seatrial.names import PART_LABEL, STACK_LABEL
from seatrial.settings import Settings

ACCESS = (ROLE_BINDINGS, ROLES, SECRETS, SERVICE_ACCOUNTS)
# In the order in which they go: no request may meet a webhook that nothing serves.
REMOVED_BY_DOWN = (
    MUTATING_WEBHOOKS,
    VALIDATING_WEBHOOKS,
    ADMISSION_POLICY_BINDINGS,
    ADMISSION_POLICIES,
    DEPLOYMENTS,
    DAEMON_SETS,
    SERVICES,
    CONFIG_MAPS,
    CLUSTER_ROLE_BINDINGS,
    CLUSTER_ROLES,
    *ACCESS,
)


def selector(stack: str, settings: Settings) -> str:
    """A part that has been handed over may still carry our labels."""
    handed_over = [name for name, part in settings.parts().items() if part.mode == "existing"]
    return ",".join([f"{STACK_LABEL}={stack}", *(f"{PART_LABEL}!={name}" for name in handed_over)])


def withdrawn(site: Site, settings: Settings, part: str) -> Iterator[ObjectRef]:
    """The access that the stack no longer grants, and the limits that a team in the stack no longer has."""
    for resource in (*ACCESS, *LIMITS):
        for ref in site.written(resource, part):
            if not site.is_declared(ref) and (resource in ACCESS or ref.namespace in settings.teams):
                yield ref


def revoke(site: Site, refs: list[ObjectRef]) -> None:
    """Deletes them once the whole stack has been found to fit the cluster. A preview only names them."""

    async def delete() -> None:
        await site.once_cleared([])
        for ref in refs:
            if pulumi.runtime.is_dry_run():
                pulumi.log.warn(f"{ref} is no longer in the stack, and will be deleted")
                continue
            with reported():
                await asyncio.to_thread(site.kube.delete, ref.resource, ref.name, ref.namespace)
            pulumi.log.info(f"{ref} is no longer in the stack, and was deleted")

    deleting: pulumi.Input[None] = delete()
    pulumi.Output.from_input(deleting)  # Pulumi ends only when every output has its value


def turn_queues_off(site: Site) -> None:
    """Pulumi deletes only after the program has ended, and the jobs can be handed back only once Kueue is gone."""
    said: list[str] = []
    release = Release(site.kube, site.stack, site.platform, said.append)

    async def run() -> None:
        await site.once_cleared([])
        with reported():
            if await asyncio.to_thread(release.is_due):
                await asyncio.to_thread(release.turn_off)
        for line in said:
            pulumi.log.info(line)

    if not pulumi.runtime.is_dry_run():
        running: pulumi.Input[None] = run()
        pulumi.Output.from_input(running)  # Pulumi ends only when every output has its value


def remove(kube: Kube, stack: str, settings: Settings, say: Callable[[str], None]) -> None:
    """Deletes what a destroy would have, had its state known of it."""
    for resource in filter(kube.serves, REMOVED_BY_DOWN):
        for item in kube.items(resource, labels=selector(stack, settings)):
            if ownership.is_written_by(item, ownership.STOCK_PLATFORM) and not _is_kept(resource, item):
                ref = ObjectRef.of(resource, item)
                say(f"Deleting {ref}, which Pulumi's state did not have")
                kube.delete(resource, ref.name, ref.namespace)
    release = Release(kube, stack, ownership.STOCK_PLATFORM, say)
    if settings.queues.mode != "existing" and release.is_due():
        release.after_down()


def _is_kept(resource: Resource, item: Object) -> bool:
    part = labels_of(item).get(PART_LABEL)
    is_marked = bool(ownership.annotations_of(item).keys() & {ownership.MADE_BY, ownership.ADOPTED_BY})
    return is_marked or part == "network" or (part == "registry" and resource == SECRETS)
