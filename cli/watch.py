"""`seatrial watch`."""

import gc
import json
import signal
import threading
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from seatrial.cli.monitoring import CheckEvery, CheckWith, MetricsAddress, monitored
from seatrial.cli.options import Context, Kubeconfig, PatienceFactor
from seatrial.cli.terminal import say, show_verbatim, spelt_out
from seatrial.errors import UsageError
from seatrial.quantities import quantity

if TYPE_CHECKING:
    from seatrial.checks.watch.teller import Notice

LEAST_BYTES = 1 << 20


class Lines(StrEnum):
    TEXT = "text"
    JSON = "json"


def watch(
    namespaces: Annotated[
        list[str] | None,
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            help="Follow only this namespace. Repeatable. Default: all that you may read.",
        ),
    ] = None,
    everywhere: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Follow all that you may read, which is the default.")
    ] = False,
    folder: Annotated[
        Path | None,
        typer.Option(
            "--evidence", metavar="DIR", envvar="SEATRIAL_EVIDENCE", help="Save a bundle there for each cause."
        ),
    ] = None,
    size: Annotated[str, typer.Option("--evidence-size", metavar="SIZE", help="The most that DIR holds.")] = "1Gi",
    days: Annotated[float, typer.Option("--evidence-days", metavar="DAYS", help="For how long a bundle stays.")] = 14,
    metrics: MetricsAddress = None,
    check_every: CheckEvery = None,
    check_with: CheckWith = None,
    patience: PatienceFactor = 1,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    output: Annotated[
        Lines, typer.Option("--format", "--output", "-o", help="The format of the lines on stdout.")
    ] = Lines.TEXT,
) -> None:
    """Follow every job, and report each cause once. It prints a line and posts an Event, until it is stopped."""
    from seatrial.checks.harness.patience import Patience
    from seatrial.checks.watch.evidence import NAME, Evidence
    from seatrial.checks.watch.watcher import Watcher
    from seatrial.kube import Kube

    Patience.scaled(patience)
    if not LEAST_BYTES <= quantity(size) < 2**63:
        raise UsageError("--evidence-size takes a size of at least 1Mi, such as 500Mi or 2Gi")
    if not days > 0:
        raise UsageError("--evidence-days takes a number above 0")
    if everywhere and namespaces:
        raise UsageError("give either -n or -A")
    if not all(map(NAME.fullmatch, namespaces or [])):
        raise UsageError("-n takes the name of one namespace; repeat it for several")
    gc.set_threshold(10_000)  # that of the short commands would let garbage pile up for hours
    kube = Kube(kubeconfig, context, is_lasting=True)
    evidence = Evidence(folder, most_bytes=int(quantity(size)), most_seconds=days * 86400) if folder else None
    watcher = Watcher(kube, evidence=evidence, patience=patience, show=partial(_show, output), say=say)
    with monitored(
        watcher.status,
        metrics=metrics,
        check_every=check_every,
        check_with=check_with,
        namespaces=namespaces or [],
        kubeconfig=kubeconfig,
        context=context,
    ):
        watcher.run(namespaces or [], _on_signal())


def _on_signal() -> threading.Event:
    """The first SIGTERM or Ctrl-C lets it save what it has seen. A second ends it at once."""
    stop, usual = threading.Event(), {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

    def on_first(*_: object) -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)
        threading.Thread(target=stop.set).start()  # the interrupted thread may hold the event's lock

    for number in usual:
        signal.signal(number, on_first)
    return stop


def _show(output: Lines, notice: "Notice") -> None:
    """The finding has passed the gate, with all that was known of its job."""
    finding, bundle = notice.found.finding, notice.bundle and str(notice.bundle)
    if output is Lines.JSON:
        show_verbatim(json.dumps({"time": notice.time, "about": notice.subject, **finding.to_json(), "bundle": bundle}))
        return
    line = (
        f"{notice.time} {finding.severity} {notice.subject.removeprefix('namespace/')} {finding.id}: {finding.summary}"
    )
    show_verbatim(" ".join(spelt_out(f"{line} Saved in {bundle}" if bundle else line).split()))
