"""Runs pods that ask for the free GPUs and report what they got. gpu.allocation and gpu.compute share them."""

from dataclasses import dataclass, replace
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial import devices, products
from seatrial.checks.engine.rights import CLUSTER, TO_RUN_PODS, Right
from seatrial.checks.gpu import dra, gpu_nodes
from seatrial.checks.gpu.gpu_nodes import BUSY, NO_QUOTA, GpuNode
from seatrial.checks.gpu.proof import Proof
from seatrial.checks.harness import pods
from seatrial.checks.harness.pod_records import PodRecord
from seatrial.checks.harness.pod_specs import CONTAINER, give_gpus, on_one_of, probe_pod
from seatrial.checks.harness.run import NotObserved, Run, if_allowed
from seatrial.kube import PODS, QUOTAS, Forbidden, KubeError, Object, Resource
from seatrial.kube.objects import labels_of, name_of
from seatrial.meshes import NO_ISTIO_LABELS
from seatrial.settings import Gpu
from seatrial.threads import each_in_background

RUNTIME_CLASSES = Resource("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")
RIGHTS = (
    *TO_RUN_PODS,
    gpu_nodes.TO_READ_QUOTAS,
    dra.TO_READ,
    dra.TO_CLAIM,
    Right(where=CLUSTER, group=RUNTIME_CLASSES.group, resources=RUNTIME_CLASSES.plural, verbs="list"),
)


class GpuPod(PodRecord):
    asked: int
    gpus: list[str] | None  # the UUIDs that it saw, or None if it printed no result
    slices: str  # how many time slices of each GPU its node offers, by the node's label
    log: NotRequired[list[str]]  # the last lines, if it printed no result


class UnaskedGpus(TypedDict):
    """How many GPUs a pod saw that asked for none."""

    node: str
    count: int


@dataclass(frozen=True, kw_only=True)
class Trial:
    node: str
    pod: GpuPod
    proof: Proof | None

    @property
    def is_simulated(self) -> bool:
        return any(gpu.startswith(devices.SIMULATED_GPU_PREFIX) for gpu in self.pod["gpus"] or [])

    @property
    def got_no_driver(self) -> bool:
        error = self.proof.get("error") if self.proof else None
        return error is not None and error["name"] == "LIBRARY_NOT_LOADED" and not self.is_simulated


@dataclass(frozen=True, kw_only=True)
class Trials:
    trials: list[Trial]
    untested: dict[str, str]  # why, by the node or by a phrase for some of its GPUs
    nodes: list[GpuNode]
    namespace: str
    gpu: Gpu  # the stack's settings, with the RuntimeClass that pods turned out to need
    unasked: UnaskedGpus | None = None


def quota_left(run: Run, wanted: int) -> int:
    """How many of the wanted GPUs the namespace's quota allows. Waits briefly for used ones to come back."""

    def is_all_free(quotas: list[Object]) -> bool:
        return gpu_nodes.quota_room(quotas, wanted) == gpu_nodes.quota_room(quotas, wanted, if_unused=True)

    quotas = if_allowed(lambda: run.kube.wait(QUOTAS, _namespace(run), is_all_free, run.patience.quota))
    return gpu_nodes.quota_room(quotas or [], wanted)


def _namespace(run: Run) -> str:
    return run.shared(gpu_nodes.namespace)


def try_one_on_each(run: Run) -> Trials:
    """Asks for one GPU on each node, which shows a pod that sees too many. Call through `run.shared`."""
    free, untested = gpu_nodes.free_gpus(run)
    if run.scope.node:
        free = {node: count for node, count in free.items() if node == run.scope.node}
        untested = {node: why for node, why in untested.items() if node == run.scope.node}
    if not free and not untested:
        raise NotObserved("skipped", "no node offers a GPU")

    claimed = free.keys() & gpu_nodes.by_dra(run).keys()
    if claimed and not run.shared(dra.claim_template, _namespace(run)):
        untested |= dict.fromkeys(sorted(claimed), gpu_nodes.NO_CLAIM)
    wanted, gpu = {node: 1 for node in free if node not in untested}, run.settings.gpu
    trials, not_run = _run_in_batches(run, gpu, wanted, role="gpu")
    if not gpu.runtime_class and _needs_runtime_class(run, trials):
        gpu = gpu.model_copy(update={"runtime_class": devices.RUNTIME_CLASS})
        trials, not_run = _run_in_batches(run, gpu, wanted, role="gpu-class")
    untested |= not_run
    described = gpu_nodes.describe(run, tested=[trial.node for trial in trials], untested=untested)
    return Trials(trials=trials, untested=untested, nodes=described, namespace=_namespace(run), gpu=gpu)


