"""A real PyTorchJob, through the real operator."""

from dataclasses import dataclass

from seatrial import catalog, jobs
from seatrial.checks.observers import gpu, pods
from seatrial.checks.observers.pod_specs import give_one_gpu, gpu_tolerations, on_one_of, probe_command, probe_pod
from seatrial.checks.observers.run import NotObserved, Run, if_allowed
from seatrial.kube import SERVICES, Forbidden, Object, Refused, Resource
from seatrial.kube.nodes import accepts
from seatrial.kube.objects import name_of
from seatrial.names import SIMULATED_GPU_PREFIX

ROLE = "pytorch"
KIND = jobs.PYTORCH
REPLICAS = 2
CREATION_SECONDS = 30
START_SECONDS = 90  # the worker waits for the master's name, which DNS may deny from its cache for 30 s
TRAINING_SECONDS = 120
MOST_CANDIDATES = 20
LOG_LINES = 8


@dataclass(frozen=True)
class Placement:
    nodes: list[str]  # empty if we may not see them
    gpu: bool
    gpu_remark: str = ""


def pytorch(run: Run) -> Object:
    placement = _place(run)
    name = f"{run.workspace.name}-{ROLE}"
    seen = {
        "job": f"pytorchjob/{name}",
        "namespace": run.namespace,
        "replicas": REPLICAS,
        "one_node": len(placement.nodes) == 1,
        "gpu": placement.gpu,
        "gpu_remark": placement.gpu_remark,
        "pods": [],
    }
    if not run.kube.serves(Resource.of(KIND.api_version, KIND.kind)):
        if not run.settings.operators.training_operator.present:
            raise NotObserved("skipped", "the cluster has no Training Operator")
        return seen | {"served": False}
    run.workspace.also_remove(SERVICES, KIND.pod_selector(name))
    try:
        run.workspace.create(_job(run, placement), ROLE, ROLE)
    except Refused as refusal:
        if isinstance(refusal, Forbidden) and "admission webhook" not in str(refusal):
            raise
        return seen | {"refusal": str(refusal)}
    ranks = [_rank(run, pod) for pod in sorted(_follow(run), key=name_of)]
    events = pods.warnings_about(run, name)
    if len(ranks) < REPLICAS and any("exceeded quota" in event["message"] for event in events):
        raise NotObserved("error", f"the quota of {run.namespace} has no room for the job")
    if not all(rank["result"] for rank in ranks) and (short := _short_of_room(ranks)):
        raise NotObserved("error", f"the cluster has no room for the job now: {short}")
    simulated = any(rank["result"]["simulated_gpu"] for rank in ranks if rank["result"])
    return seen | {"pods": ranks, "events": events, "simulated": ["gpu"] if simulated else []}


def _place(run: Run) -> Placement:
    if if_allowed(run.nodes) is None:
        return Placement([], run.settings.gpu.present)
    tolerations = gpu_tolerations(run.settings.gpu)
    nodes = [name_of(node) for node in run.usable_nodes() if accepts(node, tolerations)]
    if not nodes:
        raise NotObserved("skipped", "every node is cordoned or tainted")
    states = gpu.availability(run)
    free = [node for node, state in states.items() if state == "free"]
    if len(free) < REPLICAS:
        why = ", ".join(sorted(set(states.values()) - {"free"})) or "only one node has any"
    elif gpu.quota_left(run, REPLICAS) < REPLICAS:
        why = f"no quota for two in {run.namespace}"
    else:
        return Placement(free[:MOST_CANDIDATES], gpu=True)
    return Placement(nodes[:MOST_CANDIDATES], False, f" ({why})" if states else "")


def _job(run: Run, placement: Placement) -> Object:
    plan = {
        "gpu": placement.gpu,
        "simulated_prefix": SIMULATED_GPU_PREFIX,
        "seconds": START_SECONDS + pods.PULL_SECONDS,
    }
    pod = probe_pod(run.workspace.name, run.image(catalog.TORCH), "train", plan)
    container = pod["containers"][0]
    container |= {"name": KIND.container, "command": probe_command("train", plan, standard_library_only=False)}
    container["resources"] = {"requests": {"cpu": "100m", "memory": "512Mi"}, "limits": {"cpu": "2", "memory": "4Gi"}}
    # PyTorch asks for the user's name and a home, and the image knows neither for our uid.
    container["env"] += [{"name": "USER", "value": "seatrial"}, {"name": "HOME", "value": "/tmp"}]
    container["volumeMounts"] += [{"name": "tmp", "mountPath": "/tmp"}, {"name": "shm", "mountPath": "/dev/shm"}]
    pod["volumes"] += [{"name": "tmp", "emptyDir": {}}, {"name": "shm", "emptyDir": {"medium": "Memory"}}]
    pod |= {"tolerations": gpu_tolerations(run.settings.gpu), "affinity": {}}
    del pod["restartPolicy"]  # the operator's to set
    if placement.gpu:
        give_one_gpu(pod, run.settings.gpu)
    if placement.nodes:
        pod["affinity"]["nodeAffinity"] = on_one_of(placement.nodes)
    labels = run.workspace.labels(ROLE)
    if len(placement.nodes) != 1:
        apart = {"labelSelector": {"matchLabels": labels}, "topologyKey": "kubernetes.io/hostname"}
        pod["affinity"]["podAntiAffinity"] = {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
    role = {"replicas": 1, "restartPolicy": "Never", "template": {"metadata": {"labels": labels}, "spec": pod}}
    spec = {KIND.roles_key: {"Master": role, "Worker": role}, "runPolicy": {"cleanPodPolicy": "None"}}
    return {"apiVersion": KIND.api_version, "kind": KIND.kind, "spec": spec}


def _follow(run: Run) -> list[Object]:
    """The job's pods, at its end or at the first stage that it does not get through."""

    def failed(found: list[Object]) -> bool:
        return any(pods.cannot_start(pod) or pods.exit_code(pod, KIND.container) for pod in found)

    def created(found: list[Object]) -> bool:
        return len(found) >= REPLICAS

    def started(found: list[Object]) -> bool:
        return failed(found) or all(pods.has_started(pod, KIND.container) for pod in found)

    def ended(found: list[Object]) -> bool:
        return failed(found) or all(pods.exit_code(pod, KIND.container) == 0 for pod in found)

    for passed, seconds in ((created, CREATION_SECONDS), (started, START_SECONDS), (ended, TRAINING_SECONDS)):
        if not passed(found := pods.await_pods(run, ROLE, passed, seconds)):
            break
    return found


def _rank(run: Run, pod: Object) -> Object:
    described = pods.describe(run, pod, KIND.container)
    log = run.kube.logs(name_of(pod), run.namespace, KIND.container) if described["started"] else ""
    result = pods.result_in(log)
    return described | {"result": result, "log": [] if result else log.splitlines()[-LOG_LINES:]}


def _short_of_room(ranks: list[Object]) -> str:
    waiting = (rank["message"] for rank in ranks if rank["reason"] == "Unschedulable")
    return next((message for message in waiting if "Insufficient" in message or "Too many pods" in message), "")
