"""`seatrial check`."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from seatrial.cli.options import (
    Annotations,
    Bundle,
    Context,
    Format,
    FormatOption,
    ImageMirror,
    Kubeconfig,
    Labels,
    PatienceFactor,
    PullSecret,
    Queue,
    Source,
    Tolerations,
    open_stack,
    replay,
    site_flags,
)
from seatrial.errors import UsageError
from seatrial.lab.state import STACKS, Lab

if TYPE_CHECKING:
    from seatrial.checks.harness.run import HostCommand

Ids = list[str] | None
SSH = "ssh -o BatchMode=yes -o ConnectTimeout=10 -- {node} sh"


def check(
    stack: Annotated[
        str | None,
        typer.Option("--stack", "-s", metavar="ENV", help="Take settings and waivers from this stack's file."),
    ] = None,
    only: Annotated[
        Ids, typer.Option(metavar="IDS", help="Run only the checks with these id prefixes, such as network,dns.")
    ] = None,
    skip: Annotated[Ids, typer.Option(metavar="IDS", help="Skip the checks with these id prefixes.")] = None,
    require: Annotated[Ids, typer.Option(metavar="IDS", help="Exit 3 if one of these checks is skipped.")] = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="Check only this namespace. Default: the context's, or every team's.",
        ),
    ] = None,
    node: Annotated[
        str | None, typer.Option(metavar="NAME", help="Test this node against healthy ones, even if it is cordoned.")
    ] = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Create nothing. No job trains, so add --skip smoke to pass.")
    ] = False,
    hosts: Annotated[bool, typer.Option("--hosts", help="Also read the machines themselves, over ssh.")] = False,
    host_command: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="For --hosts: the command that opens a shell on {node} or {address}."),
    ] = None,
    deep: Annotated[
        bool, typer.Option("--deep", help="Look at suspect nodes from a short-lived privileged pod.")
    ] = False,
    storage_class: Annotated[
        str | None, typer.Option(metavar="NAME", help="Test this class with a 1Gi claim, even if that costs money.")
    ] = None,
    labels: Labels = None,
    annotations: Annotations = None,
    tolerations: Tolerations = None,
    queue: Queue = None,
    image_mirror: ImageMirror = None,
    pull_secret: PullSecret = None,
    patience: PatienceFactor = 1,
    bundle: Bundle = None,
    source: Source = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """Prove a cluster by training on it. Exits 0 on pass, 1 on fail, and 3 if it could not tell."""
    from seatrial.checks.check import observe
    from seatrial.checks.engine.judge import judge
    from seatrial.checks.engine.selection import select
    from seatrial.cli import reports
    from seatrial.cli.progress import Progress

    flags = site_flags(
        labels=labels,
        annotations=annotations,
        tolerations=tolerations,
        queue=queue,
        image_mirror=image_mirror,
        pull_secret=pull_secret,
        storage_class=storage_class,
    )
    if source:
        replay(
            source,
            output,
            stack,
            only,
            skip,
            require,
            namespace,
            node,
            read_only,
            hosts,
            host_command,
            deep,
            flags.model_fields_set,
            patience != 1,
            bundle,
            kubeconfig,
            context,
        )
    selection = select(only or (), skip or (), require or ())
    reach = _host_command(host_command, stack) if hosts or host_command else None
    settings = open_stack(stack, kubeconfig) if stack else None
    if bundle:
        from seatrial.checks.engine import bundle as bundles

        bundles.require_writable(bundle)
    with Progress() as progress:
        snapshot = observe(
            selection,
            kubeconfig,
            context,
            namespace,
            settings,
            progress.say,
            node=node,
            read_only=read_only,
            hosts=reach,
            deep=deep,
            flags=flags,
            status=progress.status,
            patience=patience,
        )
    report = judge(snapshot)
    reports.write(report, output)
    if bundle:
        bundles.save(snapshot, bundle)
    raise typer.Exit(report.exit_code)


def _host_command(template: str | None, stack: str | None) -> "HostCommand":
    if template is None and stack in STACKS:
        return lambda node, _: Lab().command_on(node, ["sh"])
    try:
        words = shlex.split(template or SSH)
    except ValueError as error:
        raise UsageError(f"--host-command: {str(error).lower()}") from None
    if not any("{node}" in word or "{address}" in word for word in words):
        raise UsageError("--host-command must hold {node} or {address}, as in: docker exec -i {node} sh")
    return lambda node, address: [word.replace("{node}", node).replace("{address}", address) for word in words]
