"""The entry point: the list of commands, and the one place where errors become messages."""

import os
import signal
import sys
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from seatrial.cli import check, explain, install, lab, rbac
from seatrial.cli.terminal import say
from seatrial.errors import SeatrialError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(check.check)
app.command()(install.up)
app.command()(install.preview)
app.command()(install.down)
app.command()(explain.explain)
app.command()(rbac.rbac)
app.add_typer(lab.app, name="lab")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"seatrial {version('seatrial')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Install a Kubernetes training platform, and prove it by training on it."""


def _terminated(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)  # unwinds, so that what was made is removed


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _terminated)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="seatrial")
    except Exception as error:
        if os.environ.get("SEATRIAL_DEBUG"):
            raise
        if isinstance(error, SeatrialError | OSError):
            say(f"seatrial: {error}")
        else:
            say(f"seatrial: internal error: {error!r}. SEATRIAL_DEBUG=1 shows where.")
        sys.exit(error.exit_code if isinstance(error, SeatrialError) else 3)
