"""The observer of `smoke.pytorch`: real PyTorch, through the real operator."""

from typing_extensions import TypedDict

from seatrial import products
from seatrial.checks.gpu import gpu_nodes, gpu_pods, suitability
from seatrial.checks.harness import reads
from seatrial.checks.harness.placement import Placement, place
from seatrial.checks.harness.pod_specs import give_gpus, probe_command, probe_pod
from seatrial.checks.harness.run import NotObserved, Run, if_allowed
from seatrial.checks.operator.discovery import tried_kinds
from seatrial.checks.operator.trial_jobs import container_of
from seatrial.checks.smoke import runtimes
from seatrial.checks.smoke.images import nodes_for_image
from seatrial.checks.smoke.launch import launch
from seatrial.checks.smoke.records import RankResult, SmokeJob, Submitted, note_gap, results
from seatrial.devices import SIMULATED_GPU_PREFIX
from seatrial.kube import KubeError, Object
from seatrial.workloads import PYTORCH, TRAIN_JOB, Workload
from seatrial.workloads.records import TRIAL_RANKS

ROLES = {PYTORCH.kind: "pytorch", TRAIN_JOB.kind: "torch"}
REQUESTS = {"cpu": "100m", "memory": "512Mi"}


class Bandwidth(TypedDict):
    gbps: float
    transport: str


class TorchResult(RankResult):
    """What checks/probe/train.py prints."""

    backend: str
    simulated_gpu: bool
    nccl: Bandwidth | None


class Training(Submitted[TorchResult], gpu_nodes.GpuCoverage):
    gpu: bool  # each rank asked for one
    gpu_remark: str  # why not, for the summary
    floor: float | None  # for NCCL, in Gbit/s
    simulated: list[str]


def observe(run: Run) -> Training:
    """Trains a small network with DistributedDataParallel on two nodes, and again in one process, to compare.

    It takes one GPU on each if two are free. With real GPUs it uses NCCL, and measures an all-reduce. It is a
    PyTorchJob, or else a TrainJob on the users' runtime. Both run if that runtime's image is not seatrial's.
    """
    fit = nodes_for_image(run, title="PyTorch")
    nodes, unused = _gpu_nodes(run, fit)
    on_gpus = bool(nodes) if fit else run.settings.gpu.present
    namespace = run.shared(gpu_nodes.namespace) if on_gpus else run.namespace
    if PYTORCH not in run.shared(reads.served_kinds) and run.settings.operators.training_operator.present:
        raise NotObserved("blocked", "blocked: Training Operator is not installed")
    seen: Training = {
        "jobs": [],
        "flawed_runtimes": [],
        "untested": {},
        "incomplete": {},
        "gpu": on_gpus,
        "gpu_remark": f" ({', '.join(sorted(set(unused.values())))})" if unused else "",
        "gpu_nodes": gpu_nodes.describe(run, tested=[], untested=unused) if unused else [],
        "gpu_namespace": namespace,
        "floor": run.settings.floors.nccl_gbps,
        "simulated": [],
    }
    among = nodes or fit
    if _has_training_operator(run):
        image = run.image(products.pytorch.IMAGE)
        seen["jobs"].append(_train(run, PYTORCH, among, namespace=namespace, image=image, on_gpus=on_gpus))
    if TRAIN_JOB in tried_kinds(run):
        try:
            _try_the_runtime(run, seen, namespace, among)
        except (NotObserved, KubeError) as error:
            if not seen["jobs"]:
                raise
            note_gap(seen, "a TrainJob", error)
    elif not seen["jobs"]:
        raise NotObserved("skipped", "the cluster has neither Training Operator nor Trainer")
    if any(result["simulated_gpu"] for job in seen["jobs"] for result in job["results"].values()):
        seen["simulated"].append("gpu")
    return seen


def _has_training_operator(run: Run) -> bool:
    """Its CRDs stay behind when a stack drops it."""
    is_tried = any(kind.operator == PYTORCH.operator for kind in tried_kinds(run))
    return is_tried and PYTORCH in run.shared(reads.served_kinds)


