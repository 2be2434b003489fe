"""The commands that suspend a job, resume it, or change a label while it is suspended."""

import json

from seatrial.checks.jobs.view import JobView
from seatrial.checks.report.commands import kubectl


def suspend_command(job: JobView, *, suspend: bool) -> str:
    """Empty if its kind has no such field."""
    known = job.kind.kept_spec()
    spec: dict[str, object] = {"suspend": suspend}
    if "suspend" in known.get("runPolicy", {}):
        spec = {"runPolicy": spec}
    elif "suspend" not in known:
        return ""
    return kubectl(
        "patch", _resource(job), job.name, "--type=merge", "-p", json.dumps({"spec": spec}), namespace=job.namespace
    )


def label_command(job: JobView, key: str, value: str) -> str:
    """Empty unless it is a live job that is suspended, since only then does Kueue let its labels change."""
    if job.dry_run or job.state != "suspended":
        return ""
    return kubectl("label", _resource(job), job.name, f"{key}={value}", "--overwrite", namespace=job.namespace)


def _resource(job: JobView) -> str:
    return f"{job.kind.plural}.{job.kind.group}".removesuffix(".")
