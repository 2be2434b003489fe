"""Whether Ray or KubeRay says why a job has failed. The rules on Ray then speak in place of the general ones."""

import re

from seatrial.checks.jobs import ray_pods
from seatrial.checks.jobs.failure import Failure
from seatrial.checks.jobs.logs import ray_lines
from seatrial.checks.jobs.view import JobView

COLOUR = re.compile(r"\x1b?\[[0-9;]+m")
LINE_LENGTH = 400
INVALID, STOPPED = "ValidationFailed", "STOPPED"
STATE_UNREAD = ("JobStatusCheckTimeoutExceeded", "JobDeploymentStatusTransitionGracePeriodExceeded")
WITH_OWN_RULE = (ray_lines.VERSION_MISMATCH, ray_lines.CANNOT_SUBMIT, ray_lines.CANNOT_UPLOAD)


def status_of(job: JobView, field: str) -> str:
    """Empty unless it is one of Ray's kinds."""
    return str((job.body.get("status") or {}).get(field) or "") if ray_pods.is_ray(job.record) else ""


def program_failure(job: JobView) -> list[str]:
    """The lines of Ray's message, if the program has failed. Its submitter exits with 0 all the same."""
    if job.state in ("succeeded", "suspended"):
        return []
    if status_of(job, "jobStatus") == "FAILED" and status_of(job, "reason") in ("", "AppFailed"):
        lines = (COLOUR.sub("", line).strip()[:LINE_LENGTH] for line in status_of(job, "message").splitlines())
        if message := list(filter(None, lines)):
            return message
    log = ray_pods.submitter_log(job.record)
    return ray_lines.status_message(log) if ray_lines.latest(log, ray_lines.JOB_FAILED) else []


def is_state_unread(job: JobView) -> bool:
    """Whether KubeRay has given up on learning what became of the job."""
    return status_of(job, "reason") in STATE_UNREAD and not status_of(job, "jobStatus")


def explains_end(job: JobView) -> bool:
    is_told = status_of(job, "jobDeploymentStatus") == INVALID or status_of(job, "jobStatus") == STOPPED
    return is_told or is_state_unread(job) or bool(program_failure(job))


def has_lost_process(failure: Failure) -> bool:
    """`ray start` then exits with 1. It names the process only if its output is unbuffered, and else says nothing."""
    is_silent = failure.termination["exitCode"] == 1 and any(map(ray_lines.BLOCKS.search, failure.lines[-1:]))
    return is_silent or any(map(ray_lines.PROCESS_DIED.search, failure.lines))


def explains(job: JobView, failure: Failure) -> bool:
    if not ray_pods.is_ray(job.record):
        return False
    if failure.pod["deleted"]:  # KubeRay removes the pods of a job that has ended, and its autoscaler idle ones
        return True
    # `ray job submit` without --no-wait exits with an error when the program does.
    patterns = (*WITH_OWN_RULE, ray_lines.JOB_FAILED) if program_failure(job) else WITH_OWN_RULE
    return has_lost_process(failure) or any(pattern.search(line) for pattern in patterns for line in failure.lines)
