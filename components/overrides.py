"""Applies a part's overrides to its pod. Every part that is not a chart passes its pod through here."""

from typing import Any, cast

from pulumi_kubernetes.core import v1 as core

from seatrial.quantities import quantity
from seatrial.settings.base import PartSettings, Resources


def applied(pod: core.PodSpecArgsDict, part: PartSettings) -> core.PodSpecArgsDict:
    """The first container is the part's program, and takes the arguments. The image replaces that container's
    wherever the pod uses it. The resources go to each container that is not an init container."""
    spec: dict[str, Any] = dict(pod)
    usual_image = spec["containers"][0]["image"]
    for section in spec.keys() & {"containers", "init_containers"}:
        spec[section] = [dict(container) for container in spec[section]]
        for container in spec[section]:
            if part.image and container["image"] == usual_image:
                container["image"] = part.image
    if part.resources:
        for container in spec["containers"]:
            container["resources"] = _resources(container.get("resources", {}), part.resources)
    if part.args:  # last, since of two equal flags the later one counts
        program = spec["containers"][0]
        program["args"] = [*program.get("args", []), *part.args]
    return cast(core.PodSpecArgsDict, spec)


def _resources(usual: dict[str, dict[str, str]], given: Resources) -> dict[str, dict[str, str]]:
    """What is not given stays as it is, unless it would contradict what is given."""
    requests = usual.get("requests", {}) | given.requests.by_name()
    limits = usual.get("limits", {}) | given.limits.by_name()
    for name, limit in limits.items():
        if quantity(requests.get(name, 0)) > quantity(limit):
            if name in given.limits.by_name():
                requests[name] = limit
            else:
                limits[name] = requests[name]
    return {section: amounts for section, amounts in (("requests", requests), ("limits", limits)) if amounts}
