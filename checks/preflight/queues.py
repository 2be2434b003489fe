"""Running jobs that a new Kueue would stop."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from seatrial import workloads
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.preflight.changes import MOST_JOBS
from seatrial.checks.preflight.proposal import Proposal
from seatrial.checks.report.wording import at_most
from seatrial.kube import Absent, Kube, Object, Resource
from seatrial.kube.objects import holds, name_of
from seatrial.products.kueue import API_VERSION, QUEUE_LABEL
from seatrial.settings import Settings
from seatrial.threads import each_in_background

WORKLOADS = Resource(API_VERSION, "Workload", "workloads")


def unadmitted(kube: Kube, settings: Settings) -> dict[str, list[str]]:
    """By team, as KIND/NAME: the jobs that name a queue and run though no Kueue has admitted them."""
    if not settings.queues.installed:
        return {}
    kinds = (workloads.BATCH_JOB, *settings.operators.kinds())

    def running(kind: workloads.Workload) -> list[tuple[workloads.Workload, Object]]:
        jobs = _items(kube, Resource.of(kind), labels=QUEUE_LABEL)
        return [(kind, job) for job in jobs if kind.state(job) == "active"]

    # Workloads are read before and after, so that a job which is admitted or evicted meanwhile does not count.
    admitted = _admitted(_items(kube, WORKLOADS))
    jobs = [each for found in each_in_background(running, kinds) for each in found]
    admitted |= _admitted(_items(kube, WORKLOADS))
    managed = {(kind.api_version, kind.kind) for kind in kinds}
    found: dict[str, list[str]] = {}
    for kind, job in jobs:
        metadata = job["metadata"]
        is_child = any((each["apiVersion"], each["kind"]) in managed for each in metadata.get("ownerReferences") or [])
        uses_a_cluster = bool(job["spec"].get("clusterSelector"))  # Kueue passes over such a RayJob
        if metadata["uid"] in admitted or is_child or uses_a_cluster or "deletionTimestamp" in metadata:
            continue
        if metadata["namespace"] in settings.teams:
            found.setdefault(metadata["namespace"], []).append(f"{kind.kind}/{name_of(job)}")
    return found


def _items(kube: Kube, resource: Resource, labels: str = "") -> list[Object]:
    with suppress(Absent):  # the cluster does not serve it yet
        return kube.items(resource, labels=labels)
    return []


def _admitted(found: Iterable[Object]) -> set[str]:
    """The UIDs of their jobs."""
    settled = (each for each in found if holds(each, "Admitted") or holds(each, "Finished"))
    return {owner["uid"] for each in settled for owner in each["metadata"].get("ownerReferences") or []}


@rule("queue.would-suspend")
def would_suspend(proposal: Proposal) -> Iterator[Claim]:
    """A running job names a queue, but no Kueue has admitted it. The stack's Kueue would stop it, and start it anew."""
    for namespace, jobs in proposal.unadmitted.items():
        yield Claim(
            subject=f"namespace/{namespace}",
            summary=f"Kueue would suspend running jobs in {namespace}, since they name a queue.",
            evidence=at_most(jobs, MOST_JOBS),
            fix=f"Let them end, or take the label off each: kubectl -n {namespace} label KIND/NAME {QUEUE_LABEL}-",
            confidence="certain",
        )
