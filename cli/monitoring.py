"""The options with which `watch` serves metrics and runs `check`."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seatrial.cli.terminal import say
from seatrial.errors import UsageError

if TYPE_CHECKING:
    from seatrial.checks.watch.state import Status

MetricsAddress = Annotated[
    str | None,
    typer.Option("--metrics", metavar="ADDRESS", help="Serve Prometheus metrics: PORT (loopback), :PORT or HOST:PORT."),
]
CheckEvery = Annotated[
    str | None, typer.Option("--check-every", metavar="TIME", help="Also run `check` at this interval, such as 6h.")
]
CheckWith = Annotated[
    str | None, typer.Option("--check-with", metavar="OPTIONS", help="Options for that check, which replace -n.")
]


@contextmanager
def monitored(
    status: Callable[[], "Status"],
    *,
    metrics: str | None,
    check_every: str | None,
    check_with: str | None,
    namespaces: Sequence[str],
    kubeconfig: Path | None,
    context: str | None,
) -> Iterator[None]:
    from seatrial.checks.watch.scheduled import ScheduledCheck
    from seatrial.settings.watch import interval_seconds

    schedule = None
    if check_every is not None:
        arguments = check_arguments(check_with, namespaces, kubeconfig=kubeconfig, context=context)
        schedule = ScheduledCheck(interval_seconds(check_every), arguments, say)
    elif check_with is not None:
        raise UsageError("--check-with goes only with --check-every")
    with ExitStack() as running:
        if metrics is not None:
            from seatrial.checks.watch.metrics import serving

            port = running.enter_context(serving(metrics, status, schedule))
            say(f"Serving metrics on port {port}")
        if schedule:  # last, so that a wrong address starts no pod
            running.enter_context(schedule)
        yield


def check_arguments(
    check_with: str | None, namespaces: Sequence[str], *, kubeconfig: Path | None, context: str | None
) -> list[str]:
    arguments = []
    for flag, value in (("--kubeconfig", kubeconfig), ("--context", context)):
        if value:
            arguments += [flag, str(value)]
    if check_with is not None:
        try:
            return [*arguments, *shlex.split(check_with)]
        except ValueError as error:
            raise UsageError(f"--check-with: {str(error).lower()}") from None
    if len(namespaces) > 1:
        raise UsageError(
            "`check` takes one namespace, so say where it is to start its pods: "
            f"--check-with '-n {namespaces[0]}', or --check-with '' for the context's or every team's"
        )
    return [*arguments, "--namespace", namespaces[0]] if namespaces else arguments
