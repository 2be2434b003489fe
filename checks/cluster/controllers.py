"""cluster.controllers: whether kube-controller-manager acts. Every check that creates objects needs that."""

from collections.abc import Iterator

from typing_extensions import TypedDict

from seatrial.checks.cluster.control_plane import CONTROL_PLANE, ControlPlane, server_of
from seatrial.checks.cluster.leases import (
    CONTROLLER_MANAGER,
    SCHEDULER,
    TO_READ_LEASES,
    Leader,
    describe_lapse,
    how_to_start,
    leader_of,
)
from seatrial.checks.cluster.scheduler import DEFAULT_SCHEDULER, SCHEDULED
from seatrial.checks.engine.check import Check
from seatrial.checks.engine.links import CLUSTER, Link, Loss
from seatrial.checks.engine.rights import TEAMS, TO_RUN_PODS, Right
from seatrial.checks.engine.rule import ALL_NODES, Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.run import NotObserved, Run, if_allowed
from seatrial.kube import JOBS, Forbidden, Object
from seatrial.kube.objects import name_of

JOB_CONTROLLER = "kubernetes.io/job-controller"
SUBJECT = f"control-plane/{CONTROLLER_MANAGER}"
TAKES = [*Loss.CONTROLLERS.on(CLUSTER), *Loss.CONTROLLER.on(CLUSTER)]
NEEDS: list[Link | Loss] = [Loss.SERVER, *Loss.ETCD.on(CLUSTER), server_of("etcd")]


class Controllers(TypedDict):
    acts: bool  # it gave our Job a status
    seconds: float  # that we waited, if it did not
    leader: Leader | None  # read only then


def observe(run: Run) -> Controllers:
    """Waits for a status on the empty Job that owns the run's objects. If kube-controller-manager is down, the checks
    that create objects are blocked, since they could only wait."""
    owners = if_allowed(lambda: [run.space(run.namespace).owner()])
    if not owners or not (job := owners[0]):
        raise NotObserved("skipped", "we may not create a Job and a ConfigMap")
    if (manager := job["spec"].get("managedBy", JOB_CONTROLLER)) != JOB_CONTROLLER:
        raise NotObserved("skipped", f"our Job was handed to {manager}")
    seconds, leader = 0.0, None
    for wait in (run.patience.grace, run.patience.controllers):
        if _gets_status(run, job, wait):
            return {"acts": True, "seconds": 0, "leader": None}
        seconds, leader = seconds + wait, leader_of(run, CONTROLLER_MANAGER)
        if leader and leader["has_lapsed"]:
            break
    if leader and not leader["has_lapsed"]:
        raise NotObserved("skipped", f"it holds its lease, and is too busy to look at a Job in {seconds:.0f} s")
    return {"acts": False, "seconds": seconds, "leader": leader}


def _gets_status(run: Run, job: Object, seconds: float) -> bool:
    def has_status(jobs: list[Object]) -> bool:
        return all(each.get("status") for each in jobs)

    try:
        found = run.kube.wait(JOBS, run.namespace, has_status, seconds, fields=f"metadata.name={name_of(job)}")
    except Forbidden:
        raise NotObserved("skipped", "we may not watch Jobs") from None
    return has_status(found)


def summarize(seen: Controllers) -> str:
    return "a new Job got its status" if seen["acts"] else "a new Job gets no status"


CONTROLLERS = Check(
    id="cluster.controllers",
    statement="kube-controller-manager acts on new objects",
    observe=observe,
    summarize=summarize,
    rights=(*TO_RUN_PODS, Right(where=TEAMS, group="batch", resources="jobs", verbs="list watch"), TO_READ_LEASES),
    order=1,
)


@CONTROLLERS.rule("cluster.controllers-down")
def controllers_down(seen: Controllers, snapshot: Snapshot) -> Iterator[Claim]:
    """kube-controller-manager does not act on a new Job. This is certain if its lease has lapsed too."""
    if seen["acts"]:
        return
    evidence = [f"a new Job got no status in {seen['seconds']:.0f} s"]
    if leader := seen["leader"]:
        evidence.append(describe_lapse(CONTROLLER_MANAGER, leader))
    yield Claim(
        subject=SUBJECT,
        summary="kube-controller-manager is down, so claims get no volume, Services no endpoints, and Jobs and "
        "Deployments no pods.",
        evidence=evidence,
        fix=how_to_start(CONTROLLER_MANAGER, leader),
        confidence="certain" if leader else "likely",
        takes=TAKES,
        lacks=NEEDS,
        node_count=ALL_NODES,
    )


@CONTROL_PLANE.rule("cluster.lease-lapsed")
def lease_lapsed(seen: ControlPlane, snapshot: Snapshot) -> Iterator[Claim]:
    """Nobody renews the lease of kube-controller-manager or kube-scheduler, and no check has tested whether it
    works."""
    # A lease is also left behind when leader election is turned off, so a trial has the last word.
    untried = {}
    if not CONTROLLERS.seen(snapshot):
        untried[CONTROLLER_MANAGER] = SUBJECT, TAKES
    if not SCHEDULED.seen(snapshot):
        subject = f"scheduler/{DEFAULT_SCHEDULER}"
        untried[SCHEDULER] = subject, Loss.SCHEDULING.on(subject)
    for name, (subject, takes) in untried.items():
        leader = seen["leaders"].get(name)
        if leader and leader["has_lapsed"]:
            yield Claim(
                subject=subject,
                summary=f"{name} is down: nobody renews its lease.",
                evidence=[describe_lapse(name, leader)],
                fix=how_to_start(name, leader),
                confidence="likely",
                takes=takes,
                lacks=NEEDS,
                node_count=ALL_NODES,
            )
