"""A real PyTorchJob, through the real operator."""

from seatrial import catalog, jobs
from seatrial.checks.observers import gpu_pods, launch, operators, reads
from seatrial.checks.observers.job_specs import REPLICAS
from seatrial.checks.observers.placement import Placement, place
from seatrial.checks.observers.pod_specs import give_gpus, probe_command, probe_pod
from seatrial.checks.observers.run import NotObserved, Run, if_allowed
from seatrial.kube import Object
from seatrial.kube.objects import name_of
from seatrial.names import SIMULATED_GPU_PREFIX

ROLE = "pytorch"
KIND = jobs.PYTORCH
REQUESTS = {"cpu": "100m", "memory": "512Mi"}


def pytorch(run: Run) -> Object:
    """Trains a small network with DistributedDataParallel on two nodes, and again in one process, to compare.

    It takes one GPU on each if two are free. With real GPUs it uses NCCL, and measures an all-reduce.
    """
    fit = _fit_for_the_image(run)
    nodes, remark = _gpu_nodes(run, fit)
    placement = place(run, REQUESTS, nodes or fit)
    if KIND not in run.shared(reads.served_kinds):
        if run.settings.operators.training_operator.present:
            raise NotObserved("blocked", "blocked: Training Operator is not installed")
        raise NotObserved("skipped", "the cluster has no Training Operator")
    on_gpus = bool(nodes) if placement.nodes else run.settings.gpu.present
    waits = operators.creation_waits(run, KIND, run.namespace)
    job = launch.launch(run, run.namespace, KIND, ROLE, _template(run, placement, on_gpus), waits)
    simulated = any(rank["result"]["simulated_gpu"] for rank in job["pods"] if rank["result"])
    return {
        "jobs": [job | {"one_node": placement.is_one_node}],
        "gpu": on_gpus,
        "gpu_remark": remark,
        "floor": run.settings.floors.nccl_gbps,
        "simulated": ["gpu"] if simulated else [],
    }


def _fit_for_the_image(run: Run) -> list[str]:
    """Empty if we may not see the nodes. Upstream's image is for x86-64 alone; a mirror may hold one for others."""
    willing = [node for node in run.usable_nodes() if run.takes_jobs(node)] if if_allowed(run.nodes) else []
    fit = [name_of(node) for node in willing if node["status"]["nodeInfo"]["architecture"] == "amd64"]
    if not willing or (fit and run.scope.node in (None, *fit)):
        return fit
    if not run.settings.mirror.images:
        raise NotObserved("skipped", "the PyTorch image is for x86-64 only; put one for these nodes in mirror.images")
    return list(map(name_of, willing))


def _gpu_nodes(run: Run, fit: list[str]) -> tuple[list[str], str]:
    """Those with a free GPU if the job can have two, and else why it cannot."""
    if not fit:
        return [], ""
    with_free, others = gpu_pods.free_gpus(run)
    free = [name for name in with_free if name in fit]
    others = others | {name: "not x86-64" for name in with_free if name not in fit}
    if len(free) < REPLICAS or (run.scope.node and run.scope.node not in free):
        why = ", ".join(sorted(set(others.values()))) or "too few nodes have any"
    elif gpu_pods.quota_left(run, REPLICAS) < REPLICAS:
        why = f"no quota for two in {run.namespace}"
    else:
        return free, ""
    return [], f" ({why})" if free or others else ""


def _template(run: Run, placement: Placement, on_gpus: bool) -> Object:
    plan = {
        "gpu": on_gpus,
        "simulated_prefix": SIMULATED_GPU_PREFIX,
        "seconds": round(run.patience.rank_start + run.patience.image_pull),
    }
    pod = probe_pod(run.name, run.image(catalog.TORCH), "train", plan, run.patience)
    container = pod["containers"][0]
    container |= {"name": KIND.container, "command": probe_command("train", plan, standard_library_only=False)}
    container["resources"] = {"requests": REQUESTS, "limits": {"cpu": "2", "memory": "4Gi"}}
    # PyTorch asks for the user's name and a home, and the image knows neither for our uid.
    container["env"] += [{"name": "USER", "value": "seatrial"}, {"name": "HOME", "value": "/tmp"}]
    container["volumeMounts"] += [{"name": "tmp", "mountPath": "/tmp"}, {"name": "shm", "mountPath": "/dev/shm"}]
    pod["volumes"] += [{"name": "tmp", "emptyDir": {}}, {"name": "shm", "emptyDir": {"medium": "Memory"}}]
    if on_gpus:
        give_gpus(pod, run.settings.gpu)
    labels = run.space(run.namespace).labels(ROLE)
    return {"metadata": {"labels": labels}, "spec": pod | placement.for_pods(labels)}
