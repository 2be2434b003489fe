"""The last resorts of the stages before training. They quote the cluster, whatever it calls the reason."""

from collections.abc import Iterator
from itertools import takewhile

from seatrial.checks.engine.links import Loss, on_nodes
from seatrial.checks.engine.rule import Claim, Command, rule
from seatrial.checks.jobs.last_resort import conditions, container_states, last_words, warnings_about_job
from seatrial.checks.jobs.links import of_operator
from seatrial.checks.jobs.records import POD_CREATIONS, Event, Pod, timestamp
from seatrial.checks.jobs.stages.stage import PLACED, PODS, STARTED
from seatrial.checks.jobs.stages.submit import controller_title
from seatrial.checks.jobs.suspension import suspend_command
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.commands import kubectl
from seatrial.checks.report.wording import at_most, counted, lasting, listed
from seatrial.names import KUEUE_LABEL

LEAST_ROUNDS = 3  # of pods that were made and have gone
BEFORE_PLACING = ("FailedScheduling", "Unschedulable", "FailedScaleUp")
ORDINARY_WAITS = ("ContainerCreating", "PodInitializing")


def _describe_command(job: JobView, pod: Pod) -> str:
    return f"kubectl -n {job.namespace} describe pod {pod['name']}"


def _force_deletion(pod: str, *, namespace: str) -> Command:
    """Only while it is terminating, since its replacement may get the same name."""
    read = kubectl("get", pod, "-o", "jsonpath={.metadata.deletionTimestamp}", namespace=namespace)
    delete = kubectl("delete", pod, "--force", namespace=namespace)
    return Command(
        line=f'deleted=$({read}) && [ -n "$deleted" ] && {delete}',
        effect=f"The command deletes {pod} by force, if it is still terminating.",
    )


@rule("job.not-deleted", PODS)
def not_deleted(job: JobView) -> Iterator[Claim]:
    """A job or one of its pods was deleted, and does not go: a finalizer holds it, or its kubelet cannot stop it."""
    # The time of deletion is that at which the grace period ends.
    pod = next(
        (each for each in job.pods if each["deleted"] and job.since(each["deleted"]) > job.patience.overdue), None
    )
    metadata = job.body["metadata"]
    if pod:
        name, deleted, finalizers = f"pod/{pod['name']}", pod["deleted"], pod.get("finalizers", [])
        evidence = [*_quoted(_warnings_on_node(job, pod)), *container_states(job, pod)]
    elif metadata.get("deletionTimestamp") and not job.pods:
        name, deleted, finalizers = job.title, metadata["deletionTimestamp"], metadata.get("finalizers", [])
        evidence = [*warnings_about_job(job), *conditions(job)]
    else:
        return
    if job.since(deleted) < job.patience.overdue:
        return
    command = None
    if pod and (not finalizers or any(each["running_since"] for each in pod["containers"])):
        holder = f"the kubelet on {pod['node']} has not stopped it"
        fix = "Have that node's container runtime or hung mount repaired, and run it once the pod's processes are gone."
        command = _force_deletion(name, namespace=job.namespace)
    else:
        holder = f"the finalizer {listed(finalizers)} holds it"
        fix = (
            "Start the controller that owns the finalizer. If that is gone for good, remove the finalizer: "
            f"kubectl -n {job.namespace} edit {name}"
        )
    yield Claim(
        subject=job.subject,
        summary=f"{name} has been terminating for {lasting(job.since(deleted))}: {holder}.",
        evidence=evidence or ["no event says why"],
        fix_command=command,
        fix=fix,
        confidence="likely",
        lacks=[*on_nodes([pod["node"]] if pod else [], Loss.KUBELET), *of_operator(job), Loss.PROGRESS],
        severity="error" if job.state == "active" and not job.advances else "warning",
    )


