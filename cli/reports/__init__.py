"""The report, in each format. Each has a module of its name, imported only when asked for."""

import json
from importlib import import_module

from seatrial.checks.redaction.gate import masked_report
from seatrial.checks.report.results import Report
from seatrial.cli.terminal import show_report
from seatrial.errors import UsageError, suggest

FORMATS = ("text", "json", "junit", "markdown", "html", "github")


def write(report: Report, format: str) -> None:
    if format == "text":
        from seatrial.cli.reports import text

        text.show(masked_report(report))
    else:
        show_report(render(report, format))


def render(report: Report, format: str) -> str:
    if format not in FORMATS:
        raise UsageError(f"there is no format {format}; {suggest(format, FORMATS)}")
    report = masked_report(report)
    if format == "json":
        return json.dumps(report.to_json(), indent=2) + "\n"
    rendered: str = import_module(f"{__name__}.{format}").render(report)
    return rendered
