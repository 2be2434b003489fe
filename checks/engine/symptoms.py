"""What is still open when the checks have run, for those that follow up on it."""

from typing_extensions import TypedDict

from seatrial.checks.engine.judge import apply_rules, judge
from seatrial.checks.engine.links import Link, Loss, resolved
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.report.results import Confidence, Finding, Severity


class Symptom(TypedDict):
    """A loss that a finding has seen, and that no other finding explains."""

    id: str  # these four are the finding's
    subject: str
    severity: Severity
    confidence: Confidence
    loss: str  # the name of a Loss
    place: str  # the subject that lacked it


def standing_causes(snapshot: Snapshot) -> list[Finding]:
    return [each for each in judge(snapshot).findings if not each.waived and each.severity != "note"]


def open_symptoms(snapshot: Snapshot) -> list[Symptom]:
    """In the order of the report."""
    claims = apply_rules(snapshot).claims
    # A cause also stands for those of its id that were merged into it.
    causes = [each for first in standing_causes(snapshot) for each in (first, *first.explains) if each.id == first.id]
    return [
        Symptom(
            id=cause.id,
            subject=cause.subject,
            severity=claim.severity,
            confidence=claim.confidence,
            loss=link.loss.name,
            place=link.subject,
        )
        for cause in causes
        for rule, claim in claims
        if (rule.id, claim.subject) == (cause.id, cause.subject)
        for link in sorted(_unexplained(claim), key=lambda link: (link.subject, link.loss))
    ]


def _unexplained(claim: Claim) -> set[Link]:
    lacked = resolved(claim.lacks, claim.subject)
    if passed_on := lacked & resolved(claim.takes, claim.subject):
        return passed_on
    return lacked if claim.confidence == "likely" else set()


def link_of(symptom: Symptom) -> Link:
    """Whatever takes this explains the symptom."""
    return Link(Loss[symptom["loss"]], symptom["place"])


def node_in(subject: str) -> str | None:
    return subject.removeprefix("node/") if subject.startswith("node/") else None
