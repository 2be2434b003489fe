"""The whole platform, as one component."""

import pulumi
import pulumi_kubernetes

from seatrial.components import readiness
from seatrial.components.config import reported
from seatrial.components.controller import Controller
from seatrial.components.device_plugin import DevicePlugin
from seatrial.components.facts import Facts
from seatrial.components.flannel import Flannel
from seatrial.components.site import Site
from seatrial.components.team import Team
from seatrial.components.training_operator import training_operator
from seatrial.settings import Settings
from seatrial.target import connect


class TrainingPlatform(pulumi.ComponentResource):
    """Installs each part whose mode is `install`, on the cluster that KUBECONFIG and the settings name."""

    namespaces: pulumi.Output[list[str]]

    def __init__(self, name: str, settings: Settings, opts: pulumi.ResourceOptions | None = None) -> None:
        with reported():
            site = Site(connect(settings.cluster), settings.mirror)
        super().__init__("seatrial:index:TrainingPlatform", name, None, opts)
        provider = self.get_provider("kubernetes::") or self._own_provider(name, settings)
        part = pulumi.ResourceOptions(parent=self, providers=[provider])
        daemons: list[pulumi.CustomResource] = []
        with site.declaring():
            if settings.network.installed:
                daemons.append(Flannel("network", site, settings.network, part).daemons)
            if settings.gpu.installed:
                daemons.append(DevicePlugin("gpu", site, settings.gpu, part).daemons)
            if (operator := settings.operators.training_operator).installed:
                Controller(training_operator(site), site, operator, part)
            teams = [Team(namespace, site, team, part) for namespace, team in settings.teams.items()]
            Facts("facts", site, settings, part)
        self.namespaces = pulumi.Output.all(*(team.namespace.metadata.name for team in teams))
        readiness.wait_after(daemons, site.kube, settings)
        self.register_outputs({"namespaces": self.namespaces})

    def _own_provider(self, name: str, settings: Settings) -> pulumi_kubernetes.Provider:
        return pulumi_kubernetes.Provider(
            name,
            kubeconfig="",  # found anew on each run as kubectl would, and never stored
            context=settings.cluster.context,
            # While this stays the same, no change of context replaces the provider and all that it made.
            cluster_identifier="seatrial",
            upsert_existing_objects=True,
            enable_config_map_mutable=True,
            opts=pulumi.ResourceOptions(parent=self),
        )
