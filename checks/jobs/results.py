"""What a report says of each job: its state in a sentence, and its timeline."""

import shlex
from collections.abc import Iterator
from datetime import UTC, datetime
from textwrap import shorten

from seatrial.checks.jobs.queue_details import details_of
from seatrial.checks.jobs.records import Container, timestamp
from seatrial.checks.jobs.stages.stage import describe_wait
from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.commands import aimed_text
from seatrial.checks.report.results import JobResult
from seatrial.checks.report.wording import counted

MOST_MILESTONES = 8
MESSAGE_LENGTH = 160


def result_of_job(job: JobView, *, is_stuck: bool, is_doubted: bool) -> JobResult:
    """It is stuck if an error is about it, and doubted if a rule could not prove its health."""
    state, words = _state(job, is_stuck=is_stuck, is_doubted=is_doubted)
    summary = f"{job.title} in {job.namespace} {words}"
    is_unsure = not is_stuck and not job.dry_run and (is_doubted or state in ("starting", "running"))
    next_step = aimed_text(_next_step(job), job.snapshot.context, job.snapshot.kubeconfigs) if is_unsure else ""
    return JobResult(
        subject=job.subject,
        state=state,
        summary=summary,
        gpus=job.gpus,
        timeline=_timeline(job),
        next_step=next_step,
        details=details_of(job) if state == "queued" else (),
    )


def _next_step(job: JobView) -> str:
    """The command that would tell more of a job which is neither stuck nor seen to train."""
    kubectl = f"kubectl -n {job.namespace}"
    if pending := next((pod for pod in job.live if pod["phase"] == "Pending"), None):
        return f"{kubectl} describe pod {pending['name']}"
    was_probed = any(key in job.record for key in ("nccl", "inspection"))
    if job.is_active and job.running and not was_probed:
        return f"seatrial why {shlex.quote(job.title)} -n {job.namespace} --probe"
    if started := job.running if job.is_active and job.running else job.finished:
        return f"{kubectl} logs {started[0]['name']} -c {job.main(started[0])['name']}"
    return f"{kubectl} describe {shlex.quote(job.title)}"


def _state(job: JobView, *, is_stuck: bool, is_doubted: bool) -> tuple[str, str]:
    if job.dry_run:
        return "unsubmitted", "would not run" if is_stuck else "has not been submitted"
    if job.waiting_for:
        return ("stuck", f"is stuck: it {describe_wait(job)}") if is_stuck else ("queued", describe_wait(job))
    if job.state == "succeeded" and is_stuck:
        return "failed", "has failed, though its operator says that it succeeded"
    if job.state == "suspended":
        return job.state, "is suspended"
    if job.state != "active":
        return job.state, f"has {job.state}"
    if is_stuck:
        state = "stuck"
    elif job.advances:
        state = "running" if is_doubted else "training"
    else:
        state = "running" if job.running and len(job.running) == len(job.live) else "starting"
    words = f"is {state}: {len(job.running)} of {job.replicas} pods run"
    if job.gpus:
        words += f", and it holds {counted(job.gpus, 'GPU')}"
    return state, words


def _timeline(job: JobView) -> tuple[tuple[str, str], ...]:
    if job.dry_run:
        return ()
    dated = sorted((each for each in _milestones(job) if each[0]), key=lambda each: each[0])[:MOST_MILESTONES]
    return tuple((datetime.fromtimestamp(int(at), UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), what) for at, what in dated)


def _milestones(job: JobView) -> Iterator[tuple[float, str]]:
    """Mostly from the objects' own timestamps, since events expire."""
    yield timestamp(job.body["metadata"]["creationTimestamp"]), "submitted"
    if job.pods:
        yield max(timestamp(pod["created"]) for pod in job.pods), f"{counted(len(job.pods), 'pod')} made"
    if starts := list(filter(None, (_started_at(job.main(pod)) for pod in job.pods))):
        yield max(starts), f"{counted(len(starts), 'rank')} started"
    for failure in job.failures[:2]:
        yield failure.at, f"{failure.pod['name']} exited with {failure.termination['exitCode']}"
    if lost := next((pod for pod in job.pods if pod["lost_at"]), None):
        yield timestamp(lost["lost_at"]), f"{lost['node']} was lost"
    if job.last_progress:
        yield job.last_progress.at, f"last progress: {job.last_progress.line[:80]}"
    warnings = {event["reason"]: event for event in job.record["events"] if event["type"] == "Warning"}
    started = {pod["name"]: _started_at(job.main(pod)) for pod in job.pods}
    for event in list(warnings.values())[-2:]:
        at = timestamp(event["at"])
        about = f"{event['about']}, which has started since" if started.get(event["about"], 0) >= at else event["about"]
        yield at, f"{event['reason']} on {about}: {shorten(event['message'], MESSAGE_LENGTH, placeholder=' ...')}"
    marker = "the operator" if job.kind.operator else job.kind.controller
    for condition in (job.body.get("status") or {}).get("conditions") or []:
        if condition["status"] == "True" and condition["type"] not in ("Created", "Running"):
            yield timestamp(condition.get("lastTransitionTime")), f"{marker} marked it {condition['type']}"


def _started_at(container: Container) -> float:
    if container["running_since"] or not container["ending"]:
        return timestamp(container["running_since"])
    return timestamp(container["ending"]["startedAt"])
