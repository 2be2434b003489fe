"""Which nodes have GPUs, which of those can take a pod of ours, and why the others cannot."""

from datetime import datetime
from typing import NotRequired

from typing_extensions import TypedDict

from seatrial.checks.engine.rights import TEAMS, Right
from seatrial.checks.gpu import dra
from seatrial.checks.harness import reads
from seatrial.checks.harness.placement import SMALL, has_room
from seatrial.checks.harness.run import Run, if_allowed
from seatrial.devices import (
    CLOUD_GPU_LABELS,
    GPU_PRODUCT_LABEL,
    GPU_QUOTA_KEY,
    GPU_REPLICAS_LABEL,
    GPU_RESOURCE,
    MIG_CONFIG_LABEL,
    gpus,
    is_meant_for_gpus,
    offers_slices,
)
from seatrial.kube import QUOTAS, Object
from seatrial.kube.nodes import accepts
from seatrial.kube.objects import labels_of, name_of, tolerates
from seatrial.quantities import quantity

TO_READ_QUOTAS = Right(where=TEAMS, resources="resourcequotas", verbs="list watch")
# Nodes that agree on all of these, and on cores and memory, should have the same number of GPUs.
HARDWARE_LABELS = ("node.kubernetes.io/instance-type", GPU_PRODUCT_LABEL, MIG_CONFIG_LABEL, GPU_REPLICAS_LABEL)
USE_NVIDIA_RUNTIME = "Make nvidia the node's default runtime, or name its class in seatrial:gpu.runtimeClass."

# Why nothing ran on a node's GPUs. Bundles hold these words, and gpu.untested looks its fixes up by them.
BUSY = "busy"
CORDONED = "cordoned"
TAINTED = "tainted"
NOT_READY = "not Ready"
NEW = "the node is new, and may still be getting its driver"
WAIVED = "set aside by a waiver"
NONE_OFFERED = "no GPU is offered"
ONLY_SLICES = "only slices are offered"
NO_QUOTA = "no GPU quota left"
QUEUED = "the pod waits in a queue"
REFUSED = "the scheduler refuses it"
NOT_X86 = "not x86-64"
NO_PARTNER = "no second node has a free GPU"
NO_CLAIM = "they are offered by DRA, and we could not claim one"
# Why the PyTorch job does not use GPUs on which a probe can run.
BY_DRA = "they are offered by DRA"
OLD_DRIVER = "the driver is too old for our PyTorch image"
OLD_GPU = "they are too old for our PyTorch image"


class GpuNode(TypedDict):
    name: str
    hardware: str
    untested: str  # one of the reasons above, or empty if its GPUs were tested
    taints: list[str]


class GpuCoverage(TypedDict):
    """The part of an observation that says which GPU nodes its check could use."""

    gpu_nodes: NotRequired[list[GpuNode]]
    gpu_namespace: NotRequired[str]  # in which its pods asked for GPUs


def free_gpus(run: Run) -> tuple[dict[str, int], dict[str, str]]:
    """The number of free GPUs on each node that has some, and why a new pod gets none on each other GPU node."""
    usable, claimable = set(map(name_of, run.usable_nodes())), by_dra(run)
    free, others = {}, {}
    for node in run.nodes():
        name = name_of(node)
        if name not in claimable and not _has_gpus(run, node):
            continue
        left = gpus(node) - run.shared(reads.requested)[name][GPU_RESOURCE] // 1000
        if name not in usable:
            others[name] = NOT_READY
        elif not run.takes_jobs(node):
            others[name] = _why_it_takes_no_jobs(run, node)
        elif claimable.get(name):
            free[name] = 1  # whether one is free shows when we claim it
        elif is_being_set_up(run, node) and not offers_slices(node) and name not in claimable:
            others[name] = NEW
        elif not gpus(node):
            others[name] = ONLY_SLICES if offers_slices(node) or name in claimable else NONE_OFFERED
        elif left > 0 and has_room(run, node, SMALL):
            free[name] = left
        else:
            others[name] = BUSY
    return free, others


