"""`why NAME`, for a job whose failed pods or whose whole self are gone: the watcher's evidence answers."""

from dataclasses import replace
from pathlib import Path

from seatrial.checks.engine import bundle
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.jobs.observers.lookup import NoSuchJob, kinds_called
from seatrial.checks.jobs.view import FORGET_FAILURE_SECONDS, views_in
from seatrial.checks.report.results import Finding, Report
from seatrial.checks.watch.causes import AFTERMATH, found_in
from seatrial.checks.watch.evidence import Saved, saved_for
from seatrial.checks.watch.look import Seen, judged
from seatrial.errors import UsageError


def of_gone_job(folder: Path, target: str, absence: NoSuchJob) -> tuple[Snapshot, Report]:
    """Of the latest job with that name."""
    prefix, _, name = target.rpartition("/")
    word, _, group = prefix.lower().partition(".")
    words = {kind.word for kind in kinds_called(word, group)}
    candidates = [each for each in _saved(folder, absence.namespace, name) if each.word in words]
    own = [each for each in candidates if each.uid == candidates[-1].uid]
    if not (best := _most_telling(own, absence.asked)):
        if not folder.exists():
            raise UsageError(f"{absence}. The folder of evidence, {folder}, does not exist")
        wanted = f"{absence.namespace}/{name}"
        raise UsageError(f"{absence}. Nor does {folder} hold evidence of it, which would be in its folder {wanted}")
    file, seen = best
    return seen.snapshot, _as_saved(seen, file, now="It has since been deleted.")


def with_earlier_failure(folder: Path, snapshot: Snapshot, report: Report) -> Report:
    """The report on a live job, with a failure of which the cluster keeps no trace."""
    jobs = views_in(snapshot)
    if len(jobs) != 1 or not report.jobs or any(failure.lines for failure in jobs[0].failures):
        return report
    job, result = jobs[0], report.jobs[0]
    own = [each for each in _saved(folder, job.namespace, job.name) if each.uid == job.body["metadata"]["uid"]]
    best = _most_telling(own, snapshot)
    if not best or (job.pods and not best[1].job.failures):  # a stall that it has got over is of no interest
        return report
    file, seen = best
    keys = {each.key for each in found_in(job, report)}
    if not (earlier := [each.finding for each in seen.found if each.key not in keys or each.key in AFTERMATH]):
        return report
    is_recent = job.since(seen.job.facts["now"]) < FORGET_FAILURE_SECONDS
    is_down = result.state == "failed" or bool(keys) or (is_recent and result.state in ("starting", "running"))
    if is_down and keys <= set(AFTERMATH):
        return _as_saved(seen, file, now=f"Now {result.summary}.")
    past = (_as_past(each, seen, file) for each in seen.report.findings if each.id in {one.id for one in earlier})
    return replace(report, findings=(*report.findings, *past))


def _saved(folder: Path, namespace: str, name: str) -> list[Saved]:
    try:
        return saved_for(folder, namespace, name)
    except OSError as error:
        raise UsageError(f"cannot read the evidence in {folder}: {error.strerror}") from None


def _most_telling(saved: list[Saved], asked: Snapshot) -> tuple[Path, Seen] | None:
    """The latest, unless that only says that the job has failed and an earlier one says why."""
    fallback = None
    for each in reversed(saved):
        snapshot, _ = bundle.load(each.file)
        clusters = {snapshot.origin.cluster_id, asked.origin.cluster_id} - {""}
        if len(clusters) > 1:
            continue
        with bundle.blaming_damage(each.file):
            seen = judged(replace(snapshot, context=asked.context, kubeconfigs=asked.kubeconfigs))
        if any(found.key not in AFTERMATH for found in seen.found):
            return each.file, seen
        fallback = fallback or (each.file, seen)
    return fallback


def _as_saved(seen: Seen, file: Path, *, now: str) -> Report:
    jobs = tuple(replace(job, details=(*job.details, now), next_step="") for job in seen.report.jobs)
    return replace(seen.report, jobs=jobs, evidence_file=str(file))


def _as_past(finding: Finding, seen: Seen, file: Path) -> Finding:
    source = f"this is from evidence that was saved on {seen.snapshot.origin.time} in {file}"
    summary = f"Earlier, in pods that are gone: {finding.summary}"
    return replace(finding, severity="warning", summary=summary, evidence=(*finding.evidence, source), fix_command=None)
