"""The observer of `smoke.ray`: real Ray, through the real KubeRay."""

import shlex
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial import products
from seatrial.checks.engine.rights import on_kinds
from seatrial.checks.harness import pods, reads
from seatrial.checks.harness.placement import Placement, place
from seatrial.checks.harness.pod_specs import probe_command, probe_pod
from seatrial.checks.harness.run import NotObserved, Run
from seatrial.checks.operator.discovery import find_operators
from seatrial.checks.probe import POD_VARIABLE
from seatrial.checks.smoke import recorder
from seatrial.checks.smoke.images import nodes_for_image
from seatrial.checks.smoke.launch import TO_LAUNCH, await_creation, record_refusal
from seatrial.checks.smoke.records import RankResult, SmokeJob, Submitted, results
from seatrial.kube import JOBS, SERVICES, Object, Refused, Resource
from seatrial.kube.objects import is_ready, labels_of, name_of
from seatrial.workloads.ray import NODE_TYPE_LABEL, ORIGIN_LABEL, RAY_CLUSTER, RAY_JOB, RAY_NODE_LABELS
from seatrial.workloads.records import TRIAL_RANKS

ROLE = CONTAINER = "ray"
WITH_SUBMITTER = TRIAL_RANKS + 1
IMAGE_GROUP = 100  # Python lies in the home of the image's user, which only this group may enter
# An idle head uses about 1 GiB. The container that KubeRay adds to a worker asks for 200m.
HEAD_RESOURCES = {"requests": {"cpu": "200m", "memory": "1280Mi"}, "limits": {"cpu": "2", "memory": "4Gi"}}
WORKER_RESOURCES = {"requests": {"cpu": "200m", "memory": "512Mi"}, "limits": {"cpu": "2", "memory": "2Gi"}}
SUBMITTER_RESOURCES = {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"cpu": "2", "memory": "1Gi"}}
START_PARAMETERS = {"num-cpus": "1", "num-gpus": "0", "object-store-memory": "80000000"}  # about the least it takes
# A head starts a dozen Pythons at once, and gives up on them after 30 s. That is too soon with under a CPU to itself.
PATIENT_START = {
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "600",
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "600",
    "RAY_raylet_start_wait_time_s": "600",
}
VARIABLES = PATIENT_START | {
    "PYTHONUNBUFFERED": "1",  # or `ray start` exits without saying which of its processes has died
    "USER": "seatrial",
    "HOME": "/tmp",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_memory_monitor_refresh_ms": "0",  # so that a limit which is too low shows as OOMKilled
    "OPENBLAS_NUM_THREADS": "1",
}
# Without this file a head asks the clouds' metadata servers where it runs, even with its usage statistics off.
NO_CLOUD_LOOKUP = ["touch", "/tmp/ray_bootstrap_config.yaml"]
TO_LAUNCH_RAY = (
    *TO_LAUNCH,
    *on_kinds([RAY_JOB], verbs="create delete get list watch"),
    *on_kinds([RAY_CLUSTER], verbs="delete list"),
)


class RayResult(RankResult):
    """What checks/probe/ray_train.py prints of each rank."""

    version: str


class Status(TypedDict):
    """Of the RayJob. Each is empty if KubeRay has not written it."""

    job: str
    deployment: str


class RayTraining(Submitted[RayResult]):
    status: NotRequired[Status]  # only if it trained


def observe(run: Run) -> RayTraining:
    """Submits a RayJob with a head and a worker on two nodes. An actor on each trains a small network, and they
    exchange their gradients through Ray. The driver then trains it again in one process, to compare.

    It runs on the stock Ray image and takes no GPU. KubeRay must also see that the job has succeeded.
    """
    if RAY_JOB.operator not in run.shared(find_operators):
        raise NotObserved("skipped", "the cluster has no KubeRay")
    if RAY_JOB not in run.shared(reads.served_kinds):
        raise NotObserved("blocked", "blocked: KubeRay is not installed")
    placement = place(run, HEAD_RESOURCES["requests"], nodes_for_image(run, title="Ray"))
    job = _launch(run, placement)
    seen: RayTraining = {"jobs": [job]}
    if results(job):
        seen["status"] = _await_status(run)
        run.space(run.namespace).release(ROLE)
    return seen


def body(run: Run, placement: Placement) -> Object:
    head = _template(run, placement, HEAD_RESOURCES, is_ray_node=True)
    head["spec"]["containers"][0]["command"] = NO_CLOUD_LOOKUP  # KubeRay appends `ray start`
    workers = {"groupName": "workers", "replicas": 1, "minReplicas": 1, "maxReplicas": 1}
    workers |= {"template": _template(run, placement, WORKER_RESOURCES, is_ray_node=True)}
    command = probe_command("ray_train", {"seconds": round(run.patience.training)}, standard_library_only=False)
    spec = {
        "entrypoint": shlex.join(command),
        # Kueue takes no other RayJob. We remove it long before that time is up.
        "shutdownAfterJobFinishes": True,
        "ttlSecondsAfterFinished": round(run.patience.pod_lifetime),
        "activeDeadlineSeconds": round(run.patience.pod_lifetime),
        "submitterConfig": {"backoffLimit": 0},
        "submitterPodTemplate": _template(run, placement, SUBMITTER_RESOURCES, is_ray_node=False),
        "rayClusterSpec": {
            "rayVersion": products.kuberay.RAY_VERSION,
            "headGroupSpec": {"rayStartParams": START_PARAMETERS, "template": head},
            "workerGroupSpecs": [workers | {"rayStartParams": START_PARAMETERS}],
        },
    }
    return {**RAY_JOB.header, "spec": spec}