def by_dra(run: Run) -> dict[str, int]:
    """The number of GPUs on each node under test that offers them by DRA alone."""
    offered = run.shared(dra.offered)
    names = (name_of(node) for node in run.nodes() if not gpus(node, "capacity"))
    return {name: offered[name] for name in names if name in offered}


def are_ruled_out(run: Run) -> bool:
    """Whether a stack says that the platform has no GPUs."""
    return not run.settings.gpu.present and bool(run.facts or "gpu" in run.settings.model_fields_set)


def _has_gpus(run: Run, node: Object) -> bool:
    if gpus(node, "capacity") or gpus(node) or offers_slices(node):
        return True
    return not are_ruled_out(run) and is_labelled(run, node)


def is_labelled(run: Run, node: Object) -> bool:
    """As a GPU node: by the stack's selector if there is one, and else also by its cloud."""
    selector = run.settings.gpu.node_selector
    by_cloud = any(labels_of(node).get(label, "").startswith("nvidia") for label in CLOUD_GPU_LABELS)
    return is_meant_for_gpus(node, selector) or (by_cloud and not selector)


def is_being_set_up(run: Run, node: Object) -> bool:
    """A cloud's new node is Ready for minutes before it has its driver. Until then it lists no GPUs, not even 0."""
    if GPU_RESOURCE in node["status"]["capacity"] or "providerID" not in node["spec"]:
        return False
    age = run.kube.now() - datetime.fromisoformat(node["metadata"]["creationTimestamp"]).timestamp()
    return age < run.patience.gpu_driver


def _why_it_takes_no_jobs(run: Run, node: Object) -> str:
    if node["spec"].get("unschedulable"):
        return CORDONED
    return WAIVED if accepts(node, run.tolerations) else TAINTED


def describe(run: Run, *, tested: list[str], untested: dict[str, str]) -> list[GpuNode]:
    """For the snapshot. With --node, only that node's GPUs are under test."""
    described = []
    for node in run.nodes():
        name = name_of(node)
        if (name in tested or name in untested) and run.scope.node in (None, name):
            reason = untested.get(name, "")
            described.append(GpuNode(name=name, hardware=hardware(node), untested=reason, taints=_taints(run, node)))
    return described


def hardware(node: Object) -> str:
    capacity = node["status"]["capacity"]
    memory = capacity["memory"]
    # Identical machines report a few megabytes more or less.
    rounded = f"{int(memory.removesuffix('Ki')) / 2**20:.0f} GiB" if memory.endswith("Ki") else memory
    return ", ".join(filter(None, [*map(labels_of(node).get, HARDWARE_LABELS), f"{capacity['cpu']} cores", rounded]))


def _taints(run: Run, node: Object) -> list[str]:
    """The taints that keep our pods off the node, as kubectl writes them."""
    return [
        f"{taint['key']}={taint.get('value', '')}".removesuffix("=") + f":{taint['effect']}"
        for taint in node["spec"].get("taints", [])
        if taint["effect"] != "PreferNoSchedule" and not tolerates(run.tolerations, taint)
    ]


def quota_room(quotas: list[Object], wanted: int, *, if_unused: bool = False) -> int:
    """How many of the wanted GPUs these quotas allow. A quota with scopes does not apply to our pods."""
    room = wanted
    for quota in quotas:
        status = quota.get("status", {})
        hard = status.get("hard", {}).get(GPU_QUOTA_KEY, "")
        if hard and not quota["spec"].keys() - {"hard"}:
            used = 0 if if_unused else quantity(status.get("used", {}).get(GPU_QUOTA_KEY, "0"))
            room = min(room, int(quantity(hard) - used))
    return max(room, 0)


def namespace(run: Run) -> str:
    """The first namespace whose quota has room for two GPUs, or else for one. Call through `run.shared`."""
    rooms = {}
    for name in run.namespaces:
        rooms[name] = quota_room(_quotas(run, name), 2)
        if rooms[name] == 2:
            break
    return max(rooms, key=lambda name: rooms[name])


def _quotas(run: Run, namespace: str) -> list[Object]:
    return if_allowed(lambda: run.kube.items(QUOTAS, namespace)) or []
