"""namespace.defaults: what a LimitRange gives a container that names no amount. Our own pods name theirs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import Loss
from seatrial.checks.engine.rights import TEAMS, Right
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.run import NotObserved, Run, if_allowed
from seatrial.checks.report.wording import counted
from seatrial.kube import LIMIT_RANGES
from seatrial.kube.objects import name_of
from seatrial.quantities import quantity, written
from seatrial.threads import each_in_background

STORAGE = "ephemeral-storage"
CLOUDS = ("aws:", "azure:", "gce:")  # how a node's providerID begins
LEAST_LIMITS = {"memory": "16Mi", STORAGE: "1Mi"}  # with less, not even a small script lives


class Default(TypedDict):
    namespace: str
    name: str  # of the LimitRange
    resource: str
    request: str
    limit: str | None
    most: str | None


class Defaults(TypedDict):
    defaults: list[Default]
    largest: dict[str, float]  # by resource, the most that a node offers; empty if we may not see the nodes
    is_in_cloud: NotRequired[bool]  # where an autoscaler may add a larger node
    untested: dict[str, str]


def observe(run: Run) -> Defaults:
    """Reads the default requests and limits of each namespace's LimitRanges, and the most that any node offers."""
    read = each_in_background(lambda each: if_allowed(lambda: _defaults_in(run, each)), run.namespaces)
    hidden = [namespace for namespace, own in zip(run.namespaces, read, strict=True) if own is None]
    if hidden == run.namespaces:
        raise NotObserved("skipped", "we may not list LimitRanges")
    largest: dict[str, float] = {}
    nodes = if_allowed(run.all_nodes) or []
    for node in nodes:
        for resource, amount in node["status"].get("allocatable", {}).items():
            largest[resource] = max(largest.get(resource, 0), quantity(amount))
    return {
        "defaults": [default for own in read for default in own or []],
        "largest": largest,
        "is_in_cloud": any(node["spec"].get("providerID", "").startswith(CLOUDS) for node in nodes),
        "untested": dict.fromkeys(hidden, "we may not list its LimitRanges"),
    }


def _defaults_in(run: Run, namespace: str) -> Iterator[Default]:
    """The API server has filled in a missing default from the max, and a missing defaultRequest from the default."""
    for limit_range in run.kube.items(LIMIT_RANGES, namespace):
        for entry in limit_range["spec"].get("limits") or []:
            for resource, request in entry.get("defaultRequest", {}).items():
                yield Default(
                    namespace=namespace,
                    name=name_of(limit_range),
                    resource=resource,
                    request=request,
                    limit=entry.get("default", {}).get(resource),
                    most=entry.get("max", {}).get(resource),
                )


DEFAULTS = Check(
    id="namespace.defaults",
    statement="a pod can run with the defaults of its namespace",
    observe=observe,
    summarize=lambda seen: counted(len(seen["defaults"]), "default"),
    rights=[Right(where=TEAMS, resources="limitranges", verbs="list")],
    only_reads=True,
    order=1,
)


@DEFAULTS.rule("namespace.default-unusable")
def default_unusable(seen: Defaults, snapshot: Snapshot) -> Iterator[Claim]:
    """A LimitRange has a default request that no node can meet, or a default limit under which nothing can run. In a
    cloud the first is a warning, since a pool of larger nodes may be scaled to zero."""
    for default in seen["defaults"]:
        resource, request, limit = default["resource"], default["request"], default["limit"]
        largest, least = seen["largest"].get(resource), LEAST_LIMITS.get(resource)
        # A site that sets only a ceiling expects every container to name its CPUs and memory. Few name their storage,
        # and no init container or sidecar says that it wants no GPU.
        is_ceiling = request == default["most"] and resource in ("cpu", "memory")
        if largest and quantity(request) > largest and not is_ceiling:
            remedy = "a default and a defaultRequest of 0" if "/" in resource else "a small defaultRequest"
            claim = _claim(
                default,
                effect=f"ask for {request} of {resource}, which no node has",
                evidence=f"the largest node offers {written(resource, round(largest * 1000))}, so they stay Pending",
                fix=f"give {resource} {remedy}. Without one, its default or its max becomes the request.",
            )
            yield replace(claim, severity="warning", confidence="likely") if seen.get("is_in_cloud") else claim
        elif limit and least and quantity(limit) < quantity(least):
            yield _claim(
                default,
                effect=f"run under a limit of {limit} of {resource}, which kills them",
                evidence=f"that is {quantity(limit):.0f} bytes, and even a small script needs {least}",
                fix=f"raise the default of {resource}. Mind its unit: Mi is a mebibyte, and m a thousandth of a byte.",
            )


def _claim(default: Default, *, effect: str, evidence: str, fix: str) -> Claim:
    return Claim(
        subject=f"namespace/{default['namespace']}",
        summary=f"The LimitRange {default['name']} makes pods in {default['namespace']} {effect}.",
        evidence=[f"it applies to every container that names no {default['resource']}", evidence],
        fix=f"In the LimitRange {default['name']}, {fix}",
        confidence="certain",
        takes=[Loss.SETTINGS],
    )
