"""The GPUs that nodes offer, and what a pod that asks for one really gets."""

from collections import Counter

from seatrial import catalog
from seatrial.checks.observers import pods
from seatrial.checks.observers.pod_specs import CONTAINER, NO_MESH, give_one_gpu, gpu_tolerations, on_one_of, probe_pod
from seatrial.checks.observers.run import NotObserved, Run, if_allowed
from seatrial.kube import PODS, KubeError, Object, Resource
from seatrial.kube.nodes import accepts, gpus, is_meant_for_gpus
from seatrial.kube.objects import is_ready, labels_of, name_of
from seatrial.names import EXPECTED_GPUS_LABEL, GPU_RESOURCE, SIMULATED_GPU_PREFIX
from seatrial.threads import each_in_background

ROLE = "gpu"
QUOTAS = Resource.of("v1", "ResourceQuota")
QUOTA_KEY = f"requests.{GPU_RESOURCE}"
QUOTA_SECONDS = 3
# Nodes that agree on all of these, and on cores and memory, should have as many GPUs.
HARDWARE_LABELS = ("node.kubernetes.io/instance-type", "nvidia.com/gpu.product", "nvidia.com/mig.config")


def count(run: Run) -> Object:
    selector = run.settings.gpu.node_selector
    nodes = [node for node in run.usable_nodes() if gpus(node, "capacity") or is_meant_for_gpus(node, selector)]
    if not run.settings.gpu.present and not any(gpus(node, "capacity") for node in nodes):
        raise NotObserved("skipped", "no node offers a GPU")
    plugins = {pod["spec"].get("nodeName"): pod for pod in run.shared(_all_pods) or [] if _is_plugin(pod)}
    return {
        "selector": selector,
        "saw_pods": run.shared(_all_pods) is not None,
        "nodes": [
            {
                "name": name_of(node),
                "capacity": gpus(node, "capacity"),
                "allocatable": gpus(node),
                "declared": labels_of(node).get(EXPECTED_GPUS_LABEL),
                "hardware": _hardware(node),
                "sliced": any(
                    name.startswith("nvidia.com/") for name in node["status"]["capacity"].keys() - {GPU_RESOURCE}
                ),
                "plugin": _plugin(plugins[name_of(node)]) if name_of(node) in plugins else None,
            }
            for node in nodes
        ],
    }


def allocation(run: Run) -> Object:
    tried = run.shared(_try_each_node)
    return {**tried, "pods": [{key: pod[key] for key in pod if key != "proof"} for pod in tried["pods"]]}


def compute(run: Run) -> Object:
    tried = run.shared(_try_each_node)
    proofs, untested = [], dict(tried["untested"])
    for pod in tried["pods"]:
        if _is_simulated(pod):
            untested[pod["node"]] = "simulated"
        elif not pod["proof"]:
            untested[pod["node"]] = "no probe"
        elif _is_held_by_another(pod["proof"]):
            untested[pod["node"]] = "another process fills its GPU"
        else:
            proofs.append({"node": pod["node"], "proof": pod["proof"]})
    if not proofs and "simulated" in untested.values():
        raise NotObserved("skipped", "the GPUs are simulated, and nothing can compute on them")
    if not proofs:
        raise NotObserved("skipped" if "no probe" not in untested.values() else "blocked", _reasons(untested))
    return {"proofs": proofs, "untested": untested}


def availability(run: Run) -> dict[str, str]:
    """For each node that offers GPUs: "free", or why a new pod would get none there."""
    held: Counter[str] = Counter()
    for pod in run.shared(_all_pods) or []:
        for container in pod["spec"]["containers"]:
            held[pod["spec"].get("nodeName")] += int(container["resources"].get("limits", {}).get(GPU_RESOURCE, 0))
    tolerations = gpu_tolerations(run.settings.gpu)

    def state(node: Object) -> str:
        if not accepts(node, tolerations):
            return "cordoned or tainted"
        return "free" if gpus(node) > held[name_of(node)] else "busy"

    return {name_of(node): state(node) for node in run.usable_nodes() if gpus(node)}


def _all_pods(run: Run) -> list[Object] | None:
    return if_allowed(lambda: run.kube.items(PODS, fields="status.phase!=Succeeded,status.phase!=Failed"))


def quota_left(run: Run, wanted: int) -> int:
    """How many of the wanted GPUs the namespace's quota allows. Those of a pod that just ended take a moment."""

    def left(quotas: list[Object]) -> int:
        statuses = (quota.get("status", {}) for quota in quotas if not quota["spec"].keys() - {"hard"})  # no scopes
        limits = ((each.get("hard", {}).get(QUOTA_KEY), each.get("used", {}).get(QUOTA_KEY, "0")) for each in statuses)
        return max(min([wanted, *(int(hard) - int(used) for hard, used in limits if hard and hard.isdecimal())]), 0)

    return left(
        if_allowed(lambda: run.kube.wait(QUOTAS, run.namespace, lambda q: left(q) == wanted, QUOTA_SECONDS)) or []
    )


