"""`seatrial diff`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from seatrial.checks.report.results import EXIT_CODES
from seatrial.cli.terminal import show_report


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def diff(
    first: Annotated[Path, typer.Argument(metavar="A", help="The earlier bundle, from --bundle.")],
    second: Annotated[Path, typer.Argument(metavar="B", help="The later one.")],
    output: Annotated[Format, typer.Option("--format", "--output", "-o", help="The output format.")] = Format.TEXT,
) -> None:
    """Show what changed between two bundles. Exits 1 if B has a new fault, 3 if B cannot tell, and else 0."""
    from seatrial.checks.diff import diff as compare
    from seatrial.cli.reports import changes, text

    found = compare(first, second)
    if output == Format.TEXT:
        text.show_lines(changes.lines(found))
    elif output == Format.JSON:
        show_report(json.dumps(found.to_json(), indent=2) + "\n")
    else:
        show_report(changes.as_markdown(found))
    raise typer.Exit(EXIT_CODES[found.verdict])
