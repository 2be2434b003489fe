"""A team: its namespace, rights, quota, network policy and pull secret."""

from collections.abc import Sequence

import pulumi
from pulumi_kubernetes.core.v1 import ServiceAccount

from seatrial import logins, settings, workloads
from seatrial.components import team_objects
from seatrial.components.manifests import Manifest
from seatrial.components.part import Part
from seatrial.components.registry import Access
from seatrial.components.site import ObjectRef, Site
from seatrial.components.team_objects import LIMITS, NAME
from seatrial.kube import LIMIT_RANGES, NAMESPACES, NETWORK_POLICIES, SERVICE_ACCOUNTS, Object
from seatrial.kube.objects import labels_of, name_of
from seatrial.names import PULL_SECRET


class Team(Part):
    def __init__(
        self,
        name: str,
        site: Site,
        team: settings.Team | None,
        kinds: Sequence[workloads.Workload],
        registry: Access | None,
        opts: pulumi.ResourceOptions | None = None,
        *,
        gpu_ceiling: int | None = None,
        openings: Sequence[Manifest] = (),
    ) -> None:
        """With no `team`, it has left the stack. Its pods may still run, so its limits stay as they are.

        `gpu_ceiling` is its quota where it may borrow. `openings` are more network policies, for an isolated team.
        """
        super().__init__(name, site, opts, "teams")
        self.declared: list[Object] = []  # for the facts
        self._gpu_ceiling, self._openings = gpu_ceiling, openings
        if team:
            self._declare(name, team, kinds, registry)
        else:
            self._keep_limits(name)
        self.register_outputs({})

    def _declare(
        self, name: str, team: settings.Team, kinds: Sequence[workloads.Workload], registry: Access | None
    ) -> None:
        site, is_adopted = self.site, self.is_adopted(name)
        live = site.live(ObjectRef(NAMESPACES, name, None))
        labels = team_objects.namespace_labels(team, labels_of(live) if live else {}, is_adopted=is_adopted)
        self.namespace = self.labelled_namespace(name, labels, optional=team.labels)
        home: list[pulumi.Resource] = [self.namespace]

        is_isolated = team.isolated
        if is_adopted and "isolated" not in team.model_fields_set:
            is_isolated = site.live(ObjectRef(NETWORK_POLICIES, NAME, name)) is not None
            if not is_isolated:
                pulumi.log.info(f"Namespace {name} was adopted, so it is not isolated until its team has `isolated`")
        other_ranges = [each for each in site.kube.items(LIMIT_RANGES, name) if name_of(each) != NAME]
        limits = team_objects.limits(
            name, team, is_isolated=is_isolated, other_ranges=other_ranges, gpu_ceiling=self._gpu_ceiling
        )
        if is_isolated:  # alone, an opening would close the pods that it selects to everyone else
            limits += self._openings
        # The defaults come first, or for a moment a new quota would refuse the pods that ask for nothing.
        defaults = [self.apply(each, home, keep=True) for each in limits if each.resource == LIMIT_RANGES]
        confined = [self.apply(each, home + defaults, keep=True) for each in limits if each.resource != LIMIT_RANGES]
        role, binding = team_objects.rights(name, team, kinds)
        self.apply(binding, [self.apply(role, home), *confined])  # nobody gets in before the limits hold
        account = self.named(SERVICE_ACCOUNTS, logins.account_of(name), logins.NAMESPACE, wait=False)
        ServiceAccount(**account, automount_service_account_token=False)
        if registry:
            self.secret(PULL_SECRET, name, registry.secret_of(name), after=home, kind="kubernetes.io/dockerconfigjson")

        manifests = [role, binding, *limits]
        if labels:
            manifests.append(Manifest(NAMESPACES, name, None, {"metadata": {"labels": labels}}))
        self.declared = [{"team": name, **manifest.as_fact()} for manifest in manifests]

    def _keep_limits(self, name: str) -> None:
        for ref in _limits(self.site):
            if ref.namespace == name and (live := self.site.live(ref)):
                self.apply(Manifest(ref.resource, ref.name, name, {"spec": live["spec"]}), [], keep=True)


def with_limits(site: Site) -> set[str]:
    """The namespaces in which an earlier update has left a team's limits."""
    return {ref.namespace for ref in _limits(site) if ref.namespace}


def _limits(site: Site) -> list[ObjectRef]:
    return [ref for resource in LIMITS for ref in site.written(resource, "teams")]
