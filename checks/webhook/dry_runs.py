"""Server-side dry runs of jobs and their pods. They show the webhooks and the mesh as they really are."""

import re
import time
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial import workloads
from seatrial.checks.engine.rights import CLUSTER, TEAMS, Right, on_kinds
from seatrial.checks.guard.mutation import MARK
from seatrial.checks.harness import reads
from seatrial.checks.harness.limits import Limited
from seatrial.checks.harness.placement import Placement
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.checks.operator import trial_jobs
from seatrial.checks.operator.discovery import TO_FIND_OPERATORS, tried_kinds
from seatrial.checks.webhook.injection import MeshFacts, mesh_facts
from seatrial.kube import MUTATING_WEBHOOKS, PODS, Absent, Forbidden, KubeError, Object, Refused
from seatrial.names import GUARD
from seatrial.threads import each_in_background
from seatrial.workloads import Workload

RETRY_PAUSE_SECONDS = 0.5
FAILED_CALL = re.compile(r'failed calling webhook "(.+?)"')
# The kind that most users submit. It is always tried, and a bare pod is labelled as one of its pods.
COMMON_KIND = workloads.PYTORCH
# A dry run needs the right to do it for real.
TO_DRY_RUN = (
    *TO_FIND_OPERATORS,
    Right(where=CLUSTER, group=MUTATING_WEBHOOKS.group, resources=MUTATING_WEBHOOKS.plural, verbs="list"),
    Right(where=TEAMS, resources="pods", verbs="create"),
    *on_kinds(trial_jobs.TRIAL_KINDS, verbs="create"),
)


class Refusal(TypedDict, total=False):
    """It has one of the first three keys, with the API server's message. It is empty if the object was admitted."""

    failed: str  # a webhook did not answer
    denied: str  # a webhook said no, or a policy refused what the platform adds
    not_tried: str  # we may not ask, a policy keeps us out, or a webhook takes no dry runs
    webhook: str  # the one that failed or denied; empty for a policy


class DryRun(Refusal):
    namespace: str
    kind: str
    resource: NotRequired[str]  # as plural.group
    guarded: NotRequired[bool]  # whether the admitted job has the guard's mark
    pod: NotRequired[MeshFacts]  # as it was admitted
    of_pod: NotRequired[bool]  # it is the pod that was refused, and not the job


def dry_runs(run: Run) -> list[DryRun]:
    """For each namespace and kind, what became of the job and of its pod. Call it through `run.shared`."""
    kinds: list[Workload | None] = [*tried_kinds(run)]
    if COMMON_KIND in run.shared(reads.served_kinds) and COMMON_KIND not in kinds:
        kinds.append(COMMON_KIND)
    wanted = [(namespace, kind) for namespace in run.namespaces for kind in kinds or [None]]
    return each_in_background(lambda each: _dry_run(run, *each), wanted, at_once=16)


def _dry_run(run: Run, namespace: str, kind: Workload | None) -> DryRun:
    """With no kind, only a pod is tried."""
    metadata = {"name": f"{run.name}-dry", "namespace": namespace}
    template = trial_jobs.small_template(run, kind or COMMON_KIND, run.space(namespace).labels("dry"), Placement())
    if kind is None:
        return _with_pod(run, {"namespace": namespace, "kind": PODS.kind}, COMMON_KIND, template)

    seen: DryRun = {"namespace": namespace, "kind": kind.kind, "resource": f"{kind.plural}.{kind.group}"}
    if kind.uses_runtime:
        # It names a runtime that does not exist, so a denial by its own webhook shows that the webhook answers.
        _, refusal = _try(
            run, {**kind.header, "metadata": metadata, "spec": kind.spec_naming_runtime(metadata["name"])}
        )
        # Validating webhooks are called side by side, and Kueue's may be the first to miss the runtime.
        is_for_runtime = f"runtime '{metadata['name']}' not found" in refusal.get("denied", "")
        if is_for_runtime or ("denied" in refusal and kind.group in refusal["webhook"]):
            return seen
        return {**seen, **refusal}

    job, refusal = _try_until_guarded(run, {**trial_jobs.body(kind, template), "metadata": metadata})
    if not job:
        return {**seen, **refusal}
    _, admitted_template = kind.pod_templates(job)[-1]
    return _with_pod(run, {**seen, "guarded": _is_guarded(job)}, kind, admitted_template)


def _with_pod(run: Run, seen: DryRun, kind: Workload, template: Object) -> DryRun:
    """Adds what becomes of a pod that the kind's operator would make from this template."""
    name, own = f"{run.name}-dry", template.get("metadata", {})
    metadata = {
        "name": name,
        "namespace": seen["namespace"],
        "labels": kind.pod_labels(name) | own.get("labels", {}),
        "annotations": own.get("annotations", {}),
    }
    spec = template["spec"] | {"restartPolicy": "Never"}
    pod, refusal = _try(run, {**PODS.header, "metadata": metadata, "spec": spec})
    if pod:
        return {**seen, "pod": mesh_facts(pod)}
    return {**seen, **refusal, "of_pod": True}


def _try_until_guarded(run: Run, job: Object) -> tuple[Object | None, Refusal]:
    """The guard fails open, so a missed call shows only as a missing mark. It is retried as long as any webhook."""
    admitted, refusal = _try(run, job)
    deadline = time.monotonic() + run.patience.webhook
    while admitted and not _is_guarded(admitted) and run.shared(_has_guard) and time.monotonic() < deadline:
        time.sleep(RETRY_PAUSE_SECONDS)
        admitted, refusal = _try(run, job)
    return admitted, refusal


def _has_guard(run: Run) -> bool:
    named = f"metadata.name={GUARD}"
    return run.settings.guard.present or bool(if_allowed(lambda: run.kube.items(MUTATING_WEBHOOKS, fields=named)))


def _is_guarded(job: Object) -> bool:
    return MARK in job["metadata"].get("annotations", {})


def _try(run: Run, body: Object) -> tuple[Object | None, Refusal]:
    """The object as it was admitted, or why it was not. A webhook that does not answer is retried for a while."""
    deadline = time.monotonic() + run.patience.webhook
    while True:
        try:
            return run.space(body["metadata"]["namespace"]).dry_run(body), {}
        except Limited as limit:
            return None, {"not_tried": str(limit)}
        except Refused as error:
            if isinstance(error, Absent) and "namespaces" in str(error):
                raise KubeError(f"there is no namespace {body['metadata']['namespace']}") from None
            refusal = _classify(error)
        if "failed" not in refusal or time.monotonic() >= deadline:
            return None, refusal
        time.sleep(RETRY_PAUSE_SECONDS)


def _classify(error: Refused) -> Refusal:
    message = str(error)
    if called := FAILED_CALL.search(message):
        return {"failed": message, "webhook": called[1]}
    is_not_allowed = isinstance(error, Forbidden) and not trial_jobs.is_by_admission(message)
    if is_not_allowed or "does not support dry run" in message:
        return {"not_tried": message}
    denier = re.search(r'admission webhook "(.+?)"', message)
    return {"denied": message, "webhook": denier[1] if denier else ""}
