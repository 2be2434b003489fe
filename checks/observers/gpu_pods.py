"""Pods that ask for the free GPUs, and say what they got."""

from seatrial import catalog
from seatrial.checks.observers import pods, reads
from seatrial.checks.observers.placement import SMALL, has_room
from seatrial.checks.observers.pod_specs import CONTAINER, NO_MESH, give_gpus, on_one_of, probe_pod
from seatrial.checks.observers.run import NotObserved, Run, if_allowed
from seatrial.kube import PODS, QUOTAS, Forbidden, KubeError, Object
from seatrial.kube.nodes import gpus
from seatrial.kube.objects import labels_of, name_of
from seatrial.names import GPU_RESOURCE, SIMULATED_GPU_PREFIX
from seatrial.threads import each_in_background

QUOTA_KEY = f"requests.{GPU_RESOURCE}"
SLICES_LABEL, PRODUCT_LABEL = "nvidia.com/gpu.replicas", "nvidia.com/gpu.product"


def free_gpus(run: Run) -> tuple[dict[str, int], dict[str, str]]:
    """How many are free on each node that has any free; and for the other GPU nodes, why a new pod gets none."""
    free, others = {}, {}
    for node in filter(gpus, run.usable_nodes()):
        left = gpus(node) - run.shared(reads.requested)[name_of(node)][GPU_RESOURCE] // 1000
        if not run.takes_jobs(node):
            others[name_of(node)] = "cordoned or tainted"
        elif left > 0 and has_room(run, node, SMALL):
            free[name_of(node)] = left
        else:
            others[name_of(node)] = "busy"
    return free, others


def quota_left(run: Run, wanted: int) -> int:
    """How many of the wanted GPUs the namespace's quota allows. Those of a pod that just ended take a moment."""

    def left(quotas: list[Object], used: bool = True) -> int:
        statuses = (quota.get("status", {}) for quota in quotas if not quota["spec"].keys() - {"hard"})  # no scopes
        limits = ((each.get("hard", {}).get(QUOTA_KEY), each.get("used", {}).get(QUOTA_KEY, "0")) for each in statuses)
        rooms = (int(hard) - used * int(taken) for hard, taken in limits if hard and hard.isdecimal())
        return max(min([wanted, *rooms]), 0)

    def is_all_there(quotas: list[Object]) -> bool:
        return left(quotas) == left(quotas, used=False)

    return left(if_allowed(lambda: run.kube.wait(QUOTAS, run.namespace, is_all_there, run.patience.quota)) or [])


def try_each_node(run: Run) -> Object:
    """First one GPU, which shows a pod that sees too many. Then all that are free. Call through `run.shared`."""
    free, untested = free_gpus(run)
    if run.scope.node:
        free = {node: count for node, count in free.items() if node == run.scope.node}
        untested = {node: why for node, why in untested.items() if node == run.scope.node}
    if not free and not untested:
        raise NotObserved("skipped", "no node offers a GPU")
    tried = _in_turns(run, dict.fromkeys(free, 1), "gpu", untested)
    if not tried:
        raise NotObserved("skipped", no_gpu_tested(untested))
    working = [pod["node"] for pod in tried if pod["gpus"]]
    nodes = {name_of(node): node for node in run.usable_nodes()}
    of_mig = [node for node in working if "-MIG-" in labels_of(nodes[node]).get(PRODUCT_LABEL, "")]
    rest = dict.fromkeys(of_mig, "CUDA shows a process only one MIG slice")
    if (several := {node: free[node] for node in working if free[node] > 1 and node not in of_mig}) and quota_left(
        run, 2
    ) > 1:
        tried += _in_turns(run, several, "gpus", rest)
    untested |= {f"the other GPUs of {node}": why for node, why in rest.items()}
    for node in working:
        if (most := max(pod["asked"] for pod in tried if pod["node"] == node)) < gpus(nodes[node]) and node not in rest:
            untested[f"{gpus(nodes[node]) - most} on {node}"] = "busy" if most == free[node] else "beyond the quota"
    real = [pod["node"] for pod in tried if pod["gpus"] and not is_simulated(pod)]
    return {
        "pods": [pod | {"slices": labels_of(nodes[pod["node"]]).get(SLICES_LABEL, "1")} for pod in tried],
        "unasked": _seen_without_asking(run, real[0]) if real else None,
        "untested": untested,
        "simulated": ["gpu"] if any(map(is_simulated, tried)) else [],
    }


