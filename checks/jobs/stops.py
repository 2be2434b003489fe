"""Whether something outside the program has stopped one of a job's pods, and the job still suffers from it."""

import re
from dataclasses import dataclass

from seatrial.checks.jobs.failure import Failure
from seatrial.checks.jobs.records import STOPPING, Event, Pod, timestamp
from seatrial.checks.jobs.view import FORGET_FAILURE_SECONDS, JobView
from seatrial.kube import Object
from seatrial.workloads.other import SERVERS

PROBE_KILL = re.compile(r"Container (?P<container>\S+) failed (?P<kind>liveness|startup) probe")
PROBE_FAILURE = re.compile(r"(?P<kind>Liveness|Startup) probe (failed|errored)")
PROBE_LOOP_SECONDS = 900


@dataclass(frozen=True, kw_only=True)
class Removal:
    pod: str  # its name. The pod may be gone.
    node: str
    at: float
    reason: str
    message: str
    by: str = ""  # the pod that preempted it


@dataclass(frozen=True, kw_only=True)
class ProbeKill:
    pod: str
    container: str
    kind: str  # "liveness" or "startup"


def failed_condition(job: JobView) -> Object:
    conditions = (job.body.get("status") or {}).get("conditions") or []
    return next((each for each in conditions if each["type"] in ("FailureTarget", "Failed")), {})


def failed_reason(job: JobView) -> str:
    condition = failed_condition(job)
    return f"{condition.get('reason', '')} {condition.get('message', '')}"


def is_cordoned(job: JobView, node: str) -> bool:
    return node in job.all_nodes and job.all_nodes[node]["cordoned"]


def removal(job: JobView) -> Removal | None:
    """The first eviction, preemption or deletion from which the job has not recovered."""
    if job.state not in ("active", "failed") or job.trains_with_fewer:
        return None
    events = job.record.get("stops", [])
    stated = [_of_event(each) for each in events if each["reason"] != STOPPING]
    stated += [
        _of_pod(job, pod) for pod in job.pods if pod["disrupted"] or (pod["phase"] == "Failed" and pod["reason"])
    ]
    deletions = [_of_event(each) for each in events if _is_deletion_from_outside(job, each)]
    return next((each for each in (*stated, *deletions) if _still_matters(job, each)), None)


def _of_event(event: Event) -> Removal:
    return Removal(
        pod=event["about"],
        node=event.get("node", ""),
        at=timestamp(event["at"]),
        reason=event["reason"],
        message=event["message"],
        by=event.get("by", ""),
    )


def _of_pod(job: JobView, pod: Pod) -> Removal:
    ending = job.main(pod)["ending"]
    ended = ending["finishedAt"] if ending and not ending["is_past"] else None
    return Removal(
        pod=pod["name"],
        node=pod["node"] or "",
        at=timestamp(ended) or min(timestamp(pod["deleted"] or pod["created"]), job.facts["now"]),
        reason=pod["reason"],
        message=pod["message"] or pod["disrupted"],
    )


def _is_deletion_from_outside(job: JobView, event: Event) -> bool:
    """A drain leaves no event of its own on a pod, and a controller that clears a job away stops its pods too."""
    if event["reason"] != STOPPING or PROBE_KILL.match(event["message"]):
        return False
    name, at = event["about"], timestamp(event["at"])
    if any(pod["name"] == name and not pod["deleted"] and timestamp(pod["created"]) < at for pod in job.pods):
        return False  # the pod is still there: the kubelet stopped a sidecar, or restarted a container
    exits = job.events("ExitedWithCode", "Error", "OOMKilled")
    if any(each.at < at for each in job.failures) or any(timestamp(each["at"]) < at for each in exits):
        return False
    if job.state == "failed":
        failed_at = timestamp(failed_condition(job).get("lastTransitionTime"))
        is_only_one = {each["about"] for each in job.record.get("stops", [])} == {name}
        return "deadline" not in failed_reason(job).lower() and (at < failed_at or (at == failed_at and is_only_one))
    is_one_group = job.ranks_meet and not job.kind.is_elastic(job.body)
    return is_cordoned(job, event.get("node", "")) or (is_one_group and _has_older_peer(job, at))


def _has_older_peer(job: JobView, at: float) -> bool:
    return any(timestamp(pod["created"]) < at and not pod["deleted"] for pod in job.pods)


def _still_matters(job: JobView, removed: Removal) -> bool:
    if any(_is_unrelated(failure, removed) for failure in job.failures):
        return False
    if job.state == "failed":
        return True
    if len(job.running) + len(job.finished) < job.replicas:
        # Once it has been replaced and placed, whatever holds up the new pod is another fault.
        is_placed = sum(bool(pod["node"]) for pod in (*job.live, *job.finished)) >= job.replicas
        return not is_placed or bool(job.failures)
    has_trained_since = job.last_progress is not None and job.last_progress.at > removed.at + job.patience.grace
    if has_trained_since or job.advances or job.since(removed.at) > FORGET_FAILURE_SECONDS:
        return False
    # The new pod cannot join a group that the other ranks still hold.
    ran_before = any(timestamp(job.main(pod)["running_since"]) < removed.at for pod in job.running)
    return job.ranks_meet and ran_before and job.last_progress is not None


def _is_unrelated(failure: Failure, removed: Removal) -> bool:
    """Whether a rank has failed of an error of its own, before the removal or in a later attempt."""
    has_own_error = failure.is_oom_kill or (failure.error is not None and failure.error.kind == "exception")
    if not has_own_error or failure.is_victim or failure.is_unconnected or failure.pod["reason"]:
        return False
    return failure.began < removed.at - 1 or timestamp(failure.termination["startedAt"]) > removed.at


def probe_kill(job: JobView) -> ProbeKill | None:
    """If a liveness or startup probe is what ends the job's containers."""
    if job.state not in ("active", "failed"):
        return None
    own = [each for each in job.failures if not each.is_victim and not each.is_unconnected]
    # A server ends itself when it is told to stop, and with any code.
    is_server = job.kind.kind in SERVERS or job.kind.adds_probes
    if any(each.is_oom_kill or (each.signal != "SIGKILL" and not is_server) for each in own):
        return None
    for event in reversed(job.record.get("stops", [])):
        if (found := PROBE_KILL.match(event["message"])) and _is_still_killed(job, event):
            return ProbeKill(pod=event["about"], container=found["container"], kind=found["kind"])
    # Of a whole cluster, only the warnings are read.
    for failure in job.failures:
        for event in job.events("Unhealthy", about=failure.pod["name"]):
            found = PROBE_FAILURE.match(event["message"])
            is_in_time = timestamp(event["at"]) > failure.at - job.patience.grace - 60
            if found and is_in_time and (failure.signal == "SIGKILL" or failure.was_told_to_stop):
                return ProbeKill(
                    pod=failure.pod["name"], container=failure.container["name"], kind=found["kind"].lower()
                )
    return None


def _is_still_killed(job: JobView, event: Event) -> bool:
    if job.state == "failed":
        return True
    pods = [pod for pod in job.pods if pod["name"] == event["about"]]
    is_loop = any(each["restarts"] > 1 for pod in pods for each in pod["containers"])
    return job.since(event["at"]) < PROBE_LOOP_SECONDS and (is_loop or bool(job.failures) or not job.advances)
