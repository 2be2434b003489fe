"""From claims to causes: whatever another finding explains is nested beneath it."""

from collections import defaultdict
from dataclasses import replace

from seatrial.checks.engine.links import CLUSTER, IMPLIED, Link, resolved
from seatrial.checks.engine.rule import Claim, Claims
from seatrial.checks.report.results import Finding

SEVERITIES = ("error", "warning", "note")


def causes(claims: Claims) -> tuple[Finding, ...]:
    findings = [rule.finding(claim) for rule, claim in claims]
    direct = _symptoms([claim for _, claim in claims])
    below = [_reachable(index, direct) for index in range(len(claims))]
    above = defaultdict(list)
    for index, symptoms in enumerate(below):
        for symptom in symptoms:
            above[symptom].append(index)

    def is_cause(index: int) -> bool:
        # Of findings that explain each other, the first stands for them all.
        return all(other in below[index] and index < other for other in above[index])

    def order(index: int) -> tuple[object, ...]:
        finding, claim = findings[index], claims[index][1]
        return SEVERITIES.index(finding.severity), -claim.node_count, -len(below[index]), finding.confidence, index

    firsts: dict[object, int] = {}
    for root in sorted(filter(is_cause, range(len(claims))), key=order):
        first = firsts.setdefault((findings[root].id, claims[root][1].merge_key or root), root)
        below[first] |= {root, *below[root]} - {first}
    roots = firsts.values()
    return tuple(replace(findings[root], explains=tuple(findings[i] for i in sorted(below[root]))) for root in roots)


def _symptoms(claims: list[Claim]) -> list[set[int]]:
    """For each claim, the indexes of those that lacked what it takes."""
    takers: dict[Link, set[int]] = defaultdict(set)
    for index, claim in enumerate(claims):
        for link in resolved(claim.takes, claim.subject):
            takers[link].add(index)
            if link.loss in IMPLIED:
                takers[Link(IMPLIED[link.loss], link.subject)].add(index)

    lacks = [resolved(claim.lacks, claim.subject) for claim in claims]
    passes_on = [
        {link.loss for link in lacked} & {link.loss for link in resolved(claim.takes, claim.subject)}
        for claim, lacked in zip(claims, lacks, strict=True)
    ]
    direct: list[set[int]] = [set() for _ in claims]
    for symptom, claim in enumerate(claims):
        everywhere = {Link(loss, CLUSTER) for loss in {link.loss for link in lacks[symptom]}}
        for link in takers.keys() & (lacks[symptom] | everywhere):
            for cause in takers[link] - {symptom}:
                # Two findings that only see the same loss in different places say nothing of each other.
                are_peers = link.loss in passes_on[cause] & passes_on[symptom]
                if are_peers and claims[cause].subject != claim.subject:
                    continue
                # An error is never hidden beneath a warning.
                if SEVERITIES.index(claim.severity) >= SEVERITIES.index(claims[cause].severity):
                    direct[cause].add(symptom)
    return direct


def _reachable(start: int, direct: list[set[int]]) -> set[int]:
    found, pending = set(), list(direct[start])
    while pending:
        if (index := pending.pop()) not in found:
            found.add(index)
            pending += direct[index]
    return found - {start}
