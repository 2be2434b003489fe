"""`seatrial lint`."""

from enum import StrEnum
from typing import Annotated

import typer

from seatrial.checks.lint import lint as lint_files
from seatrial.cli import reports
from seatrial.cli.options import Context, Kubeconfig
from seatrial.errors import UsageError


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    JUNIT = "junit"
    MARKDOWN = "markdown"
    HTML = "html"
    GITHUB = "github"


def lint(
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE...", help="Files, folders, or - for stdin.")
    ] = None,
    more_files: Annotated[
        list[str] | None, typer.Option("--filename", "-f", metavar="FILE", help="The same, as for kubectl.")
    ] = None,
    only_jobs: Annotated[
        bool, typer.Option("--only-jobs", help="Pass over files that hold no job, even if all do. For a commit hook.")
    ] = False,
    offline: Annotated[bool, typer.Option("--offline", help="Do not contact a cluster.")] = False,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="Try every job in this namespace. Default: its own, or the context's.",
        ),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Annotated[
        Format, typer.Option("--format", "--output", "-o", help="Of the report, on stdout.")
    ] = Format.TEXT,
) -> None:
    """Find the faults in job files and NNI configs. It creates nothing."""
    if not (named := [*(files or []), *(more_files or [])]):
        raise UsageError("name a file or a folder, or - for stdin")
    report = lint_files(
        named, offline=offline, only_jobs=only_jobs, kubeconfig=kubeconfig, context=context, namespace=namespace
    )
    reports.write(report, output)
    raise typer.Exit(report.exit_code)
