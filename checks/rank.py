"""From findings to causes: whatever another finding explains is nested beneath it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase

from seatrial.checks.results import Finding
from seatrial.checks.rule import Claim, Rule

SEVERITIES = ("error", "warning", "note")


def causes(claims: list[tuple[Rule, Claim]]) -> tuple[Finding, ...]:
    findings = [rule.finding(claim) for rule, claim in claims]
    direct = _symptoms([claim for _, claim in claims], findings)
    below = [_reachable(index, direct) for index in range(len(claims))]
    above = defaultdict(list)
    for index, symptoms in enumerate(below):
        for symptom in symptoms:
            above[symptom].append(index)

    def is_cause(index: int) -> bool:
        # Of findings that explain each other, the first stands for them all.
        return all(other in below[index] and index < other for other in above[index])

    def order(index: int) -> tuple[object, ...]:
        finding = findings[index]
        width = (-claims[index][1].width, -len(below[index]))
        return SEVERITIES.index(finding.severity), *width, finding.confidence, index

    firsts: dict[object, int] = {}
    for root in sorted(filter(is_cause, range(len(claims))), key=order):
        first = firsts.setdefault((findings[root].id, claims[root][1].alike or root), root)
        below[first] |= {root, *below[root]} - {first}
    roots = firsts.values()
    return tuple(replace(findings[root], explains=tuple(findings[i] for i in sorted(below[root]))) for root in roots)


def _symptoms(claims: list[Claim], findings: list[Finding]) -> list[set[int]]:
    about: dict[str, list[int]] = defaultdict(list, {"*": list(range(len(findings)))})
    for index, finding in enumerate(findings):
        about[finding.subject].append(index)

    def matching(patterns: Iterable[tuple[str, str]]) -> set[int]:
        return {index for id, subject in patterns for index in about[subject] if fnmatchcase(findings[index].id, id)}

    direct = [matching(claim.explains) for claim in claims]
    for index, claim in enumerate(claims):
        for cause in matching(claim.follows):
            direct[cause].add(index)
    rank = [SEVERITIES.index(claim.severity) for claim in claims]  # an error is never hidden beneath a warning
    return [{each for each in found if each != own and rank[each] >= rank[own]} for own, found in enumerate(direct)]


def _reachable(start: int, direct: list[set[int]]) -> set[int]:
    found, pending = set(), list(direct[start])
    while pending:
        if (index := pending.pop()) not in found:
            found.add(index)
            pending += direct[index]
    return found - {start}
