"""The whole platform, as one component."""

import pulumi
import pulumi_kubernetes
from pulumi_kubernetes.apps.v1 import DaemonSet

from seatrial.checks import conflicts
from seatrial.components import guard, operators, readiness
from seatrial.components.config import reported
from seatrial.components.controller import Controller
from seatrial.components.device_plugin import DevicePlugin
from seatrial.components.facts import publish
from seatrial.components.flannel import Flannel
from seatrial.components.registry import Registry
from seatrial.components.site import Site
from seatrial.components.team import Team
from seatrial.kube.storage import default_class
from seatrial.settings import Settings
from seatrial.target import connect


class TrainingPlatform(pulumi.ComponentResource):
    """Installs each part whose mode is `install`, on the cluster that KUBECONFIG and the settings name."""

    namespaces: pulumi.Output[list[str]]
    registry: str | None  # its address
    storage_class: str | None

    def __init__(self, name: str, settings: Settings, opts: pulumi.ResourceOptions | None = None) -> None:
        with reported():
            site = Site(connect(settings.cluster), settings.mirror)
            conflicts.require_none(site.kube, settings, site.stack)
        super().__init__("seatrial:index:TrainingPlatform", name, None, opts)
        provider = self._own_provider(name, site.kube.context)
        with site.declaring():
            daemons = self._declare(site, settings, pulumi.ResourceOptions(parent=self, providers=[provider]))
        readiness.wait_after(daemons, site.kube, settings)
        self.register_outputs(
            {"namespaces": self.namespaces, "registry": self.registry, "storageClass": self.storage_class}
        )

    def _declare(self, site: Site, settings: Settings, part: pulumi.ResourceOptions) -> list[DaemonSet]:
        daemons = []
        if settings.network.installed:
            daemons.append(Flannel("network", site, settings.network, part).daemons)
        if settings.gpu.installed:
            daemons.append(DevicePlugin("gpu", site, settings.gpu, part).daemons)
        controllers: dict[str, Controller] = {}
        for operator, placed in settings.operators.by_name().items():
            if placed.installed:
                needs = controllers["jobset"].definitions if operator == "trainer" and "jobset" in controllers else []
                controllers[operator] = Controller(
                    f"operators.{operator}", operators.SPECS[operator](settings), site, placed, part, needs
                )
        if settings.guard.installed:
            Controller("guard", guard.spec(), site, settings.guard, part)

        storage = settings.storage
        self.storage_class = (storage.class_name or default_class(site.kube)) if storage.present else None
        access = None
        if settings.registry.installed:
            volume_class = settings.registry.storage_class or storage.class_name
            registry = Registry("registry", site, settings.registry, volume_class, part)
            access = registry.access
            daemons += registry.daemons
        self.registry = access.address if access else settings.registry.address if settings.registry.present else None

        kinds = settings.operators.kinds()
        teams = [Team(namespace, site, team, kinds, access, part) for namespace, team in settings.teams.items()]
        self.namespaces = pulumi.Output.all(*(team.namespace.metadata.name for team in teams))
        registry_facts = {"address": self.registry, "ca": access.ca if access else None}
        publish(site, settings, {"registry": registry_facts, "storageClass": self.storage_class}, part)
        return daemons

    def _own_provider(self, name: str, context: str | None) -> pulumi_kubernetes.Provider:
        """Never the caller's: it might lead to another cluster than the one that we have just examined."""
        return pulumi_kubernetes.Provider(
            name,
            kubeconfig="",  # found anew on each run as kubectl would, and never stored
            context=context,  # by name, so that a destroy does not follow the current context
            # While this stays the same, no change of context replaces the provider and all that it made.
            cluster_identifier="seatrial",
            upsert_existing_objects=True,
            enable_config_map_mutable=True,
            enable_secret_mutable=True,
            opts=pulumi.ResourceOptions(parent=self),
        )
