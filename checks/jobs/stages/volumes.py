"""A pod gets no node, since it waits for a PersistentVolumeClaim."""

from collections.abc import Iterator

from seatrial.checks.engine.links import CLUSTER, Loss
from seatrial.checks.engine.rule import Claim, rule
from seatrial.checks.jobs.stages.stage import PLACED
from seatrial.checks.jobs.stages.unschedulable import Obstacle, blocked_pod, scheduler_evidence
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.commands import kubectl
from seatrial.checks.report.known_messages import Known, look_up, with_cause
from seatrial.checks.report.wording import listed
from seatrial.checks.storage import messages
from seatrial.checks.storage.provisioning import UnboundClaim

FROM_THE_SCHEDULER = (
    Known(
        r'persistentvolumeclaim "(?P<claim>[^"]+)" not found',
        "there is no claim {claim} in {namespace}",
        "Create the claim {claim} in {namespace}, or correct the claimName in the job. A pod cannot use a claim of "
        "another namespace.",
    ),
    Known(
        r'persistentvolumeclaim "(?P<claim>[^"]+)" is being deleted',
        "the claim {claim} is being deleted",
        "Give the job another claim. Or end the pods that still use {claim}, and create it again, empty.",
    ),
    Known(
        "volume node affinity",
        "its volume is tied to nodes or a zone where the pod cannot run",
        "Let the pod run where the volume is, or give the job a ReadWriteMany claim that all nodes can mount.",
    ),
)


@rule("job.claim-not-bound", PLACED, owner="job")
def claim_not_bound(job: JobView) -> Iterator[Claim]:
    """A pod mounts a claim that does not exist, is being deleted, is tied to other nodes, or has no volume. If its
    provisioner has failed or says nothing, that is the platform's fault. If it is still at work, this is a warning."""
    pod, claim = blocked_pod(job, Obstacle.VOLUME_CLAIM), job.record.get("unbound_claim")
    if not pod:
        return
    evidence = scheduler_evidence(job, pod)
    if claim and not _flaw_in(claim):
        yield _no_volume(job, claim, evidence)
        return
    known = _flaw_in(claim) if claim else look_up(FROM_THE_SCHEDULER, evidence[0], namespace=job.namespace)
    describe = kubectl("describe", "pvc", namespace=job.namespace)
    yield Claim(
        subject=job.subject,
        summary=with_cause(f"A pod of {job.title} waits for a PersistentVolumeClaim", known),
        evidence=evidence + (messages.event_lines(claim["warnings"]) if claim else []),
        fix=known.fix if known else f"Give the job a claim that is Bound. Its events say why this is not: {describe}",
        confidence=known.confidence if known else "likely",
    )


def _flaw_in(claim: UnboundClaim) -> Known | None:
    """What the claim's author can change."""
    name, wanted, classes = claim["name"], claim["storage_class"], claim["classes"]
    again = f"Create the claim {name} again, with a storageClassName that exists"
    again += f": {listed(classes)}." if classes else "."
    warnings = " ".join(messages.event_lines(claim["warnings"]))
    if wanted is None:
        return Known("", f"the claim {name} names no storage class, and there is no default", again)
    if not wanted or claim["provisioner"] == "kubernetes.io/no-provisioner":
        fix = "Create a PersistentVolume with its size, access modes and class, or give it a class that makes volumes."
        return Known("", f"no free PersistentVolume fits the claim {name}", fix, "likely")
    if (classes is not None and wanted not in classes) or f'"{wanted}" not found' in warnings:
        return Known("", f"the claim {name} names the storage class {wanted}, which does not exist", again)
    if look_up([messages.ONE_NODE], warnings):
        fix = f"Create the claim {name} again, with a class of a shared file system, such as NFS or CephFS."
        return Known("", f"the class {wanted} has no volumes with the access mode of the claim {name}", fix)
    return None


def _no_volume(job: JobView, claim: UnboundClaim, evidence: list[str]) -> Claim:
    provisioner = claim["provisioner"] or "its provisioner"
    reading = messages.why_no_volume(provisioner, claim["warnings"])
    age = job.since(claim["created"])
    is_new = not claim["warnings"] and age < job.patience.overdue
    is_slow = is_new or (claim["is_at_work"] and age < job.patience.provisioning)
    if is_slow:
        reading = Known("", f"{provisioner} may still be making it", "Wait, since a cloud needs minutes.", "likely")
    return Claim(
        subject=job.subject,
        owner="platform",
        summary=with_cause(f"The claim {claim['name']} of {job.title} has no volume", reading),
        evidence=[*evidence, *messages.event_lines(claim["warnings"])],
        fix=reading.fix,
        confidence=reading.confidence,
        severity="warning" if is_slow else "error",
        lacks=[*Loss.SERVER.on(f"storageclass/{claim['storage_class']}"), *Loss.CONTROLLERS.on(CLUSTER)],
    )