def _try_each_node(run: Run) -> Object:
    states = availability(run)
    if not states:
        raise NotObserved("skipped", "no node offers a GPU")
    waiting, tried = [node for node, state in states.items() if state == "free"], []
    while waiting and (room := quota_left(run, len(waiting))):
        batch, waiting = waiting[:room], waiting[room:]
        for node, pod in _ask_for_one_on_each(run, batch, f"{ROLE}-{len(waiting)}").items():
            if pods.is_unschedulable(pod):
                states[node] = "busy" if "Insufficient" in str(pod["status"]) else "the scheduler refuses it"
                run.kube.delete(PODS, name_of(pod), run.namespace)
            else:
                tried.append(_outcome(run, pod) | {"node": node})
    states |= dict.fromkeys(waiting, f"no GPU quota left in {run.namespace}")
    untested = {node: state for node, state in states.items() if state != "free"}
    if not tried:
        raise NotObserved("skipped", _reasons(untested))
    return {"pods": tried, "untested": untested, "simulated": ["gpu"] if any(map(_is_simulated, tried)) else []}


def _ask_for_one_on_each(run: Run, nodes: list[str], role: str) -> dict[str, Object]:
    def create(index: int) -> str:
        spec = probe_pod(run.workspace.name, run.image(catalog.PYTHON), "gpu", {})
        spec["containers"][0]["resources"]["limits"]["memory"] = "1Gi"  # for the CUDA context
        give_one_gpu(spec, run.settings.gpu)
        spec["affinity"] = {"nodeAffinity": on_one_of([nodes[index]])}
        spec["tolerations"] = gpu_tolerations(run.settings.gpu)
        body = {"apiVersion": "v1", "kind": "Pod", "spec": spec}
        return name_of(run.workspace.create(body, f"{role}-{index}", role, NO_MESH))

    def has_ended(pod: Object) -> bool:
        return pod["status"]["phase"] == "Succeeded" or pods.cannot_start(pod) or pods.is_unschedulable(pod)

    names = each_in_background(create, range(len(nodes)))
    found = {
        name_of(pod): pod for pod in pods.await_pods(run, role, lambda p: all(map(has_ended, p)), pods.START_SECONDS)
    }
    if found.keys() != set(names):
        raise KubeError(f"someone deleted probe pods in {run.namespace}")
    return {node: found[name] for node, name in zip(nodes, names, strict=True)}


def _outcome(run: Run, pod: Object) -> Object:
    described = pods.describe(run, pod, CONTAINER)
    log = run.kube.logs(name_of(pod), run.namespace, CONTAINER) if described["started"] else ""
    if not (result := pods.result_in(log)):
        return described | {"gpus": None, "proof": None, "log": log.splitlines()[-3:]}
    # CUDA's word comes first: under CDI the variable reads "void" in a healthy pod.
    seen = [gpu.get("uuid", "unknown") for gpu in result["proof"]["gpus"]]
    named = [name for name in (result["visible_devices"] or "").split(",") if name not in ("", "void", "none")]
    return described | {"gpus": seen or named, "proof": result["proof"]}


def _is_simulated(pod: Object) -> bool:
    return any(gpu.startswith(SIMULATED_GPU_PREFIX) for gpu in pod["gpus"] or [])


def _is_held_by_another(proof: Object) -> bool:
    errors = [gpu.get("error", {}) for gpu in proof["gpus"]]
    return any((e.get("call"), e.get("name")) == ("cuCtxCreate_v2", "CUDA_ERROR_OUT_OF_MEMORY") for e in errors)


def _reasons(untested: dict[str, str]) -> str:
    return f"no GPU could be tested: {', '.join(sorted(set(untested.values())))}"


def _hardware(node: Object) -> str:
    capacity = node["status"]["capacity"]
    memory = capacity["memory"]
    # Twin machines report a few megabytes more or less.
    rounded = f"{int(memory.removesuffix('Ki')) / 2**20:.0f} GiB" if memory.endswith("Ki") else memory
    return ", ".join(filter(None, [*map(labels_of(node).get, HARDWARE_LABELS), f"{capacity['cpu']} cores", rounded]))


def _is_plugin(pod: Object) -> bool:
    return "device-plugin" in name_of(pod) and any(word in name_of(pod) for word in ("nvidia", "gpu"))


def _plugin(pod: Object) -> Object:
    return {"name": name_of(pod), "namespace": pod["metadata"]["namespace"], "ready": is_ready(pod)}