def _needs_runtime_class(run: Run, trials: list[Trial]) -> bool:
    """As on k3s, where NVIDIA's is the default runtime of no node. If it is that of some, the others are at fault."""
    if not trials or not all(trial.got_no_driver for trial in trials):
        return False
    return devices.RUNTIME_CLASS in map(name_of, if_allowed(lambda: run.kube.items(RUNTIME_CLASSES)) or [])


def try_each_node(run: Run) -> Trials:
    """After one GPU, asks for all that are free. Call through `run.shared`."""
    first, (free, _) = run.shared(try_one_on_each), gpu_nodes.free_gpus(run)
    given = [trial for trial in first.trials if trial.pod["gpus"]]
    later, left_out = _try_all_free(run, first.gpu, {trial.node: free.get(trial.node, 1) for trial in given})
    real = [trial.node for trial in given if not trial.is_simulated]
    unasked = _count_unasked(run, first.gpu, real[0]) if real else None
    return replace(first, trials=first.trials + later, untested=first.untested | left_out, unasked=unasked)


def _try_all_free(run: Run, gpu: Gpu, free: dict[str, int]) -> tuple[list[Trial], dict[str, str]]:
    """On the nodes where a pod has got one GPU. Also says which GPUs were left out, and why."""
    mig_nodes = [node for node in free if devices.has_mig_gpus(_node(run, node))]
    skipped = dict.fromkeys(mig_nodes, "CUDA shows a process only one MIG slice")
    claimable = gpu_nodes.by_dra(run)
    skipped |= {node: "only one is claimed by DRA" for node in free if claimable.get(node, 0) > 1}
    wanted = {node: count for node, count in free.items() if count > 1 and node not in mig_nodes}
    trials: list[Trial] = []
    if wanted and quota_left(run, 2) > 1:
        trials, not_run = _run_in_batches(run, gpu, wanted, role="gpus")
        skipped |= not_run

    left_out = {f"the other GPUs of {node}": why for node, why in skipped.items()}
    asked = {trial.node: trial.pod["asked"] for trial in trials}
    for node in free:
        tested, offered = asked.get(node, 1), devices.gpus(_node(run, node))
        if tested < offered and node not in skipped:
            left_out[f"{offered - tested} on {node}"] = BUSY if tested == free[node] else "beyond the quota"
    return trials, left_out


def _node(run: Run, name: str) -> Object:
    return next(node for node in run.nodes() if name_of(node) == name)


def _run_in_batches(run: Run, gpu: Gpu, wanted: dict[str, int], *, role: str) -> tuple[list[Trial], dict[str, str]]:
    """Runs a pod on each node, as many at once as the quota allows. Also says why none ran on the other nodes."""
    waiting, trials, not_run = dict(wanted), [], {}
    while waiting and (room := quota_left(run, sum(waiting.values()))):
        batch: dict[str, int] = {}
        for node, count in list(waiting.items()):
            if count <= room - sum(batch.values()) or not batch:
                batch[node] = min(waiting.pop(node), room)
        specs = {node: _spec(run, gpu, node, count, {}) for node, count in batch.items()}
        for node, pod in _run_on_each(run, specs, f"{role}-{len(waiting)}").items():
            if pod is None:  # another run, or a user, took the quota first
                not_run[node] = NO_QUOTA
            elif pods.is_unschedulable(pod) or pod["status"].get("reason", "").startswith("OutOf"):
                is_busy = any(words in str(pod["status"]) for words in (devices.GPU_RESOURCE, dra.NONE_FREE))
                not_run[node] = BUSY if is_busy else gpu_nodes.REFUSED
            elif pod["spec"].get("schedulingGates"):
                not_run[node] = gpu_nodes.QUEUED
            else:
                trials.append(_read_trial(run, pod, node=node, asked=batch[node]))
            if pod and pod["status"]["phase"] == "Pending":  # it would hold on to the quota
                run.kube.delete(PODS, name_of(pod), _namespace(run), grace=0)
    return trials, not_run | dict.fromkeys(waiting, NO_QUOTA)


