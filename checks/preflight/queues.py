"""Running jobs that a new Kueue would stop."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from seatrial import workloads
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.preflight.changes import MOST_JOBS
from seatrial.checks.preflight.proposal import Proposal
from seatrial.checks.report.wording import at_most
from seatrial.kube import Absent, Kube, Object, Resource
from seatrial.kube.objects import holds, name_of
from seatrial.names import STACK_LABEL
from seatrial.products.kueue import API_VERSION, QUEUE_LABEL
from seatrial.settings import Settings
from seatrial.threads import each_in_background

LOCAL_QUEUES = Resource(API_VERSION, "LocalQueue", "localqueues")
WORKLOADS = Resource(API_VERSION, "Workload", "workloads")


def unadmitted(kube: Kube, settings: Settings) -> dict[str, list[str]]:
    """For each team that is about to get its queue, as KIND/NAME: the jobs that name a queue and run unadmitted."""
    if not settings.queues.installed:
        return {}
    queued = {each["metadata"]["namespace"] for each in _items(kube, LOCAL_QUEUES, labels=STACK_LABEL)}
    kinds = (workloads.BATCH_JOB, *settings.operators.kinds())
    found = {team: _unadmitted_in(kube, team, kinds) for team in settings.teams if team not in queued}
    return {team: jobs for team, jobs in found.items() if jobs}


def _unadmitted_in(kube: Kube, namespace: str, kinds: Sequence[workloads.Workload]) -> list[str]:
    listed = each_in_background(lambda kind: _items(kube, Resource.of(kind), namespace, QUEUE_LABEL), kinds)
    labelled = [(kind, job) for kind, jobs in zip(kinds, listed, strict=True) for job in jobs]
    uids = {job["metadata"]["uid"] for _, job in labelled}
    # `down` leaves the Workloads, and the next Kueue goes on with them.
    admitted = {uid for each in _items(kube, WORKLOADS, namespace) if holds(each, "Admitted") for uid in _owners(each)}
    return [
        f"{kind.kind}/{name_of(job)}"
        for kind, job in labelled
        if kind.state(job) == "active" and job["metadata"]["uid"] not in admitted
        if not _owners(job) & uids  # Kueue queues only the outermost job
        if not job["spec"].get("clusterSelector")  # and no RayJob that uses another's cluster
    ]


def _items(kube: Kube, resource: Resource, namespace: str | None = None, labels: str = "") -> list[Object]:
    with suppress(Absent):  # the cluster does not serve it yet
        return kube.items(resource, namespace, labels=labels)
    return []


def _owners(item: Object) -> set[str]:
    return {owner["uid"] for owner in item["metadata"].get("ownerReferences") or []}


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
