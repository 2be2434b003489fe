"""The head and the worker groups of a Ray cluster: what each offers to Ray, and what in them cannot work."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from seatrial.quantities import FORM, quantity
from seatrial.workloads.records import Object, Path, Problem, count, mapping_at, mappings_at

HEAD = "head"
GCS_PORT, DASHBOARD_PORT = 6379, 8265
PARAMETERS = "rayStartParams"
LOOPBACK = ("127.0.0.1", "localhost", "::1")
GPU_NAME = re.compile(r"gpu$|^nvidia\.com/mig-")
UPSTREAM_IMAGE = re.compile(r"(?:^|/)rayproject/ray(?:-ml|-llm)?:(?P<Ray>\d+\.\d+\.\d+)(?:\S*-py(?P<Python>\d+))?")


@dataclass(frozen=True)
class Group:
    path: Path
    spec: Object

    @property
    def is_head(self) -> bool:
        return self.path[-1] == "headGroupSpec"

    @property
    def name(self) -> str:
        return HEAD if self.is_head else str(self.spec.get("groupName", ""))

    @property
    def title(self) -> str:
        return "the head" if self.is_head else f"the worker group {self.name}"

    @property
    def container(self) -> Object:
        """KubeRay starts Ray in the first."""
        return mapping_at(self.spec, "template.spec.containers.*")

    def parameter(self, name: str) -> str:
        return str(mapping_at(self.spec, PARAMETERS).get(name, ""))

    def port(self, parameter: str, usual: int) -> int:
        return int(self.parameter(parameter)) if self.parameter(parameter).isdecimal() else usual

    def offers(self, resource: str) -> float | None:
        """How many of "CPU" or "GPU" each of its pods gives Ray. None if Ray finds that out for itself."""
        if stated := self.parameter(f"num-{resource.lower()}s") or mapping_at(self.spec, "resources").get(resource):
            return _amount(stated)
        limits = mapping_at(self.container, "resources.limits")
        if resource == "CPU":
            cpus = _amount(limits.get("cpu") or mapping_at(self.container, "resources.requests").get("cpu"))
            return math.ceil(cpus) if cpus else None
        if mapping_at(self.container, "resources").get("claims"):
            return None
        amounts = [_amount(amount) for name, amount in limits.items() if GPU_NAME.search(name)]
        return None if None in amounts else sum(filter(None, amounts))


def _amount(written: object) -> float | None:
    return quantity(str(written)) if FORM.fullmatch(str(written)) else None


def groups_in(job: Object, cluster_at: str) -> list[Group]:
    """The head comes first."""
    ways = ("headGroupSpec", "workerGroupSpecs.*")
    return [Group(path, spec) for way in ways for path, spec in mappings_at(job, f"{cluster_at}.{way}")]


def most_in_one_pod(groups: list[Group], resource: str) -> float | None:
    """None if we cannot tell."""
    offers = [group.offers(resource) for group in groups if count(group.spec, "maxReplicas", 1)]
    return None if None in offers or not offers else max(each or 0 for each in offers)


def replica_problems(groups: list[Group]) -> Iterator[Problem]:
    for group in groups:
        fewest = count(group.spec, "minReplicas", 0)
        if fewest > count(group.spec, "maxReplicas", fewest):
            summary = f"The worker group {group.name} has a minReplicas above its maxReplicas."
            yield Problem(path=(*group.path, "minReplicas"), summary=summary, fix="Lower it, or raise maxReplicas.")


def version_problems(groups: list[Group]) -> Iterator[Problem]:
    """Only the tags of upstream's images say which versions they hold."""
    tags = [(group, UPSTREAM_IMAGE.search(str(group.container.get("image")))) for group in groups]
    of_head = next((tag for group, tag in tags if group.is_head), None)
    for group, tag in tags:
        if not of_head or not tag:
            continue
        if differing := [each for each in ("Ray", "Python") if tag[each] and of_head[each] not in (None, tag[each])]:
            yield Problem(
                path=(*group.path, "template", "spec", "containers", 0, "image"),
                summary=f"The image of {group.title} has another version of {' and '.join(differing)} than the "
                "head's, so its pods cannot join.",
                fix="Use an image with the head's versions, such as its own:",
                snippet=f"image: {groups[0].container['image']}",
            )


def resolver_problem(path: Path, template: Object, *, title: str) -> Problem | None:
    """Workers and the submitter find the head by the name of its Service."""
    pod = mapping_at(template, "spec")
    policy = pod.get("dnsPolicy", "ClusterFirst")
    if policy != "Default" and not (policy == "ClusterFirst" and pod.get("hostNetwork")):
        return None
    setting = "dnsPolicy: Default" if policy == "Default" else "hostNetwork"
    return Problem(
        path=(*path, "spec", setting.partition(":")[0]),
        summary=f"With {setting}, {title} asks the node's resolver, which does not know the name of the Ray head.",
        fix="Give its pod the cluster's DNS:",
        snippet=f"dnsPolicy: {'ClusterFirstWithHostNet' if pod.get('hostNetwork') else 'ClusterFirst'}",
    )


def dashboard_problem(head: Group) -> Problem | None:
    """A job is submitted, and its state is read, through the head's dashboard."""
    path = (*head.path, PARAMETERS)
    if head.parameter("include-dashboard").lower() == "false":
        summary = "The head has include-dashboard: false, and a job is submitted through the dashboard."
        return Problem(path=(*path, "include-dashboard"), summary=summary, fix="Remove that parameter.")
    if (host := head.parameter("dashboard-host")) in LOOPBACK:
        return Problem(
            path=(*path, "dashboard-host"),
            summary=f"The head's dashboard listens only on {host}, where no other pod reaches it.",
            fix="Remove that parameter, or write:",
            snippet='dashboard-host: "0.0.0.0"',
        )
    listening, dialled = head.port("dashboard-port", DASHBOARD_PORT), dashboard_port(head)
    if listening != dialled and (head.parameter("dashboard-port") or "0").isdecimal():
        if "headService" in head.spec:  # it may lead from the one port to the other
            return None
        return Problem(
            path=(*head.path, "template", "spec", "containers", 0),
            summary=f"The head's dashboard listens on port {listening}, and KubeRay dials port {dialled}.",
            fix="List the right port among those of the head's container:",
            snippet=f"ports: [{{name: dashboard, containerPort: {listening}}}]",
        )
    return None


def dashboard_port(head: Group) -> int:
    """The one that KubeRay and the submitter dial."""
    named = (port for _, port in mappings_at(head.container, "ports.*") if port.get("name") == "dashboard")
    return count(next(named, {}), "containerPort", DASHBOARD_PORT)
