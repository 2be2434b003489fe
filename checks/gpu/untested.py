"""GPUs on which nothing ran."""

from collections.abc import Iterator

from seatrial import products
from seatrial.checks.engine.check import Group
from seatrial.checks.engine.links import CLUSTER, Loss, on_nodes
from seatrial.checks.engine.rule import Claim
from seatrial.checks.engine.snapshot import Snapshot
from seatrial.checks.gpu import allocation, count, gpu_nodes, pools
from seatrial.checks.gpu.gpu_nodes import GpuCoverage, GpuNode
from seatrial.checks.report.wording import at_most, listed
from seatrial.devices import DRA_DRIVER, GPU_PRESENT_LABELS
from seatrial.kube.objects import as_selector

USES_GPUS: Group[GpuCoverage] = Group()
USES_GPUS.include(allocation.CHECK, part=lambda seen: seen)

OWN_JOB = "To test PyTorch and NCCL on them, submit a job of your own"
# By the reason: the subject of a finding about several nodes, and what would let them be tested.
REMEDIES = {
    gpu_nodes.BUSY: ("gpus/busy", "Check again when a GPU is free there."),
    gpu_nodes.CORDONED: ("gpus/cordoned", "Uncordon the node, or test it as it is with --node."),
    gpu_nodes.TAINTED: (
        "gpus/tainted",
        "Check again with {tolerations}, or add the taint to seatrial:gpu.tolerations and give --stack.",
    ),
    gpu_nodes.NOT_READY: ("gpus/not-ready", "Check again when the node is Ready."),
    gpu_nodes.NEW: ("gpus/new", "Check again in a few minutes."),
    gpu_nodes.NONE_OFFERED: (
        "gpus/not-offered",
        "Run NVIDIA's device plugin there (seatrial:gpu). If no job is to use GPUs, set seatrial:gpu to `none`.",
    ),
    gpu_nodes.ONLY_SLICES: ("gpus/sliced", "Only nvidia.com/gpu is tested, so try the slices with a job of your own."),
    gpu_nodes.NO_QUOTA: (
        "gpus/no-quota",
        "Check again when the quota of {namespace} has room, or name a namespace that has GPU quota with -n.",
    ),
    gpu_nodes.QUEUED: ("gpus/queued", "Use -n to name a namespace whose pods do not wait in a queue."),
    gpu_nodes.REFUSED: (
        "gpus/unschedulable",
        "See which node selector or scheduler the pods of {namespace} are given.",
    ),
    gpu_nodes.NOT_X86: ("gpus/not-x86", "Run the check gpu.allocation, which needs no PyTorch image."),
    gpu_nodes.NO_PARTNER: ("gpus/no-partner", "Run the check gpu.allocation, which needs only one free GPU."),
    gpu_nodes.NO_CLAIM: (
        "gpus/dra",
        f"Check with the role that `seatrial rbac` prints, and see that the DeviceClass {DRA_DRIVER} exists.",
    ),
    gpu_nodes.BY_DRA: ("gpus/dra", f"{OWN_JOB} that claims them, and ask `seatrial why` about it."),
    gpu_nodes.OLD_DRIVER: (
        "gpus/old-driver",
        f"{OWN_JOB} on an image for an older CUDA, and ask `seatrial why` about it. Our image needs driver "
        f"{products.pytorch.LEAST_DRIVER} or later.",
    ),
    gpu_nodes.OLD_GPU: (
        "gpus/old-model",
        f"{OWN_JOB} on an image for CUDA 12.6, and ask `seatrial why` about it. Our image needs compute capability "
        f"{products.pytorch.LEAST_CAPABILITY} or more.",
    ),
}
ONLY_THE_JOBS = (gpu_nodes.BY_DRA, gpu_nodes.OLD_DRIVER, gpu_nodes.OLD_GPU)
# No job can ask for a GPU of such a node now, so it does not matter what its hardware is.
OUT_OF_SERVICE = (gpu_nodes.CORDONED, gpu_nodes.NOT_READY, gpu_nodes.NEW, gpu_nodes.ONLY_SLICES)


