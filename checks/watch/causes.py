"""Which findings of `why` the watcher reports, and when two of them are the same cause."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from seatrial.checks.jobs.stages.stage import TRAINS
from seatrial.checks.jobs.view import JobView
from seatrial.checks.redaction.gate import masked_report
from seatrial.checks.report.commands import UNKNOWN_CONTEXT
from seatrial.checks.report.results import Finding, Report

RANK_FAILED = "job.rank-failed"
A_CRASH = "crash"  # among the keys of any cause that was found while a container had failed
# What is left to say of a crash once its pods or its log are gone.
AFTERMATH = (RANK_FAILED, "job.failed", "job.pods-replaced", "job.peer-missing")
EXCEPTION_NAME = re.compile(r"[\w.]{1,80}")


@dataclass(frozen=True, kw_only=True)
class Found:
    finding: Finding  # masked, and with commands that name no cluster
    key: str  # the same for as long as the cause is
    covers: tuple[str, ...] = ()  # the keys of its symptoms

    @property
    def keys(self) -> tuple[str, ...]:
        return self.key, *self.covers

    def is_among(self, keys: Collection[str]) -> bool:
        return self.key in keys or (self.key in AFTERMATH and A_CRASH in keys)


def found_in(job: JobView, report: Report) -> list[Found]:
    """The errors, and the warnings about a job that has trained and has stopped. A healthy job may have others."""
    has_stopped = job.last_progress is not None and not job.advances
    of_training = {raised for check in report.checks if check.id == TRAINS for raised in check.raised}
    found = []
    for finding in masked_report(report).findings:
        if finding.severity == "error" or (has_stopped and (finding.id, finding.subject) in of_training):
            key, *covers = (key for each in (finding, *finding.explains) for key in _keys(job, each))
            if job.failures:
                covers.append(A_CRASH)
            found.append(Found(finding=_unaimed(finding), key=key, covers=tuple(covers)))
    return found


def _keys(job: JobView, finding: Finding) -> list[str]:
    """An error stands for its warning too. A warning, which a healthy job may get, never stands for the error."""
    key = _key(job, finding)
    return [key, f"{key}:warning"] if finding.severity == "error" else [f"{key}:warning"]


def _key(job: JobView, finding: Finding) -> str:
    """Not its summary, which names the rank and the time. A job that is restarted may fail in a new way."""
    if finding.id != RANK_FAILED or not job.failures or not job.failures[0].lines:
        return finding.id
    return f"{finding.id}:{error_name(job)}"


def error_name(job: JobView) -> str:
    """Of its first failure."""
    failure = job.failures[0]
    if failure.error and failure.error.kind == "exception" and (name := EXCEPTION_NAME.match(failure.error.text)):
        return name[0]
    return f"exit-{failure.termination['exitCode']}"


def _unaimed(finding: Finding) -> Finding:
    """Whoever reads an Event has their own kubeconfig, which is aimed at its cluster."""
    flag = f" {UNKNOWN_CONTEXT}"
    command = finding.fix_command and finding.fix_command.replace(flag, "")
    return replace(finding, fix=finding.fix.replace(flag, ""), fix_command=command)
