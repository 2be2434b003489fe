"""A team: its namespace, quotas and isolation."""

from typing import Annotated, Literal

from pydantic import Field

from seatrial.settings.base import Section, Text


class Team(Section):
    group: Text | None = None
    """The group that may run jobs there; else `seatrial:NAME`."""
    gpus: Annotated[int, Field(ge=0, strict=True)] | None = None
    """A quota on requests."""
    cpus: Annotated[int, Field(ge=0, strict=True)] | None = None
    """A quota on requests, in whole cores. With it, a container that asks for none is given 10m."""
    mesh: Literal["none", "sidecar", "ambient"] = "none"
    """Or `sidecar`, or `ambient`. An adopted namespace gets it only if it is spelt out."""
    pod_security: Literal["restricted", "baseline", "privileged"] = "baseline"
    """Or `restricted`, or `privileged`, which sidecars need without Istio's CNI plugin. An adopted namespace gets it
    only if it is spelt out."""
    isolated: bool = True
    """Only the team's own pods may connect to its pods, on any port. Flannel alone enforces no policy: add
    kube-router's firewall, as the lab does. An adopted namespace gets it only if it is spelt out."""

    def group_in(self, namespace: str) -> str:
        return self.group or f"seatrial:{namespace}"
