"""The report as Markdown, for a pull request or a job summary."""

import re
from collections.abc import Iterable, Iterator

from seatrial.checks.report.results import Finding, Report
from seatrial.cli.reports import outline
from seatrial.cli.reports.outline import one_line

# Inline markup, and what GitHub would make a link or a formula of. No foreign text begins a line.
MARKUP = re.compile(r"[\\`*_\[\]<>|~&#$@]|:(?=//)|(?<=www)\.", re.IGNORECASE)


def render(report: Report) -> str:
    entries = outline.entries(report)
    blocks = [f"## {report.verdict.upper()}: {outline.conclusion(report)}", escaped(outline.source(report))]
    blocks.append("\n".join(f"- {escaped(line)}" for line in outline.footer(report)))
    if len(report.jobs) == 1:
        job = report.jobs[0]
        blocks.append(f"Job: {escaped(job.summary)}.")
        if job.details:
            blocks.append(_fenced(job.details, "text"))
        if job.timeline:
            blocks.append(_fenced(map("  ".join, job.timeline), "text"))
    blocks.append("\n".join(["| | Check | Id | Result |", "|---|---|---|---|", *map(_row, entries)]))
    groups = [(f"{outline.MARKS[entry.status]} {entry.check.statement}", entry.findings) for entry in entries]
    for title, findings in [*groups, ("Also found", tuple(outline.unraised(report)))]:
        if findings:
            blocks.append(f"### {escaped(title)}")
            blocks += [block for finding in findings for block in finding_blocks(finding)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _row(entry: outline.Entry) -> str:
    result = ". ".join(filter(None, (entry.summary, outline.pointer(entry))))
    cells = (outline.MARKS[entry.status], escaped(entry.check.statement), f"`{entry.check.id}`", escaped(result))
    return f"| {' | '.join(cells)} |"


def finding_blocks(finding: Finding) -> Iterator[str]:
    summary = escaped(outline.located(finding))
    yield f"**{outline.heading(finding)}:** {summary} (`{finding.id}` on {escaped(finding.subject)})"
    if finding.evidence:
        yield _fenced(finding.evidence, "text")
    yield "\n".join(f"- This also explains: {escaped(symptom)}" for symptom in outline.symptoms(finding))
    if finding.fix:
        yield f"**Fix:** {escaped(finding.fix)}"
    if finding.snippet:
        yield _fenced(finding.snippet.split("\n"), "yaml")
    if finding.fix_command:
        yield _fenced([finding.fix_command], "sh")


def escaped(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", one_line(text))


def _fenced(lines: Iterable[str], language: str) -> str:
    body = "\n".join(map(one_line, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"
