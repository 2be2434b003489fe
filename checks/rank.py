"""From findings to causes: whatever another finding explains is nested beneath it."""

from dataclasses import replace
from fnmatch import fnmatchcase

from seatrial.checks.results import Finding
from seatrial.checks.rule import Claim, Rule

SEVERITIES = ("error", "warning", "note")


def causes(claims: list[tuple[Rule, Claim]]) -> tuple[Finding, ...]:
    findings = [rule.finding(claim) for rule, claim in claims]
    direct = [_symptoms(index, claim, findings) for index, (_, claim) in enumerate(claims)]
    below = [_reachable(index, direct) for index in range(len(claims))]

    def is_cause(index: int) -> bool:
        # Of findings that explain each other, the first stands for them all.
        above = (other for other, symptoms in enumerate(below) if index in symptoms)
        return all(other in below[index] and index < other for other in above)

    def order(index: int) -> tuple[object, ...]:
        finding = findings[index]
        width = (-claims[index][1].width, -len(below[index]))
        return SEVERITIES.index(finding.severity), *width, finding.confidence, index

    roots = sorted(filter(is_cause, range(len(claims))), key=order)
    return tuple(replace(findings[root], explains=tuple(findings[i] for i in sorted(below[root]))) for root in roots)


def _symptoms(own: int, claim: Claim, findings: list[Finding]) -> set[int]:
    """An error is never hidden beneath a warning."""
    return {
        index
        for pattern, subject in claim.explains
        for index, finding in enumerate(findings)
        if index != own
        and fnmatchcase(finding.id, pattern)
        and subject in ("*", finding.subject)
        and SEVERITIES.index(finding.severity) >= SEVERITIES.index(claim.severity)
    }


def _reachable(start: int, direct: list[set[int]]) -> set[int]:
    found, pending = set(), list(direct[start])
    while pending:
        if (index := pending.pop()) not in found:
            found.add(index)
            pending += direct[index]
    return found - {start}