@rule("job.pods-replaced", PODS)
def pods_replaced(job: JobView) -> Iterator[Claim]:
    """A job's pods are made and deleted over and over, and it shows no progress."""
    creations = job.events(*POD_CREATIONS)
    if not job.is_active or job.advances or not creations or job.kind.is_elastic(job.body):
        return
    if job.kind.rolls_out and job.body["metadata"].get("generation", 1) > 1:  # each edit replaces its pods
        return
    made = creations[0].get("count", 1)
    is_recent = job.since(creations[0]["at"]) < job.patience.preparation
    if is_recent and made - len(job.pods) >= LEAST_ROUNDS * max(job.replicas, 1):
        yield Claim(
            subject=job.subject,
            summary=f"The pods of {job.title} are made and deleted over and over.",
            evidence=[
                f"its events count {counted(made, 'pod')} made, and it has {len(job.pods)}",
                *warnings_about_job(job),
                *conditions(job),
            ],
            fix=f"Run it with {job.kind.how_to_keep_pods}, so that a pod that fails stays with its log. If none fails, "
            f"stop whatever deletes them: kubectl -n {job.namespace} get events --sort-by=.lastTimestamp",
            confidence="likely",
            lacks=[Loss.PROGRESS],
        )


def _warnings_on_node(job: JobView, pod: Pod) -> list[Event]:
    """The latest first. A kubelet pulls images only once it has all else, so what failed before that is over."""
    own = (event for event in reversed(job.record["events"]) if event["about"] == pod["name"])
    current = takewhile(lambda event: event["reason"] != "Pulling", own)
    warnings = (each for each in current if each["type"] == "Warning" and each["reason"] not in BEFORE_PLACING)
    return [each for each in warnings if "to sync" not in each["message"]]  # a kubelet's cache, which soon does


def _quoted(events: list[Event]) -> list[str]:
    return list(dict.fromkeys(f"{each['reason']}: {each['message']}" for each in events))[:3]


@rule("job.not-started", STARTED)
def not_started(job: JobView) -> Iterator[Claim]:
    """A container does not start, for a reason that has no finding of its own. If none is given, it is a warning."""
    if not job.is_active or job.advances:
        return
    claims = (_claim_on_start(job, pod) for pod in job.live if pod["node"] and _waits_for_kubelet(pod))
    if claim := min(filter(None, claims), key=lambda each: each.severity != "error", default=None):
        yield claim


def _waits_for_kubelet(pod: Pod) -> bool:
    if any(each["init"] and each["running_since"] for each in pod["containers"]):
        return False
    return pod["phase"] == "Pending" or any(each["waiting"] for each in pod["containers"])


def _claim_on_start(job: JobView, pod: Pod) -> Claim | None:
    init_ends = [
        timestamp(each["ending"]["finishedAt"]) for each in pod["containers"] if each["init"] and each["ending"]
    ]
    seconds = job.since(max([timestamp(pod["created"]), *init_ends]))
    waits = [each["waiting"] for each in pod["containers"] if each["waiting"]]
    reasons = [
        f"{each.get('reason')}: {each.get('message', '')}" for each in waits if each.get("reason") not in ORDINARY_WAITS
    ]
    warnings = [each for each in _warnings_on_node(job, pod) if timestamp(each["at"]) >= max(init_ends, default=0)]
    pulls = job.events("Pulling", about=pod["name"])
    complaints = [*reasons, *_quoted(warnings)]
    fix = f"Correct what the kubelet's message names, in the pod's spec or on {pod['node']}."
    if complaints and seconds > job.patience.complaint:
        trouble = complaints[0][:300].removesuffix(": ")
    elif any(each.get("has_post_start") and each["waiting"] for each in pod["containers"]) and not pulls:
        if seconds < job.patience.overdue:
            return None
        trouble = "a container counts as started only once its postStart hook has returned"
        fix = "Make the postStart hook return, or move its work into the container's command."
    elif pulls and job.since(pulls[0]["at"]) > job.patience.image_pull:
        trouble = f"its last event, {lasting(job.since(pulls[0]['at']))} ago, was: {pulls[0]['message']}"
        fix = f"Use a smaller image or a nearer registry, or test that node: seatrial check --node {pod['node']}"
    elif not pulls and seconds > job.patience.preparation:
        trouble = "the kubelet gives no reason"
        fix = f"Have the kubelet and the runtime of {pod['node']} looked at: seatrial check --node {pod['node']}"
    else:
        return None
    return Claim(
        subject=job.subject,
        summary=f"{pod['name']} has not started on {pod['node']} in {lasting(seconds)}: {trouble.removesuffix('.')}.",
        evidence=[
            *_quoted(warnings),
            *container_states(job, pod),
            f"the next step is that of the kubelet on {pod['node']}",
            *pod["changes"],
        ],
        fix=f"{fix} For all its events: {_describe_command(job, pod)}",
        confidence="likely",
        lacks=[*on_nodes([pod["node"]], Loss.NEW_PODS, Loss.IMAGES, Loss.DEVICES, Loss.VOLUMES), Loss.PROGRESS],
        severity="error" if complaints else "warning",
    )


