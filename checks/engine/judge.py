"""From a snapshot of checks to a report, without touching the cluster."""

from dataclasses import replace

from seatrial.checks.engine import coverage
from seatrial.checks.engine.deep_hint import with_deep_hints
from seatrial.checks.engine.failures import with_remedy
from seatrial.checks.engine.ranking import causes
from seatrial.checks.engine.rule import Judgement, apply, describe_bug
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.table import API, all_checks, all_rules
from seatrial.checks.engine.verdict import verdict
from seatrial.checks.engine.waivers import lowered_if_about_a_peer, with_waiver
from seatrial.checks.report.commands import aimed
from seatrial.checks.report.results import CheckResult, Report, Status

Key = tuple[str, str]  # a finding's id and subject


def judge(snapshot: Snapshot) -> Report:
    """It may be called while observers are still adding to the snapshot."""
    snapshot = replace(snapshot, checks=dict(snapshot.checks))
    judgement = apply_rules(snapshot)
    claims = with_deep_hints(judgement.claims, snapshot)
    findings = [with_waiver(lowered_if_about_a_peer(each, snapshot), snapshot) for each in causes(claims)]
    findings.sort(key=lambda finding: finding.waived or finding.severity == "note")
    standing = {
        (each.id, each.subject)
        for cause in findings
        if not cause.waived and cause.severity != "note"
        for each in (cause, *cause.explains)
    }
    simulated = {part for observation in snapshot.checks.values() for part in observation.seen.get("simulated", [])}
    report = Report(
        verdict="inconclusive",
        trained=False,
        simulated=tuple(sorted({*snapshot.simulated, *simulated})),
        checks=(),
        findings=tuple(aimed(each, snapshot.context, snapshot.kubeconfigs) for each in findings),
        origin=snapshot.origin,
    )
    report = _with_what_checks_add(report, snapshot, judgement)

    results = tuple(result_of(id, snapshot, judgement, standing) for id in all_checks() if id in snapshot.checks)
    is_untested = all(result.status == "skipped" for result in results)
    lacks_proof = is_untested or (snapshot.must_train and not report.trained)
    return replace(
        report,
        verdict=verdict(findings, results, required=snapshot.required, lacks_proof=lacks_proof),
        checks=results,
        required_but_skipped=tuple(
            each.id for each in results if each.status == "skipped" and each.id in snapshot.required
        ),
        coverage=coverage.of(snapshot, results),
    )


def apply_rules(snapshot: Snapshot) -> Judgement:
    observed = {id for id, observation in snapshot.checks.items() if observation.outcome == "observed"}
    observed.add(API)  # its rules judge the failed calls of every check
    return apply((rule for rule in all_rules() if observed.intersection(rule.checks)), snapshot)


def _with_what_checks_add(report: Report, snapshot: Snapshot, judgement: Judgement) -> Report:
    for check in all_checks().values():
        if (seen := check.seen(snapshot)) is None:
            continue
        try:
            if check.has_trained and check.has_trained(seen):
                report = replace(report, trained=True)
            if check.add_to_report:
                report = check.add_to_report(seen, report)
        except Exception as error:
            judgement.errors[check.id] = describe_bug(error, "its summary")
    return report


def result_of(id: str, snapshot: Snapshot, judgement: Judgement, standing: set[Key]) -> CheckResult:
    """`standing` are the findings that count: neither they nor their causes are waived."""
    observation, check = snapshot.checks[id], all_checks()[id]
    own = [((rule.id, claim.subject), claim) for rule, claim in judgement.claims if id in (claim.checks or rule.checks)]
    counting = [claim for key, claim in own if key in standing]
    has_fault = any(claim.severity == "error" for claim in counting)
    if observation.outcome == "error":
        raised = tuple(key for key, _ in own)
        if has_fault:
            return CheckResult(id, check.statement, "blocked", observation.reason, observation.seconds, raised)
        return CheckResult(id, check.statement, "error", with_remedy(observation.reason), observation.seconds, raised)
    if observation.outcome != "observed":
        return CheckResult(id, check.statement, observation.outcome, observation.reason, observation.seconds)

    bug, summary = judgement.errors.get(id), ""
    try:
        summary = check.summarize(observation.seen) + coverage.remark(observation.seen)
    except Exception as error:
        bug = describe_bug(error, "its summary")

    status: Status = "pass"
    if has_fault:
        status = "fail"
    elif bug or observation.seen.get("incomplete") or any(claim.inconclusive for claim in counting):
        status, summary = "error", with_remedy(summary)
    elif any(claim.severity != "note" for _, claim in own):
        status = "warn"
    return CheckResult(id, check.statement, status, bug or summary, observation.seconds, tuple(key for key, _ in own))
