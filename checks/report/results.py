"""What a run of the checks gives: the JSON report, with types."""

from dataclasses import dataclass, field
from typing import Any, Literal

from seatrial.checks.report.origin import Origin

Status = Literal["pass", "warn", "fail", "blocked", "skipped", "error"]
Verdict = Literal["pass", "fail", "inconclusive"]
Severity = Literal["error", "warning", "note"]
Confidence = Literal["certain", "likely"]
Owner = Literal["platform", "job"]

ONLY_COMPARED = "only compared, and set up like"  # begins the reason of a gap, which then names a namespace
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
UNREADABLE = "file.unreadable"


@dataclass(frozen=True)
class Finding:
    id: str
    severity: Severity
    confidence: Confidence
    owner: Owner
    subject: str
    summary: str
    evidence: tuple[str, ...]
    fix: str
    fix_command: str | None = None
    file: str | None = None
    line: int | None = None
    waived: bool = False
    explains: tuple["Finding", ...] = ()
    snippet: str = ""  # lines to paste, with which the fix ends

    def to_json(self) -> dict[str, Any]:
        symptoms = [{"id": each.id, "subject": each.subject, "summary": each.summary} for each in self.explains]
        fields = {**vars(self), "evidence": list(self.evidence), "explains": symptoms}
        fields["fix"] = "\n".join(filter(None, (self.fix, fields.pop("snippet"))))
        return fields


@dataclass(frozen=True)
class CheckResult:
    id: str
    statement: str  # of the healthy state
    status: Status
    summary: str
    seconds: float
    raised: tuple[tuple[str, str], ...] = ()  # the id and subject of each finding, cause or symptom

    def to_json(self) -> dict[str, Any]:
        return {"id": self.id, "status": self.status, "summary": self.summary, "seconds": self.seconds}


@dataclass(frozen=True)
class Gap:
    """Something that was not tested."""

    check: str
    what: str  # a node, a namespace or an operator; empty for the whole check
    why: str


@dataclass(frozen=True)
class Coverage:
    nodes: int | None = None  # None if we may not see them
    nodes_probed: int = 0
    namespaces: tuple[str, ...] = ()
    not_tested: tuple[Gap, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "namespaces": list(self.namespaces), "not_tested": list(map(vars, self.not_tested))}


@dataclass(frozen=True)
class JobResult:
    subject: str
    state: str  # succeeded, failed, suspended, queued, starting, stuck, running (not proved) or training
    summary: str
    gpus: int  # that its pods hold
    timeline: tuple[tuple[str, str], ...] = ()  # when, and what
    next_step: str = ""  # if we cannot tell whether it is well, the command that would settle that
    details: tuple[str, ...] = ()  # of a queued job: its queue's quota, who holds it, and what is ahead

    def to_json(self) -> dict[str, Any]:
        timeline = [{"time": time, "event": event} for time, event in self.timeline]
        return {**vars(self), "timeline": timeline, "details": list(self.details)}


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    trained: bool
    simulated: tuple[str, ...]
    checks: tuple[CheckResult, ...]
    findings: tuple[Finding, ...]  # causes only: errors first, and the widest first
    coverage: Coverage = Coverage()
    paths: tuple[tuple[str, str, str], ...] = ()  # from a node, to a node, and "ok" or how it failed
    losses: tuple[tuple[float, ...], ...] = ()  # of each rank of the PyTorchJob, by step
    command: Literal["check", "why", "lint"] = "check"
    jobs: tuple[JobResult, ...] = ()  # those that `why` looked at
    origin: Origin = field(default_factory=Origin, compare=False)
    evidence_file: str = ""  # the saved bundle from which `why` answers, if the cluster no longer can
    required_but_skipped: tuple[str, ...] = ()  # the ids of those checks

    @property
    def tested_nothing(self) -> bool:
        """As when the cluster does not answer."""
        return not self.findings and not any(check.status == "pass" for check in self.checks)

    @property
    def exit_code(self) -> int:
        return 2 if any(finding.id == UNREADABLE for finding in self.findings) else EXIT_CODES[self.verdict]

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "origin": self.origin.to_json(),
            "verdict": self.verdict,
            "trained": self.trained,
            "simulated": list(self.simulated),
            "checks": [check.to_json() for check in self.checks],
            "findings": [finding.to_json() for finding in self.findings],
            "coverage": self.coverage.to_json(),
            **({"jobs": [job.to_json() for job in self.jobs]} if self.command == "why" else {}),
            **({"evidence_file": self.evidence_file} if self.evidence_file else {}),
        }
