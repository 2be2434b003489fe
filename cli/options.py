"""Options that several commands take, and what --stack brings with it."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from seatrial.errors import UsageError

if TYPE_CHECKING:
    from seatrial.settings import CheckSettings, Settings


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    JUNIT = "junit"
    MARKDOWN = "markdown"
    HTML = "html"


StackName = Annotated[
    str, typer.Option("--stack", "-s", metavar="ENV", help="The stack, whose file is stacks/Pulumi.ENV.yaml.")
]
Kubeconfig = Annotated[Path | None, typer.Option(help="The kubeconfig to use, as for kubectl.", metavar="FILE")]
Context = Annotated[
    str | None,
    typer.Option(help="The context to use. Default: the current one, unless a stack names another.", metavar="NAME"),
]
Bundle = Annotated[Path | None, typer.Option(metavar="FILE", help="Save the evidence to FILE, with secrets masked.")]
Source = Annotated[
    Path | None, typer.Option("--from", metavar="FILE", help="Report on a saved bundle, without contacting a cluster.")
]
PatienceFactor = Annotated[
    float, typer.Option(metavar="FACTOR", help="Scale every wait: 3 for a slow cluster, 0.5 to fail sooner.")
]
FormatOption = Annotated[Format, typer.Option("--format", "--output", "-o", help="The format of the report on stdout.")]


def _for_site(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Options for the test pods and jobs")


Labels = Annotated[list[str] | None, _for_site("--label", "NAME=VALUE", "Add a label to all test objects. Repeatable.")]
Annotations = Annotated[
    list[str] | None, _for_site("--annotation", "NAME=VALUE", "Add an annotation to all test objects. Repeatable.")
]
Tolerations = Annotated[
    list[str] | None, _for_site("--toleration", "TAINT", "Let test jobs tolerate KEY[=VALUE][:EFFECT]. Repeatable.")
]
Queue = Annotated[str | None, _for_site("--queue", "NAME", "Submit test jobs to this Kueue LocalQueue.")]
ImageMirror = Annotated[str | None, _for_site("--image-mirror", "PATH", "Pull test images as PATH/NAME:TAG.")]
PullSecret = Annotated[str | None, _for_site("--pull-secret", "NAME", "The pull secret for test images.")]


def site_flags(*, labels: list[str] | None, annotations: list[str] | None, **others: object) -> "CheckSettings":
    from seatrial.settings import CheckSettings

    return CheckSettings.of_flags(
        labels=_pairs("--label", labels), annotations=_pairs("--annotation", annotations), **others
    )


def _pairs(flag: str, given: list[str] | None) -> dict[str, str] | None:
    for each in given or []:
        if "=" not in each:
            raise UsageError(f"{flag} takes NAME=VALUE, such as team=vision")
    return dict(each.split("=", 1) for each in given) if given else None


def open_stack(stack: str, kubeconfig: Path | None) -> "Settings":
    """Read the stack's settings, and set the environment in which its cluster is found."""
    from seatrial import stacks
    from seatrial.checks.redaction.gate import learn_names
    from seatrial.lab.state import STACKS, Lab

    settings = stacks.load(stack)
    learn_names({"namespaces": list(settings.teams)})
    if stack in STACKS:
        from seatrial.lab.environment import variables

        lab = Lab()
        if not kubeconfig:
            lab.require_running(stack)
        os.environ.update(variables(lab))
    if kubeconfig:
        os.environ["KUBECONFIG"] = str(kubeconfig.absolute())
    return settings


def replay(source: Path, output: Format, *other_options: object) -> NoReturn:
    from seatrial.checks import replay as replaying
    from seatrial.cli import reports

    if any(other_options):
        raise UsageError("--from judges a bundle as it was saved, so it goes only with --format")
    report = replaying.replay(source)
    reports.write(report, output)
    raise typer.Exit(report.exit_code)
