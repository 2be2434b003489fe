"""`seatrial ci`."""

import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import which
from typing import Annotated

import typer

from seatrial import stacks
from seatrial.checks.engine import bundle
from seatrial.checks.replay import replay
from seatrial.cli import reports, throwaway
from seatrial.cli.options import StackName
from seatrial.cli.terminal import say
from seatrial.errors import UsageError
from seatrial.lab.state import STACKS
from seatrial.processes import run_to_end

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
STEP_SECONDS = 7200  # the lab may have to be built


def ci(
    stack: StackName,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND]", help="Runs with KUBECONFIG set.")
    ] = None,
    results: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write junit.xml and bundle.json.")] = Path(
        "results"
    ),
    timeout: Annotated[int, typer.Option(min=1, metavar="SECONDS", help="The time limit for COMMAND.")] = 21600,
) -> None:
    """Run COMMAND on a new, checked cluster, and tear it down.

    Stacks `lab` and `lab-full` run on the lab, and any other on kind.
    """
    settings = stacks.load(stack)
    if settings.cluster.id:
        raise UsageError(f"stack {stack} has a seatrial:cluster.id, so it belongs to a cluster that exists")
    with tempfile.TemporaryDirectory(prefix="seatrial-ci-") as scratch:
        cluster = throwaway.lab(stack) if stack in STACKS else throwaway.kind(stack, settings, Path(scratch))
        if command and command[0] != "kubectl" and not which(command[0], path=cluster.env.get("PATH")):
            raise UsageError(f"there is no command {command[0]}")
        results.mkdir(parents=True, exist_ok=True)
        bundle.require_writable(results / "bundle.json")
        try:
            code = run_to_end(cluster.create, cluster.env, STEP_SECONDS, sys.stderr)
            code = code or _install(stack, cluster.env, results, Path(scratch, "bundle.json"))
            code = code or (run_to_end(command, cluster.env, timeout) if command else 0)
        finally:
            with _undisturbed():
                say("Removing the cluster.")
                removal = run_to_end(cluster.delete, cluster.env, STEP_SECONDS, sys.stderr)
    raise typer.Exit(code or removal)


def _install(stack: str, env: dict[str, str], results: Path, seen: Path) -> int:
    for stale in ("bundle.json", "junit.xml"):
        (results / stale).unlink(missing_ok=True)
    saving = ["--stack", stack, "--bundle", str(seen)]
    code = run_to_end([*throwaway.SEATRIAL, "up", "--yes", *saving], env, STEP_SECONDS)
    if not seen.exists():  # the install failed, and a check may say why
        run_to_end([*throwaway.SEATRIAL, "check", *saving], env, STEP_SECONDS)
    if seen.exists():
        (results / "bundle.json").touch(bundle.PRIVATE)
        (results / "bundle.json").write_bytes(seen.read_bytes())
        (results / "junit.xml").write_text(reports.render(replay(seen), "junit"), "utf-8")
    return code


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A CI system sends a second signal soon after the first."""
    before = {number: signal.signal(number, signal.SIG_IGN) for number in STOPS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
