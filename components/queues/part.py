"""The teams' queues, and their right to read them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import pulumi

from seatrial import settings
from seatrial.components import access
from seatrial.components.manifests import Manifest
from seatrial.components.part import Part
from seatrial.components.queues import kinds, objects
from seatrial.components.site import ObjectRef, Site
from seatrial.devices import gpus
from seatrial.kube import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, NODES, Absent, Object
from seatrial.products.kueue import GROUP

READER = "seatrial-queues"
# These hold quotas and totals, and no job's name.
READ_BY_TEAMS = access.PolicyRule(GROUP, "clusterqueues cohorts resourceflavors workloadpriorityclasses", access.READ)


class Queues(Part):
    """Pulumi keeps them, since it would wait on Kueue's finalizers for as long as a job runs."""

    def __init__(
        self,
        site: Site,
        stack: settings.Settings,
        namespaces: Mapping[str, pulumi.Resource],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """`namespaces` are those of the teams that this update declares."""
        super().__init__("queues", site, opts, "queues", keep=True)
        common = objects.shared(stack.queues)
        self.declared: list[Object] = [{"team": None, **manifest.as_fact()} for manifest in common]  # for the facts
        made = [self._declare(manifest, []) for manifest in common]
        for name, team in stack.teams.items():
            cluster_queue, local_queue = objects.cluster_queue(name, team), objects.local_queue(name)
            home = [namespaces[name]] if name in namespaces else []
            self._declare(local_queue, [self._declare(cluster_queue, made), *home])
            self.declared += [{"team": name, **manifest.as_fact()} for manifest in (cluster_queue, local_queue)]
        for warning in weak_guarantees(stack, sum(gpus(node, "capacity") for node in site.kube.items(NODES))):
            pulumi.log.warn(warning)
        self.register_outputs({})

    def _declare(self, manifest: Manifest, after: list[pulumi.Resource]) -> pulumi.Resource:
        resource, ref = manifest.resource, ObjectRef(manifest.resource, manifest.name, manifest.namespace)
        live = self.site.live(ref)
        if live and "deletionTimestamp" in live["metadata"]:
            pulumi.log.warn(f"{ref} is being deleted, and admits nothing: run `up` again once its jobs have ended")
        if live and "spec" in manifest.fields:  # what the stack leaves out, such as stopPolicy, is the admin's
            live = live | {"spec": {key: live["spec"].get(key) for key in manifest.fields["spec"]}}
        mark = manifest.mending_mark(live)
        identity = self.named(resource, ref.name, ref.namespace, annotations=mark, after=after, wait=False)
        # The provider's own class for custom resources takes only a spec, and a priority class has none.
        return pulumi.CustomResource(
            f"kubernetes:{resource.api_version}:{resource.kind}",
            identity["resource_name"],
            {**resource.header, "metadata": identity["metadata"], **manifest.fields},
            identity["opts"],
        )


class QueueReaders(Part):
    """So that `why` and `lint` can tell a team whether a job will ever start, on any Kueue."""

    def __init__(self, site: Site, teams: Mapping[str, settings.Team], opts: pulumi.ResourceOptions | None) -> None:
        super().__init__("queue-readers", site, opts, "teams")
        name = f"{READER}-{site.stack}"  # two stacks may share an existing Kueue
        subjects = [member for team_name, team in teams.items() for member in access.members(team_name, team)]
        binding = {
            "roleRef": {"apiGroup": access.GROUP, "kind": CLUSTER_ROLES.kind, "name": name},
            "subjects": subjects,
        }
        role = self.apply(Manifest(CLUSTER_ROLES, name, None, {"rules": [READ_BY_TEAMS.as_json()]}), [])
        self.apply(Manifest(CLUSTER_ROLE_BINDINGS, name, None, binding), [role])
        self.register_outputs({})


def weak_guarantees(stack: settings.Settings, capacity: int) -> Iterator[str]:
    """Kueue admits by quota, and does not look at the nodes. `capacity` is 0 before the device plugin runs."""
    shares = sum(team.gpus or 0 for team in stack.teams.values())
    if 0 < capacity < (promised := shares + stack.queues.spare_gpus):
        yield (
            f"the queues hand out {promised} GPUs and the nodes have {capacity}: unless nodes are added, "
            "an admitted job may wait for GPUs, and an owner may not get its share back"
        )
    if shares and (unlimited := [name for name, team in stack.teams.items() if team.gpus is None]):
        yield f"without `gpus`, {', '.join(unlimited)} may take any team's share, and is never preempted"


def withdrawn_queues(site: Site) -> Iterator[ObjectRef]:
    """The queues that the stack no longer has. Kueue lets a ClusterQueue go when its last job ends."""
    for resource in kinds.DECLARED:
        with suppress(Absent):  # before the first update
            yield from (ref for ref in site.written(resource, "queues") if not site.is_declared(ref))
