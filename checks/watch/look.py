"""One look at one job, with the observers and the rules of `why`. Call it within `own_gate`."""

from contextlib import closing
from dataclasses import dataclass, replace

from seatrial import facts
from seatrial.checks.engine import origins
from seatrial.checks.engine.rule import BUG
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.harness.patience import Patience
from seatrial.checks.harness.run import Run, Scope
from seatrial.checks.jobs import bugs
from seatrial.checks.jobs.diagnosis import diagnose
from seatrial.checks.jobs.observers import live_jobs, namespace_facts
from seatrial.checks.jobs.records import JOBS, observation_of
from seatrial.checks.jobs.view import JobView, views_in
from seatrial.checks.redaction.gate import learn_names, redacted
from seatrial.checks.report.results import Report
from seatrial.checks.watch.causes import Found, found_in
from seatrial.checks.watch.team_view import Sources, Target, TeamView
from seatrial.checks.why import check_platform
from seatrial.errors import SeatrialError
from seatrial.kube import KubeError


@dataclass(frozen=True, kw_only=True)
class Seen:
    snapshot: Snapshot
    job: JobView
    report: Report
    found: list[Found]

    @property
    def bug(self) -> str:
        """Of a rule of ours, which may have hidden a cause."""
        return next((check.summary for check in self.report.checks if BUG in check.summary), "")


def look(sources: Sources, target: Target, *, patience: float) -> Seen:
    kube = TeamView(sources, target)
    published = sources.recent.get("facts", lambda: facts.read(sources.kube))
    scope = Scope(read_only=True, few_logs=not target.is_full)
    settings = facts.settings_from(published)
    run = Run(kube, settings, published, target.namespace, scope, lambda _: None, patience=Patience.scaled(patience))
    learn_names({"namespaces": run.namespaces})
    origin = origins.of(kube)
    # It names no context or kubeconfig, since the watcher's own are of no use to whoever reads the bundle.
    snapshot = Snapshot(date=origin.time[:10], patience=patience, origin=origin, simulated=list(settings.simulated))
    with closing(run):
        resource = target.resource
        records, unread = live_jobs.named(run, f"{resource.plural}.{resource.group}/{target.name}")
        if bugs.misses_jobs(unread) or not records:
            raise SeatrialError(next((why for what, why in unread.items() if bugs.misses_jobs({what: why})), "no job"))
        snapshot.checks[JOBS] = observation_of(records, namespace_facts.gather(run, records, unread))
        if target.is_full:
            _keep_to_its_nodes(run, views_in(snapshot)[0])
            check_platform(run, snapshot, probe=False)
    if not sources.mirror.is_current(resource, target.namespace):  # a log that could not be read looks like silence
        raise KubeError("the API server stopped answering")
    return judged(Snapshot.from_json(redacted(snapshot)))


def judged(snapshot: Snapshot) -> Seen:
    report, job = diagnose(snapshot), views_in(snapshot)[0]
    return Seen(snapshot=snapshot, job=job, report=report, found=found_in(job, report))


def _keep_to_its_nodes(run: Run, job: JobView) -> None:
    """The other nodes of a large cluster would be most of the work and of the bundle."""
    if job.pods and all(pod["node"] for pod in job.pods):
        run.scope = replace(run.scope, around=tuple(job.nodes))
