"""`seatrial up`, `preview` and `down`."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seatrial import stacks
from seatrial.cli.check import check
from seatrial.cli.options import Bundle, Format, FormatOption, Kubeconfig, StackName, open_stack
from seatrial.cli.summary import Summary
from seatrial.cli.terminal import say, show
from seatrial.errors import SeatrialError, UsageError
from seatrial.kube import Kube, Unreachable
from seatrial.target import connect

if TYPE_CHECKING:
    from seatrial.cli.stack import Events, Output, Stack

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
ExpectNoChanges = Annotated[bool, typer.Option("--expect-no-changes", help="Fail if anything would change.")]


def up(
    stack: StackName,
    yes: Yes = False,
    expect_no_changes: ExpectNoChanges = False,
    kubeconfig: Kubeconfig = None,
    bundle: Bundle = None,
    output: FormatOption = Format.TEXT,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Show Pulumi's own output, not a summary.")] = False,
    no_check: Annotated[bool, typer.Option("--no-check", help="Only install, and so prove nothing.")] = False,
) -> None:
    """Install the stack with Pulumi, then check it."""
    if no_check and (bundle or output != Format.TEXT):
        raise UsageError("--bundle and --format are for the check's report, and --no-check makes none")
    program, kube = _open(stack, kubeconfig, asks=not (yes or expect_no_changes))
    said: set[str] = set()
    with _reporting_lost_cluster(kube):
        # With --yes too, since the preview's dry runs stop a change that would fail half way.
        if expect_no_changes or not yes or program.has_been_installed():
            say(f"Comparing stack {stack} with {kube.server}.")
            is_shown = expect_no_changes or not yes
            with _summarized(said, verbose=verbose, is_done=False, is_shown=is_shown) as listeners:
                has_changes = program.preview(*listeners, expect_no_changes=expect_no_changes)
            if has_changes and not yes:
                _confirm(f"Make these changes on {kube.server}?")
        if not expect_no_changes:
            say(f"Installing stack {stack}.")
            with _summarized(said, verbose=verbose, is_done=True) as listeners:
                program.up(*listeners)
    if no_check:
        command = ["seatrial", "check", "--stack", stack]
        if kubeconfig:
            command += ["--kubeconfig", str(kubeconfig)]
        show(f"NOT CHECKED: nothing has shown that a job can train here. To find out, run: {shlex.join(command)}")
        return
    check(stack=stack, kubeconfig=kubeconfig, bundle=bundle, output=output)


@contextmanager
def _summarized(
    said: set[str], *, verbose: bool, is_done: bool, is_shown: bool = True
) -> Iterator[tuple["Output", "Events"]]:
    """Gives the listeners for Pulumi's lines and events."""
    if verbose:
        yield say, None
        return
    summary = Summary(say, said)
    with summary.following("waiting for" if is_done else "still comparing"):
        yield summary.output.append, summary.note
    if is_shown:
        say("\n".join(summary.lines(is_done=is_done)))


def preview(stack: StackName, expect_no_changes: ExpectNoChanges = False, kubeconfig: Kubeconfig = None) -> None:
    """Show what `up` would change."""
    program, kube = _open(stack, kubeconfig, asks=False)
    summary = Summary(lambda _: None, set())  # Pulumi's own output has the warnings
    try:
        with _reporting_lost_cluster(kube):
            program.preview(show, summary.note, expect_no_changes=expect_no_changes)
    finally:  # also if --expect-no-changes has found some
        if fields := summary.changed_fields():
            show("\n".join(["Fields that would change:", *fields]))


def down(
    stack: StackName,
    yes: Yes = False,
    purge: Annotated[bool, typer.Option("--purge", help="Also delete all that would stay.")] = False,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Remove the stack. Namespaces, claims, job CRDs, jobs, the teams' limits and the pod network stay."""
    try:
        program, kube = _open(stack, kubeconfig, asks=not yes, create=False)
    except Unreachable as error:
        forget = f"pulumi stack rm --force --preserve-config {stack}"
        raise Unreachable(f"{error}. If the cluster is gone for good, forget the stack with: {forget}") from None
    # A destroy does not run the program. It uses the context in the state, so that must be the one that we checked.
    if others := program.contexts() - {kube.context}:
        raise UsageError(
            f"stack {stack} was installed through the context {others.pop()}, not {kube.context}: "
            "switch back to that, or run `seatrial up` once if it was only renamed"
        )
    from seatrial.checks.preflight.team_jobs import live_jobs
    from seatrial.components import leftovers
    from seatrial.components.purge import Purge

    name, settings = stack.rpartition("/")[2], stacks.load(stack)
    purging = Purge(kube, name, settings)
    if not yes:
        program.preview_destroy(say)
    for team in settings.teams:
        if running := live_jobs(kube, team):
            message = f"Jobs are live in {team}: {', '.join(running)}."
            if not purge:
                message += " They stay, with their network policy and quota, and the team loses its role."
            say(message)
    if not yes:
        if purge:
            for loss in purging.losses():
                say(f"--purge also deletes {loss}.")
        _confirm(f"Remove stack {stack} from {kube.server} (context {kube.context})?")
    with _reporting_lost_cluster(kube):
        program.destroy(say)
    leftovers.remove(kube, name, settings, say)
    if purge:
        purging.run(say)


def _open(stack: str, kubeconfig: Path | None, *, asks: bool, create: bool = True) -> tuple["Stack", Kube]:
    """Whatever can be wrong without Pulumi is found before it starts."""
    settings = open_stack(stack, kubeconfig)
    kube = connect(settings.cluster)
    if asks and not sys.stdin.isatty():
        raise UsageError("there is no terminal to ask on: pass --yes")
    from seatrial.cli.stack import Stack

    program = Stack(stack, stacks.require_project(), create=create)
    if settings.mirror.files:
        program.install_plugin_from(settings.mirror.files)
    return program, kube


@contextmanager
def _reporting_lost_cluster(kube: Kube) -> Iterator[None]:
    try:
        yield
    except SeatrialError:
        try:
            kube.version()
        except Unreachable as error:
            raise Unreachable(f"{error}. Once the cluster answers, run this again to continue") from None
        raise


def _confirm(question: str) -> None:
    if not typer.confirm(question, err=True):
        raise SeatrialError("nothing was changed")