@count.CHECK.rule("gpu.no-nodes")
def no_nodes(seen: count.Seen, snapshot: Snapshot) -> Iterator[Claim]:
    """GPUs are expected, and no Ready node has one, as when their pool is scaled to zero. The verdict is
    inconclusive."""
    if not seen["nodes"] and not seen.get("by_dra"):
        wanted = as_selector(seen["selector"] or {GPU_PRESENT_LABELS[0]: "true"})
        yield Claim(
            subject=CLUSTER,
            summary="No node offers a GPU now, so none was tested.",
            evidence=[seen.get("expected", pools.BY_THE_STACK), f"no Ready node has the labels {wanted}"],
            fix="If the GPU pool is at zero, scale it to two nodes and check again: we wake no autoscaler. If GPU "
            f"nodes are there, label them with {wanted}, or correct seatrial:gpu.nodeSelector. To accept a verdict "
            "without GPUs, waive this finding or add --skip gpu.",
            confidence="likely",
            severity="warning",
            inconclusive=True,
            takes=[Loss.DEVICES],
        )


@USES_GPUS.rule("gpu.untested")
def untested(seen: dict[str, GpuCoverage], snapshot: Snapshot) -> Iterator[Claim]:
    """Nothing ran on a node's GPUs. The verdict is inconclusive, unless other GPU nodes were tested and this one is
    cordoned, new, not Ready, offers only slices, or is busy and has the same hardware as one of them. Then it is a
    warning. It is also a warning if only the PyTorch job could not use them, because they are too old for it or are
    allocated by DRA."""
    # gpu.allocation tries every GPU node. A job's account of them matters only without it.
    check = allocation.CHECK.id if allocation.CHECK.id in seen else next(iter(seen))
    all_nodes = seen[check].get("gpu_nodes", [])
    by_reason: dict[str, list[GpuNode]] = {}
    for node in all_nodes:
        if node["untested"] in REMEDIES:  # a waived node has its own finding
            by_reason.setdefault(node["untested"], []).append(node)
    # It tells more of GPUs that a probe could use and the job could not.
    tested = {node["name"] for node in all_nodes if not node["untested"]}
    for node in (node for each in seen.values() for node in each.get("gpu_nodes", [])):
        if node["untested"] in ONLY_THE_JOBS and node["name"] in tested:
            by_reason.setdefault(node["untested"], []).append(node)
    for reason, nodes in by_reason.items():
        names = [node["name"] for node in nodes]
        subject, fix = REMEDIES[reason]
        taints = sorted({taint for node in nodes for taint in node["taints"]})
        flags = " ".join(f"--toleration {taint}" for taint in taints)
        fix = fix.format(namespace=seen[check]["gpu_namespace"], tolerations=flags)
        what = "The PyTorch job did not run" if reason in ONLY_THE_JOBS else "Nothing ran"
        if check == allocation.CHECK.id:
            is_inconclusive = _leaves_hardware_unproved(reason, untested=nodes, all_nodes=all_nodes)
        else:
            is_inconclusive = not _may_train_on_cpus(snapshot, all_nodes)
        if is_inconclusive:
            fix += " To accept a verdict without these GPUs, waive this finding or add --skip gpu."
        yield Claim(
            subject=f"node/{names[0]}" if len(names) == 1 else subject,
            summary=f"{what} on the GPUs of {listed(names)}: {reason}.",
            evidence=at_most(map(_evidence, nodes)),
            fix=fix,
            confidence="certain",
            lacks=on_nodes(names, Loss.NEW_PODS, Loss.DEVICES),
            severity="warning",
            inconclusive=is_inconclusive,
            node_count=len(nodes),
            checks=[check],
        )


def _leaves_hardware_unproved(reason: str, *, untested: list[GpuNode], all_nodes: list[GpuNode]) -> bool:
    tested_hardware = {node["hardware"] for node in all_nodes if not node["untested"]}
    if reason in ONLY_THE_JOBS:
        return False
    if reason == gpu_nodes.BUSY:
        return any(node["hardware"] not in tested_hardware for node in untested)
    return not tested_hardware or reason not in OUT_OF_SERVICE


def _may_train_on_cpus(snapshot: Snapshot, nodes: list[GpuNode]) -> bool:
    """A job on CPUs is enough if the user left the GPU checks out, or if it lacked only a second GPU."""
    return allocation.CHECK.id in snapshot.checks or any(node["untested"] == gpu_nodes.NO_PARTNER for node in nodes)


def _evidence(node: GpuNode) -> str:
    if node["untested"] == gpu_nodes.TAINTED:
        return f"{node['name']} has the taint {', '.join(node['taints'])}, which our pods do not tolerate"
    return f"{node['name']} ({node['hardware']}): {node['untested']}"