def _spec(run: Run, gpu: Gpu, node: str, count: int, plan: Object) -> Object:
    spec = probe_pod(run.name, run.image(products.python.IMAGE), "gpu", plan, run.patience)
    spec["containers"][0]["resources"]["limits"]["memory"] = "1Gi"  # for a CUDA context
    if count and node in gpu_nodes.by_dra(run):
        give_gpus(spec, gpu, 0)
        dra.add_claim(spec, str(run.shared(dra.claim_template, _namespace(run))))
    else:
        give_gpus(spec, gpu, count)
    return spec | {"affinity": {"nodeAffinity": on_one_of([node])}, "tolerations": run.tolerations}


def _run_on_each(run: Run, specs: dict[str, Object], role: str) -> dict[str, Object | None]:
    """By node, the pod once it has ended or cannot run, or None if the GPU quota refused it."""
    nodes = list(specs)

    def create(index: int) -> str | None:
        body = {**PODS.header, "spec": specs[nodes[index]]}
        try:
            return name_of(run.space(_namespace(run)).create(body, f"{role}-{index}", role, NO_ISTIO_LABELS))
        except Forbidden as refusal:
            if "exceeded quota" not in str(refusal) or devices.GPU_QUOTA_KEY not in str(refusal):
                raise
            return None

    def has_ended(pod: Object) -> bool:
        return pods.has_ended(pod) or pods.is_unschedulable(pod)

    names = each_in_background(create, range(len(nodes)))
    made = set(filter(None, names))
    ended = pods.await_pods(run, _namespace(run), role, has_ended, len(made), run.patience.pod_start)
    found = {name_of(pod): pod for pod in ended}
    if found.keys() != made:
        raise KubeError(f"someone deleted probe pods in {_namespace(run)}")
    return {node: found.get(name or "") for node, name in zip(nodes, names, strict=True)}


def _log(run: Run, pod: Object) -> str:
    return pods.log_of(run, pod, CONTAINER) if pods.has_started(pod, CONTAINER) else ""


def _read_trial(run: Run, pod: Object, *, node: str, asked: int) -> Trial:
    slices = labels_of(_node(run, node)).get(devices.GPU_REPLICAS_LABEL, "1")
    described = GpuPod(**pods.describe(run, pod, CONTAINER), asked=asked, slices=slices, gpus=None, log=[])
    described["node"] = node  # even if it was never scheduled
    log = _log(run, pod)
    result = pods.result_in(log)
    if not result:
        described["log"] = log.splitlines()[-3:]
        return Trial(node=node, pod=described, proof=None)
    # Ask CUDA first: under CDI the variable names no device, even in a healthy pod.
    proof: Proof = result["proof"]
    uuids = [gpu.get("uuid", f"unknown {index}") for index, gpu in enumerate(proof["gpus"])]
    described["gpus"] = uuids or devices.named_devices(result["visible_devices"])
    return Trial(node=node, pod=described, proof=proof)


def _count_unasked(run: Run, gpu: Gpu, node: str) -> UnaskedGpus | None:
    spec = _spec(run, gpu, node, 0, {"count_only": True})
    spec["containers"][0]["env"].append({"name": devices.VISIBLE_DEVICES_VARIABLE, "value": "all"})  # as CUDA images do
    pod = _run_on_each(run, {node: spec}, "no-gpu")[node]
    result = pods.result_in(_log(run, pod)) if pod else None
    return {"node": node, "count": result["count"]} if result else None
