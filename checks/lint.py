"""`lint`: from files to a report."""

from collections.abc import Iterable
from pathlib import Path

from seatrial.checks.engine.rule import Claims
from seatrial.checks.engine.verdict import verdict
from seatrial.checks.files import FILES, ON_CLUSTER, files
from seatrial.checks.files.offline import judge
from seatrial.checks.redaction.gate import gated
from seatrial.checks.report.origin import now
from seatrial.checks.report.results import CheckResult, Coverage, Report, Status
from seatrial.checks.report.wording import counted
from seatrial.checks.spec import SPEC


@gated
def lint(
    paths: str | Path | Iterable[str | Path],
    *,
    offline: bool = False,
    only_jobs: bool = False,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    namespace: str | None = None,
) -> Report:
    """Find the faults in job files and NNI configs. The arguments are those of `seatrial lint`."""
    origin = now()
    given = files.read([paths] if isinstance(paths, str | Path) else paths, only_jobs=only_jobs)
    linted, on_files, gaps = judge(given)
    spec_status: Status = "pass" if (linted or only_jobs) and not gaps else "error"
    spec_summary = counted(len(linted), "job")
    if gaps:
        spec_summary += f" ({len(gaps)} more not read)"

    on_cluster: Claims = []
    cluster_status: Status = "skipped"
    if offline:
        cluster_summary = "--offline"
    elif not any(each.spec for each in linted):
        cluster_summary = "there is no job to submit"
    else:
        from seatrial.checks.files import online  # which takes longer to import than the rest takes to run

        on_cluster, missed, origin = online.judge(
            given, linted, kubeconfig=kubeconfig, context=context, namespace=namespace
        )
        failures = [gap.why for gap in missed if gap.what not in online.BEYOND_THE_DRY_RUN]
        cluster_status, cluster_summary = ("error", failures[0]) if failures else ("pass", "by a dry run")
        if missed and not failures:
            cluster_summary += f"; not tested: {missed[0].what} ({missed[0].why})"
        gaps += missed

    on_specs = [(rule, each.placed(claim)) for each in linted for rule, claim in each.claims]
    checks = (
        _result(FILES, "every file can be read", on_files, status="pass", summary=counted(given.files, "file")),
        _result(SPEC, "every spec is sound", on_specs, status=spec_status, summary=spec_summary),
        _result(
            ON_CLUSTER, "the cluster would run every job", on_cluster, status=cluster_status, summary=cluster_summary
        ),
    )
    findings = [rule.finding(claim) for rule, claim in (*on_files, *on_specs, *on_cluster)]
    findings.sort(key=lambda each: (each.severity != "error", each.file, each.line))
    return Report(
        verdict=verdict(findings, checks, lacks_proof=False),
        trained=False,
        simulated=(),
        checks=checks,
        findings=tuple(dict.fromkeys(findings)),
        coverage=Coverage(not_tested=tuple(gaps)),
        command="lint",
        origin=origin,
    )


def _result(id: str, statement: str, claims: Claims, *, status: Status, summary: str) -> CheckResult:
    """`status` is what it would be with no claims."""
    if any(claim.severity == "error" for _, claim in claims):
        status = "fail"
    elif claims and status == "pass":
        status = "warn"
    raised = tuple((rule.id, claim.subject) for rule, claim in claims)
    return CheckResult(id=id, statement=statement, status=status, summary=summary, seconds=0.0, raised=raised)
