"""The whole platform, as one component."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pulumi
import pulumi_kubernetes
from pulumi_kubernetes.apps.v1 import DaemonSet

from seatrial.checks.preflight import conflicts, team_jobs
from seatrial.components import guard, leftovers, operators, readiness
from seatrial.components.charts import BUNDLES, Charted
from seatrial.components.config import reported
from seatrial.components.controller import Controller, ControllerSpec
from seatrial.components.device_plugin import DevicePlugin
from seatrial.components.facts import publish
from seatrial.components.flannel import Flannel
from seatrial.components.operators import kuberay, training
from seatrial.components.queues import kueue
from seatrial.components.queues.part import QueueReaders, Queues, withdrawn_queues
from seatrial.components.registry import Access, Registry
from seatrial.components.site import Site
from seatrial.components.team import Team, with_limits
from seatrial.components.watch import Watcher
from seatrial.errors import UsageError, suggest
from seatrial.kube import LIMIT_RANGES, NETWORK_POLICIES, ROLE_BINDINGS
from seatrial.kube.storage import default_class
from seatrial.settings import Settings
from seatrial.target import connect

CALL_SECONDS = 40  # an admission webhook may take 30


class TrainingPlatform(pulumi.ComponentResource):
    """Installs each part whose mode is `install`, on the cluster that the kubeconfig and the settings name.

    `only` narrows that to some parts, by their paths in a stack: "gpu", "operators.mpi", "teams", "facts" and so on.
    A Kubernetes provider in `opts`, or its parent's, makes the objects. It must lead to the same cluster.
    """

    namespaces: pulumi.Output[list[str]]
    registry: str | None  # its address
    storage_class: str | None

    def __init__(
        self,
        name: str,
        settings: Settings,
        opts: pulumi.ResourceOptions | None = None,
        *,
        only: Collection[str] | None = None,
        kubeconfig: str | Path | None = None,
    ) -> None:
        with reported():
            wanted = _parts(settings, only)
            site = Site(connect(settings.cluster, kubeconfig), settings.mirror, f"{pulumi.get_project()}/{name}")
            conflicts.require_none(site.kube, settings, site.stack, _teams_now(site) if "teams" in wanted else {})
        super().__init__("seatrial:index:TrainingPlatform", name, None, opts)
        if provider := self.get_provider("kubernetes:core/v1:Namespace"):
            site.require_same_cluster(name, pulumi.ResourceOptions(parent=self, provider=provider))
        providers = [provider or self._own_provider(name, kubeconfig, site.kube.context)]
        with site.declaring():
            made = self._declare(site, settings, wanted, pulumi.ResourceOptions(parent=self, providers=providers))
            parts = sorted(wanted & {"teams", "facts"})
            withdrawn = [ref for part in parts for ref in leftovers.withdrawn(site, settings, part)]
            if "queues" in wanted:
                withdrawn += withdrawn_queues(site)
        leftovers.revoke(site, withdrawn)
        if "teams" in wanted and not settings.queues.present:
            leftovers.turn_queues_off(site)
        readiness.wait_after(*made, site.kube, settings, wanted)
        self.register_outputs(
            {"namespaces": self.namespaces, "registry": self.registry, "storageClass": self.storage_class}
        )

    def _declare(
        self, site: Site, settings: Settings, wanted: set[str], part: pulumi.ResourceOptions
    ) -> tuple[list[DaemonSet], list[pulumi.CustomResource]]:
        """The DaemonSets and the Helm releases."""
        providers = {name: provider for name, provider in settings.providers().items() if name in wanted}
        charted = {
            name: Charted(name, site, BUNDLES[provider](settings), part)
            for name, provider in providers.items()
            if provider in BUNDLES
        }
        daemons = []
        if providers.get("network") == "flannel":
            daemons.append(Flannel("network", site, settings.network, part).daemons)
        if providers.get("gpu") == "device-plugin":
            daemons.append(DevicePlugin("gpu", site, settings.gpu, part).daemons)
        controllers: dict[str, Controller] = {}
        for operator, placed in settings.operators.by_name().items():
            if f"operators.{operator}" in wanted:
                needs = controllers["jobset"].definitions if operator == "trainer" and "jobset" in controllers else []
                spec = _operator_spec(operator, site, settings)
                controllers[operator] = Controller(f"operators.{operator}", spec, site, placed, part, needs)
        if "guard" in wanted:
            Controller("guard", guard.spec(), site, settings.guard, part)

        storage = settings.storage
        self.storage_class = (storage.class_name or default_class(site.kube)) if storage.present else None
        access = None
        self.registry = settings.registry.address if settings.registry.present else None
        if "registry" in wanted:
            volume_class = settings.registry.storage_class or storage.class_name
            after = pulumi.ResourceOptions(depends_on=[charted["storage"].last] if "storage" in charted else [])
            registry = Registry(
                "registry", site, settings.registry, volume_class, part.merge(after), teams=settings.teams
            )
            access = registry.access
            self.registry = access.address
            daemons += registry.daemons

        confined = part
        if "queues" in wanted:  # a team's quota grows only once Kueue holds it to its share
            confined = part.merge(pulumi.ResourceOptions(depends_on=[_kueue(site, settings, controllers, part)]))
        teams = _teams(site, settings, access, confined) if "teams" in wanted else {}
        declared = [fact for team in teams.values() for fact in team.declared]
        if "queues" in wanted:
            homes = {name: team.namespace for name, team in teams.items()}
            declared += Queues(site, settings, homes, confined).declared
        self.namespaces = pulumi.Output.all(*(team.namespace.metadata.name for team in teams.values()))
        registry_facts = {"address": self.registry, "ca": access.ca if access else None}
        if "facts" in wanted:
            outputs = {"registry": registry_facts, "storageClass": self.storage_class, "declared": declared}
            publish(site, settings, outputs, part)
        if "watch" in wanted:
            Watcher("watch", site, settings, part)
        return daemons, [each.last for each in charted.values()]

    def _own_provider(self, name: str, kubeconfig: str | Path | None, context: str | None) -> pulumi.ProviderResource:
        return pulumi_kubernetes.Provider(
            name,
            kubeconfig=str(kubeconfig or ""),  # empty, it is found anew on each run as kubectl would
            context=context,  # by name, so that a destroy does not follow the current context
            # While this stays the same, no change of context replaces the provider and all that it made.
            cluster_identifier="seatrial",
            upsert_existing_objects=True,
            enable_config_map_mutable=True,
            enable_secret_mutable=True,
            kube_client_settings={"timeout": CALL_SECONDS},  # by default a call may wait for ever
            opts=pulumi.ResourceOptions(parent=self),
        )


def _operator_spec(operator: str, site: Site, settings: Settings) -> ControllerSpec:
    if operator == "trainingOperator" and not settings.guard.present:
        limit_ranges = [each for team in settings.teams for each in site.kube.items(LIMIT_RANGES, team)]
        return training.spec(settings, limit_ranges)
    return operators.SPECS[operator](settings)


def _kueue(
    site: Site, settings: Settings, operators: Mapping[str, Controller], part: pulumi.ResourceOptions
) -> Controller:
    """After the operators' CRDs: it would notice a later one only minutes on."""
    definitions = [definition for operator in operators.values() for definition in operator.definitions]
    return Controller("queues", kueue.spec(settings, with_limits(site)), site, settings.queues, part, definitions)