def _try_the_runtime(run: Run, seen: Training, namespace: str, among: list[str]) -> None:
    runtime, ours = runtimes.required(run, namespace), run.image(products.pytorch.IMAGE)
    described = runtimes.describe(run, runtime, namespace)
    if runtime.flaw:
        seen["flawed_runtimes"].append(described)
        return
    image = runtime.container.get("image") or ours
    if seen["jobs"]:
        if image == ours or not results(seen["jobs"][0]):  # the image is proved, or that job still holds its GPUs
            return
        if seen["gpu"]:
            gpu_pods.quota_left(run, TRIAL_RANKS)  # waits until the first job's GPUs are given back
    allowed = [node for node in runtimes.allowed_nodes(run, runtime) if node in among]
    if among and not allowed:
        raise NotObserved("error", f"{runtime} allows none of the nodes that could take the job now")
    job = _train(run, TRAIN_JOB, allowed, namespace=namespace, image=image, on_gpus=seen["gpu"])
    if image != ours:
        job["image_from"] = described
    seen["jobs"].append(job)


def _train(
    run: Run, kind: Workload, among: list[str], *, namespace: str, image: str, on_gpus: bool
) -> SmokeJob[TorchResult]:
    placement = place(run, REQUESTS, among)
    template = _template(run, kind, placement, namespace=namespace, image=image, on_gpus=on_gpus)
    return launch(run, kind, template, namespace=namespace, role=ROLES[kind.kind], one_node=placement.is_one_node)


def _gpu_nodes(run: Run, fit: list[str]) -> tuple[list[str], dict[str, str]]:
    """Those with a free GPU if the job can have two. Else, for every GPU node, why the job does not use it."""
    if if_allowed(run.nodes) is None:
        return [], {}
    with_free, others = gpu_nodes.free_gpus(run)
    others |= {name: gpu_nodes.NOT_X86 for name in with_free if name not in fit}
    others |= suitability.unsuitable_nodes(run, [name for name in with_free if name in fit])
    free = [name for name in with_free if name not in others]
    if len(free) < TRIAL_RANKS or (run.scope.node and run.scope.node not in free):
        return [], others | dict.fromkeys(free, gpu_nodes.NO_PARTNER)
    if gpu_pods.quota_left(run, TRIAL_RANKS) < TRIAL_RANKS:
        return [], others | dict.fromkeys(free, gpu_nodes.NO_QUOTA)
    return free, {}


def _template(run: Run, kind: Workload, placement: Placement, *, namespace: str, image: str, on_gpus: bool) -> Object:
    plan = {
        "gpu": on_gpus,
        "simulated_prefix": SIMULATED_GPU_PREFIX,
        "seconds": round(run.patience.rank_start + run.patience.image_pull),
    }
    pod = probe_pod(run.name, image, "train", plan, run.patience)
    container = pod["containers"][0]
    container |= {"name": container_of(kind), "command": probe_command("train", plan, standard_library_only=False)}
    container["resources"] = {"requests": REQUESTS, "limits": {"cpu": "2", "memory": "4Gi"}}
    # PyTorch asks for the user's name and a home, and the image knows neither for our uid.
    container["env"] += [{"name": "USER", "value": "seatrial"}, {"name": "HOME", "value": "/tmp"}]
    container["volumeMounts"] += [{"name": "tmp", "mountPath": "/tmp"}, {"name": "shm", "mountPath": "/dev/shm"}]
    pod["volumes"] += [{"name": "tmp", "emptyDir": {}}, {"name": "shm", "emptyDir": {"medium": "Memory"}}]
    if on_gpus:
        give_gpus(pod, suitability.gpu_settings(run))
    labels = run.space(namespace).labels(ROLES[kind.kind])
    return {"metadata": {"labels": labels}, "spec": pod | placement.for_pods(labels)}
