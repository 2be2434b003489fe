"""The findings as workflow commands, by which GitHub Actions annotates a pull request."""

from seatrial.checks.report.results import Finding, Report
from seatrial.cli.reports import outline
from seatrial.cli.reports.outline import one_line

LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def render(report: Report) -> str:
    gaps = [f"::notice::{_message([line])}" for line in outline.scope(report)]
    end = one_line(f"{report.verdict.upper()}: {outline.conclusion(report)}")
    lines = (*map(_annotation, report.findings), *gaps, one_line(report.origin.sentence()), end)
    return "".join(f"{line}\n" for line in lines if line)


def _annotation(finding: Finding) -> str:
    properties = {"file": finding.file, "line": finding.line, "title": finding.id}
    given = (f"{key}={_property(str(value))}" for key, value in properties.items() if value)
    lines = [finding.summary, *finding.evidence, f"Fix: {finding.fix}", *filter(None, finding.snippet.split("\n"))]
    return f"::{LEVELS[finding.severity]} {','.join(given)}::{_message(lines)}"


def _message(lines: list[str]) -> str:
    return "%0A".join(one_line(line).replace("%", "%25") for line in lines)


def _property(value: str) -> str:
    return _message([value]).replace(":", "%3A").replace(",", "%2C")
