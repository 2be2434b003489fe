"""What a cluster adds: dry runs of the jobs in some files, judged by the rules of `why`."""

import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from seatrial.checks.engine import origins
from seatrial.checks.engine.ranking import causes
from seatrial.checks.engine.rule import Claims, Rule, apply
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.files import ON_CLUSTER, files, neighbours, offline, references
from seatrial.checks.files.files import Input
from seatrial.checks.files.offline import ON_SHAPE, Linted
from seatrial.checks.harness.run import Run, open_run
from seatrial.checks.jobs import lint_claims
from seatrial.checks.jobs.claims import judge_job
from seatrial.checks.jobs.observers import dry_run, launches, namespace_facts
from seatrial.checks.jobs.queue_records import QUEUES_UNREAD
from seatrial.checks.jobs.records import JOBS, NODES_UNREAD, Attempt, JobRecord, observation_of
from seatrial.checks.jobs.stages import pods, submit
from seatrial.checks.jobs.view import JobView, views_in
from seatrial.checks.report.origin import Origin
from seatrial.checks.report.results import Gap
from seatrial.checks.spec import LAUNCH_RULES, Spec, pitfalls
from seatrial.checks.spec.members import Neighbours
from seatrial.errors import UsageError
from seatrial.kube import KubeError, Object
from seatrial.launch import config_maps_used
from seatrial.threads import each_in_background

AT_ONCE = 8
BEYOND_THE_DRY_RUN = (QUEUES_UNREAD, NODES_UNREAD)  # if we may not read these, the dry run stands all the same
MENDED_BY_GUARD = (pitfalls.small_shm, pitfalls.opt_out_misplaced)


def judge(
    given: Input, linted: list[Linted], *, kubeconfig: str | Path | None, context: str | None, namespace: str | None
) -> tuple[Claims, list[Gap], Origin]:
    """Also removes from `linted` the claims that the cluster disproves or explains."""
    known = [each for each in linted if each.spec]
    unread: dict[str, str] = {}
    try:
        with closing(open_run(kubeconfig, context, namespace)) as run:
            origin = origins.of(run.kube)
            records = dry_runs(run, given, known, namespace)
            snapshot = Snapshot({JOBS: observation_of(records, namespace_facts.gather(run, records, unread))})
    except UsageError as error:
        raise UsageError(f"{error}. With --offline, no cluster is needed") from None
    except KubeError as error:
        return [], [Gap(ON_CLUSTER, "", str(error))], origins.of_unreached(kubeconfig, context)
    claims: Claims = []
    gaps: list[Gap] = []
    for each, job in zip(known, views_in(snapshot), strict=True):
        own_claims, reasons = _judge_one(each, job)
        claims += own_claims
        gaps += [Gap(ON_CLUSTER, each.document.place, why) for why in reasons]
    gaps += [Gap(ON_CLUSTER, what, unread[what]) for what in BEYOND_THE_DRY_RUN if what in unread]
    return claims, gaps, origin


def _judge_one(linted: Linted, job: JobView) -> tuple[Claims, list[str]]:
    """The causes that the dry run shows, and the reasons for which it proves less than it should."""
    judgement = judge_job(job)
    from_file = [(rule, lint_claims.linked(job, rule.id, claim)) for rule, claim in linted.claims]
    cause_ids = {finding.id for finding in causes(from_file + judgement.claims)}
    linted.claims = [(rule, claim) for rule, claim in linted.claims if rule.id in cause_ids]
    claims = [
        (rule, linted.placed(replace(claim, subject=linted.subject)))
        for rule, claim in judgement.claims
        if rule.id in cause_ids
    ]
    reasons = []
    if not from_file and not judgement.claims:
        for stage in (submit.STAGE, pods.STAGE):
            status, why = stage.outcome(job)
            if status == "error":
                reasons.append(why)
                break
    return claims, reasons + sorted(set(judgement.errors.values()))


def jobs_in(file: str | Path) -> tuple[Input, list[Linted]]:
    """The jobs that `why -f` can submit."""
    given = files.read([file])
    linted, unreadable, gaps = offline.judge(given)
    if unreadable:
        _, claim = unreadable[0]
        raise UsageError(f"{claim.file}:{claim.line}: {claim.summary} {claim.fix}")
    if known := [each for each in linted if each.spec]:
        return given, known
    message = f"{file} holds no job of a kind and version that can be submitted"
    if linted:
        message += "; `seatrial lint` says what is wrong with it"
    if gaps:
        message += f"; {gaps[0].why}"
    raise UsageError(message)


def dry_runs(run: Run, given: Input, linted: list[Linted], namespace: str | None) -> list[JobRecord]:
    """Also removes from `linted` the claims that the cluster disproves."""
    bodies = [document.body for document in given.documents]
    metadata = [body.get("metadata") for body in bodies]
    names_in_files = {str(each.get("name")) for each in metadata if isinstance(each, dict)}
    return each_in_background(lambda each: _dry_run(run, each, namespace, bodies, names_in_files), linted, AT_ONCE)


def _dry_run(
    run: Run, linted: Linted, namespace: str | None, bodies: list[Object], names_in_files: set[str]
) -> JobRecord:
    spec, document = linted.spec, linted.document
    assert spec
    home = namespace or spec.metadata.get("namespace") or run.kube.namespace
    record = dry_run.record_of(
        run, spec.kind, document.body, namespace=home, file=document.file, line=document.node.line
    )
    attempts: list[Attempt] = [record["submit"], *record["submit"]["pods"]]
    for attempt in attempts:
        # A dry run creates nothing, so an object that the files would create first is not there.
        if names_in_files & set(re.findall(r'"([^"]+)" not found', attempt.get("refusal", ""))):
            attempt["not_tried"] = f"it needs another object of these files: {attempt.pop('refusal')}"
    if "spec" in record["job"]:  # the cluster accepted it
        admitted = Spec(spec.kind, record["job"])
        linted.claims = [(rule, claim) for rule, claim in linted.claims if not _is_disproved(rule, admitted)]
        record["submit"]["absences"] = references.absences(run, spec, home, bodies)
        if linted.is_whole:
            linted.claims = [(rule, claim) for rule, claim in linted.claims if rule not in LAUNCH_RULES]
            linted.claims += apply(LAUNCH_RULES, _in_namespace(run, spec, home)).claims
    record["submit"]["claims"] = [(rule.id, lint_claims.stored(linted.placed(claim))) for rule, claim in linted.claims]
    return record


def _in_namespace(run: Run, spec: Spec, namespace: str) -> Spec:
    """With the cluster's Services and ConfigMaps beside those of the files."""
    used = {name for role in spec.roles for name in config_maps_used({"spec": role.pod})}
    services = run.shared(launches.services_in, namespace)
    of_cluster = Neighbours(
        services=services or [],
        has_all_services=services is not None,
        config_maps=launches.config_maps_in(run, namespace, used),
    )
    job = spec.job | {"metadata": spec.metadata | {"namespace": namespace}}
    return Spec(spec.kind, job, subject=spec.subject, neighbours=neighbours.joined(of_cluster, spec.neighbours))


def _is_disproved(rule: Rule[Any], admitted: Spec) -> bool:
    if rule in MENDED_BY_GUARD:
        judgement = apply([rule], admitted)
        return not judgement.claims and not judgement.errors
    # The cluster's definition of the kind may be newer than our table of its fields.
    return rule in ON_SHAPE and not admitted.kind.takes_any_field
