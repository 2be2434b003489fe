"""The report, for a person."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from seatrial.checks.results import CheckResult, Finding, Report
from seatrial.checks.wording import at_most, counted
from seatrial.cli.terminal import printable

MARKS = {
    "pass": ("✓", "green"),
    "warn": ("!", "yellow"),
    "fail": ("✗", "red"),
    "blocked": ("–", "dim"),
    "skipped": ("–", "dim"),
    "error": ("?", "yellow"),
}
HEADINGS = {"error": "Cause", "warning": "Warning", "note": "Note"}
VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


def show(report: Report) -> None:
    # The terminal does the wrapping, so that a command in a fix can be copied whole.
    console = Console(soft_wrap=True, highlight=False)
    for line in lines(report):
        console.print(line)


def lines(report: Report) -> Iterator[Text]:
    width = max(len(check.statement) for check in report.checks) + 2
    unshown = list(report.findings)
    for check in report.checks:
        mark, style = MARKS[check.status]
        summary = f"skipped: {check.summary}" if check.status == "skipped" else check.summary
        yield Text.assemble((mark, style), " ", check.statement.ljust(width), (_one_line(summary), "dim"))
        for finding in [each for each in unshown if _raised_by(check, each)]:
            unshown.remove(finding)
            yield from _finding(finding)
    yield Text()
    if skipped := [check.id for check in report.checks if check.status == "skipped"]:
        yield Text(f"Not tested: {', '.join(skipped)}.")
    if report.simulated:
        yield Text(f"Simulated here: {_one_line(', '.join(report.simulated))}.")
    yield Text.assemble((report.verdict.upper(), VERDICT_STYLES[report.verdict]), f": {_conclusion(report)}")


def _raised_by(check: CheckResult, finding: Finding) -> bool:
    return (finding.id, finding.subject) in check.raised


def _finding(finding: Finding) -> Iterator[Text]:
    heading = f"{HEADINGS[finding.severity]} ({finding.confidence}):"
    yield Text.assemble("  ", (heading, "bold"), f" {_one_line(finding.summary)} ", (f"[{finding.id}]", "dim"))
    for evidence in finding.evidence:
        yield Text(f"    {_one_line(evidence)}")
    for symptom in at_most(each.summary for each in finding.explains):
        yield Text(f"  This also explains: {_one_line(symptom)}")
    yield Text.assemble("  ", ("Fix:", "bold"), f" {_one_line(finding.fix)}")
    if finding.fix_command:
        yield Text(f"    {_one_line(finding.fix_command)}")


def _conclusion(report: Report) -> str:
    if report.verdict == "fail":
        causes = sum(finding.severity == "error" for finding in report.findings)
        return f"{counted(causes, 'cause')} found" + (", though a job did train." if report.trained else ".")
    if report.verdict == "inconclusive":
        return "no fault was found, but not everything could be tested."
    return "a job has trained here." if report.trained else "these checks passed; no job was trained."


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
