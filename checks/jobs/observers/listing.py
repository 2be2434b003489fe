"""Finds every training job, and keeps of a job only what a bundle may hold."""

from dataclasses import dataclass, field

from seatrial import workloads
from seatrial.checks.harness.run import Run
from seatrial.checks.jobs import bugs
from seatrial.checks.jobs.observers.family import Family, owners_of
from seatrial.checks.jobs.view import kind_of
from seatrial.checks.redaction.allowed_fields import allowed
from seatrial.checks.redaction.gate import learn
from seatrial.kube import Absent, Forbidden, KubeError, Object, Resource
from seatrial.kube.objects import labels_of
from seatrial.names import RUN_LABEL
from seatrial.threads import each_in_background
from seatrial.workloads import Workload

# An object of a general kind that one of these owns is a part of that job.
PARENT_KINDS = {kind.kind for kind in workloads.KINDS if not kind.is_wrapper and not kind.rarely_trains}
WRAPPER_KINDS = {kind.kind for kind in workloads.KINDS if kind.is_wrapper}


@dataclass
class Listing:
    families: list[Family] = field(default_factory=list)
    refusals: list[Forbidden] = field(default_factory=list)  # one for each served kind that we may not list
    unread: dict[str, str] = field(default_factory=dict)  # the jobs and the kinds on which we failed


def every(run: Run, namespace: str | None) -> Listing:
    """Of a general kind, such as a batch Job, only those that look like training and are not part of another job."""
    listing = Listing()
    found = each_in_background(lambda kind: _list_kind(run, kind, namespace, listing), workloads.KINDS)
    listing.families = _families(distinct([job for jobs in found for job in jobs]))
    return listing


def is_training_job(kind: Workload, job: Object) -> bool:
    if not labels_of(job).keys().isdisjoint((RUN_LABEL, *kind.lacks_labels)):
        return False
    is_part = kind.is_general and any(owner["kind"] in PARENT_KINDS for owner in owners_of(job))
    return not is_part and kind.looks_like_training(job)


def _list_kind(run: Run, kind: Workload, namespace: str | None, listing: Listing) -> list[Object]:
    def keep(item: Object) -> Object:
        job = item | kind.header  # the items of a built-in kind come without one
        with bugs.isolating(job, listing.unread):
            if is_training_job(kind, job):  # this needs the commands, which `stripped` removes
                kind.state(job)  # every later step reads this, so a job on which it raises is left out here
                return stripped(job)
        return {}

    labels = ",".join(f"!{label}" for label in (RUN_LABEL, *kind.lacks_labels))
    try:
        return list(filter(None, run.kube.items(Resource.of(kind), namespace, labels=labels, keep=keep)))
    except Absent:
        return []
    except KubeError as error:
        is_forbidden = isinstance(error, Forbidden)
        if kind.operator and not is_forbidden:
            raise
        if is_forbidden and not run.kube.serves(Resource.of(kind)):
            return []
        if kind.rarely_trains:  # this is a gap in the report, and leaves its verdict alone
            listing.unread[f"training in {kind.kind}s"] = "we may not list them" if is_forbidden else str(error)
        elif isinstance(error, Forbidden):
            listing.refusals.append(error)
        else:
            listing.unread[f"{bugs.ALL_JOBS} of the kind {kind.kind}.{kind.group}"] = str(error)
        return []


def _families(jobs: list[Object]) -> list[Family]:
    """A child with the pod templates goes with its parent, and a wrapper gives way to the jobs that it has made."""
    by_uid = {job["metadata"]["uid"]: job for job in jobs}
    inners: dict[str, Object] = {}
    left_out: set[str] = set()
    for job in jobs:
        for owner in owners_of(job):
            if owner["kind"] in WRAPPER_KINDS:
                left_out.add(owner["uid"])
            elif owner["uid"] in by_uid and kind_of(job) in kind_of(by_uid[owner["uid"]]).children():
                inners[owner["uid"]] = job
                left_out.add(job["metadata"]["uid"])
    return [Family(job, inners.get(uid), wrappers_of(job)) for uid, job in by_uid.items() if uid not in left_out]


def wrappers_of(job: Object) -> frozenset[str]:
    """Their uids."""
    return frozenset(owner["uid"] for owner in owners_of(job) if owner["kind"] in WRAPPER_KINDS)


def distinct(found: list[Object]) -> list[Object]:
    """A job that is served in two versions is taken in the one in which it was written."""
    in_order = sorted(found, key=is_as_written)
    return list({job["metadata"]["uid"]: job for job in in_order}.values())


def is_as_written(job: Object) -> bool:
    return job["apiVersion"] in _versions_written(job)


def _versions_written(job: Object) -> list[str]:
    writers = (each for each in job["metadata"].get("managedFields") or [] if not each.get("subresource"))
    return job["metadata"].get("writtenAs") or [each.get("apiVersion") for each in writers]


def stripped(job: Object) -> Object:
    """Only the fields that a bundle may hold. The values of the others are masked from now on."""
    learn(job)
    kind, spec = kind_of(job), job.get("spec") or {}
    if kind not in workloads.KINDS:  # in an unknown kind, a field with a familiar name may hold anything
        spec = allowed(spec, kind.kept_spec()) if isinstance(spec, dict) else {}
    changed = {"metadata": job["metadata"] | {"writtenAs": _versions_written(job)}, "spec": spec}
    if job.get("status"):
        changed["status"] = kind.common_status(job)
    kept: Object = allowed(job | changed)
    return kept
