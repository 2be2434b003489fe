"""`seatrial check`."""

import json
from typing import Annotated

import typer

from seatrial.cli.options import Context, Format, FormatOption, Kubeconfig, open_stack
from seatrial.cli.terminal import say

Ids = list[str] | None


def check(
    stack: Annotated[
        str | None, typer.Option("--stack", "-s", metavar="ENV", help="Take settings from its file.")
    ] = None,
    only: Annotated[Ids, typer.Option(metavar="IDS", help="Run only these, by prefix: network,dns")] = None,
    skip: Annotated[Ids, typer.Option(metavar="IDS", help="Leave these out.")] = None,
    require: Annotated[Ids, typer.Option(metavar="IDS", help="If one of these is skipped, exit 3.")] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="For the probes. Else the context's, or the first team's.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Prove a cluster by training on it. Exits 0 on pass, 1 on fail, and 3 if it could not tell."""
    from seatrial.checks import engine
    from seatrial.cli import text

    report = engine.check(
        settings=open_stack(stack, kubeconfig) if stack else None,
        kubeconfig=kubeconfig,
        context=context,
        namespace=namespace,
        only=only or (),
        skip=skip or (),
        require=require or (),
        progress=say,
    )
    if output is Format.JSON:
        print(json.dumps(report.to_json(), indent=2))
    else:
        text.show(report)
    raise typer.Exit(report.exit_code)
