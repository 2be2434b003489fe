"""The report, for a person at a terminal."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text

from seatrial.checks.results import Finding, Report
from seatrial.cli.reports import outline
from seatrial.cli.reports.outline import MARKS, one_line

STYLES = {"pass": "green", "warn": "yellow", "fail": "red", "blocked": "dim", "skipped": "dim", "error": "yellow"}
VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


def show(report: Report) -> None:
    # The terminal does the wrapping, so that a command in a fix can be copied whole.
    console = Console(soft_wrap=True, highlight=False)
    for line in lines(report):
        console.print(line)


def render(report: Report) -> str:
    return "".join(f"{line.plain}\n" for line in lines(report))


def lines(report: Report) -> Iterator[Text]:
    width = max((len(check.statement) for check in report.checks), default=0) + 2
    for entry in outline.entries(report):
        mark = (MARKS[entry.status], STYLES[entry.status])
        yield Text.assemble(mark, " ", entry.check.statement.ljust(width), (one_line(entry.summary), "dim"))
        for finding in entry.findings:
            yield from _finding(finding)
        if pointer := outline.pointer(entry):
            yield Text(f"  {one_line(pointer)}", "dim")
    if unraised := outline.unraised(report):
        yield Text("Also found:")
        for finding in unraised:
            yield from _finding(finding)
    yield Text()
    yield from map(Text, outline.scope(report))
    yield Text.assemble((report.verdict.upper(), VERDICT_STYLES[report.verdict]), f": {outline.conclusion(report)}")


def described(findings: Iterable[Finding]) -> list[str]:
    """Each with its evidence and fix, as plain lines."""
    return [line.plain.removeprefix("  ") for finding in findings for line in _finding(finding)]


def _finding(finding: Finding) -> Iterator[Text]:
    heading = f"{outline.heading(finding)}:"
    yield Text.assemble("  ", (heading, "bold"), f" {one_line(finding.summary)} ", (f"[{finding.id}]", "dim"))
    for evidence in finding.evidence:
        yield Text(f"    {one_line(evidence)}")
    for symptom in outline.symptoms(finding):
        yield Text(f"  This also explains: {one_line(symptom)}")
    if finding.fix:
        yield Text.assemble("  ", ("Fix:", "bold"), f" {one_line(finding.fix)}")
    if finding.fix_command:
        yield Text(f"    {one_line(finding.fix_command)}")
