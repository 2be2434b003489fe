"""`why`: reads the jobs, and then runs those checks of the platform that their state calls for."""

import datetime
import shlex
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from seatrial.checks.engine import origins
from seatrial.checks.engine.rule import describe_bug
from seatrial.checks.engine.schedule import Schedule, say_when_done
from seatrial.checks.engine.selection import Selection
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.engine.table import all_checks
from seatrial.checks.harness.run import Run, Say, Scope, if_allowed, open_run
from seatrial.checks.jobs import bugs, platform_checks
from seatrial.checks.jobs.diagnosis import diagnose
from seatrial.checks.jobs.observers import live_jobs, namespace_facts, nccl, ranks
from seatrial.checks.jobs.observers.lookup import NoSuchJob
from seatrial.checks.jobs.records import JOBS, JobRecord, no_facts, observation_of
from seatrial.checks.jobs.view import JobView, views_in
from seatrial.checks.redaction.gate import gated, redacted
from seatrial.checks.report.results import Report
from seatrial.errors import UsageError
from seatrial.kube import KubeError
from seatrial.settings import CheckSettings

Reader = Callable[[Run], tuple[list[JobRecord], dict[str, str]]]  # it gives the jobs, and what could not be read

# With a label whose key holds one of these, a probe pod would be adopted by a controller, queued, or put in the mesh.
NOT_FOR_PROBES = (
    "kubeflow.org/",
    "x-k8s.io/",
    "sigs.k8s.io/",
    "kubernetes.io/",
    "istio.io/",
    "adaptdl/",
    "ray.io/",
    "volcano.sh/",
    "codeflare.dev/",
    "controller-uid",
    "job-name",
)


@gated
def why(
    job: str | None = None,
    *,
    file: str | Path | None = None,
    all_namespaces: bool = False,
    probe: bool = False,
    deep: bool = False,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    namespace: str | None = None,
    patience: float = 1,
    progress: Say = lambda _: None,
) -> Report:
    """Name the cause of a stuck job. The arguments are those of `seatrial why`."""
    snapshot = observe(
        job,
        file=file,
        all_namespaces=all_namespaces,
        probe=probe,
        deep=deep,
        kubeconfig=kubeconfig,
        context=context,
        namespace=namespace,
        patience=patience,
        progress=progress,
    )
    return diagnose(snapshot)


def observe(
    job: str | None = None,
    *,
    file: str | Path | None = None,
    all_namespaces: bool = False,
    probe: bool = False,
    deep: bool = False,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
    namespace: str | None = None,
    flags: CheckSettings | None = None,
    patience: float = 1,
    progress: Say = lambda _: None,
) -> Snapshot:
    if [job is not None, file is not None, all_namespaces].count(True) != 1:
        raise UsageError("give one of these: a job's name, -f FILE, or -A")
    probe = probe or deep
    if all_namespaces and (probe or namespace):
        raise UsageError("-A goes with neither --probe nor -n: ask about one job, or run `seatrial check`")
    read = _reader(job=job, file=file, namespace=namespace)
    snapshot = Snapshot(date=datetime.datetime.now(datetime.UTC).date().isoformat(), patience=patience)
    try:
        run = open_run(
            kubeconfig=kubeconfig,
            context=context,
            namespace=namespace,
            progress=progress,
            scope=Scope(read_only=not probe),
            flags=flags,
            patience=patience,
        )
        origin = origins.of(run.kube)
        snapshot = replace(snapshot, origin=origin, context=origin.context or None, kubeconfigs=run.kube.kubeconfigs)
        run.work_in(namespace or run.kube.namespace)
        records, unread = read(run)
        snapshot.checks[JOBS] = observation_of(records, namespace_facts.gather(run, records, unread))
    except NoSuchJob as absence:
        absence.asked = snapshot
        raise
    except UsageError:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, KubeError) else describe_bug(error, "reading the jobs")
        snapshot.checks[JOBS] = observation_of([], no_facts(unread={bugs.ALL_JOBS: reason}))
        if not snapshot.origin.time:
            snapshot = replace(snapshot, origin=origins.of_unreached(kubeconfig, context))
    else:
        with closing(run):
            if probe:
                _look_inside(run, snapshot, deep=deep)
            check_platform(run, snapshot, probe=probe)
        snapshot.simulated.extend(run.settings.simulated)
    return Snapshot.from_json(redacted(snapshot))


def _reader(*, job: str | None, file: str | Path | None, namespace: str | None) -> Reader:
    """A file is read at once, so that a fault in it is reported even without a cluster."""
    if job is not None:
        return partial(live_jobs.named, target=job)
    if file is None:
        return live_jobs.everywhere
    from seatrial.checks.files import online  # only -f needs the YAML parser

    given, linted = online.jobs_in(file)
    return lambda run: (online.dry_runs(run, given, linted, namespace), {})


def _look_inside(run: Run, snapshot: Snapshot, *, deep: bool) -> None:
    """Before any probe pod runs, since those would take CPU from the ranks that are compared."""
    for job in views_in(snapshot):
        try:
            ranks.add_inspection(run, job, is_deep=deep)
        except Exception as error:  # it costs this look, and not the report
            job.facts["unread"]["the inside of its pods"] = describe_bug(error, "looking inside the ranks")


def check_platform(run: Run, snapshot: Snapshot, *, probe: bool) -> None:
    wanted: set[str] = set()
    is_aimed = False
    for job in views_in(snapshot):
        with bugs.isolating(job.body, job.facts["unread"]):
            may_probe = probe and not platform_checks.is_explained_inside(job)
            wanted |= platform_checks.checks_for(job, may_probe=may_probe)
            if may_probe and not is_aimed and platform_checks.is_in_doubt(job):
                is_aimed = True
                _aim_probes_at(run, job)
                nccl.add_status(run, job)
                if wanted & platform_checks.NETWORK_PROBES and not _may_list_nodes(run):
                    wanted -= {"network.policy", *platform_checks.NETWORK_PROBES}
                    # It names no kubeconfig, since ours is the one that lacks the right.
                    command = shlex.join(["seatrial", "why", job.title, "-n", job.namespace, "--probe"])
                    job.facts["unread"]["the network and DNS between its nodes"] = (
                        f"we may not list nodes; an administrator can test them with `{command}`"
                    )
    on_done = partial(say_when_done, run.progress) if probe else None
    schedule = Schedule(run, snapshot, on_done)
    schedule.finish([check for check in all_checks() if check in wanted])
    schedule.follow_up(Selection(run=[], left_out=[], skipped=[], required=[], must_train=False))


def _may_list_nodes(run: Run) -> bool:
    return if_allowed(run.all_nodes) is not None


def _aim_probes_at(run: Run, job: JobView) -> None:
    """They run on its nodes and with its labels, so that the same network policies apply to them."""
    labels = job.pods[-1]["labels"] if job.pods else {}
    safe = {key: value for key, value in labels.items() if not any(part in key for part in NOT_FOR_PROBES)}
    # A job with a selector of its own could take a probe for one of its pods.
    if job.kind.pod_selector(job.body) != job.kind.selector_for_name(job.name):
        safe = {}
    run.scope = replace(run.scope, around=tuple(job.nodes), labels=safe)
    run.work_in(job.namespace)
