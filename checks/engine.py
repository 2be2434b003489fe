"""Runs the observers: independent ones at once, each after those that it needs."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing, nullcontext
from functools import partial
from pathlib import Path

from seatrial import facts
from seatrial.checks.judge import judge, status
from seatrial.checks.observers.run import NotObserved, Run
from seatrial.checks.results import Report
from seatrial.checks.selection import Selection, select
from seatrial.checks.snapshot import Observation, Snapshot
from seatrial.checks.table import API, CHECKS
from seatrial.kube import Kube, KubeError
from seatrial.settings import Settings
from seatrial.target import require_cluster
from seatrial.threads import in_background


def check(
    *,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    namespace: str | None = None,
    settings: Settings | None = None,
    only: Iterable[str] = (),
    skip: Iterable[str] = (),
    require: Iterable[str] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> Report:
    """Check a cluster, and remove whatever that made. The arguments are those of `seatrial check`."""
    selection = select(only, skip, require)
    return judge(observe(selection, kubeconfig, context, namespace, settings, progress))


def observe(
    selection: Selection,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    namespace: str | None = None,
    stack: Settings | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Snapshot:
    cluster = (stack or Settings()).cluster
    try:
        kube = Kube(kubeconfig, context or cluster.context)
        kube.version()
        require_cluster(kube, cluster)
        settings = facts.settings_from(facts.read(kube), stack)
    except KubeError as error:
        return Snapshot({API: Observation("error", reason=str(error))})
    left_out = {check: Observation("skipped", reason="left out on request") for check in selection.left_out}
    snapshot = Snapshot(left_out, selection.required, list(settings.simulated))
    progress(f"Checking {kube.server}")
    with closing(Run(kube, settings, namespace, progress)) as run:
        gpu_turn = threading.Lock()
        started: dict[str, Future[None]] = {}
        for name in selection.run:
            needs = {need: started[need] for need in CHECKS[name].needs if need in started}
            started[name] = in_background(partial(_observe_one, name, needs, run, snapshot, gpu_turn))
        for future in started.values():
            future.result()  # every wait beneath it has a deadline
    return snapshot


def _observe_one(
    name: str, needs: dict[str, Future[None]], run: Run, snapshot: Snapshot, gpu_turn: threading.Lock
) -> None:
    for need, future in needs.items():
        future.result()
        if (result := status(snapshot, need)) in ("fail", "blocked"):
            reason = snapshot.checks[need].reason if result == "blocked" else f"blocked by {need}"
            snapshot.checks[name] = Observation("blocked", reason=reason)
            return
    with gpu_turn if CHECKS[name].holds_gpus else nullcontext():
        began = time.monotonic()
        try:
            made = partial(Observation, "observed", CHECKS[name].observe(run))
        except NotObserved as ending:
            made = partial(Observation, ending.outcome, reason=str(ending))
        except KubeError as error:
            made = partial(Observation, "error", reason=str(error))
        snapshot.checks[name] = made(seconds=round(time.monotonic() - began, 1))
    run.progress(f"  {name}: {status(snapshot, name)}")
