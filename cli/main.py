"""The entry point: the list of commands, and the one place where errors become messages."""

import atexit
import gc
import os
import signal
import sys
import threading
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from seatrial.cli.kubectl_plugin import IS_PLUGIN, PROGRAM, rearranged
from seatrial.cli.terminal import open_streams, say, show
from seatrial.errors import SeatrialError

# Each with its examples. Only the one that is asked for is imported, since all of them take a second.
COMMANDS = {
    "check": ["check", "check --only network,dns -n vision", "check --node gpu-17 --format html > report.html"],
    "why": ["why mnist -n vision", "why mnist --probe", "why -f job.yaml", "why -A"],
    "watch": ["watch", "watch -n vision --evidence evidence/", "watch --format json --metrics :9464"],
    "lint": ["lint jobs/", "lint --offline --format github job.yaml"],
    "diff": ["diff monday.json tuesday.json", "diff before.json after.json --format markdown"],
    "explain": ["explain", "explain network.node-cut-off"],
    "init": ["init --stack prod", "init --stack lab"],
    "schema": ["schema", "schema --print"],
    "preview": ["preview --stack prod --expect-no-changes"],
    "up": ["up --stack prod", "up --stack lab --yes"],
    "down": ["down --stack prod"],
    "artifacts": ["artifacts --stack prod --download mirror"],
    "ci": ["ci --stack ci -- pytest tests/"],
    "rbac": ["rbac check -n vision --serviceaccount ci:seatrial"],
    "kubeconfig": ["kubeconfig --team vision --file vision.kubeconfig", "kubeconfig --team vision --duration 1h"],
    "alerts": ["alerts > seatrial.rules.yaml", "alerts --operator"],
    "lab": ["lab up", "lab break overlay-blocked", "lab kubectl get pods -A"],
}
MODULES = dict.fromkeys(("up", "preview", "down"), "install")

app = typer.Typer(
    no_args_is_help=True,
    add_completion=not IS_PLUGIN,  # the shell completes `kubectl`, and does not ask us
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _add_commands(asked: list[str]) -> None:
    if asked == ["--version"]:
        return
    for name in [name for name in asked if name in COMMANDS] or COMMANDS:
        module = import_module(f"seatrial.cli.{MODULES.get(name, name)}")
        if name == "lab":
            app.add_typer(module.app, name=name, epilog=_examples(COMMANDS[name]))
        else:
            app.command(epilog=_examples(COMMANDS[name]))(getattr(module, name))


def _examples(commands: list[str]) -> str:
    return "\b\nExamples:" + "".join(f"\n  {PROGRAM} {command}" for command in commands)  # \b: do not rewrap


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"seatrial {version('seatrial')}")
        raise typer.Exit


@app.callback(epilog=_examples([COMMANDS[name][0] for name in ("check", "why", "up")]))
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Install a Kubernetes training platform, and prove it by training on it."""


def _terminated(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)  # unwinds, so that what was made is removed


def main() -> None:
    gc.set_threshold(100_000)  # imports and snapshots are many objects that stay, which the collector keeps walking
    atexit.register(gc.freeze)  # and would walk again at the exit
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _terminated)
    if not os.environ.get("SEATRIAL_DEBUG"):
        # Ours hand their errors to the main thread. Pulumi's fail on a closed pipe after Ctrl-C.
        threading.excepthook = lambda _: None
    open_streams()
    try:
        arguments, impersonation = rearranged(sys.argv[1:])
        if impersonation:
            from seatrial.kube import config

            config.IMPERSONATION.update(impersonation)
        _add_commands(arguments[:1])
        app(args=arguments, prog_name=PROGRAM)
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
