"""`check`: observes a cluster, and judges what it saw."""

import datetime
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from seatrial.checks.engine import origins
from seatrial.checks.engine.judge import judge
from seatrial.checks.engine.schedule import Schedule, Status, say_when_done
from seatrial.checks.engine.selection import Selection, select
from seatrial.checks.engine.snapshot import Observation, PartImages, Snapshot
from seatrial.checks.engine.table import API
from seatrial.checks.harness import mirrors
from seatrial.checks.harness.run import HostCommand, Run, Say, Scope, open_run
from seatrial.checks.parts.discovery import find_parts
from seatrial.checks.parts.health import HEALTH
from seatrial.checks.redaction.gate import gated, redacted
from seatrial.checks.report.results import Report
from seatrial.errors import UsageError
from seatrial.kube import KubeError
from seatrial.kube.objects import name_of
from seatrial.settings import CheckSettings, Settings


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
    deep: bool = False,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    tolerations: Iterable[str | Mapping[str, str]] | None = None,
    queue: str | None = None,
    image_mirror: str | None = None,
    pull_secret: str | None = None,
    storage_class: str | None = None,
    patience: float = 1,
    progress: Say = lambda _: None,
) -> Report:
    """Check a cluster, and remove whatever that made. The arguments are those of `seatrial check`."""
    selection = select(only, skip, require)
    flags = CheckSettings.of_flags(
        labels=labels,
        annotations=annotations,
        tolerations=tolerations,
        queue=queue,
        image_mirror=image_mirror,
        pull_secret=pull_secret,
        storage_class=storage_class,
    )
    snapshot = observe(
        selection,
        kubeconfig,
        context,
        namespace,
        settings,
        progress,
        node=node,
        read_only=read_only,
        deep=deep,
        flags=flags,
        patience=patience,
    )
    return judge(snapshot)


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
    deep: bool = False,
    flags: CheckSettings | None = None,
    status: Status | None = None,
    patience: float = 1,
) -> Snapshot:
    if deep and read_only:
        raise UsageError("--deep starts pods, so it does not go with --read-only")
    try:
        run = open_run(
            kubeconfig,
            context,
            namespace,
            stack,
            progress,
            Scope(node, read_only, hosts, deep),
            patience=patience,
            flags=flags,
        )
        if node:
            run.nodes()  # so that a wrong name is an error of usage
    except KubeError as error:
        origin = origins.of_unreached(kubeconfig, context or (stack.cluster.context if stack else None))
        return Snapshot({API: Observation("error", reason=str(error))}, origin=origin)
    origin = origins.of(run.kube)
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
        context=origin.context or None,
        kubeconfigs=run.kube.kubeconfigs,
        limits=run.limits,
        origin=origin,
    )
    run.progress(f"Checking {origin.server}")
    with closing(run):
        schedule = Schedule(run, snapshot, status or partial(say_when_done, run.progress))
        schedule.finish(selection.run)
        schedule.follow_up(selection)
        with suppress(KubeError):  # a hint is not worth the report
            mirrors.foresee(run)
        if HEALTH.seen(snapshot):
            snapshot.parts.extend(_images_of_parts(run))
    return Snapshot.from_json(redacted(snapshot))


def _images_of_parts(run: Run) -> Iterator[PartImages]:
    """It asks the cluster nothing, since parts.health has found them."""
    for part in run.shared(find_parts):
        containers = part.template.get("spec", {}).get("containers", [])
        yield {
            "subject": f"{part.workload['kind'].lower()}/{name_of(part.workload)} in {part.namespace}",
            "images": sorted({each["image"] for each in containers if each.get("image")}),
        }
