"""What `diff` gives: the changes from bundle A to bundle B."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

from seatrial.checks.report.origin import Origin
from seatrial.checks.report.results import Finding, Verdict

State = Literal["new", "worse", "mended", "not_retested", "remaining"]


@dataclass(frozen=True, kw_only=True)
class Side:
    file: str
    verdict: Verdict
    origin: Origin

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "origin": self.origin.to_json()}


@dataclass(frozen=True, kw_only=True)
class FindingChange:
    state: State
    finding: Finding  # as B has it, if it does
    remark: str = ""

    @property
    def is_fault(self) -> bool:
        return self.finding.severity == "error" and not self.finding.waived


@dataclass(frozen=True, kw_only=True)
class Change:
    name: str
    before: str | None  # None if that bundle has no such thing
    after: str | None


@dataclass(frozen=True, kw_only=True)
class SpeedChange:
    name: str
    unit: str
    before: float | None  # None if it was not measured
    after: float | None


@dataclass(frozen=True, kw_only=True)
class Diff:
    command: str  # that wrote both bundles
    before: Side
    after: Side
    notes: tuple[str, ...]  # on whether the two can be compared
    findings: tuple[FindingChange, ...]
    checks: tuple[Change, ...]  # of their status
    jobs: tuple[Change, ...]  # of their state
    versions: tuple[Change, ...]
    speeds: tuple[SpeedChange, ...]

    def in_state(self, *states: State) -> list[FindingChange]:
        return [each for each in self.findings if each.state in states]

    @property
    def verdict(self) -> Verdict:
        """On the change, and not on the cluster: a fault that both bundles have fails nothing."""
        if any(each.is_fault for each in self.in_state("new", "worse")):
            return "fail"
        if self.after.verdict == "inconclusive" or any(each.is_fault for each in self.in_state("not_retested")):
            return "inconclusive"
        return "pass"

    def to_json(self) -> dict[str, Any]:
        findings = {
            state: [each.finding.to_json() | {"remark": each.remark} for each in self.in_state(state)]
            for state in get_args(State)
        }
        return {
            "schema": 1,
            "command": self.command,
            "verdict": self.verdict,
            "before": self.before.to_json(),
            "after": self.after.to_json(),
            "notes": list(self.notes),
            "findings": findings,
            **{name: list(map(vars, getattr(self, name))) for name in ("checks", "jobs", "versions", "speeds")},
        }
