"""What the cluster would make of a job from a file: a dry run of the job, and of one pod of each role."""

from http import HTTPStatus

from seatrial import workloads
from seatrial.checks.harness import reads
from seatrial.checks.harness.run import Run
from seatrial.checks.jobs.observers import listing, pods, queue_entries
from seatrial.checks.jobs.records import Attempt, DryRun, JobRecord, PodDryRun
from seatrial.checks.jobs.view import kind_of
from seatrial.checks.operator.trial_jobs import is_by_admission
from seatrial.checks.spec import Spec, amounts
from seatrial.kube import PODS, VOLCANO_GROUPS, Forbidden, Object, Refused, Resource
from seatrial.kube.objects import labels_of
from seatrial.names import KUEUE_LABEL
from seatrial.threads import each_in_background
from seatrial.workloads import Role, Workload

SUBMITTED_METADATA = ("name", "generateName", "labels", "annotations")
POD_GROUPS = (VOLCANO_GROUPS, Resource("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"))


def record_of(run: Run, kind: Workload, body: Object, *, namespace: str, file: str, line: int) -> JobRecord:
    """`body` may be malformed, so the record holds only the job's name unless the cluster accepts it."""
    given = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    place = {"name": str(given.get("name") or given.get("generateName") or ""), "namespace": namespace}
    dry_run: DryRun = {"file": file, "line": line, "claims": [], "pods": []}
    stub = {**kind.header, "metadata": place}
    record: JobRecord = {"job": stub, "inner": None, "pods": [], "events": [], "submit": dry_run}
    if kind not in run.shared(_served_kinds):
        dry_run["served_in"] = [each.api_version for each in run.shared(_served_kinds) if each.kind == kind.kind]
        return record

    metadata = {key: given[key] for key in SUBMITTED_METADATA if key in given} | {"namespace": namespace}
    job = _create(run, {key: body[key] for key in body if key != "status"} | {"metadata": metadata}, dry_run)
    if not job:
        return record
    record["job"] = listing.stripped(job | {"metadata": job["metadata"] | place})
    admitted = Spec(kind, job)
    if amounts.gang_size(admitted)[1]:
        dry_run["has_gang_scheduler"] = any(map(run.kube.serves, POD_GROUPS))
    if kind.uses_runtime:
        job = _child_of(run, kind, job)
        if not job:
            dry_run["unseen"] = "they come from a runtime that is patched, or that we may not read"
            return record
        record["inner"] = listing.stripped(job)
    with_templates = job
    dry_run["pods"] = each_in_background(lambda role: _try_pod(run, with_templates, role), kind_of(job).roles(job))
    if entry := queue_entries.of_file(admitted, Spec(kind_of(job), job), dry_run["pods"]):
        record["queue"] = entry
    return record


def _served_kinds(run: Run) -> list[Workload]:
    """With those that need no operator."""
    others = [kind for kind in workloads.KINDS if not kind.operator and run.kube.serves(Resource.of(kind))]
    return [*run.shared(reads.served_kinds), *others]


def _create(run: Run, body: Object, attempt: Attempt, *, strict: bool = True) -> Object | None:
    """The object as it would be admitted. Otherwise None, and `attempt` says why."""
    try:
        return run.kube.create(body, dry_run=True, strict=strict)
    except Refused as error:
        message, name = str(error), body["metadata"].get("name")
        if error.status == HTTPStatus.CONFLICT and name:  # the name is taken, which is checked after all else
            metadata = {key: value for key, value in body["metadata"].items() if key != "name"}
            renamed = body | {"metadata": metadata | {"generateName": name[:-5] or "j"}}
            return _create(run, renamed, attempt, strict=strict)
        if isinstance(error, Forbidden) and "cannot create resource" in message and not is_by_admission(message):
            attempt["not_tried"] = message
        else:
            attempt["refusal"] = message
        return None


def _child_of(run: Run, kind: Workload, job: Object) -> Object | None:
    """As its controller would make it from its runtime, and as the cluster would admit it."""
    if not (reference := kind.runtime_of(job)):
        return None
    try:
        runtime = run.kube.find(Resource.of(reference), reference.name, reference.namespace)
    except Forbidden:
        return None
    child = kind.child_from(job, runtime) if runtime else None
    return _create(run, child, {}) if child else None


def _image_without_login(run: Run, pod_spec: Object) -> str | None:
    """Admission has added the pull secrets of the pod's service account by now."""
    address = (run.facts.get("registry") or {}).get("address")
    if not address or not run.settings.registry.installed or pod_spec.get("imagePullSecrets"):
        return None
    containers = [*pod_spec.get("initContainers", []), *pod_spec["containers"]]
    return next((each["image"] for each in containers if each["image"].startswith(f"{address}/")), None)


def _try_pod(run: Run, job: Object, role: Role) -> PodDryRun:
    kind = kind_of(job)
    metadata = {
        "name": f"{run.name}-dry",
        "namespace": job["metadata"]["namespace"],
        "labels": kind.pod_labels(job["metadata"]["name"]) | role.metadata("labels"),
        "annotations": role.metadata("annotations"),
    }
    # An operator may add volumes. If none does, a rule on the spec says so.
    volumes = role.pod.get("volumes") or []
    mounted = {mount["name"] for each in role.pod.get("containers", []) for mount in each.get("volumeMounts") or []}
    stand_ins = [{"name": name, "emptyDir": {}} for name in sorted(mounted - {volume["name"] for volume in volumes})]
    spec = role.pod | {"restartPolicy": "Never", "volumes": [*volumes, *stand_ins]}

    attempt: PodDryRun = {"role": role.name}
    admitted = _create(run, {**PODS.header, "metadata": metadata, "spec": spec}, attempt, strict=False)
    # Kueue gates our pod, which has no owner, and a gated pod may name no node. It spares an admitted job's pods.
    is_queued_whole = KUEUE_LABEL in labels_of(job) and kind.state(job) == "suspended"
    if is_queued_whole and "nodeName" in spec and "schedulingGates" in attempt.get("refusal", ""):
        del spec["nodeName"], attempt["refusal"]
        admitted = _create(run, {**PODS.header, "metadata": metadata, "spec": spec}, attempt, strict=False)
    if admitted:
        attempt["pod"] = pod = pods.describe(admitted)
        pod["changes"] = list(pods.changes(pod, kind, role))
        if image := _image_without_login(run, admitted["spec"]):
            attempt["image_without_login"] = image
    return attempt
