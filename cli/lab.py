"""`seatrial lab`. Each command imports what it needs, so that the others start quickly."""

import os
import shlex
from typing import Annotated

import typer

from seatrial import stacks
from seatrial.cli.terminal import printable, say, show, show_verbatim
from seatrial.devices import gpus
from seatrial.errors import UsageError, suggest
from seatrial.kube import NODES
from seatrial.kube.objects import is_ready, name_of
from seatrial.lab import faults
from seatrial.lab.plan import MAX_WORKERS, Plan
from seatrial.lab.state import STACK, STACKS, Lab
from seatrial.settings import Settings

app = typer.Typer(help="A real cluster on this machine, in Linux namespaces.", no_args_is_help=True)
PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True, "allow_interspersed_args": False}


def _running() -> Lab:
    lab = Lab()
    lab.require_running()
    return lab


@app.command()
def up(
    stack: Annotated[
        str,
        typer.Option(
            "--stack", "-s", metavar="NAME", help="The stack: lab, or lab-full, which adds Kueue and KubeRay."
        ),
    ] = STACK,
    workers: Annotated[int | None, typer.Option(min=1, max=MAX_WORKERS, help="How many workers. Default: 2.")] = None,
    image: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Add an image: paddle, mpi or adaptdl-torch.")
    ] = None,
) -> None:
    """Build what the stack needs, and start bare nodes: NotReady until the stack installs a network."""
    from seatrial.lab import cluster, environment

    if stack not in STACKS:
        raise UsageError(f"stack {stack} does not run on the lab; {suggest(stack, STACKS)}")
    project = stacks.find_project()
    file = stacks.stack_files(project).get(stack) if project else None
    if not file and stack != STACK:
        raise UsageError(f"there is no stack `{stack}` here: write it with `seatrial init --stack {stack}`")
    if not file:
        say(f"There is no stack `{stack}` here, so the nodes get only the Python image.")
    lab = Lab()
    if lab.running:
        lab.require_running(stack)
    cluster.up(lab, Plan(workers) if workers else None, stacks.read(file) if file else Settings(), image or (), say)
    if project and file:
        environment.select_stack(lab, project, stack)


@app.command()
def down() -> None:
    """Remove the cluster and its Pulumi state. What was built stays in the cache."""
    from seatrial.lab import cluster

    say("The lab is gone." if cluster.down(Lab()) else "There is no lab to remove.")


@app.command()
def status() -> None:
    """Show the nodes and any faults. Exits 1 if the lab is not running."""
    lab = Lab()
    if not lab.running:
        show("The lab is not running.")
        raise typer.Exit(1)
    show(f"The lab is running at {lab.kube.server}, from {lab.folder}")
    for node in lab.kube.items(NODES):
        offered = f"  {gpus(node)} simulated GPUs" if gpus(node) else ""
        show(printable(f"  {name_of(node):<16}{'Ready' if is_ready(node) else 'NotReady'}{offered}"))
    for name, target in faults.active(lab):
        show(f"  fault: {faults.describe(name, target)}")


@app.command()
def env() -> None:
    """Print the exports for plain `pulumi` and `kubectl`: eval "$(seatrial lab env)"."""
    from seatrial.lab.environment import variables

    for name, value in variables(_running()).items():
        show_verbatim(f"export {name}={shlex.quote(value)}")


@app.command()
def kubeconfig() -> None:
    """Print the path of the administrator's kubeconfig."""
    show_verbatim(str(_running().kubeconfig))


@app.command("watcher-image")
def watcher_image() -> None:
    """Build the watcher's image from this seatrial, load it on every node, and print its name."""
    from seatrial.lab import watcher

    show_verbatim(watcher.load_image(Lab(), say))


@app.command(context_settings=PASS_THROUGH, add_help_option=False)
def kubectl(context: typer.Context) -> None:
    """Run kubectl on the lab."""
    from seatrial.lab.environment import variables

    lab = _running()
    os.execve(lab.bin / "kubectl", ["kubectl", *context.args], os.environ | variables(lab))


@app.command("exec", context_settings=PASS_THROUGH)
def exec_(context: typer.Context, node: str) -> None:
    """Run a command on a node: seatrial lab exec NODE -- COMMAND."""
    arguments = context.args[1:] if context.args[:1] == ["--"] else context.args
    if not arguments:
        raise UsageError("give a command: seatrial lab exec NODE -- COMMAND")
    command = _running().command_on(node, arguments)
    os.execvp(command[0], command)


@app.command("break", epilog="\b\n" + "\n".join(f"{name}: {f.summary}" for name, f in faults.FAULTS.items()))
def break_(
    fault: str, node: Annotated[str | None, typer.Option(help="The node to break. Default: the last worker.")] = None
) -> None:
    """Give the lab a real fault."""
    say(f"Broken: {faults.describe(fault, faults.inject(Lab(), fault, node))}")


@app.command()
def heal() -> None:
    """Mend every fault that `break` made."""
    healed = [faults.describe(name, node) for name, node in faults.heal(Lab())]
    say("\n".join(f"Healed: {fault}" for fault in healed) or "Nothing was broken.")