def is_simulated(pod: Object) -> bool:
    return any(gpu.startswith(SIMULATED_GPU_PREFIX) for gpu in pod["gpus"] or [])


def no_gpu_tested(untested: dict[str, str]) -> str:
    return f"no GPU could be tested: {', '.join(sorted(set(untested.values())))}"


def _in_turns(run: Run, wanted: dict[str, int], role: str, untested: dict[str, str]) -> list[Object]:
    """As many at once as the quota allows."""
    waiting, tried = dict(wanted), []
    while waiting and (room := quota_left(run, sum(waiting.values()))):
        batch: dict[str, int] = {}
        for node, count in list(waiting.items()):
            if count <= room - sum(batch.values()) or not batch:
                batch[node] = min(waiting.pop(node), room)
        specs = {node: _spec(run, node, count, {}) for node, count in batch.items()}
        for node, pod in _run_on_each(run, specs, f"{role}-{len(waiting)}").items():
            if pod is None:  # another run, or a user, was quicker
                untested[node] = f"no GPU quota left in {run.namespace}"
            elif pods.is_unschedulable(pod) or pod["status"].get("reason", "").startswith("OutOf"):
                untested[node] = "busy" if GPU_RESOURCE in str(pod["status"]) else "the scheduler refuses it"
            elif pod["spec"].get("schedulingGates"):
                untested[node] = "the pod waits in a queue"
            else:
                tried.append(_outcome(run, pod) | {"node": node, "asked": batch[node]})
            if pod and pod["status"]["phase"] == "Pending":  # or it would hold the quota
                run.kube.delete(PODS, name_of(pod), run.namespace, grace=0)
    untested |= dict.fromkeys(waiting, f"no GPU quota left in {run.namespace}")
    return tried


def _spec(run: Run, node: str, count: int, plan: Object) -> Object:
    spec = probe_pod(run.name, run.image(catalog.PYTHON), "gpu", plan, run.patience)
    spec["containers"][0]["resources"]["limits"]["memory"] = "1Gi"  # for a CUDA context
    give_gpus(spec, run.settings.gpu, count)
    return spec | {"affinity": {"nodeAffinity": on_one_of([node])}, "tolerations": run.tolerations}


def _run_on_each(run: Run, specs: dict[str, Object], role: str) -> dict[str, Object | None]:
    nodes = list(specs)

    def create(index: int) -> str | None:
        body = {**PODS.header, "spec": specs[nodes[index]]}
        try:
            return name_of(run.space(run.namespace).create(body, f"{role}-{index}", role, NO_MESH))
        except Forbidden as refusal:
            if "exceeded quota" not in str(refusal) or QUOTA_KEY not in str(refusal):
                raise
            return None

    def has_ended(pod: Object) -> bool:
        return pods.has_ended(pod) or pods.is_unschedulable(pod)

    names = each_in_background(create, range(len(nodes)))
    made = set(filter(None, names))
    ended = pods.await_pods(run, run.namespace, role, has_ended, len(made), run.patience.pod_start)
    found = {name_of(pod): pod for pod in ended}
    if found.keys() != made:
        raise KubeError(f"someone deleted probe pods in {run.namespace}")
    return {node: found.get(name or "") for node, name in zip(nodes, names, strict=True)}


def _log(run: Run, pod: Object) -> str:
    return run.kube.logs(name_of(pod), run.namespace, CONTAINER) if pods.has_started(pod, CONTAINER) else ""


def _outcome(run: Run, pod: Object) -> Object:
    described, log = pods.describe(run, pod, CONTAINER), _log(run, pod)
    if not (result := pods.result_in(log)):
        return described | {"gpus": None, "proof": None, "log": log.splitlines()[-3:]}
    # CUDA's word comes first: under CDI the variable reads "void" in a healthy pod.
    seen = [gpu.get("uuid", f"unknown {index}") for index, gpu in enumerate(result["proof"]["gpus"])]
    named = [name for name in (result["visible_devices"] or "").split(",") if name not in ("", "void", "none")]
    return described | {"gpus": seen or named, "proof": result["proof"]}


def _seen_without_asking(run: Run, node: str) -> Object | None:
    spec = _spec(run, node, 0, {"count_only": True})
    spec["containers"][0]["env"].append({"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"})  # as CUDA's images have it
    pod = _run_on_each(run, {node: spec}, "no-gpu")[node]
    result = pods.result_in(_log(run, pod)) if pod else None
    return {"node": node, "count": result["count"]} if result else None