def _teams(site: Site, settings: Settings, access: Access | None, part: pulumi.ResourceOptions) -> dict[str, Team]:
    """Those that the stack has. One that has left it keeps only its limits."""
    kinds, ray_operator = settings.operators.kinds(), kuberay.operator_pods(site.kube, settings)
    teams = {}
    for name, team in settings.teams.items():
        ceiling, openings = settings.queues.gpu_ceiling(name, settings.teams), kuberay.openings(name, ray_operator)
        teams[name] = Team(name, site, team, kinds, access, part, gpu_ceiling=ceiling, openings=openings)
    for name in sorted(with_limits(site) - teams.keys()):
        Team(name, site, None, kinds, None, part)
    if teams and settings.queues.present:
        QueueReaders(site, settings.teams, part)
    return teams


def _teams_now(site: Site) -> dict[str, team_jobs.TeamState]:
    with_access, isolated = (
        {ref.namespace for ref in site.written(resource, "teams") if ref.namespace}
        for resource in (ROLE_BINDINGS, NETWORK_POLICIES)
    )
    return team_jobs.observe(site.kube, site.stack, with_access=with_access, isolated=isolated)


def _parts(settings: Settings, only: Collection[str] | None) -> set[str]:
    installed = {"teams", "facts", *(name for name, part in settings.parts().items() if part.installed)}
    if only is None:
        return installed
    wanted = {only} if isinstance(only, str) else set(only)
    if unknown := sorted(wanted - installed):
        raise UsageError(f"these settings install no part {unknown[0]}; {suggest(unknown[0], installed)}")
    if "teams" in wanted and settings.teams and "registry" in installed - wanted:
        raise UsageError("the teams need the registry's login: name both `teams` and `registry` in `only`")
    return wanted
