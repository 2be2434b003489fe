"""Keeps the mesh proxy out of training pods, and gives them a real /dev/shm. What the user set stays.

What `lint` would say of the result goes back as warnings.
"""

import copy

from seatrial import admission, meshes, workloads
from seatrial.admission import Changes, Object, put
from seatrial.checks.guard import empty_values
from seatrial.checks.report.wording import dotted
from seatrial.checks.spec import Spec, judge
from seatrial.checks.spec.pitfalls import has_shm

MARK = "seatrial.dev/guarded"
SHM_VOLUME = "seatrial-shm"
MOST_FINDINGS = 8  # the API server cuts warnings off after 4 kB


def main() -> None:
    admission.serve(mutate)


def mutate(request: Object) -> Changes:
    if request["object"].get("kind") == "Pod":
        return _size_wait_container(request["object"]["spec"])
    job, old = copy.deepcopy(request["object"]), request.get("oldObject")
    kind = workloads.kind_of(job)
    if not kind or not kind.operator:
        return Changes()
    if kind == workloads.TRAIN_JOB:  # its pods are guarded through its JobSet
        return empty_values.dropped(job, old)
    # An update gets what the creation got, or `kubectl apply` would undo it. Older jobs are never touched.
    if old and MARK not in _metadata(old, "annotations"):
        return Changes()
    patch, warnings = [], []
    before = dict(kind.pod_templates(old or {}))
    for path, template in [*kind.pod_templates(job), *kind.implied_templates(job)]:
        changes = _keep_mesh_out(template)
        if not kind.adds_shm:
            changes += _add_shm(template)
        if changes:
            patch.append(put(path, template))
        if template != before.get(path):
            warnings += [f"seatrial: {'.'.join(map(str, path))}: {change}" for change in changes]
    annotations = _metadata(job, "annotations")
    if patch and MARK not in annotations:
        patch.append(put(("metadata", "annotations"), {**annotations, MARK: "true"}))
    known = _findings(kind, old) if old else []
    new = [each for each in _findings(kind, job) if each not in known]
    return Changes(patch, warnings + new[:MOST_FINDINGS])


def _size_wait_container(pod: Object) -> Changes:
    """Gives the init container that waits for the master what the training container asks for.

    Every LimitRange and quota that admits the one then admits the other, and the pod asks for no more than it did.
    """
    containers = {each["name"]: each for each in pod["containers"]}
    init_names = [each["name"] for each in pod.get("initContainers") or []]
    for kind in workloads.OPERATOR_KINDS:
        if kind.wait_container in init_names and kind.container in containers:
            path = ("spec", "initContainers", init_names.index(kind.wait_container), "resources")
            return Changes([put(path, _without_devices(containers[kind.container].get("resources") or {}))])
    return Changes()


def _without_devices(resources: Object) -> Object:
    return {
        section: {name: amount for name, amount in amounts.items() if name in ("cpu", "memory", "ephemeral-storage")}
        for section, amounts in resources.items()
        if section in ("requests", "limits")
    }


def _findings(kind: workloads.Workload, job: Object) -> list[str]:
    """A rule may raise on a malformed job. The API server is about to refuse that, so the error is dropped."""
    try:
        claims = judge(Spec(kind, job)).claims
    except admission.MALFORMED:
        return []
    return [f"seatrial: {dotted(claim.path)}: {claim.summary} [{rule.id}]" for rule, claim in claims]


def _metadata(item: Object, key: str) -> Object:
    return (item.get("metadata") or {}).get(key) or {}


def _keep_mesh_out(template: Object) -> list[str]:
    """Changes the template, and says how."""
    labels, annotations = _metadata(template, "labels"), _metadata(template, "annotations")
    if meshes.asks_for_istio(labels=labels, annotations=annotations):
        return []
    added = {key: value for key, value in sorted(meshes.NO_ISTIO_LABELS.items()) if key not in labels}
    if annotations.get(meshes.ISTIO_INJECT) is not None:  # it has opted out in the older way
        added.pop(meshes.ISTIO_INJECT, None)
    if not added:
        return []
    template["metadata"] = {**(template.get("metadata") or {}), "labels": labels | added}
    return [f"added {' and '.join(f'{key}={value}' for key, value in added.items())}: ranks hang behind a mesh proxy"]


def _add_shm(template: Object) -> list[str]:
    """Changes the template, and says how."""
    pod = template.get("spec") or {}
    containers, volumes = pod.get("containers") or [], pod.get("volumes") or []
    if not containers or has_shm(pod):
        return []
    volume = {"name": SHM_VOLUME, "emptyDir": {"medium": "Memory"}}
    if volume not in volumes:
        if any(other["name"] == SHM_VOLUME for other in volumes):
            return []
        pod["volumes"] = [*volumes, volume]
    for container in containers:
        mount = {"name": SHM_VOLUME, "mountPath": "/dev/shm"}
        container["volumeMounts"] = [*(container.get("volumeMounts") or []), mount]
    return ["mounted memory at /dev/shm: the default 64 MB is too small for NCCL and data loaders"]
