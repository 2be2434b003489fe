"""The ConfigMap that tells the teams what is installed."""

import datetime
import json
from typing import Any

import pulumi
from pulumi_kubernetes.core.v1 import ConfigMap

from seatrial import facts, logins
from seatrial.components import access
from seatrial.components.part import Part
from seatrial.components.site import Site
from seatrial.kube import CONFIG_MAPS
from seatrial.settings import Settings


class Facts(Part):
    def __init__(
        self, name: str, site: Site, content: dict[str, Any], readers: list[str], opts: pulumi.ResourceOptions | None
    ) -> None:
        """`readers` are groups."""
        super().__init__(name, site, opts, "facts")
        text = json.dumps(content, sort_keys=True)
        ConfigMap(**self.named(CONFIG_MAPS, facts.NAME, facts.NAMESPACE), data={facts.KEY: text})
        readable = [access.PolicyRule("", "configmaps", "get", facts.NAME)]
        if readers:
            role, binding = access.role_for_groups(facts.NAME, facts.NAMESPACE, readable, readers)
            self.apply(binding, [self.apply(role, [])])
        self.register_outputs({})


def publish(site: Site, settings: Settings, outputs: dict[str, Any], opts: pulumi.ResourceOptions) -> None:
    current, published = facts.describe(settings, site.stack) | outputs, facts.read(site.kube)
    if (other := published.get("stack", site.stack)) != site.stack:
        pulumi.log.warn(
            f"stack {other} already publishes this cluster's facts, "
            f"so to check this stack, run `seatrial check --stack {site.stack}`"
        )
        return
    # The date of the last change, so that tomorrow's `up` changes nothing.
    date = published.pop("date", None)
    if published != current or not date:
        date = datetime.datetime.now(datetime.UTC).date().isoformat()
    readers = set()
    for name, team in settings.teams.items():
        readers |= {team.group_in(name), *(f"system:serviceaccounts:{each}" for each in (name, logins.NAMESPACE))}
    Facts("facts", site, {**current, "date": date}, sorted(readers), opts)
