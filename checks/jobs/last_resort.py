"""What the cluster itself says of a job that has stopped at a stage, for when no rule knows the cause.

The claims here are for the jobs of `check`, which knows that they are overdue and adds an id and links. The rules on
users' jobs, in stages/overdue.py and beside it, use the lines of evidence.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from seatrial import products
from seatrial.checks.engine.rule import Claim
from seatrial.checks.harness.pod_records import NO_KUBELET, NO_SCHEDULER, UNEXPLAINED
from seatrial.checks.jobs.failure import Failure
from seatrial.checks.jobs.records import Container, Event, Pod
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.wording import at_most, lasting, listed

SHOWN_LINES = 8


class Obstacle(NamedTuple):
    reason: str
    message: str


def refused(job: JobView, refusal: str) -> Claim:
    return Claim(
        subject=job.subject,
        summary=f"{job.title} is refused in {job.namespace}.",
        evidence=[refusal],
        fix="Change what the message names.",
        confidence="certain",
    )


def too_few_pods(job: JobView, *, expected: int) -> Claim:
    warnings = warnings_about_job(job)
    fix = "Remove the obstacle that the events name."
    if not warnings:
        controllers = listed(products.OPERATORS[name].title for name in job.kind.operators()) or job.kind.controller
        fix = (
            f"Make sure that each controller of this kind ({controllers}) runs, holds its lease and may watch "
            f"{job.namespace}. If so, restart it."
        )
    return Claim(
        subject=job.subject,
        summary=f"{job.title} in {job.namespace} has {len(job.pods)} of its {expected} pods.",
        evidence=[*(warnings or ["it has no warning event"]), *conditions(job)],
        fix=fix,
        confidence="likely",
    )


def not_started(job: JobView, waiting: Sequence[Pod]) -> Claim:
    obstacles = [obstacle(job, pod) for pod in waiting]
    is_silent = all(each.reason in UNEXPLAINED for each in obstacles)
    fix = "Remove the obstacle that the evidence names."
    if is_silent:
        fix = "The cluster gives no reason. Make sure that the scheduler and the kubelets run, and are not overloaded."
    elif any(each.reason == "Initializing" for each in obstacles):
        fix += " An operator's init container runs until the master's DNS name resolves."
    return Claim(
        subject=job.subject,
        summary=f"A pod of {job.title} does not start in {job.namespace}.",
        evidence=at_most(
            f"{pod['name']} on {pod['node'] or 'no node'}: {reason}: {message}"
            for pod, (reason, message) in zip(waiting, obstacles, strict=True)
        ),
        fix=fix,
        confidence="likely" if is_silent else "certain",
    )


def exited(job: JobView, failure: Failure) -> Claim:
    pod, ending = failure.pod, failure.termination
    lines = failure.lines or [line for _, line in failure.container.get("log", [])]
    status = pod["message"] or ending["message"] or pod["reason"] or ending["reason"]
    return Claim(
        subject=job.subject,
        summary=f"A rank of {job.title} in {job.namespace} exited with {ending['exitCode']} on {pod['node']}.",
        evidence=lines[-SHOWN_LINES:] or [f"{pod['name']} left no log, and its status says: {status or 'nothing'}"],
        fix="Correct the error that its last lines name.",
        confidence="likely",
    )


def unfinished(job: JobView) -> Claim:
    return Claim(
        subject=job.subject,
        summary=f"The ranks of {job.title} in {job.namespace} have started, and the job does not finish.",
        evidence=[
            *at_most(f"{pod['name']} on {pod['node']}: {_last_word(job.main(pod))}" for pod in job.pods),
            *conditions(job),
        ],
        fix="Ranks use random high ports and full-size packets. Let the network policies and the MTU allow both.",
        confidence="likely",
    )


def obstacle(job: JobView, pod: Pod) -> Obstacle:
    """The most specific reason that the cluster gives for a pod that has not started."""
    if pod["reason"]:
        return Obstacle(pod["reason"], pod["message"])
    warnings = [each for each in _warnings(job) if each["about"] == pod["name"]]
    failed_pull = next((each["message"] for each in warnings if each["message"].startswith("Failed to pull")), "")
    if found := _in_containers(pod, failed_pull):
        return found
    if pod["unschedulable"] is not None:
        return Obstacle("Unschedulable", pod["unschedulable"])
    if failed_pull:  # a busy kubelet has yet to put it in the pod's status
        return Obstacle("ErrImagePull", failed_pull)
    if warnings:
        return Obstacle(warnings[-1]["reason"], warnings[-1]["message"])
    if pod["gates"]:
        return Obstacle("Gated", pod["gates"][0])
    if not pod["node"]:
        return Obstacle(NO_SCHEDULER, "no scheduler has looked at it")
    if not any(each["waiting"] for each in pod["containers"]):
        return Obstacle(NO_KUBELET, "the kubelet has not reported its status")
    if pulls := job.events("Pulling", about=pod["name"]):
        return Obstacle("Pending", f"its last event is: {pulls[0]['message']}")
    return Obstacle("Pending", "no event says why")


def _in_containers(pod: Pod, failed_pull: str) -> Obstacle | None:
    for container in pod["containers"]:
        name, ending, waiting = container["name"], container["ending"], container["waiting"]
        if container["init"] and ending and ending["exitCode"]:
            said = ending["message"] or _last_word(container)
            return Obstacle("InitFailed", f"its init container {name} exited with {ending['exitCode']}: {said}")
        if waiting and waiting.get("message"):
            # While it backs off, an older kubelet gives the reason only in an event.
            return Obstacle(waiting.get("reason", ""), failed_pull or waiting["message"])
        if container["init"] and container["running_since"]:
            return Obstacle("Initializing", f"its init container {name} still runs")
    return None


def _last_word(container: Container) -> str:
    if log := container.get("log") or container.get("ended_log"):
        return log[-1][1]
    if ending := container["ending"]:
        return f"it exited with {ending['exitCode']}"
    return "it has no log"


def last_words(job: JobView, pods: Sequence[Pod] | None = None) -> list[str]:
    """What each of these pods, or of the running ones, last said and when. The longest silence comes first."""
    read = [pod for pod in (job.running if pods is None else pods) if "log" in job.main(pod)]
    if pods is None:
        read.sort(key=lambda pod: job.log(pod)[-1][0] if job.log(pod) else math.inf)
    return at_most(_last_words_of(job, pod) for pod in read)


def _last_words_of(job: JobView, pod: Pod) -> str:
    container, name = job.main(pod), pod["name"]
    if (ending := container["ending"]) and not container["running_since"]:
        name += f" (exit code {ending['exitCode']}, {lasting(job.since(ending['finishedAt']))} ago)"
    if log := job.log(pod):
        return f"{name} last said, {lasting(job.since(log[-1][0]))} ago: {log[-1][1]}"
    return f"{name} has logged nothing"


def container_states(job: JobView, pod: Pod) -> list[str]:
    """The pod's status and each container's state, as the kubelet reports them."""
    status = ": ".join(filter(None, (pod["phase"], pod["reason"], pod["message"])))
    return [f"{pod['name']} is {status}", *(f"{each['name']} {_state_of(job, each)}" for each in pod["containers"])]


def _state_of(job: JobView, container: Container) -> str:
    if waiting := container["waiting"]:
        return ": ".join(filter(None, ("waits", waiting.get("reason"), waiting.get("message"))))
    if container["running_since"]:
        return f"has run for {lasting(job.since(container['running_since']))}"
    if ending := container["ending"]:
        return ": ".join(filter(None, (f"exited with {ending['exitCode']}", ending["reason"], ending["message"])))
    return "has no status"


def warnings_about_job(job: JobView) -> list[str]:
    """Its warning events and those of its pods, the latest first."""
    return at_most(dict.fromkeys(f"{each['reason']}: {each['message']}" for each in reversed(_warnings(job))))


def _warnings(job: JobView) -> list[Event]:
    return [event for event in job.record["events"] if event["type"] == "Warning"]


def conditions(job: JobView) -> list[str]:
    reported = (job.body.get("status") or {}).get("conditions") or []
    return [
        f"it has the condition {each['type']}: {each.get('message') or each.get('reason', '')}"
        for each in reported
        if each["status"] == "True"
    ]