def _template(run: Run, placement: Placement, resources: Object, *, is_ray_node: bool) -> Object:
    labels = run.space(run.namespace).labels(ROLE)
    pod = probe_pod(run.name, run.image(products.kuberay.RAY_IMAGE), "", {}, run.patience)
    pod |= placement.for_pods(labels | RAY_NODE_LABELS)
    if is_ray_node:
        pod["restartPolicy"] = "OnFailure"  # KubeRay deletes a pod that has failed, and its log with it
    else:
        pod["affinity"].pop("podAntiAffinity", None)
    pod["securityContext"]["runAsGroup"] = IMAGE_GROUP
    pod["volumes"].append({"name": "tmp", "emptyDir": {}})
    container = pod["containers"][0]
    del container["command"]
    container |= {"name": CONTAINER, "resources": resources, "workingDir": "/tmp"}
    container["volumeMounts"].append({"name": "tmp", "mountPath": "/tmp"})
    container["env"] += [{"name": name, "value": value} for name, value in VARIABLES.items()]
    container["env"].append({"name": POD_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})
    return {"metadata": {"labels": labels}, "spec": pod}


def _launch(run: Run, placement: Placement) -> SmokeJob[RayResult]:
    space, one_node = run.space(run.namespace), placement.is_one_node
    for resource in (Resource.of(RAY_CLUSTER), JOBS, SERVICES):
        space.also_remove(resource, f"{ORIGIN_LABEL}={run.name}-{ROLE}")
    try:
        made = space.create(body(run, placement), ROLE, ROLE)
    except Refused as refusal:
        return record_refusal(run, RAY_JOB, refusal, namespace=run.namespace, role=ROLE, one_node=one_node)
    found, expected = _follow(run)
    printed = _printed(run, found)
    ray_nodes = [pod for pod in found if _is_ray_node(pod)]
    if printed.keys() == set(map(name_of, ray_nodes)) and printed:
        found, expected = ray_nodes, TRIAL_RANKS  # the submitter is no rank, and has done its part
    outcome = recorder.Outcome(pods=found, printed=printed, container=CONTAINER, expected=expected, one_node=one_node)
    return recorder.record(run, RAY_JOB, made, outcome)


def _is_ray_node(pod: Object) -> bool:
    return NODE_TYPE_LABEL in labels_of(pod)


def _has_failed(pod: Object) -> bool:
    return pods.cannot_start(pod) or bool(pods.exit_code(pod, CONTAINER))


def _follow(run: Run) -> tuple[list[Object], int]:
    """Its pods when it has ended or stopped, and how many it should have by then."""
    namespace, patience = run.namespace, run.patience

    def has_started(pod: Object) -> bool:
        return pods.has_started(pod, CONTAINER)

    def has_ended(found: list[Object]) -> bool:
        return any(_has_failed(pod) or pods.exit_code(pod, CONTAINER) == 0 for pod in found)

    found = await_creation(run, RAY_JOB, namespace=namespace, role=ROLE, count=TRIAL_RANKS)
    if len(found) < TRIAL_RANKS:
        return found, TRIAL_RANKS
    seconds = patience.rank_start + patience.first_step  # the worker starts only once the head has
    found = pods.await_pods(run, namespace, ROLE, is_ready, TRIAL_RANKS, seconds, unless=_has_failed)
    if sum(map(is_ready, found)) < TRIAL_RANKS or any(map(_has_failed, found)):
        return found, TRIAL_RANKS
    found = await_creation(run, RAY_JOB, namespace=namespace, role=ROLE, count=WITH_SUBMITTER)
    if len(found) >= WITH_SUBMITTER:
        seconds = patience.rank_start
        found = pods.await_pods(run, namespace, ROLE, has_started, WITH_SUBMITTER, seconds, unless=_has_failed)
        if all(map(has_started, found)):
            found = pods.watch(run, namespace, ROLE, has_ended, max(patience.training, patience.first_step))
    return found, WITH_SUBMITTER


def _printed(run: Run, found: list[Object]) -> dict[str, RayResult]:
    """The driver runs in the head, and only the submitter shows what it prints."""
    for pod in found:
        if not _is_ray_node(pod) and pods.exit_code(pod, CONTAINER) == 0:
            return pods.result_in(pods.log_of(run, pod, CONTAINER)) or {}
    return {}


def _await_status(run: Run) -> Status:
    def has_ended(found: list[Object]) -> bool:
        return all(RAY_JOB.state(each) in ("succeeded", "failed") for each in found)

    selector = run.space(run.namespace).selector(ROLE)
    found = run.kube.wait(Resource.of(RAY_JOB), run.namespace, has_ended, run.patience.overdue, labels=selector)
    if not found:
        raise NotObserved("error", "the RayJob was deleted before it had ended")
    status = found[0].get("status") or {}
    return {"job": status.get("jobStatus", ""), "deployment": status.get("jobDeploymentStatus", "")}
