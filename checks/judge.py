"""From a snapshot to a report, without touching the cluster."""

from dataclasses import replace

from seatrial.checks import coverage
from seatrial.checks.commands import aimed
from seatrial.checks.rank import causes
from seatrial.checks.results import CheckResult, Finding, Report, Status, Verdict
from seatrial.checks.rule import Claim, Rule
from seatrial.checks.rules import RULES
from seatrial.checks.rules.smoke import losses, trained
from seatrial.checks.snapshot import Snapshot
from seatrial.checks.table import CHECKS

Key = tuple[str, str]  # a finding's id and subject


def judge(snapshot: Snapshot) -> Report:
    """Also while observers are still adding to the snapshot."""
    snapshot = replace(snapshot, checks=dict(snapshot.checks))
    claims = claims_on(snapshot)
    findings = [_waived(_about_a_peer(finding, snapshot), snapshot) for finding in causes(claims)]
    findings.sort(key=lambda finding: finding.waived or finding.severity == "note")
    standing = {
        (each.id, each.subject)
        for cause in findings
        if not cause.waived and cause.severity != "note"
        for each in (cause, *cause.explains)
    }
    results = tuple(result_of(snapshot, check, claims, standing) for check in CHECKS if check in snapshot.checks)
    simulated = {part for observation in snapshot.checks.values() for part in observation.seen.get("simulated", [])}
    return Report(
        _verdict(snapshot, results, findings),
        trained(snapshot),
        tuple(sorted({*snapshot.simulated, *simulated})),
        results,
        tuple(aimed(each, snapshot.context, snapshot.kubeconfigs) for each in findings),
        coverage.of(snapshot, results),
        tuple((path["from"], path["to"], path["outcome"]) for path in snapshot.all_seen("network.pairs", "paths")),
        losses(snapshot),
    )


def claims_on(snapshot: Snapshot) -> list[tuple[Rule, Claim]]:
    observed = {check for check, observation in snapshot.checks.items() if observation.outcome == "observed"}
    return [(rule, claim) for rule in RULES if observed & set(rule.checks) for claim in rule.judge(snapshot)]


def _verdict(snapshot: Snapshot, results: tuple[CheckResult, ...], findings: list[Finding]) -> Verdict:
    if any(finding.severity == "error" and not finding.waived for finding in findings):
        return "fail"
    for result in results:
        if result.status in ("blocked", "error") or (result.status == "skipped" and result.id in snapshot.required):
            return "inconclusive"
    is_untested = all(result.status == "skipped" for result in results)
    return "inconclusive" if is_untested or (snapshot.must_train and not trained(snapshot)) else "pass"


def _about_a_peer(finding: Finding, snapshot: Snapshot) -> Finding:
    """With --node, the verdict is on that node."""
    if snapshot.node and finding.subject.startswith("node/") and finding.subject != f"node/{snapshot.node}":
        return replace(finding, severity="note")
    return finding


def _waived(finding: Finding, snapshot: Snapshot) -> Finding:
    own = [each for each in snapshot.waivers if each["id"] == finding.id and each["subject"] in ("*", finding.subject)]
    if not own:
        subjects = (finding.subject, finding.subject.partition("/")[2])
        is_near = any(each["id"] == finding.id or each["subject"] in subjects for each in snapshot.waivers)
        remark = f"no waiver has its id, {finding.id}, with its subject, {finding.subject}"
        return replace(finding, evidence=(*finding.evidence, remark)) if is_near else finding
    waiver = max(own, key=lambda each: each["expiry"])
    holds = waiver["expiry"] >= snapshot.date
    remark = f"{'waived until' if holds else 'its waiver ended on'} {waiver['expiry']}: {waiver['reason']}"
    return replace(finding, waived=holds, evidence=(*finding.evidence, remark))


def result_of(snapshot: Snapshot, check: str, claims: list[tuple[Rule, Claim]], standing: set[Key]) -> CheckResult:
    observation, statement = snapshot.checks[check], CHECKS[check].statement
    if observation.outcome != "observed":
        return CheckResult(check, statement, observation.outcome, observation.reason, observation.seconds)
    own = [
        ((rule.id, claim.subject), claim.severity) for rule, claim in claims if check in (claim.checks or rule.checks)
    ]
    status: Status = "warn" if any(severity != "note" for _, severity in own) else "pass"
    if any(severity == "error" and key in standing for key, severity in own):
        status = "fail"
    elif observation.seen.get("incomplete") or _is_left_open(check, claims, standing):
        status = "error"
    summary = CHECKS[check].summarize(observation.seen) + coverage.remark(observation.seen)
    return CheckResult(check, statement, status, summary, observation.seconds, tuple(key for key, _ in own))


def _is_left_open(check: str, claims: list[tuple[Rule, Claim]], standing: set[Key]) -> bool:
    own = ((rule, claim) for rule, claim in claims if check in (claim.checks or rule.checks))
    return any(claim.inconclusive and (rule.id, claim.subject) in standing for rule, claim in own)
