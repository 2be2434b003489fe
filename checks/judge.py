"""From a snapshot to a report, without touching the cluster."""

from seatrial.checks.rank import causes
from seatrial.checks.results import CheckResult, Report, Status, Verdict
from seatrial.checks.rule import Claim, Rule
from seatrial.checks.rules import RULES
from seatrial.checks.snapshot import Snapshot
from seatrial.checks.table import CHECKS, SMOKE_PREFIX


def judge(snapshot: Snapshot) -> Report:
    claims = _claims(snapshot, list(snapshot.checks))
    results = tuple(_result(snapshot, check, claims) for check in CHECKS if check in snapshot.checks)
    findings = causes(claims)
    statuses = {result.id: result.status for result in results}
    verdict: Verdict = "pass"
    if any(finding.severity == "error" and not finding.waived for finding in findings):
        verdict = "fail"
    elif {"blocked", "error"} & set(statuses.values()) or any(statuses.get(c) == "skipped" for c in snapshot.required):
        verdict = "inconclusive"
    trained = any(check.startswith(SMOKE_PREFIX) and status in ("pass", "warn") for check, status in statuses.items())
    simulated = {
        *snapshot.simulated,
        *(part for seen in snapshot.checks.values() for part in seen.seen.get("simulated", [])),
    }
    return Report(verdict, trained, tuple(sorted(simulated)), results, findings)


def status(snapshot: Snapshot, check: str) -> Status:
    """Of one check, while others may still be running."""
    return _result(snapshot, check, _claims(snapshot, [check])).status


def _claims(snapshot: Snapshot, checks: list[str]) -> list[tuple[Rule, Claim]]:
    observed = {check for check in checks if snapshot.checks[check].outcome == "observed"}
    return [(rule, claim) for rule in RULES if observed & set(rule.checks) for claim in rule.judge(snapshot)]


def _result(snapshot: Snapshot, check: str, claims: list[tuple[Rule, Claim]]) -> CheckResult:
    observation, statement = snapshot.checks[check], CHECKS[check].statement
    if observation.outcome != "observed":
        return CheckResult(check, statement, observation.outcome, observation.reason, observation.seconds)
    own = [(rule, claim) for rule, claim in claims if check in rule.checks]
    severities = {claim.severity for _, claim in own}
    status: Status = "fail" if "error" in severities else "warn" if "warning" in severities else "pass"
    summary = CHECKS[check].summarize(observation.seen)
    raised = tuple((rule.id, claim.subject) for rule, claim in own)
    return CheckResult(check, statement, status, summary, observation.seconds, raised)
