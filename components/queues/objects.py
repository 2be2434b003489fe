"""The queues as plain manifests, which go both to Pulumi and into the facts."""

from seatrial.components.manifests import Manifest
from seatrial.components.queues.kinds import CLUSTER_QUEUES, COHORTS, FLAVORS, LOCAL_QUEUES, PRIORITY_CLASSES
from seatrial.devices import GPU_RESOURCE
from seatrial.kube import Object
from seatrial.products.kueue import COHORT, DEFAULT_QUEUE, FLAVOR, PRIORITIES
from seatrial.settings import Queues, Team
from seatrial.settings.amounts import canonical

# Kueue needs a number for each resource that it counts. These stand for no limit.
UNLIMITED = {GPU_RESOURCE: "1M", "cpu": "1M", "memory": "1Pi"}
COUNTED = tuple(UNLIMITED)
PREEMPTION = {
    # An owner takes back what it lent, whatever the borrower's priority. Kueue stops once that team is in its share.
    "reclaimWithinCohort": "Any",
    # No priority lets a job that must borrow stop another team's.
    "borrowWithinCohort": {"policy": "Never"},
    "withinClusterQueue": "LowerPriority",
}


def shared(queues: Queues) -> list[Manifest]:
    """What serves every team."""
    made = [Manifest(FLAVORS, FLAVOR, None, {})]
    made += [Manifest(PRIORITY_CLASSES, name, None, {"value": value}) for name, value in PRIORITIES.items()]
    if queues.spare_gpus:
        spare = {"name": GPU_RESOURCE, "nominalQuota": canonical(queues.spare_gpus)}
        made.append(Manifest(COHORTS, COHORT, None, {"spec": {"resourceGroups": [_group([spare])]}}))
    return made


def cluster_queue(name: str, team: Team) -> Manifest:
    spec: Object = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        "queueingStrategy": "BestEffortFIFO",  # a job that cannot fit holds up no other
        "preemption": PREEMPTION,
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},  # the defaults
        "resourceGroups": [_group(_quotas(team))],
    }
    if team.gpus is not None:  # a team with no limit would lend GPUs that do not exist
        spec["cohortName"] = COHORT
    return Manifest(CLUSTER_QUEUES, name, None, {"spec": spec})


def local_queue(name: str) -> Manifest:
    return Manifest(LOCAL_QUEUES, DEFAULT_QUEUE, name, {"spec": {"clusterQueue": name}})


def _quotas(team: Team) -> list[Object]:
    """CPUs and memory are counted too, or the namespace's quota could refuse half of an admitted job's pods."""
    gpus = _quota(GPU_RESOURCE, team.gpus)
    others = [_quota("cpu", team.cpus), _quota("memory", team.memory)]
    if team.gpus is None:
        return [gpus, *others]
    if team.borrow_gpus is not None:
        gpus["borrowingLimit"] = canonical(team.borrow_gpus)
    if team.lend_gpus is not None:
        gpus["lendingLimit"] = canonical(team.lend_gpus)
    return [gpus, *(quota | {"borrowingLimit": "0", "lendingLimit": "0"} for quota in others)]


def _quota(resource: str, most: int | str | None) -> Object:
    if most is None:
        most = UNLIMITED[resource]
    return {"name": resource, "nominalQuota": canonical(most) if isinstance(most, int) else most}


def _group(quotas: list[Object]) -> Object:
    return {"coveredResources": [each["name"] for each in quotas], "flavors": [{"name": FLAVOR, "resources": quotas}]}
