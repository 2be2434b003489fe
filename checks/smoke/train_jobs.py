"""Our ranks as a TrainJob on the users' runtime."""

import copy

from seatrial.checks.smoke import runtimes
from seatrial.checks.smoke.runtimes import NODE, Runtime
from seatrial.kube import RUNTIMES, Object
from seatrial.workloads import TRAIN_JOB
from seatrial.workloads.records import TRIAL_RANKS

MANAGER = "seatrial.dev/check"
# Only what Trainer 2.2 takes in a patch. Kueue rewrites a TrainJob with that release's fields, and one that loses a
# field never starts. Older releases get a copy of the runtime, which they keep from going before its TrainJob.
PATCHED = ("volumes", "affinity", "tolerations")
ONLY_IN_COPY = ("activeDeadlineSeconds", "terminationGracePeriodSeconds")


def patching(runtime: Runtime, template: Object) -> Object:
    """A TrainJob that names the runtime itself."""
    pod = template["spec"]
    patch = {"metadata": template["metadata"], "spec": _pod_fields(runtime, pod) | {"containers": [_container(pod)]}}
    ranks = {"name": NODE, "template": {"spec": {"template": patch}}}
    spec = {
        "runtimeRef": {"name": runtime.name, "kind": runtime.kind},
        "trainer": _trainer(runtime, pod),
        "activeDeadlineSeconds": pod["activeDeadlineSeconds"],
        "runtimePatches": [
            {"manager": MANAGER, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [ranks]}}}}
        ],
    }
    return {**TRAIN_JOB.header, "spec": spec}


def copying(runtime: Runtime, template: Object, name: str) -> list[Object]:
    """For a Trainer that does not take our patch: a patched copy of the runtime, and a TrainJob that names it."""
    spec, ours = copy.deepcopy(runtime.spec or {}), template["spec"]
    metadata = runtimes.job_in(spec)["spec"]["template"].setdefault("metadata", {})
    metadata["labels"] = (metadata.get("labels") or {}) | template["metadata"]["labels"]
    pod, fields = runtimes.pod_in(spec), _pod_fields(runtime, ours)
    fields["volumes"] = _merged(pod.get("volumes", []), fields["volumes"], "name")
    fields["affinity"] = pod.get("affinity", {}) | fields["affinity"]
    pod |= fields | {key: ours[key] for key in ONLY_IN_COPY}
    container, patch = next(each for each in pod["containers"] if each["name"] == NODE), _container(ours)
    container["volumeMounts"] = _merged(container.get("volumeMounts", []), patch["volumeMounts"], "mountPath")
    container["securityContext"] = container.get("securityContext", {}) | patch["securityContext"]
    job = {"runtimeRef": {"name": name, "kind": RUNTIMES.kind}, "trainer": _trainer(runtime, ours)}
    return [{**RUNTIMES.header, "spec": spec}, {**TRAIN_JOB.header, "spec": job}]


def _pod_fields(runtime: Runtime, pod: Object) -> Object:
    fields = {key: pod[key] for key in PATCHED}
    return fields | {"tolerations": [*runtime.pod.get("tolerations", []), *pod["tolerations"]]}


def _container(pod: Object) -> Object:
    """Only our container is restricted, since the runtime's others may need root."""
    container = pod["containers"][0]
    security = pod["securityContext"] | container["securityContext"]
    return {"name": NODE, "volumeMounts": container["volumeMounts"], "securityContext": security}


def _trainer(runtime: Runtime, pod: Object) -> Object:
    container = pod["containers"][0]
    # Trainer adds what the runtime asks for, such as all of a node's GPUs, to what we ask for.
    theirs = {name for key in ("requests", "limits") for name in runtime.container.get("resources", {}).get(key, {})}
    resources = {key: dict(amounts) for key, amounts in container["resources"].items()}
    for name in theirs - {"cpu", "memory", "ephemeral-storage"}:
        resources["requests"][name] = resources["limits"].setdefault(name, "0")
    trainer = {"numNodes": TRIAL_RANKS, "command": container["command"], "resourcesPerNode": resources}
    return trainer | {key: container[key] for key in ("image", "env") if container.get(key)}


def _merged(theirs: list[Object], ours: list[Object], key: str) -> list[Object]:
    return list({each[key]: each for each in (*theirs, *ours)}.values())
