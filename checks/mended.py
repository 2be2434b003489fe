"""Whether a later run looked again at what an earlier one found. A finding that is merely absent is not mended."""

from typing import NamedTuple

from seatrial.checks.cluster.nodes import NODES
from seatrial.checks.engine.links import CLUSTER
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.table import API
from seatrial.checks.jobs.records import JOBS, jobs_seen
from seatrial.checks.report.results import CheckResult, Finding, Report

Key = tuple[str, str]  # a finding's id and subject


class Judged(NamedTuple):
    snapshot: Snapshot
    report: Report


def key(finding: Finding) -> Key:
    return finding.id, finding.subject


def why_not_retested(finding: Finding, *, found_in: Judged, absent_from: Judged) -> str:
    """Why the other run's silence proves nothing, as a clause. Empty if that run would have seen the finding."""
    checks = [check.id for check in found_in.report.checks if key(finding) in check.raised] or [API]
    if any(job.subject == finding.subject for job in found_in.report.jobs):
        return _of_job(finding, checks, found_in, absent_from)
    results = {check.id: check for check in absent_from.report.checks}
    known = {key(each) for cause in found_in.report.findings for each in (cause, *cause.explains)}
    for check in checks:
        if check not in results:
            return f"{check} did not run"
        if why := _unfinished(results[check]) or _passed_over(finding.subject, check, absent_from.report):
            return why
        for id, subject in results[check].raised if results[check].status == "fail" else ():
            if (id, subject) not in known and (subject == finding.subject or CLUSTER in (subject, finding.subject)):
                return f"{check} fails there with {id}, which may hide it"
    return _out_of_scope(finding.subject, found_in.snapshot, absent_from.snapshot)


def _unfinished(result: CheckResult) -> str:
    if result.status in ("pass", "warn", "fail"):
        return ""
    how = {"skipped": "was skipped", "blocked": "was blocked", "error": "could not tell"}[result.status]
    return f"{result.id} {how} ({result.summary})"


def _passed_over(subject: str, check: str, report: Report) -> str:
    names = set(subject.split("/")[1::2])
    for gap in report.coverage.not_tested:
        if gap.check == check and names.intersection(gap.what.replace(",", " ").split()):
            return f"{check} did not test {gap.what} ({gap.why})"
    return ""


def _out_of_scope(subject: str, earlier: Snapshot, later: Snapshot) -> str:
    kind, name, *_ = [*subject.split("/"), ""]
    if kind == "namespace" and name in earlier.namespaces and name not in later.namespaces:
        return f"the namespace {name} was not checked"
    if later.node and later.node != earlier.node and subject != f"node/{later.node}" and kind in ("node", CLUSTER):
        return f"only the node {later.node} was checked"
    nodes = NODES.seen(later)
    if kind == "node" and nodes and all(node["name"] != name for node in nodes["nodes"]):
        return f"the cluster has no node {name}"
    return ""


def _of_job(finding: Finding, stages: list[str], earlier: Judged, later: Judged) -> str:
    job = next((each for each in later.report.jobs if each.subject == finding.subject), None)
    if job is None:
        return "the job was not examined"
    if finding.severity != "error" and _was_probed(earlier.snapshot) and not _was_probed(later.snapshot):
        return "the job was examined without --probe"
    if job.state in ("training", "succeeded"):
        return ""
    # With several jobs, a stage has the status of the one that fares worst.
    passed = {check.id for check in later.report.checks if check.status in ("pass", "warn")}
    if passed.issuperset(stages):
        return ""
    return f"the job is {job.state}, and is not seen to pass that stage"


def _was_probed(snapshot: Snapshot) -> bool:
    return JOBS in snapshot.checks and any("inspection" in record for record in jobs_seen(snapshot)["cases"])
