"""From a snapshot with jobs in it to a report, without touching the cluster."""

from collections import defaultdict

from seatrial.checks.engine.judge import apply_rules, result_of
from seatrial.checks.engine.ranking import SEVERITIES, causes
from seatrial.checks.engine.rule import Claims, Judgement, describe_bug
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.table import all_checks
from seatrial.checks.engine.verdict import verdict
from seatrial.checks.jobs import bugs, lint_claims
from seatrial.checks.jobs.claims import judge_job
from seatrial.checks.jobs.records import JOBS, jobs_seen
from seatrial.checks.jobs.results import result_of_job
from seatrial.checks.jobs.stages import STAGES, trains
from seatrial.checks.jobs.stages.stage import TRAINS, Outcome, Stage
from seatrial.checks.jobs.view import JobView, views_in
from seatrial.checks.report.commands import aimed
from seatrial.checks.report.results import CheckResult, Coverage, Finding, Gap, Report, Status
from seatrial.checks.report.wording import counted

WORST_FIRST: tuple[Status, ...] = ("fail", "warn", "error", "blocked", "pass", "skipped")


def diagnose(snapshot: Snapshot) -> Report:
    judgements = {job: judge_job(job) for job in views_in(snapshot)}
    of_platform = apply_rules(snapshot)
    claims = list(of_platform.claims)
    for job, judgement in judgements.items():
        judgement.claims = lint_claims.with_those_of_file(job, judgement.claims)
        claims += judgement.claims
    findings = _about_jobs(causes(claims), list(judgements))
    stuck = {subject for finding in findings if finding.severity == "error" for subject in _subjects(finding)}

    unread = dict(jobs_seen(snapshot)["unread"])
    results, have_trained = [], []
    for job, judgement in judgements.items():
        is_stuck = job.subject in stuck
        is_doubted = bool(judgement.errors) or any(claim.inconclusive for _, claim in judgement.claims)
        with bugs.isolating(job.body, unread):
            results.append(result_of_job(job, is_stuck=is_stuck, is_doubted=is_doubted))
            have_trained.append(not is_stuck and not is_doubted and trains.has_trained(job))

    checks, gaps = _platform_results(snapshot, of_platform, findings)
    if judgements:
        checks = [*(_stage_result(stage, judgements, stuck) for stage in STAGES), *checks]
    gaps = [*(Gap(check=JOBS, what=what, why=why) for what, why in unread.items()), *gaps]
    return Report(
        verdict=verdict(findings, checks, lacks_proof=bugs.misses_jobs(unread)),
        trained=bool(have_trained) and all(have_trained) and not bugs.misses_jobs(unread),
        simulated=tuple(snapshot.simulated),
        checks=tuple(checks),
        findings=tuple(aimed(each, snapshot.context, snapshot.kubeconfigs) for each in findings),
        coverage=Coverage(namespaces=tuple(sorted({job.namespace for job in judgements})), not_tested=tuple(gaps)),
        command="why",
        origin=snapshot.origin,
        jobs=tuple(sorted(results, key=lambda result: -result.gpus)),
    )


def _subjects(finding: Finding) -> set[str]:
    return {each.subject for each in (finding, *finding.explains)}


def _about_jobs(ranked: tuple[Finding, ...], jobs: list[JobView]) -> list[Finding]:
    """Those that hold up the most GPUs first. A fault of the platform that hurts none of the jobs is for `check`."""
    gpus = {job.subject: job.gpus for job in jobs}

    def order(finding: Finding) -> tuple[int, int]:
        return SEVERITIES.index(finding.severity), -sum(gpus.get(subject, 0) for subject in _subjects(finding))

    return sorted((each for each in ranked if _subjects(each) & gpus.keys() and each.severity != "note"), key=order)


def _platform_results(
    snapshot: Snapshot, judgement: Judgement, findings: list[Finding]
) -> tuple[list[CheckResult], list[Gap]]:
    """The platform's checks that passed or that explain a job's state, and a gap for each that could not tell."""
    standing = {(each.id, each.subject) for finding in findings for each in (finding, *finding.explains)}
    results, gaps = [], []
    for check in all_checks():
        if check not in snapshot.checks:
            continue
        result = result_of(check, snapshot, judgement, standing)
        if result.status in ("error", "blocked", "skipped"):
            gaps.append(Gap(check=check, what="", why=result.summary))
        elif result.status == "pass" or standing.intersection(result.raised):
            results.append(result)
    return results, gaps


def _stage_result(stage: Stage, judgements: dict[JobView, Judgement], stuck: set[str]) -> CheckResult:
    """That of the job which fares worst at this stage."""
    summaries: dict[Status, list[str]] = defaultdict(list)
    raised = []
    for job, judgement in judgements.items():
        counting = ((rule, claim) for rule, claim in judgement.claims if claim.severity != "note")
        claims = [(rule, claim) for rule, claim in counting if stage.id in claim.checks]
        raised += [(rule.id, claim.subject) for rule, claim in claims]
        status, summary = _outcome(stage, job, claims, judgement.errors.get(stage.id), is_stuck=job.subject in stuck)
        summaries[status].append(summary)
    worst = next(status for status in WORST_FIRST if status in summaries)
    summary = summaries[worst][0]
    if len(judgements) > 1:
        summary = f"{len(summaries[worst])} of {counted(len(judgements), 'job')}"
        # A count alone would hide a bug of ours.
        bug = next((each.errors[stage.id] for each in judgements.values() if stage.id in each.errors), None)
        if bug:
            summary += f"; {bug}"
    return CheckResult(
        id=stage.id, statement=stage.statement, status=worst, summary=summary, seconds=0.0, raised=tuple(raised)
    )


def _outcome(stage: Stage, job: JobView, claims: Claims, bug: str | None, *, is_stuck: bool) -> Outcome:
    if any(claim.severity == "error" for _, claim in claims):
        return "fail", claims[0][1].summary
    if bug:
        return "error", bug
    try:
        status, summary = stage.outcome(job)
    except Exception as error:
        return "error", describe_bug(error, f"the stage {stage.id}")
    if is_stuck and (status == "error" or (status == "pass" and stage.id == TRAINS)):
        return "blocked", summary
    if doubts := [claim.summary for _, claim in claims if claim.inconclusive]:
        return "error", doubts[0]
    return ("warn" if claims and status != "error" else status), summary
