"""The report, for a person at a terminal."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from seatrial.checks.report.results import Finding, Report
from seatrial.checks.report.wording import counted, listed
from seatrial.cli import terminal
from seatrial.cli.reports import outline
from seatrial.cli.reports.outline import MARKS, one_line

STYLES = {"pass": "green", "warn": "yellow", "fail": "red", "blocked": "dim", "skipped": "dim", "error": "yellow"}
ALIGNED_COLUMNS = 100
OWNERS = {"platform": "in the platform", "job": "in the job"}
VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


def show(report: Report) -> None:
    console = Console()
    show_lines(lines(report, aligned=not console.is_terminal or console.width >= ALIGNED_COLUMNS))


def show_lines(shown: Iterable[Text]) -> None:
    # The terminal does the wrapping, so that a command in a fix can be copied whole.
    console = Console(soft_wrap=True, highlight=False)
    with console.capture() as captured:
        for line in shown:
            console.print(line)
    terminal.show_report(captured.get())


def render(report: Report) -> str:
    return "".join(f"{line.plain}\n" for line in lines(report))


def lines(report: Report, *, aligned: bool = True) -> Iterator[Text]:
    if source := outline.source(report):
        yield Text(source, "yellow")
    if report.command == "check":
        yield from _checks(report, aligned)
    else:
        yield from (_diagnosis if report.command == "why" else _by_file)(report)
    yield from map(Text, outline.footer(report))
    yield Text.assemble((report.verdict.upper(), VERDICT_STYLES[report.verdict]), f": {outline.conclusion(report)}")


def _checks(report: Report, aligned: bool) -> Iterator[Text]:
    width = max((len(check.statement) for check in report.checks), default=0) + 2
    for entry in outline.entries(report):
        mark = (MARKS[entry.status], STYLES[entry.status])
        statement = entry.check.statement.ljust(width) if aligned else f"{entry.check.statement}: "
        yield Text.assemble(mark, " ", statement, (one_line(entry.summary), "dim"))
        for finding in entry.findings:
            yield from finding_lines(finding)
        if pointer := outline.pointer(entry):
            yield Text(f"  {one_line(pointer)}", "dim")
    if unraised := outline.unraised(report):
        yield Text("Also found:")
        for finding in unraised:
            yield from finding_lines(finding)
    yield Text()


def _diagnosis(report: Report) -> Iterator[Text]:
    is_one = len(report.jobs) == 1
    if is_one:
        yield Text(f"{one_line(report.jobs[0].summary)}.", "bold")
        yield from (Text(f"  {one_line(detail)}") for detail in report.jobs[0].details)
    by_subject = {job.subject: job for job in report.jobs}
    for finding in report.findings:
        yield Text()
        subjects = dict.fromkeys(each.subject for each in (finding, *finding.explains))
        if not is_one and (hit := [by_subject[subject] for subject in subjects if subject in by_subject]):
            names = listed(job.subject.removeprefix("namespace/") for job in hit)
            held = counted(sum(job.gpus for job in hit), "GPU")
            yield Text(one_line(f"{counted(len(hit), 'job')}, holding {held}: {names}"), "bold")
        yield from finding_lines(finding if is_one else replace(finding, explains=()), f", {OWNERS[finding.owner]}")
    yield Text()
    for time, event in report.jobs[0].timeline if is_one else ():
        yield Text.assemble((time, "dim"), f"  {one_line(event)}")
    if not is_one and report.jobs:
        states = Counter(job.state for job in report.jobs).most_common()
        yield Text(f"{counted(len(report.jobs), 'job')}: {', '.join(f'{count} {state}' for state, count in states)}.")
    if sound := [check.statement for check in report.checks if check.status == "pass"]:
        yield Text(f"Not the cause, since all of these hold: {'; '.join(sound)}.", "dim")
    for check in [check for check in report.checks if check.status == "error"][: 1 if is_one else None]:
        yield Text(one_line(f"Not known: whether {check.statement} ({check.summary})."))


def _by_file(report: Report) -> Iterator[Text]:
    for finding in report.findings:
        level = (finding.severity, STYLES["fail" if finding.severity == "error" else "warn"])
        place = (one_line(f"{finding.file}:{finding.line}: "), "bold")
        yield Text.assemble(place, level, f": {one_line(finding.summary)} ", (f"[{finding.id}]", "dim"))
        yield from list(finding_lines(finding))[1:]
        yield Text()


def described(findings: Iterable[Finding]) -> list[str]:
    """Each with its evidence and fix, as plain lines."""
    return [line.plain.removeprefix("  ") for finding in findings for line in finding_lines(finding)]


def finding_lines(finding: Finding, remark: str = "") -> Iterator[Text]:
    heading = f"{outline.heading(finding, remark)}:"
    yield Text.assemble("  ", (heading, "bold"), f" {one_line(outline.located(finding))} ", (f"[{finding.id}]", "dim"))
    for evidence in finding.evidence:
        yield Text(f"    {one_line(evidence)}")
    for symptom in outline.symptoms(finding):
        yield Text(f"  This also explains: {one_line(symptom)}")
    if finding.fix:
        yield Text.assemble("  ", ("Fix:", "bold"), f" {one_line(finding.fix)}")
    for line in finding.snippet.split("\n") if finding.snippet else ():
        yield Text(f"      {one_line(line)}", "cyan")
    if finding.snippet and finding.fix_command:
        yield Text("  Or run:", "bold")
    if finding.fix_command:
        yield Text(f"    {one_line(finding.fix_command)}")
