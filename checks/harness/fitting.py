"""Changes one of our objects, of whatever kind, so that a site accepts it."""

import json
import math
from collections.abc import Iterator

from seatrial.checks.harness.pod_specs import USER
from seatrial.checks.harness.site import GROUP_RANGE, UID_RANGE, Site
from seatrial.kube import Object
from seatrial.quantities import quantity
from seatrial.settings import CheckSettings

# What we ask for where a container names no amount, and the site wants one: a request and a limit.
USUAL = {"cpu": ("10m", "1"), "memory": ("32Mi", "256Mi"), "ephemeral-storage": ("16Mi", "256Mi")}
# Our limits are generous. Where they cost quota, or would raise the request, this share of them is enough.
LEAST_SHARE = {"cpu": 1 / 4, "memory": 1 / 2, "ephemeral-storage": 1 / 2}


def fitted(body: Object, site: Site, settings: CheckSettings) -> Object:
    """A copy. It goes by the names of fields, since every kind nests its pods in its own way."""
    own: Object = json.loads(json.dumps(body))  # unlike a deep copy, this parts what two containers share
    _mark(own, settings)
    for key, part in list(_mappings(own)):
        if key in ("template", "submitterPodTemplate"):
            _mark(part, settings)
        if key in ("resources", "resourcesPerNode") and "limits" in part:
            _fit_amounts(part, site)
        if key == "securityContext":
            _fit_ids(part, site)
        if key == "spec" and "containers" in part and settings.pull_secret:
            names = {settings.pull_secret, *(each["name"] for each in part.get("imagePullSecrets", []))}
            part["imagePullSecrets"] = [{"name": name} for name in sorted(names)]
    return own


def _mappings(value: object, key: str = "") -> Iterator[tuple[str, Object]]:
    """All that it holds, each with the key under which it lies."""
    if isinstance(value, dict):
        yield key, value
        for name, child in value.items():
            yield from _mappings(child, name)
    elif isinstance(value, list):
        for child in value:
            yield from _mappings(child, key)


def _mark(holder: Object, settings: CheckSettings) -> None:
    for section, given in (("labels", settings.labels), ("annotations", settings.annotations)):
        if given:
            metadata = holder.setdefault("metadata", {})
            metadata[section] = given | (metadata.get(section) or {})


def _fit_ids(context: Object, site: Site) -> None:
    user = site.first_id(UID_RANGE)
    for key, first in (("runAsUser", user), ("fsGroup", site.first_id(GROUP_RANGE) or user)):
        if first and context.get(key) == USER:
            context[key] = first


def _fit_amounts(resources: Object, site: Site) -> None:
    requests, limits = resources.setdefault("requests", {}), resources["limits"]
    for name in site.default_devices():
        limits.setdefault(name, "0")
    for name in filter(site.governs, USUAL):
        usual_request, usual_limit = USUAL[name]
        request = max(quantity(requests.get(name, usual_request)), site.bound("min", name))
        limit = quantity(limits.get(name, usual_limit))
        ratio = max(site.bound("maxLimitRequestRatio", name) * 0.99, 1)  # the API server divides with rounding errors
        least = limit * LEAST_SHARE[name]
        if f"limits.{name}" in site.counted:
            limit = least
        limit = min(limit, max(least, request * ratio))
        limit = min(max(limit, request), site.bound("max", name))
        request = min(max(request, limit / ratio), limit)
        requests[name], limits[name] = _written(name, request), _written(name, limit)


def _written(resource: str, amount: float) -> str:
    if resource == "cpu":
        return f"{math.ceil(round(amount * 1000, 3))}m"
    return str(math.ceil(amount))
