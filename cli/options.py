"""Options that several commands take, and what --stack brings with it."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from seatrial import stacks
from seatrial.lab.state import STACK, Lab
from seatrial.settings import Settings


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    JUNIT = "junit"
    MARKDOWN = "markdown"
    HTML = "html"


Kubeconfig = Annotated[Path | None, typer.Option(help="As for kubectl.", metavar="FILE")]
Context = Annotated[str | None, typer.Option(help="As for kubectl. The stack's, if it names one.", metavar="NAME")]
FormatOption = Annotated[Format, typer.Option("--format", help="Of the report, on stdout.")]


def open_stack(stack: str, kubeconfig: Path | None) -> Settings:
    """Read the stack's settings, and set the environment in which its cluster is found."""
    settings = stacks.load(stack)
    if stack == STACK:
        from seatrial.lab.environment import variables

        lab = Lab()
        if not kubeconfig:
            lab.require_running()
        os.environ.update(variables(lab))
    if kubeconfig:
        os.environ["KUBECONFIG"] = str(kubeconfig.absolute())
    return settings
