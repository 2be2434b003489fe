"""A team's namespace."""

import pulumi

from seatrial import settings
from seatrial.components.part import Part
from seatrial.components.site import Site

MESH_LABELS = {
    "none": {"istio-injection": "disabled"},
    "sidecar": {"istio-injection": "enabled"},
    "ambient": {"istio.io/dataplane-mode": "ambient"},
}


class Team(Part):
    def __init__(self, name: str, site: Site, team: settings.Team, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(name, site, opts)
        self.namespace = self.own_namespace(name, team.pod_security, MESH_LABELS[team.mesh])
        self.register_outputs({})
