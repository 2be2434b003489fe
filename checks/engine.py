"""Runs the observers: independent ones at once, each after those that it needs."""

import datetime
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

from seatrial import facts
from seatrial.checks.judge import judge
from seatrial.checks.observers.run import HostCommand, NotObserved, Run, Scope
from seatrial.checks.patience import Patience
from seatrial.checks.redaction import gated, learn_names, masked, redacted
from seatrial.checks.results import Report
from seatrial.checks.selection import Selection, select
from seatrial.checks.snapshot import Observation, Snapshot
from seatrial.checks.table import API, CHECKS
from seatrial.kube import Kube, KubeError
from seatrial.settings import Settings
from seatrial.target import require_cluster
from seatrial.threads import in_background

Say = Callable[[str], None]
Status = Callable[[str, str], None]


@gated
def check(
    *,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    namespace: str | None = None,
    settings: Settings | None = None,
    only: Iterable[str] = (),
    skip: Iterable[str] = (),
    require: Iterable[str] = (),
    node: str | None = None,
    read_only: bool = False,
    patience: float = 1,
    progress: Say = lambda _: None,
) -> Report:
    """Check a cluster, and remove whatever that made. The arguments are those of `seatrial check`."""
    selection = select(only, skip, require)
    snapshot = observe(
        selection, kubeconfig, context, namespace, settings, progress, node=node, read_only=read_only, patience=patience
    )
    return judge(snapshot)


def open_run(
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    namespace: str | None = None,
    settings: Settings | None = None,
    progress: Say = lambda _: None,
    scope: Scope | None = None,
    *,
    patience: float = 1,
) -> Run:
    waits = Patience.scaled(patience)
    cluster = (settings or Settings()).cluster
    kube = Kube(kubeconfig, context or cluster.context)
    kube.version()
    require_cluster(kube, cluster)
    published = facts.read(kube)
    settings = facts.settings_from(published, settings)
    run = Run(
        kube, settings, published, namespace, scope or Scope(), lambda said: progress(masked(said)), patience=waits
    )
    learn_names({"namespaces": run.namespaces})
    return run


def observe(
    selection: Selection,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    namespace: str | None = None,
    stack: Settings | None = None,
    progress: Say = lambda _: None,
    *,
    node: str | None = None,
    read_only: bool = False,
    hosts: HostCommand | None = None,
    status: Status | None = None,
    patience: float = 1,
) -> Snapshot:
    try:
        run = open_run(
            kubeconfig, context, namespace, stack, progress, Scope(node, read_only, hosts), patience=patience
        )
        if node:
            run.nodes()  # so that a wrong name is an error of usage
    except KubeError as error:
        return Snapshot({API: Observation("error", reason=str(error))})
    snapshot = Snapshot(
        {check: Observation("skipped", reason="left out on request") for check in selection.left_out},
        selection.required,
        list(run.settings.simulated),
        must_train=selection.must_train,
        namespaces=run.namespaces,
        node=node,
        waivers=[waiver.model_dump(mode="json") for waiver in run.settings.waivers],
        date=datetime.datetime.now(datetime.UTC).date().isoformat(),
        patience=patience,
        context=run.kube.context,
        kubeconfigs=run.kube.kubeconfigs,
    )
    run.progress(f"Checking {run.kube.server}")
    with closing(run):
        Schedule(run, snapshot, status or partial(say_when_done, run.progress)).finish(selection.run)
    return Snapshot.from_json(redacted(snapshot))


def say_when_done(say: Say, check: str, state: str) -> None:
    if state not in ("waiting", "running"):
        say(f"  {check}: {state}")


class Schedule:
    def __init__(self, run: Run, snapshot: Snapshot, status: Status | None) -> None:
        self._run = run
        self._snapshot = snapshot
        self._status = status or (lambda *_: None)
        self._tells = bool(status)
        self._gpu_turn = threading.Lock()

    def finish(self, checks: list[str]) -> None:
        started: dict[str, Future[None]] = {}
        for name in checks:
            self._status(name, "waiting")
        reading = [name for name in checks if CHECKS[name].only_reads]
        for name in dict.fromkeys([*reading, *checks]):
            needs = CHECKS[name].needs
            # What only reads blocks nothing, but its waived findings tell a job which nodes to keep off.
            first = [started[each] for each in (*needs, *reading) if needs and each in started]
            started[name] = in_background(partial(self._take, name, first))
        for future in started.values():
            future.result()  # every wait beneath it has a deadline

    def _take(self, name: str, first: list[Future[None]]) -> None:
        for future in first:
            future.result()
        if self._run.scope.read_only and not CHECKS[name].only_reads:
            self._snapshot.checks[name] = Observation("skipped", reason="--read-only: it would create objects")
        else:
            self._snapshot.checks[name] = (self._blocked(CHECKS[name].needs) if first else None) or self._observe(name)
        if self._tells:
            self._status(name, next(each.status for each in judge(self._snapshot).checks if each.id == name))

    def _blocked(self, needs: Iterable[str]) -> Observation | None:
        report = judge(self._snapshot)
        # A finding that is waived, or is about a peer, stops no job. The job keeps off that node.
        self._run.avoid(nodes_set_aside(report, self._snapshot.node))
        for result in report.checks:
            if result.id in needs and result.status in ("fail", "blocked"):
                reason = result.summary if result.status == "blocked" else f"blocked by {result.id}"
                return Observation("blocked", reason=reason)
        return None

    def _observe(self, name: str) -> Observation:
        with self._gpu_turn if CHECKS[name].holds_gpus else nullcontext():
            self._status(name, "running")
            began = time.monotonic()
            try:
                made = partial(Observation, "observed", CHECKS[name].observe(self._run))
            except NotObserved as ending:
                made = partial(Observation, ending.outcome, reason=str(ending))
            except KubeError as error:
                made = partial(Observation, "error", reason=str(error))
            return made(seconds=round(time.monotonic() - began, 1))


def nodes_set_aside(report: Report, node_under_test: str | None) -> list[str]:
    aside = (each for each in report.findings if each.waived or (node_under_test and each.severity == "note"))
    return [each.subject.removeprefix("node/") for each in aside if each.subject.startswith("node/")]
