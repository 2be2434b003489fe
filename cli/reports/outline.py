"""What every format says, and which finding goes under which check."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from seatrial.checks.report.results import ONLY_COMPARED, CheckResult, Finding, Report, Status
from seatrial.checks.report.wording import at_most, counted, listed
from seatrial.cli.terminal import spelt_out

MARKS = {"pass": "✓", "warn": "!", "fail": "✗", "blocked": "–", "skipped": "–", "error": "?"}
HEADINGS = {"error": "Cause", "warning": "Warning", "note": "Note"}
MOST_GAPS = 6
# Line breaks, and what neither XML nor UTF-8 can hold.
UNWRITABLE = re.compile(r"[\n\u2028\u2029\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Entry:
    check: CheckResult
    findings: tuple[Finding, ...]  # shown under this check
    elsewhere: tuple[Finding, ...]  # the other causes of what it raised

    @property
    def causes(self) -> tuple[Finding, ...]:
        return self.findings + self.elsewhere

    @property
    def status(self) -> Status:
        """A check that fails only by waived findings is no failure."""
        is_waived = any(each.waived for each in self.causes) and not any(map(is_fault, self.causes))
        return "warn" if self.check.status == "fail" and is_waived else self.check.status

    @property
    def summary(self) -> str:
        return f"skipped: {self.check.summary}" if self.status == "skipped" else self.check.summary


def entries(report: Report) -> list[Entry]:
    unshown = set(range(len(report.findings)))
    keys = [{_key(each) for each in (finding, *finding.explains)} for finding in report.findings]
    found = []
    for check in report.checks:
        raised = set(check.raised)
        related = [index for index, own in enumerate(keys) if own & raised]
        here = {index for index in related if index in unshown and _key(report.findings[index]) in raised}
        unshown -= here
        findings = tuple(report.findings[index] for index in related if index in here)
        found.append(Entry(check, findings, tuple(report.findings[index] for index in related if index not in here)))
    return found


def unraised(report: Report) -> list[Finding]:
    """The findings that belong under no check."""
    raised = {key for check in report.checks for key in check.raised}
    return [finding for finding in report.findings if _key(finding) not in raised]


def _key(finding: Finding) -> tuple[str, str]:
    return finding.id, finding.subject


def is_fault(finding: Finding) -> bool:
    return finding.severity == "error" and not finding.waived


def heading(finding: Finding, remark: str = "") -> str:
    return f"{'Waived' if finding.waived else HEADINGS[finding.severity]} ({finding.confidence}{remark})"


def located(finding: Finding) -> str:
    return f"{finding.file}:{finding.line}: {finding.summary}" if finding.file else finding.summary


def symptoms(finding: Finding) -> list[str]:
    return at_most(each.summary for each in finding.explains)


def pointer(entry: Entry) -> str:
    """To causes that are shown under another check. Empty if there is none to point to."""
    if entry.status == "pass" or not entry.elsewhere:
        return ""
    named = (f"{each.id} on {each.subject}{' (waived)' if each.waived else ''}" for each in entry.elsewhere)
    return f"Explained by {listed(named)}."


def conclusion(report: Report) -> str:
    errors = sum(map(is_fault, report.findings))
    if report.command == "lint":
        files, jobs, _ = (check.summary for check in report.checks)
        if jobs == counted(0, "job") and not report.findings:
            return f"no job was found in {files}."
        warnings = counted(len(report.findings) - errors, "warning")
        doubt = " Not everything could be tested." if report.verdict == "inconclusive" else ""
        return f"{counted(errors, 'error')} and {warnings}, in {jobs} from {files}.{doubt}"
    if report.command == "why":
        if report.verdict == "pass" and [job.state for job in report.jobs] == ["queued"]:
            return "it only waits for its turn."
        if report.verdict == "pass":
            return "nothing holds these jobs up." if len(report.jobs) != 1 else "nothing holds it up."
        if errors:
            return f"{counted(errors, 'cause')} found."
        unsure = "no cause was found, and no proof that all is well."
        next_step = next((job.next_step for job in report.jobs if job.next_step), "")
        return one_line(f"{unsure} To find out, run: {next_step}") if next_step else unsure
    waived = sum(finding.waived for finding in report.findings)
    remark = f" {counted(waived, 'finding')} waived." if waived else ""
    if report.verdict == "fail":
        causes = counted(errors, "cause")
        return f"{causes} found{', though a job did train' if report.trained else ''}.{remark}"
    no_fault = f"no {'other ' if waived else ''}fault was found"
    if report.required_but_skipped:
        return f"{no_fault}, but --require names {listed(report.required_but_skipped)}, which did not run.{remark}"
    if report.verdict == "inconclusive" and report.tested_nothing:
        return "nothing could be tested."
    if report.verdict == "inconclusive":
        return f"{no_fault}, but not everything could be tested.{remark}"
    return ("a job has trained here." if report.trained else "these checks passed; no job was trained.") + remark


def source(report: Report) -> str:
    """For the top of a report that is not of the cluster as it is now. Empty for any other."""
    if not report.evidence_file:
        return ""
    return one_line(f"From evidence that was saved on {report.origin.when()} in {report.evidence_file}.")


def footer(report: Report) -> list[str]:
    """The scope, where to read more, and when, where and by which version the report was made."""
    lines = scope(report)
    if report.findings:
        lines.append(f"To learn more, run: seatrial explain {report.findings[0].id}")
    if made := report.origin.sentence():
        lines.append(one_line(made))
    return lines


def scope(report: Report) -> list[str]:
    """How far the verdict reaches: what was probed, what was not tested, and what is simulated."""
    coverage = report.coverage
    lines = []
    if report.command != "check":
        verb = "Could not read" if report.command == "why" else "Not tested"
        by_reason: dict[str, list[str]] = {}
        for gap in coverage.not_tested:
            by_reason.setdefault(gap.why, []).append(gap.what or gap.check)
        gaps = (f"{', '.join(missed)} ({why})" for why, missed in by_reason.items())
        return [one_line(line) for line in _gap_lines(verb, list(gaps))]
    if coverage.nodes is not None or coverage.nodes_probed:
        if coverage.nodes is None:
            nodes = f"{counted(coverage.nodes_probed, 'node')} of an unknown number"
        else:
            nodes = f"{coverage.nodes_probed} of {counted(coverage.nodes, 'node')}"
        compared = {gap.what for gap in coverage.not_tested if gap.why.startswith(ONLY_COMPARED)}
        probed = [each for each in coverage.namespaces if each not in compared]
        lines.append(f"Probed {nodes}{f', in {listed(probed)}' if probed else ''}.")
    elif coverage.namespaces:
        lines.append(f"Checked in {listed(coverage.namespaces)}.")
    lines += _gap_lines("Not tested", list(_gaps(report)))
    if report.simulated:
        lines.append(f"Simulated here: {', '.join(report.simulated)}.")
    return [one_line(line) for line in lines]


def _gap_lines(verb: str, gaps: list[str]) -> list[str]:
    if len(gaps) > MOST_GAPS:
        gaps = [*gaps[: MOST_GAPS - 1], f"{len(gaps) - MOST_GAPS + 1} more, which the JSON report lists"]
    return [f"{verb}: {gap}." for gap in gaps]


def _gaps(report: Report) -> Iterator[str]:
    """One for each reason, however many checks and nodes share it. Whole checks come last: each has its own line."""
    partly: dict[str, tuple[dict[str, None], dict[str, None]]] = {}  # dicts, as sets that keep their order
    wholly = {check.id: check.summary for check in report.checks if check.status == "skipped"}
    for gap in report.coverage.not_tested:
        if gap.what:
            subjects, checks = partly.setdefault(gap.why, ({}, {}))
            subjects[gap.what] = checks[gap.check] = None
        else:
            wholly[gap.check] = gap.why
    for why, (subjects, checks) in partly.items():
        yield f"{listed(checks)} for {listed(subjects)} ({why})"
    for why in dict.fromkeys(wholly.values()):
        yield f"{listed(check for check in wholly if wholly[check] == why)} ({why})"


def one_line(text: str) -> str:
    """Text from a cluster or a log, with whatever could pass for a line of ours, or break a file, spelt out."""
    return UNWRITABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), spelt_out(text))