@rule("job.never-resumed", PODS, owner="job")
def never_resumed(job: JobView) -> Iterator[Claim]:
    """A job was submitted as suspended, and is in no queue, so nothing will start it. It is a warning."""
    if job.state != "suspended" or job.waiting_for or job.dry_run or job.age < job.patience.overdue:
        return
    status = job.body.get("status") or {}
    changes = [job.age - job.since(each.get("lastTransitionTime")) for each in status.get("conditions") or []]
    was_paused_later = bool(job.pods) or any(seconds > job.patience.complaint for seconds in changes)
    command = suspend_command(job, suspend=False)  # a kind that has none was scaled to zero, or aborted
    if was_paused_later or not command or job.body["metadata"].get("ownerReferences"):
        return
    yield Claim(
        subject=job.subject,
        summary=f"{job.title} was submitted as suspended, and nothing will resume it.",
        evidence=[f"after {lasting(job.age)} it is in no queue, and no other object owns it", *conditions(job)],
        fix=f"Give it the label {KUEUE_LABEL}, or set suspend to false: {command}",
        confidence="likely",
        severity="warning",
    )


@rule("job.overdue", PODS, PLACED, STARTED)
def overdue(job: JobView) -> Iterator[Claim]:
    """A pod of a job has been held at one stage for 5 minutes, and no other finding says why. It is a warning."""
    if job.state != "active" or job.dry_run or job.advances or "queue" in job.record or job.scale_up:
        return
    old = (pod for pod in job.pods if job.since(pod["created"]) > job.patience.preparation and not pod["deleted"])
    for pod in old:
        gates = [gate for gate in pod["gates"] if "kueue" not in gate]
        if gates:
            stage, owes = PLACED, f"the controller that set the scheduling gate {gates[0]} must remove it"
        elif pod.get("nominated"):
            stage, owes = PLACED, f"the pods that it has preempted must leave {pod['nominated']}"
        elif pod["phase"] == "Unknown":
            stage, owes = STARTED, f"the kubelet on {pod['node']} must report its state"
        elif pod["phase"] == "Failed" and len(job.live) + len(job.finished) < job.replicas:
            stage, owes = PODS, f"{controller_title(job)} must replace it, or mark the job as failed"
        else:
            continue
        yield Claim(
            subject=job.subject,
            summary=f"{pod['name']} holds up {job.title}: {owes}.",
            evidence=[
                *at_most(container_states(job, pod)),
                *warnings_about_job(job),
                *conditions(job),
                *last_words(job),
            ],
            fix=f"Have that done, or delete the pod so that it is made again. "
            f"For its events: {_describe_command(job, pod)}",
            confidence="likely",
            lacks=[*of_operator(job), Loss.PROGRESS],
            severity="warning",
            checks=[stage],
        )
        return
