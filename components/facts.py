"""The ConfigMap that tells every user of the cluster what is installed."""

import datetime
import json

import pulumi
from pulumi_kubernetes.core.v1 import ConfigMap

from seatrial import facts
from seatrial.components import access
from seatrial.components.part import Part
from seatrial.components.site import Site
from seatrial.kube import CONFIG_MAPS
from seatrial.settings import Settings


class Facts(Part):
    def __init__(self, name: str, site: Site, settings: Settings, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(name, site, opts)
        current = facts.describe(settings, site.stack)
        # The date of the last change, so that tomorrow's `up` changes nothing.
        published = facts.read(site.kube)
        date = published.pop("date", None)
        if published != current or not date:
            date = datetime.datetime.now(datetime.UTC).date().isoformat()
        ConfigMap(
            **self.named(CONFIG_MAPS, facts.NAME, facts.NAMESPACE),
            data={facts.KEY: json.dumps({**current, "date": date}, indent=1, sort_keys=True)},
        )
        readable = [access.Rule("", "configmaps", "get", facts.NAME)]
        access.grant(self, facts.NAME, readable, access.group("system:authenticated"), facts.NAMESPACE)
        self.register_outputs({})
