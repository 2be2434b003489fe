"""The entry point: the list of commands, and the one place where errors become messages."""

import os
import signal
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from seatrial.cli.terminal import say
from seatrial.errors import SeatrialError

# Each with its module. Only the one that is asked for is imported, since all of them take a second.
COMMANDS = {name: name for name in ("check", "why", "lint", "explain", "init", "artifacts", "ci", "rbac", "lab")}
COMMANDS |= dict.fromkeys(("up", "preview", "down"), "install")

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _add_commands(asked: list[str]) -> None:
    for name in [name for name in asked if name in COMMANDS] or COMMANDS:
        module = import_module(f"seatrial.cli.{COMMANDS[name]}")
        if name == "lab":
            app.add_typer(module.app, name=name)
        else:
            app.command()(getattr(module, name))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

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
        _add_commands(sys.argv[1:2])
        app(prog_name="seatrial")
    except Exception as error:
        if os.environ.get("SEATRIAL_DEBUG"):
            raise
        if isinstance(error, SeatrialError | OSError):
            say(f"seatrial: {error}")
        else:
            say(f"seatrial: internal error: {error!r}. SEATRIAL_DEBUG=1 shows where.")
        sys.exit(error.exit_code if isinstance(error, SeatrialError) else 3)


if __name__ == "__main__":
    main()
